"""Each point's value and seconds by animal, measured in this process for a later replay."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np

from rovedist.cluster.pool import InProcess
from rovedist.fitting import tasks
from rovedist.inference.search import Request, Value
from rovedist.model.grid import Floats, Ints
from rovedist.model.likelihood import Likelihood


class Measured(NamedTuple):
    """A point's `value` and `own` seconds, in a row for each distinct animal.

    `rows` has the row of each of the request's animals. Each task spends the `shared` seconds once,
    and also the `hidden` ones, which a worker reports as its first animal's own.
    """

    value: Value
    own: Floats
    rows: Ints
    shared: float
    hidden: float


@dataclass
class Recording:
    """What a command evaluated. It takes `busy` seconds on one core, and asks for `cores`."""

    points: dict[str, Measured] = field(default_factory=dict)
    busy: float = 0.0
    batches: int = 0
    cores: int = 1

    def answer(self, job: tasks.EvaluationTask) -> tuple[list[tasks.Evaluated], float]:
        """What a worker would return, and how long it would take."""
        results, total = [], 0.0
        for request, places in job.pieces:
            value, own, rows, shared, hidden = self.points[repr(request)]
            rows = rows[list(places)]
            seconds = [(one, 0.0) for one in own[rows].tolist()]
            seconds[0] = seconds[0][0] + hidden, shared
            results.append(tasks.Evaluated(Value(*(it[rows] for it in value)), seconds))
            total += sum(map(sum, seconds))
        return results, total


class Recorder(InProcess):
    """A pool of one core that records its evaluations.

    The study's animals are copies of its first `distinct`, in turn. At a point that all of them
    share, only those are computed, and each copy counts with its original's value and seconds.
    """

    def __init__(self, distinct: int) -> None:
        self.recording, self._distinct = Recording(), distinct

    def ask_for(self, cores: int) -> None:
        self.recording.cores = max(self.recording.cores, cores)

    def map(self, label: str, function: Callable, jobs: Sequence) -> Iterator[tuple[int, Any]]:
        if function is not tasks.evaluate:
            yield from super().map(label, function, jobs)
            return
        recording = self.recording
        recording.batches += 1
        for index, job in enumerate(jobs):
            likelihood = tasks.open_likelihood(job.address)
            for request, _ in job.pieces:
                if not recording.points:  # as a worker's first task does: compile, and read maps
                    self._measure(likelihood, replace(request, gradient=True))
                    self._measure(likelihood, request)
                if repr(request) not in recording.points:
                    recording.points[repr(request)] = self._measure(likelihood, request)
            results, seconds = recording.answer(job)
            recording.busy += seconds
            yield index, results

    def _measure(self, likelihood: Likelihood, request: Request) -> Measured:
        animals = tasks.animals_of(request, len(likelihood.tracks))
        alike = request.animals is None and tasks.shares_regions(request, likelihood.spec)
        count = min(len(animals), self._distinct) if alike and not request.spans else len(animals)
        # The shortest track goes twice, to show what the first of a task does for the others.
        shortest = min(range(count), key=lambda place: len(likelihood.tracks[animals[place]].rows))
        with patch("time.perf_counter", time.process_time):  # as on a core of its own
            value, seconds = tasks.evaluate_piece(likelihood, request, [shortest, *range(count)])
        own, shared = np.array(seconds).T
        hidden, rows = max(0.0, own[0] - own[1 + shortest]), 1 + np.arange(len(animals)) % count
        return Measured(value, own, rows, shared.sum(), hidden)


class Batch(NamedTuple):
    """A batch's tasks, and the wall clock and this process's CPU clock at its start and end."""

    label: str
    tasks: int
    wall: tuple[float, float]
    cpu: tuple[float, float]


class Timed(InProcess):
    """A pool that passes evaluations to another, and times the span from the first to the last."""

    def __init__(self, pool: Any) -> None:
        self._pool, self.batches = pool, list[Batch]()

    def cores(self) -> int:
        return int(self._pool.cores())

    def ask_for(self, cores: int) -> None:
        self._pool.ask_for(cores)

    def map(self, label: str, function: Callable, jobs: Sequence) -> Iterator[tuple[int, Any]]:
        if function is not tasks.evaluate:
            yield from super().map(label, function, jobs)
            return
        wall, cpu = time.perf_counter(), time.process_time()
        yield from self._pool.map(label, function, jobs)
        spans = (wall, time.perf_counter()), (cpu, time.process_time())
        self.batches.append(Batch(label, len(jobs), *spans))

    @property
    def seconds(self) -> float:
        return self.batches[-1].wall[1] - self.batches[0].wall[0]

    @property
    def cpu_seconds(self) -> float:
        return self.batches[-1].cpu[1] - self.batches[0].cpu[0]

    @property
    def tasks(self) -> int:
        return sum(it.tasks for it in self.batches)

    @property
    def between(self) -> float:
        """The driver's seconds between batches."""
        return self.seconds - sum(it.wall[1] - it.wall[0] for it in self.batches)
