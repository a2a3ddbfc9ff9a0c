"""What a worker does for a fit."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rovedist.cluster.pool import Job, Pool, Result
from rovedist.inference.search import Request, Value
from rovedist.model.grid import Block, Floats
from rovedist.model.likelihood import Likelihood, needs_centre
from rovedist.model.parameters import Parameters
from rovedist.model.spec import ModelSpec
from rovedist.model.states import Decoded
from rovedist.store import optimum
from rovedist.store.address import Address, open_at
from rovedist.store.run import Run
from rovedist.study.models import likelihood_of


@lru_cache(maxsize=1)
def open_likelihood(address: Address) -> Likelihood:
    return likelihood_of(open_at(address).study)


def results_of(
    run: Run, pool: Pool, label: str, function: Callable[[Job], Result], jobs: Sequence[Job]
) -> list[Result]:
    """`function` of each job, in their order: from the run's journal, or else from the pool."""
    found = [run.journal.get((function, job)) for job in jobs]
    fresh = [index for index, result in enumerate(found) if result is None]
    for index, result in pool.map(label, function, [jobs[i] for i in fresh]) if fresh else ():
        found[fresh[index]] = result
        run.journal.add((function, jobs[fresh[index]]), result)
    return found


def animals_of(request: Request, count: int) -> Sequence[int]:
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


def evaluate_piece(likelihood: Likelihood, request: Request, places: Sequence[int]) -> Evaluated:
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
    return [evaluate_piece(open_likelihood(job.address), *piece) for piece in job.pieces]


@dataclass(frozen=True)
class OptimumTask:
    """Some animals, the estimates, and the point at which the likelihood is highest."""

    address: Address
    parameters: Parameters
    at_maximum: Parameters
    animals: tuple[int, ...]


def store_memory(job: OptimumTask) -> dict[int, tuple[Floats, Decoded | None]]:
    """Write each animal's memory maps to the store, and return its steps' log-likelihoods and
    states."""
    likelihood, run = open_likelihood(job.address), open_at(job.address)
    evaluation = likelihood.at(job.parameters)
    for animal in job.animals:
        track, inputs = likelihood.tracks[animal], evaluation.inputs(animal)
        evaluator, memories = likelihood.track_evaluator(
            inputs, animal, np.zeros_like(track.scored)
        )
        maps: dict[Block, NDArray[np.float32]] = defaultdict(optimum.empty_maps)
        for snapshot, moment in enumerate(optimum.snapshot_times(track).tolist()):
            evaluator.advance(moment + 1)
            for block, chunk in memories.chunks((inputs.reference, inputs.working), moment).items():
                maps[block][:, snapshot] = chunk
        optimum.write_memory(run, animal, maps)
    best = likelihood.at(job.at_maximum)
    return {animal: (best.animal(animal).steps, best.states(animal)) for animal in job.animals}
