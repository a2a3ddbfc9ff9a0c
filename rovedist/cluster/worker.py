"""A local worker process. Its orders, keys included, arrive on standard input.

The driver keeps that pipe open, so the worker ends with the driver however the driver ends. Unlike
Dask's nanny this needs no `multiprocessing`, which would run the user's script a second time.
"""

import asyncio
import os
import pickle
import sys
import threading
from typing import Any

from distributed import Worker


async def _work(orders: dict[str, Any]) -> None:
    async with Worker(
        **orders,
        host="127.0.0.1",
        protocol="tls://",
        dashboard_address="127.0.0.1:0",
        nthreads=1,
        memory_limit=0,
    ) as worker:
        await worker.finished()


def _end_with_driver() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


if __name__ == "__main__":
    given = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_end_with_driver, daemon=True).start()
    asyncio.run(_work(given))
