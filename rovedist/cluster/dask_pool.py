"""A Pool on a Dask client."""

import asyncio
import pickle
import secrets
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from typing import Any

from distributed import Client, Future, KilledWorker

from rovedist.cluster import tasks
from rovedist.cluster.board import Board
from rovedist.cluster.pool import Job, Result
from rovedist.cluster.stopping import Alarm
from rovedist.errors import RovedistError


@dataclass
class DaskPool:
    """Runs tasks through `client`, and stops waiting for them when `alarm` rings."""

    client: Client
    board: Board
    alarm: Alarm
    logs: str
    """Where the workers' logs are, for messages."""
    stamp: tasks.Stamp | None = None
    least_cores: int = 1
    """The cores to plan for while the first workers are on their way."""

    def cores(self) -> int:
        return max(self.least_cores, self.board.cores)

    def publish(self, state: Mapping[str, Any]) -> None:
        self.board.publish(state)

    def map(
        self, label: str, function: Callable[[Job], Result], jobs: Sequence[Job]
    ) -> Iterator[tuple[int, Result]]:
        with self.alarm.inbox() as inbox:
            if not jobs:
                return
            # Dask shows a key up to its first word that is not all letters.
            batch = f"{label}-0{secrets.token_hex(6)}"
            keys = [f"{batch}-{index}" for index in range(len(jobs))]
            calls = [tasks.pack(function, job, self.stamp) for job in jobs]
            collector = asyncio.run_coroutine_threadsafe(
                self._collect(keys, calls, inbox), self.client.loop.asyncio_loop
            )
            try:
                for _ in jobs:
                    yield self._receive(inbox)
            finally:
                collector.cancel()

    async def _collect(self, keys: list[str], calls: list[bytes], inbox: SimpleQueue[Any]) -> None:
        """Runs on the client's event loop, which merges the gathers that are due together."""

        async def fetch(index: int, future: Future) -> None:
            try:
                inbox.put((index, await self.client.gather(future, asynchronous=True)))
            except (Exception, CancelledError) as error:
                inbox.put((index, error))
            finally:
                future.release()

        try:
            futures = self.client.map(pickle.loads, calls, key=keys, pure=False)
        except Exception as error:
            inbox.put((0, error))
        else:
            await asyncio.gather(*(fetch(*item) for item in enumerate(futures)))

    def _receive(self, inbox: SimpleQueue[Any]) -> tuple[int, Any]:
        message = None
        while message is None:
            # The time-out is for signals: one that lands on another thread does not end the wait.
            with suppress(Empty):
                message = inbox.get(timeout=0.5)
            self.alarm.check()
        index, outcome = message
        if isinstance(outcome, BaseException):
            raise RovedistError(f"{_explain(outcome)} See {self.logs}.") from outcome
        try:
            result = tasks.unpack(outcome)
        except tasks.UnfitWorker as error:
            raise RovedistError(f"{error} See {self.logs}.") from None
        self.board.tasks_done += 1
        return index, result


def _explain(error: BaseException) -> str:
    """Put into words a failure of Dask's, as opposed to one inside a task function."""
    if isinstance(error, KilledWorker):
        return (
            f"{error.allowed_failures + 1} workers in a row died on the same task, most likely for "
            "lack of memory. Give each core more memory, or use fewer workers."
        )
    if isinstance(error, ImportError | AttributeError):
        return (
            f"A worker has no rovedist, or another version than the driver's "
            f"{tasks.code_version()} ({error}). Use one installation for both."
        )
    return (
        f"The Dask cluster failed ({type(error).__name__}: {error}). "
        "The same command goes on from what was saved."
    )
