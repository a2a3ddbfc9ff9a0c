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
from rovedist.model.grid import Floats
from rovedist.model.likelihood import Likelihood


class Measured(NamedTuple):
    """By place among a request's animals. Each task spends the `shared` seconds once.

    So it does the seconds `hidden`, which a worker reports as its first animal's own.
    """

    value: Value
    own: Floats
    shared: float
    hidden: float


@dataclass
class Recording:
    """`busy` is what all of it takes on one core, and `cores` the most that it asked for."""

    points: dict[str, Measured] = field(default_factory=dict)
    busy: float = 0.0
    batches: int = 0
    cores: int = 1

    def answer(self, job: tasks.EvaluationTask) -> tuple[list[tasks.Evaluated], float]:
        """What a worker would return, and how long it would take."""
        results, total = [], 0.0
        for request, places in job.pieces:
            value, own, shared, hidden = self.points[repr(request)]
            seconds = [(one, 0.0) for one in own[list(places)].tolist()]
            seconds[0] = seconds[0][0] + hidden, shared
            results.append(tasks.Evaluated(Value(*(it[list(places)] for it in value)), seconds))
            total += sum(map(sum, seconds))
        return results, total


class Recorder(InProcess):
    """A pool of one core. The study's animals are copies of its first `distinct`, in turn, and
    only those are computed."""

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
                if (
                    not recording.points
                ):  # as a worker's first task does: compile, and read the maps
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
        count = self._distinct if alike and not request.spans else len(animals)
        # The shortest track goes twice, to show what the first of a task does for the others.
        shortest = min(range(count), key=lambda place: len(likelihood.tracks[animals[place]].rows))
        with patch("time.perf_counter", time.process_time):  # as on a core of its own
            value, seconds = tasks.evaluate_piece(likelihood, request, [shortest, *range(count)])
        own, shared = np.array(seconds).T
        rows = 1 + np.arange(len(animals)) % count
        hidden = max(0.0, own[0] - own[1 + shortest])
        return Measured(Value(*(it[rows] for it in value)), own[rows], shared.sum(), hidden)


class Timed(InProcess):
    """Passes evaluations to `pool`, and times the span from the first to the last."""

    def __init__(self, pool: Any) -> None:
        self._pool, self.batches = pool, list[tuple[str, int, float, float]]()

    def cores(self) -> int:
        return int(self._pool.cores())

    def ask_for(self, cores: int) -> None:
        self._pool.ask_for(cores)

    def map(self, label: str, function: Callable, jobs: Sequence) -> Iterator[tuple[int, Any]]:
        if function is not tasks.evaluate:
            yield from super().map(label, function, jobs)
            return
        start = time.perf_counter()
        yield from self._pool.map(label, function, jobs)
        self.batches.append((label, len(jobs), start, time.perf_counter()))

    @property
    def seconds(self) -> float:
        return self.batches[-1][3] - self.batches[0][2]

    @property
    def between(self) -> float:
        """The driver's seconds between batches."""
        return self.seconds - sum(end - start for *_, start, end in self.batches)
