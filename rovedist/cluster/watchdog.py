"""Notices workers that have fallen silent, and work that has stopped moving.

Dask waits five minutes for a silent worker, then as long again for its nanny, and says nothing.
"""

import threading
from collections.abc import Callable, Mapping
from typing import NamedTuple

from distributed import Client

from rovedist.cluster.run_status import RunStatus
from rovedist.durations import format_duration

SILENCE = 20
"""Seconds without a heartbeat after which a worker is given up. It sends one every 0.5 to 5 s."""
IDLE = 60
"""Seconds without a finished task after which the user is told; then at each doubling."""
TIMEOUT = 10
"""Seconds to wait for the scheduler's answer."""


class WorkerInfo(NamedTuple):
    name: str
    host: str
    threads: int
    last_seen: float


class Watchdog:
    """Polls the scheduler once a second, drops silent workers, and reports a lack of progress.

    It counts polls and not time, so that a driver which was itself suspended does not take its
    workers for dead.
    """

    def __init__(self, client: Client, status: RunStatus, say: Callable[[str], None]) -> None:
        self._client, self._status, self._say = client, status, say
        self._heartbeats: dict[str, tuple[float, int]] = {}
        self._max_silence, self._last_progress = SILENCE, status.last_progress
        self._idle, self._next_report = 0, IDLE
        self.dropped = frozenset[str]()
        """The names of the workers that were given up."""

    def workers(self) -> Mapping[str, WorkerInfo]:
        """The workers by address. Raises OSError if the scheduler does not answer."""

        async def read() -> dict[str, WorkerInfo]:
            return {
                address: WorkerInfo(str(it.name), it.host, it.nthreads, it.last_seen)
                for address, it in self._client.cluster.scheduler.workers.items()
            }

        return self._client.sync(read, callback_timeout=TIMEOUT)

    def may_drop(self, address: str) -> bool:
        """Whether this worker may be removed from the cluster if it falls silent."""
        return True

    def watch(self, done: threading.Event) -> None:
        while not done.wait(1):
            self.poll()

    def poll(self) -> None:
        if self._status.last_progress != self._last_progress or not self._status.tasks_left:
            self._last_progress, self._max_silence = self._status.last_progress, SILENCE
            self._idle, self._next_report = 0, IDLE
        self._idle += 1
        try:
            workers = self.workers()
            self._drop_silent(workers)
        except OSError:
            self._report("The Dask scheduler does not answer.")
            return
        if workers:
            answering = sum(polls < SILENCE for _, polls in self._heartbeats.values())
            self._report(
                f"{self._status.tasks_left} task(s) remain, and {answering} of {len(workers)} "
                "worker(s) answer. The tasks may be long, or the file system slow."
            )
        else:
            self._report("There is no worker.")

    def _drop_silent(self, workers: Mapping[str, WorkerInfo]) -> None:
        before, self._heartbeats = self._heartbeats, {}
        for address, worker in workers.items():
            last_seen, polls = before.get(address, (None, 0))
            self._heartbeats[address] = (
                worker.last_seen,
                (polls + 1) * (last_seen == worker.last_seen),
            )
        silent = [
            address
            for address, (_, polls) in self._heartbeats.items()
            if polls >= self._max_silence and self.may_drop(address)
        ]
        for address in silent:
            self._client.sync(
                self._client.scheduler.unregister,
                address=address,
                expected=True,
                stimulus_id="silent-worker",
                callback_timeout=TIMEOUT,
            )
            self.dropped = self.dropped | {workers[address].name}  # another thread reads it
        if silent:
            hosts = ", ".join(sorted({workers[address].host for address in silent}))
            self._say(
                f"{len(silent)} worker(s) on {hosts} have not answered for {self._max_silence} s: "
                "they hang, or their node is lost. Their tasks run elsewhere."
            )
            self._max_silence *= 2  # in case it is a task that keeps its worker from answering

    def _report(self, cause: str) -> None:
        if self._idle >= self._next_report:
            self._say(f"No task has ended for {format_duration(self._next_report)}. {cause}")
            self._next_report *= 2
