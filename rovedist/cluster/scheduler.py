"""The driver's own Dask scheduler: behind TLS, and tuned for many small batches."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import dask
from distributed import Client, LocalCluster, Scheduler, SchedulerPlugin, Security

_SETTINGS: dict[str, Any] = {
    # A worker gets its next task when it is free, so there is nothing to steal.
    "distributed.scheduler.worker-saturation": 1.0,
    "distributed.scheduler.work-stealing": False,
    "distributed.scheduler.active-memory-manager.start": False,
    # Jobs may wait in the queue for days, whatever the site's settings for Dask say.
    "distributed.scheduler.idle-timeout": None,
    "distributed.scheduler.no-workers-timeout": None,
    # Its own HTTP port cannot be closed, and has no token. `dashboard` serves its pages instead.
    "distributed.scheduler.http.routes": [],
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.admin.tick.interval": "500ms",
}
_SEND_INTERVAL = 0.0005
"""Seconds for which a stream holds messages back. Dask's 5 and 10 ms would delay every batch."""


class _ShortSendInterval(SchedulerPlugin):
    """Shortens the time for which the scheduler holds back messages to each worker."""

    def add_worker(self, scheduler: Scheduler, worker: str) -> None:
        scheduler.stream_comms[worker].interval = _SEND_INTERVAL


@contextmanager
def own_scheduler(
    security: Security, listen: Mapping[str, Any], scratch: Path, logs: Path
) -> Iterator[Client]:
    """A client of a LocalCluster that has no workers yet. `listen` has its host or interface."""
    with ExitStack() as stack:
        stack.enter_context(_logging_to(logs / "scheduler.log"))
        with dask.config.set(_SETTINGS | {"temporary-directory": str(scratch)}):
            cluster = LocalCluster(
                n_workers=0,
                security=security,
                protocol="tls://",
                silence_logs=False,
                dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False, "host": None, **listen},
            )
            stack.enter_context(cluster)
            client = Client(cluster, set_as_default=False)
            stack.callback(client.close)
        # Dask queues only batches of more than two tasks a core, and deals the others out at once.
        cluster.scheduler.is_rootish = lambda task: not task.worker_restrictions
        cluster.scheduler.add_plugin(_ShortSendInterval())
        client.scheduler_comm.interval = _SEND_INTERVAL
        # This one repeats what `InlineResults` has already delivered.
        cluster.scheduler.client_comms[client.id].interval = 0.02
        yield client


class _Log(logging.FileHandler):
    """A log file that ignores failed writes. A full disk is reported by the write that matters."""

    def handleError(self, record: logging.LogRecord) -> None:
        """Do nothing."""


@contextmanager
def _logging_to(path: Path) -> Iterator[None]:
    """Keep Dask's chatter, and its tracebacks about lost workers, off the user's terminal."""
    path.touch(mode=0o600)
    handler = _Log(path, encoding="utf-8")
    handler.setFormatter(logging.Formatter("%(asctime)s %(name)s %(levelname)s %(message)s"))
    loggers = [logging.getLogger(name) for name in ("distributed", "tornado", "bokeh", "asyncio")]
    before = [(logger.handlers, logger.propagate) for logger in loggers]
    for logger in loggers:
        logger.handlers, logger.propagate = [handler], False
    try:
        yield
    finally:
        for logger, (handlers, propagate) in zip(loggers, before, strict=True):
            logger.handlers, logger.propagate = handlers, propagate
        handler.close()
