"""A Pool on a Dask client."""

import asyncio
import itertools
import pickle
import secrets
import time
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue
from typing import Any, cast
from weakref import WeakSet

from distributed import Client, Future, KilledWorker
from tornado.platform.asyncio import AsyncIOLoop

from rovedist.cluster import tasks
from rovedist.cluster.inline_results import InlineResults
from rovedist.cluster.packing import TASK_COST
from rovedist.cluster.pool import Job, Result
from rovedist.cluster.run_status import RunStatus
from rovedist.cluster.stopping import StopSignal
from rovedist.cluster.warm_up import WarmUp
from rovedist.errors import RovedistError
from rovedist.store.code_version import code_version

_FIRST_SUBMISSION = 32
"""Tasks in a batch's first submission to the scheduler. Each later one has twice as many."""
_RELEASE_TOGETHER = 32
"""Results that workers are told to forget in one message."""
_RELEASE_SECONDS = 1.0
"""Seconds that a result waits at most for that. Till then, Dask computes a lost one again."""


@dataclass
class DaskPool:
    """Runs tasks through `client`, and stops waiting for them when `stop_signal` is set."""

    client: Client
    status: RunStatus
    stop_signal: StopSignal
    logs: str
    """Where the workers' logs are, for messages."""
    requirements: tasks.WorkerRequirements | None = None
    inline_results: InlineResults | None = None
    warm_up: WarmUp | None = None
    least_cores: int = 1
    """The cores to plan for while the first workers are on their way."""
    queue_delay: float = 0.0
    """Seconds that the queue may take to say why a job ended."""
    key_tag: str = field(default_factory=lambda: secrets.token_hex(6))
    """A part of each task's key, which tells our tasks from others on a shared cluster."""
    _serials: Iterator[int] = field(default_factory=itertools.count)
    _asked: bool = False
    _submitted: int = 0
    _batches: WeakSet[Generator[Any, None, None]] = field(default_factory=WeakSet)

    def cores(self) -> int:
        return max(self.least_cores, self.status.cores)

    def ask_for(self, cores: int) -> None:
        self.status.wanted_cores = max(self.status.wanted_cores, cores)
        self._asked = True

    def warm_up_with(self, function: Callable[[Job], object], job: Job) -> None:
        if self.warm_up:
            self.warm_up.call = tasks.pack(function, job, self.requirements, inline=False)

    def publish(self, state: Mapping[str, Any]) -> None:
        self.status.publish(state)

    def map(
        self, label: str, function: Callable[[Job], Result], jobs: Sequence[Job]
    ) -> Iterator[tuple[int, Result]]:
        batch = self._batch(label, function, jobs)
        next(batch)
        self._batches.add(batch)
        return batch

    def close(self) -> None:
        """Withdraw the batches whose results nobody will ask for."""
        for batch in list(self._batches):
            batch.close()

    def _batch(
        self, label: str, function: Callable[[Job], Result], jobs: Sequence[Job]
    ) -> Generator[Any, None, None]:
        """Submit the tasks and yield once; then yield their results as `map` does."""
        with self.stop_signal.inbox() as inbox:
            if not self._asked:
                self.ask_for(len(jobs))
            self._asked = False
            if not jobs:
                yield
                return
            loop = cast(AsyncIOLoop, self.client.loop).asyncio_loop
            collector = asyncio.run_coroutine_threadsafe(
                self._collect(label, function, jobs, self._submitted, inbox), loop
            )
            self._submitted += len(jobs)
            try:
                yield
                for left in range(len(jobs), 0, -1):
                    self.status.tasks_left, self.status.last_progress = left, time.time()
                    yield self._receive(inbox)
            finally:
                self.status.tasks_left = 0
                collector.cancel()

    async def _collect(
        self,
        label: str,
        function: Callable[[Job], Result],
        jobs: Sequence[Job],
        earlier: int,
        inbox: SimpleQueue[Any],
    ) -> None:
        """Submit the tasks, and put each one's index and outcome in `inbox` as it ends.

        This runs on the client's event loop, which merges the gathers that are due together. The
        batch ranks behind the `earlier` tasks.
        """
        held: list[Future] = []
        spent: list[Future] = []

        def submit(part: Sequence[Job], priority: int = 0) -> list[Future]:
            inline = bool(self.inline_results)
            calls = [tasks.pack(function, job, self.requirements, inline) for job in part]
            # Dask shows a key up to its first word that is not all letters.
            keys = [f"{label}-0{self.key_tag}-{next(self._serials):09}" for _ in calls]
            futures = self.client.map(pickle.loads, calls, key=keys, pure=False, priority=priority)
            held.extend(futures)
            return futures

        async def fetch(index: int, future: Future) -> None:
            withdrawals = self.status.withdrawals
            outcome = await self._outcome(future)
            while isinstance(outcome, KilledWorker) and await self._withdrawn_since(withdrawals):
                withdrawals, [future] = self.status.withdrawals, submit([jobs[index]])
                outcome = await self._outcome(future)
            inbox.put((index, outcome))
            spent.append(future)
            if len(spent) == _RELEASE_TOGETHER:
                _release(spent)
            elif len(spent) == 1:
                asyncio.get_running_loop().call_later(_RELEASE_SECONDS, _release, spent)

        try:
            async with asyncio.TaskGroup() as group:
                # The scheduler hands out no task of a submission until it has taken in all of them.
                first, size = 0, _FIRST_SUBMISSION
                while part := jobs[first : first + size]:
                    for index, future in enumerate(submit(part, -earlier - first), first):
                        group.create_task(fetch(index, future))
                    first, size = first + size, 2 * size
                    await asyncio.sleep(len(part) * TASK_COST / 3)
        except* Exception as errors:
            inbox.put((0, errors.exceptions[0]))
        finally:
            _release(held)

    async def _outcome(self, future: Future) -> bytes | Exception:
        """Wait for a task. Returns its pickled outcome, or the error with which Dask failed it."""

        async def gather() -> bytes | Exception:
            try:
                return await self.client.gather(future, asynchronous=True)
            except Exception as error:
                return error

        inline = await self.inline_results.receive(future.key) if self.inline_results else None
        # A gather that is cancelled leaves coroutines behind, which then print AllExit.
        return inline or await asyncio.shield(gather())

    async def _withdrawn_since(self, withdrawals: int) -> bool:
        """Whether the queue has taken a job away since the count stood at `withdrawals`.

        Dask blames a task for each worker that ends under it, even by pre-emption.
        """
        deadline = time.monotonic() + self.queue_delay
        while self.status.withdrawals == withdrawals and time.monotonic() < deadline:
            await asyncio.sleep(0.5)
        return self.status.withdrawals > withdrawals

    def _receive(self, inbox: SimpleQueue[Any]) -> tuple[int, Any]:
        """Wait for the next task's index and result. Raises its error, or a reason to stop."""
        message = None
        while message is None:
            # The time-out is for signals: one that lands on another thread does not end the wait.
            with suppress(Empty):
                message = inbox.get(timeout=0.5)
            self.stop_signal.check()
        index, outcome = message
        if isinstance(outcome, BaseException):
            raise RovedistError(f"{_explain(outcome)} See {self.logs}.") from outcome
        try:
            result = tasks.unpack(outcome)
        except tasks.IncompatibleWorker as error:
            raise RovedistError(f"{error} See {self.logs}.") from None
        self.status.tasks_done += 1
        return index, result


def _release(futures: list[Future]) -> None:
    while futures:
        futures.pop().release()


def _explain(error: BaseException) -> str:
    """Put into words a failure of Dask's, as opposed to one inside a task function."""
    if isinstance(error, KilledWorker):
        return (
            f"{error.allowed_failures + 1} workers in a row died on the same task. Unless they "
            "were stopped from outside, they most likely lacked memory: give each core more, or "
            "use fewer workers."
        )
    if isinstance(error, ImportError | AttributeError):
        return (
            f"A worker has no rovedist, or another version than the driver's "
            f"{code_version()} ({error}). Use one installation for both."
        )
    return (
        f"The Dask cluster failed ({type(error).__name__}: {error}). "
        "The same command goes on from what was saved."
    )
