"""A short cut for small results, when the scheduler is in the driver's process.

Gathering a result takes two more round trips, and more of the driver's time than all the rest of
a task. A small one rides instead in the task's metadata, on the message that says that it ended.
"""

import asyncio
from typing import Any

from distributed import Scheduler, SchedulerPlugin, get_worker

_MAX_BYTES = 2**18
"""The largest result to send this way. More would hold up the worker's other messages."""


def send(outcome: bytes) -> None:
    """On a worker: attach `outcome` to the task that is running."""
    worker = get_worker()
    task = worker.state.tasks.get(worker.get_current_task())
    if task is not None and len(outcome) <= _MAX_BYTES:
        task.metadata["outcome"] = outcome


class InlineResults(SchedulerPlugin):
    """Receives what `send` attached. Used only on the scheduler's event loop."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._expected: dict[Any, asyncio.Future[bytes | None]] = {}
        scheduler.add_plugin(self)

    async def receive(self, key: Any) -> bytes | None:
        """Wait for the outcome of a task that was just submitted. None if it must be gathered."""
        self._expected[key] = asyncio.get_running_loop().create_future()
        try:
            return await self._expected[key]
        finally:
            del self._expected[key]

    def transition(self, key: Any, start: str, finish: str, *args: Any, **kwargs: Any) -> None:
        if finish not in ("memory", "erred"):
            return
        # Taken out even if nobody waits for it, because the dashboard shows a task's metadata.
        outcome = (self._scheduler.tasks[key].metadata or {}).pop("outcome", None)
        arrival = self._expected.get(key)
        if arrival is not None and not arrival.done():
            arrival.set_result(outcome)
