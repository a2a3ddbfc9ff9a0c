"""From the user's choice of where to compute to a Pool, and back to a clean state."""

import shutil
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from distributed import Client, Security

from rovedist.cluster.board import Board
from rovedist.cluster.compute import Compute
from rovedist.cluster.dask_pool import DaskPool
from rovedist.cluster.fleet import Fleet
from rovedist.cluster.local import LocalProcesses, default_workers
from rovedist.cluster.pool import Pool
from rovedist.cluster.scheduler import own_scheduler
from rovedist.cluster.stopping import Alarm, signals_ring


@contextmanager
def connect(compute: Compute, folder: Path, say: Callable[[str], None]) -> Iterator[Pool]:
    """Start or reach the workers for the run in `folder`, which the caller has locked."""
    alarm, board = Alarm(), Board()
    logs, scratch = folder.resolve() / "cluster/logs", folder.resolve() / "cluster/scratch"
    logs.mkdir(parents=True, exist_ok=True)
    with signals_ring(alarm), ExitStack() as stack:
        stack.callback(shutil.rmtree, scratch, ignore_errors=True)
        security = Security.temporary()
        client = stack.enter_context(
            own_scheduler(security, {"host": "127.0.0.1"}, scratch, logs / "scheduler.log")
        )
        size = compute.workers or default_workers()
        launcher = LocalProcesses(client.scheduler.address, security, logs, scratch)
        stack.callback(launcher.close)
        stack.enter_context(_tending(Fleet(launcher, size, board, say), client, alarm))
        yield DaskPool(client, board, alarm, f"the logs in {logs}", least_cores=size)
    alarm.check()


@contextmanager
def _tending(fleet: Fleet, client: Client, alarm: Alarm) -> Iterator[None]:
    done = threading.Event()

    def run() -> None:
        try:
            while not done.wait(0 if fleet.wants_jobs() else 0.25):
                fleet.tend([str(name) for name in list(client.cluster.scheduler.aliases)])
        except Exception as error:
            alarm.ring(error)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
