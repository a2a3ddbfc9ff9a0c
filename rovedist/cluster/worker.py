"""A local worker process: python -m rovedist.cluster.worker DRIVER_PID

Its orders, keys included, arrive on standard input. It watches the driver's process, so it ends
with the driver however the driver ends. Waiting on the pipe would not do: on Windows, a thread that
reads standard input can block the loading of DLLs. Unlike Dask's nanny this needs no
`multiprocessing`, which would run the user's script again.
"""

import asyncio
import os
import pickle
import sys
import threading
import time
from contextlib import suppress
from typing import Any

import psutil

from rovedist.cluster.garbage import SELDOM, collecting


async def _work(orders: dict[str, Any]) -> None:
    with collecting(SELDOM):
        from distributed import Worker

    async with Worker(
        **orders,
        host="127.0.0.1",
        protocol="tls://",
        dashboard_address="127.0.0.1:0",
        nthreads=1,
        memory_limit=0,
    ) as worker:
        await worker.finished()


def _exit_with_driver(pid: int) -> None:
    """Wait until the driver's process has ended, and then end this one."""
    with suppress(psutil.NoSuchProcess):
        driver = psutil.Process(pid)
        while driver.is_running() and driver.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.5)
    os._exit(0)


def main(driver_pid: str) -> None:
    threading.Thread(target=_exit_with_driver, args=[int(driver_pid)], daemon=True).start()
    asyncio.run(_work(pickle.load(sys.stdin.buffer)))
    os._exit(0)  # a task that is still running has been given to another worker


if __name__ == "__main__":
    main(*sys.argv[1:])
