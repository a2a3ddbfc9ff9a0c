"""Keeps a worker that joins in mid-run from holding up a batch.

Its first task takes seconds, for imports, kernels and the study, where a batch may take a tenth of
one. So it first gets a task that nobody waits for.
"""

import asyncio
import pickle
import secrets

from distributed import Client, Future, Scheduler, SchedulerPlugin


class WarmUp(SchedulerPlugin):
    """Gives each new worker the warm-up task `call`, as `tasks.pack` makes it, if one is set.

    The scheduler must be in the driver's process.
    """

    def __init__(self, client: Client) -> None:
        self.call: bytes | None = None
        self._client, self._futures = client, dict[str, Future]()
        client.cluster.scheduler.add_plugin(self)

    async def add_worker(self, scheduler: Scheduler, worker: str) -> None:
        """Submit the task. The scheduler gives the worker nothing else until this returns."""
        if self.call is None:
            return
        key = f"warm-up-0{secrets.token_hex(6)}"
        self._futures[worker] = self._client.submit(
            pickle.loads, self.call, key=key, workers=[worker]
        )
        while key not in scheduler.tasks and worker in self._futures:
            await asyncio.sleep(0.005)

    def remove_worker(self, scheduler: Scheduler, worker: str, **_: object) -> None:
        self._futures.pop(worker, None)
