"""Keeps the wanted number of worker jobs alive, and says why when it cannot.

Dask's own clusters do not replace a lost job, and wait in silence for one that will never start.
"""

import itertools
import math
import time
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path

from rovedist.cluster.launcher import JobState, Launcher, Phase, QueueError
from rovedist.cluster.run_status import RunStatus
from rovedist.errors import InputError, RovedistError

MAX_FAILURES = 3
"""How often in a row a job may die with no work done."""
GRACE_PERIOD = 600.0
"""Seconds to bear with a queue that does not answer, a held or blocked job, or one that runs
without workers."""
RETRY_SECONDS = 30.0
"""Seconds between a refused submission and the next."""
REMINDER_SECONDS = 300.0
"""Seconds between messages that jobs are still waiting."""
NEW_REASON_SECONDS = 15.0
"""Seconds between such messages, when the queue gives a new reason."""


@dataclass
class _Slot:
    """The place of one job, which its replacements take in turn."""

    log: Path
    job: str | None = None
    name: str = ""
    state: JobState = JobState(Phase.WAITING)
    joined: bool = False
    tasks_before: int = 0
    last_healthy: float = 0.0
    blocked_since: float | None = None
    failures: int = 0


def _job_names(workers: Collection[str]) -> set[str]:
    """The names of the jobs to which these workers belong."""
    return {name.partition("-")[0] for name in workers}


class JobSupervisor:
    """Keeps as many jobs as the work can use, and `size` at most.

    `poll` is to be called several times a second; it asks the queue far less often.
    """

    def __init__(
        self,
        launcher: Launcher,
        size: int,
        status: RunStatus,
        say: Callable[[str], None],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._launcher, self._status, self._say, self._clock = launcher, status, say, clock
        self._slots = [_Slot(launcher.logs / f"worker-{n + 1}.log") for n in range(size)]
        self._serials = itertools.count(1)
        self._present: set[str] = set()
        self._accepted = self._granted = self._unanswered = False
        self._refusal, self._reasons = "", set[str]()
        self._next_submission = self._next_query = 0.0
        self._last_report = -math.inf
        self._last_change = self._last_answer = clock()

    def poll(self, workers: Collection[str], silent: Collection[str] = ()) -> None:
        """Replace lost jobs and submit missing ones. Raises an error if no worker can be had.

        `workers` names those that are connected, and `silent` those that were dropped for not
        answering.
        """
        now, present, hung = self._clock(), _job_names(workers), _job_names(silent)
        if present != self._present:
            self._present, self._last_change, self._next_query = present, now, now
        for slot in self._slots:
            if slot.job and slot.name in present:
                slot.joined, slot.last_healthy, slot.state = True, now, JobState(Phase.RUNNING)
            elif slot.job and slot.name in hung:
                self._cancel(slot, JobState(Phase.WITHDRAWN, "its workers fell silent"), now)
        if present:
            self._last_answer, self._granted = now, True
        absent = {s.job: s for s in self._slots if s.job and s.name not in present}
        if absent and now >= self._next_query:
            pause = max(0.5, (now - self._last_change) / 5)
            self._next_query = now + min(pause, self._launcher.longest_pause)
            self._query_queue(absent, now)
        self._submit(now)
        self._report(now)

    def _query_queue(self, absent: dict[str, _Slot], now: float) -> None:
        """Ask the queue about the jobs that have no connected worker, and act on each state."""
        try:
            states = self._launcher.states(absent)
        except QueueError as error:
            if now - self._last_answer > GRACE_PERIOD:
                raise RovedistError(f"There is no worker, and the queue fails: {error}") from None
            if not self._unanswered:
                self._say(f"The queue does not answer: {error}\nTrying again.")
            self._unanswered = True
            return
        if self._unanswered:
            self._say("The queue answers again.")
        self._last_answer, self._unanswered = now, False
        for job, slot in absent.items():
            slot.state = states.get(job, JobState(Phase.ENDED))
            if slot.state.phase.is_queued:
                self._check_queued(slot, now)
            elif slot.state.phase.is_over:
                self._free_slot(slot, now)
            elif slot.state.phase is Phase.SUSPENDED:
                self._cancel(slot, JobState(Phase.WITHDRAWN, slot.state.reason), now)
            elif now - slot.last_healthy > GRACE_PERIOD:
                self._cancel(slot, JobState(Phase.ENDED, "it ran, but no worker answered"), now)

    def _check_queued(self, slot: _Slot, now: float) -> None:
        """Raise an error if a queued job will never start, or has been held or blocked too long."""
        phase, reason = slot.state
        if slot.joined:  # pre-empted, and back in the queue
            slot.joined = False
            self._status.withdrawals += 1
        # A request that has been granted before can be granted again, when nodes come back.
        if phase is Phase.STUCK and not self._granted:
            raise InputError(
                f"The queue will never start job {slot.job}: {reason}. "
                "Ask for less in the cluster file, or for another queue."
            )
        if phase is not Phase.BLOCKED or self._granted:
            slot.blocked_since = None
        elif slot.blocked_since is None:
            slot.blocked_since = now
        elif now - slot.blocked_since > GRACE_PERIOD:
            raise InputError(
                f"The queue has not been able to start job {slot.job} for {GRACE_PERIOD / 60:.0f} "
                f"minutes: {reason}. Check the account, queue and directives in the cluster file, "
                "or ask your site why. The same command goes on from what was saved."
            )
        if phase is not Phase.HELD or any(it.state.phase is not phase for it in self._filled()):
            slot.last_healthy = now
        elif now - slot.last_healthy > GRACE_PERIOD:
            raise RovedistError(
                f"All worker jobs have been held for {GRACE_PERIOD / 60:.0f} minutes ({reason}), "
                "and would wait until someone released them. Check directives in the cluster file, "
                "or ask your site why. The same command goes on from what was saved."
            )

    def _cancel(self, slot: _Slot, state: JobState, now: float) -> None:
        self._launcher.cancel([str(slot.job)])
        slot.state = state
        self._free_slot(slot, now)

    def _free_slot(self, slot: _Slot, now: float) -> None:
        """Note that a slot's job has ended, and give the slot up if that happens too often."""
        phase, reason = slot.state
        event = f"{self._launcher.noun} {slot.job} ended" + (f" ({reason})" if reason else "")
        slot.job, self._last_change = None, now
        if phase is not Phase.ENDED or not reason:  # some queues forget why
            self._status.withdrawals += 1
        if slot.joined and self._status.tasks_done > slot.tasks_before:
            for other in self._slots:
                other.failures = 0
        elif phase is not Phase.WITHDRAWN:
            slot.failures += 1
        if slot.failures < MAX_FAILURES:
            self._say(f"The {event}. Starting another.")
            return
        message = f"The {event} with no work done, as did the {MAX_FAILURES - 1} before it."
        if not self._present:
            raise RovedistError(f"{message} {_log_excerpt(slot.log)}\n{self._launcher.advice}")
        self._say(f"{message} Going on with the others. Its log is {slot.log}")

    def _filled(self) -> list[_Slot]:
        return [slot for slot in self._slots if slot.job]

    def _empty_slot(self) -> _Slot | None:
        """A slot that has no job and should have one, if there is any."""
        wanted = self._slots[: math.ceil(self._status.wanted_cores / self._launcher.cores)]
        return next(
            (slot for slot in wanted if not slot.job and slot.failures < MAX_FAILURES), None
        )

    def _submit(self, now: float) -> None:
        """Submit a job for one slot. One at a time, so that a stop is not held up."""
        slot = self._empty_slot()
        if slot is None or now < self._next_submission:
            return
        if slot.log.exists():
            slot.log.replace(slot.log.with_suffix(".previous.log"))
        slot.name = f"job{next(self._serials)}"
        try:
            slot.job = self._launcher.submit(slot.name, slot.log)
        except QueueError as error:
            self._refused(str(error), now)
            return
        slot.state, slot.joined, slot.last_healthy = JobState(Phase.WAITING), False, now
        slot.tasks_before, slot.blocked_since = self._status.tasks_done, None
        self._accepted, self._last_answer = True, now

    def _refused(self, reason: str, now: float) -> None:
        """Handle a refused submission: an error if it was the first, or else try again later."""
        message = f"The queue refused a worker job: {reason}"
        if not self._accepted:
            raise InputError(f"{message}\nCheck the cluster file against your site's rules.")
        if now - self._last_answer > GRACE_PERIOD:
            raise RovedistError(message)
        if reason != self._refusal:
            self._say(f"{message}\nGoing on without it, and trying again later.")
        self._refusal, self._next_submission = reason, now + RETRY_SECONDS

    def wants_jobs(self) -> bool:
        """Whether the next `poll` would submit."""
        return self._empty_slot() is not None and self._clock() >= self._next_submission

    def _report(self, now: float) -> None:
        """Tell the user from time to time that jobs are waiting, and why."""
        waiting = [slot.state for slot in self._filled() if slot.state.phase.is_queued]
        reasons = Counter(state.reason for state in waiting if state.reason)
        self._status.waiting_jobs = reasons.total()
        # PBS's reasons hold the counts of free cores, which change all the time.
        kinds = {reason.partition("(")[0] for reason in reasons}
        pause = REMINDER_SECONDS if kinds <= self._reasons else NEW_REASON_SECONDS
        if not reasons or now < self._last_report + pause or self.wants_jobs():
            return
        self._last_report, self._reasons = now, kinds
        nodes = self._launcher.unavailable_nodes()
        more = f"; and {len(nodes) - 3} more" if len(nodes) > 3 else ""
        self._say(
            f"{len(waiting)} of {len(self._filled())} worker jobs are waiting in the queue "
            f"({', '.join(reasons)}). "
            + (f"Nodes that take no jobs: {'; '.join(nodes[:3])}{more}. " if nodes else "")
            + ("Working with the others." if self._present else "Work starts with the first.")
        )


def _log_excerpt(log: Path) -> str:
    """The end of a log, for a message."""
    if not log.exists():
        return (
            f"It left no log at {log}: it was cancelled while it waited, or its node cannot see "
            "that folder. The run must be on a file system that all nodes share."
        )
    lines = log.read_text(errors="replace").strip().splitlines()[-8:]
    if not lines:
        return f"Its log, {log}, is empty."
    return f"Its log, {log}, ends:" + "".join(f"\n    {line}" for line in lines)
