"""The tasks that evaluate the likelihood on a worker, and running tasks through the journal."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from rovedist.cluster.pool import Job, Pool, Result
from rovedist.inference.search import Request, Value
from rovedist.model.likelihood import Likelihood, needs_centre
from rovedist.model.parameters import Parameters
from rovedist.model.spec import ModelSpec
from rovedist.store.address import Address, open_likelihood
from rovedist.store.run import Run


def results_of(
    run: Run,
    pool: Pool,
    label: str,
    function: Callable[[Job], Result],
    jobs: Sequence[Job],
    watch: Callable[[int, int], None] = lambda done, tasks: None,
) -> list[Result]:
    """`function` of each job, in their order: from the run's journal, or else from the pool.

    `watch` is told how many of the pool's tasks have ended, and how many there are.
    """
    found = [run.journal.get((function, job)) for job in jobs]
    fresh = [index for index, result in enumerate(found) if result is None]
    results = pool.map(label, function, [jobs[i] for i in fresh]) if fresh else ()
    for done, (index, result) in enumerate(results, 1):
        found[fresh[index]] = result
        run.journal.add((function, jobs[fresh[index]]), result)
        watch(done, len(fresh))
    return found


def animals_of(request: Request, count: int) -> Sequence[int]:
    """The indices of a request's animals, in a study of `count`."""
    return range(count) if request.animals is None else request.animals


def shares_regions(request: Request, spec: ModelSpec) -> bool:
    """Whether the request's animals have the same habitat score and kernel, and are several."""
    common = request.parameters
    alone = request.animals is not None and len(request.animals) == 1
    return isinstance(common, Parameters) and not alone and not needs_centre(spec, common)


@dataclass(frozen=True)
class EvaluationTask:
    """Some points, each with the places among its animals of those to evaluate."""

    address: Address
    pieces: tuple[tuple[Request, tuple[int, ...]], ...]


class Evaluated(NamedTuple):
    """A row for each of a piece's animals, and the seconds that each took: its own, and shared."""

    value: Value
    seconds: list[tuple[float, float]]


def narrowed(likelihood: Likelihood, request: Request) -> tuple[Likelihood, Request]:
    """An equivalent likelihood and request whose shared regions cover only the wanted steps."""
    if request.spans is None or not shares_regions(request, likelihood.spec):
        return likelihood, request
    animals = tuple(animals_of(request, len(likelihood.tracks)))
    return likelihood.within(animals, request.spans), replace(request, animals=None, spans=None)


def evaluate_piece(likelihood: Likelihood, request: Request, places: Sequence[int]) -> Evaluated:
    """Evaluate and time the animals at these places among the request's."""
    likelihood, request = narrowed(likelihood, request)
    animals, given = animals_of(request, len(likelihood.tracks)), request.parameters
    options = request.tolerance, request.gradient, shares_regions(request, likelihood.spec)
    evaluation, rows, seconds = None, [], []
    for place in places:
        if not isinstance(given, Parameters):
            evaluation = likelihood.at(given[place], *options)
        elif evaluation is None:
            evaluation = likelihood.at(given, *options)
        start, before = time.perf_counter(), evaluation.shared_seconds
        steps, *rest = evaluation.animal(
            animals[place], request.spans and request.spans[place] or None
        )
        rows.append((steps.sum(), *rest))
        shared = evaluation.shared_seconds - before
        seconds.append((time.perf_counter() - start - shared, shared))
    return Evaluated(Value(*map(np.array, zip(*rows, strict=True))), seconds)


def evaluate(job: EvaluationTask) -> list[Evaluated]:
    """On a worker: evaluate each piece of a task."""
    return [evaluate_piece(open_likelihood(job.address), *piece) for piece in job.pieces]
