"""One command, run to its end through some faults."""

import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil

from scripts.faults.losses import DRIVER, Fault
from scripts.faults.tracing import Task, Trace

KILL, FREEZE, CANCEL = "kill a worker", "freeze a worker", "cancel a job"
SILENCE = 300
"""Seconds without a task or a fault after which a command counts as hung."""


@dataclass(frozen=True)
class Moment:
    """So many `seconds` after so many `units` of work are finished. A worker may `thaw` later."""

    kind: str
    units: int
    seconds: float
    thaw: float = np.inf


def _process(task: Task) -> psutil.Process | None:
    """The worker that ran a task, while it lives."""
    with suppress(psutil.Error):
        process = psutil.Process(task.pid)
        if abs(process.create_time() - task.born) < 1 and process.status() != psutil.STATUS_ZOMBIE:
            return process
    return None


class Trial:
    """`words` are rovedist's, and run in `folder`. After a kill they are simply given again."""

    def __init__(self, folder: Path, words: Sequence[str], rng: np.random.Generator):
        self.folder, self._words, self._rng = folder, words, rng
        self.trace, self.faults, self.problems = Trace(folder / "trace"), list[Fault](), list[str]()
        self._frozen: dict[psutil.Process, float] = {}

    def run(self, moments: Sequence[Moment]) -> None:
        """Moments that the command does not live to see are dropped."""
        self._start()
        self.start, waiting, due = self._started, list(moments), None
        try:
            while self._driver.poll() is None:
                time.sleep(0.02)
                self.trace.update()
                now = time.time()
                self._thaw(now)
                if waiting and due is None and len(self.trace.finished) >= waiting[0].units:
                    due = now + waiting[0].seconds
                if due and now >= due and self._driver.poll() is None and self._hit(waiting[0]):
                    waiting, due = waiting[1:], None
                if now - max([self._started, self.trace.path.stat().st_mtime]) > SILENCE:
                    self.problems.append(f"nothing moved for {SILENCE} s")
                    break
            self.end = time.time()
            self.trace.update()
            if self._driver.returncode:
                self.problems.append(f"exit status {self._driver.returncode}")
            self._check_nothing_is_left()
        finally:
            self._driver.kill()
            self._driver.wait()
            for worker in self._workers():
                with suppress(psutil.Error):
                    worker.kill()

    def _start(self) -> None:
        command = [sys.executable, "-m", "scripts.faults.tracing", self.trace.path, *self._words]
        with (self.folder / "log").open("ab") as log:
            self._driver = subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log)
        self._started = time.time()

    def _workers(self, since: float = 0.0) -> dict[psutil.Process, Task]:
        last = {task.pid: task for task in self.trace.tasks if task.born > since}
        return {process: task for task in last.values() if (process := _process(task))}

    def _hit(self, moment: Moment) -> bool:
        """False if there is no worker to hit just now."""
        fault = Fault(moment.kind, time.time())
        if moment.kind == DRIVER:
            self._driver.kill()
            if self._driver.wait() == 0:  # it had just ended
                return False
            self._thaw(np.inf)  # they must notice for themselves that their driver is gone
            self._start()
        else:
            hit = {it.worker for it in self.faults}
            workers = [
                it for it in self._workers(self._started - 1).items() if it[1].pid not in hit
            ]
            if not workers:
                return False
            process, task = workers[self._rng.integers(len(workers))]
            fault.worker = task.pid
            try:
                if moment.kind == CANCEL:
                    subprocess.run(["scancel", task.job], check=True)
                elif moment.kind == KILL:
                    process.kill()
                else:
                    process.suspend()
                    self._frozen[process] = fault.time + moment.thaw
            except psutil.NoSuchProcess:
                return False
        self.faults.append(fault)
        with (self.folder / "log").open("a") as log:
            print(
                f"=== {fault.time - self.start:.1f} s: {fault.kind} {fault.worker or ''}", file=log
            )
        return True

    def _thaw(self, now: float) -> None:
        for process in [process for process, until in self._frozen.items() if until <= now]:
            del self._frozen[process]
            with suppress(psutil.NoSuchProcess):
                process.resume()

    def _jobs(self) -> list[str]:
        listing = subprocess.check_output(["squeue", "--noheader", "--format=%i %Z"], text=True)
        jobs = (line.split(" ", 1) for line in listing.splitlines())
        return [job for job, folder in jobs if Path(folder).is_relative_to(self.folder)]

    def _check_nothing_is_left(self) -> None:
        """SLURM gives a cancelled job 20 s to end."""
        on_slurm, deadline = "--cluster" in self._words, time.time() + 40
        while left := [*(it.pid for it in self._workers()), *(self._jobs() if on_slurm else ())]:
            if time.time() > deadline:
                self.problems.append(f"left the processes or jobs {left}")
                return
            time.sleep(0.5)


def moments_like(
    ends: Sequence[tuple[float, int]],
    seconds: float,
    kinds: Sequence[str],
    rng: np.random.Generator,
) -> list[Moment]:
    """Drawn evenly over the time in which an unbroken command has tasks. A third of the driver's
    kills may fall anywhere in its `seconds`, as in its start or its report.

    `ends` has the time at which each of its tasks ended, and the units that were finished then.
    """
    times, found = [0.0, *(end for end, _ in ends)], []
    for kind in kinds:
        anywhere = kind == DRIVER and rng.random() < 1 / 3
        at = rng.uniform(0, seconds) if anywhere else rng.uniform(times[1], times[-1])
        done = int(np.searchsorted(times, at)) - 1
        thaw = rng.choice([np.inf, rng.uniform(1, 30)])
        found.append((at, Moment(kind, ends[done - 1][1] if done else 0, at - times[done], thaw)))
    return [moment for _, moment in sorted(found, key=lambda it: it[0])]
