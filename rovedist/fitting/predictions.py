"""Steps that the model draws one step ahead, from each fix and given the track so far."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rovedist.fitting.tasks import open_likelihood, results_of
from rovedist.model.grid import Ints
from rovedist.model.likelihood import needs_centre
from rovedist.model.parameters import Parameters
from rovedist.model.simulator import Simulator
from rovedist.store.address import Address, open_at

if TYPE_CHECKING:  # workers do without it
    from rovedist.fitting.evaluator import Evaluator

TASK_FIXES = 2000
"""A task takes animals until it has this many fixes."""


class Predicted(NamedTuple):
    """An animal's scored `times`, and for each the observed step and then the drawn ones.

    A step is cells east + i cells north.
    """

    times: Ints
    steps: NDArray[np.complex64]


@dataclass(frozen=True)
class _Task:
    address: Address
    parameters: Parameters
    animals: tuple[int, ...]
    draws: int


def _predict(job: _Task) -> list[Predicted]:
    """On a worker: draw the steps of a task's animals."""
    run, likelihood = open_at(job.address), open_likelihood(job.address)
    spec, simulator, found = likelihood.spec, None, []
    evaluation = likelihood.at(job.parameters, shared=False)
    for animal in job.animals:
        track, rng = run.study.tracks[animal], np.random.default_rng([run.seed, animal])
        if simulator is None or needs_centre(spec, job.parameters):
            simulator = Simulator(
                likelihood.block_cache, spec, job.parameters, likelihood.length, track.centre
            )
        cells, at = np.stack([track.rows, track.cols], axis=1), np.flatnonzero(track.scored)
        states = evaluation.states(animal)
        drawn = simulator.options(track, job.draws, rng, states and states.ahead)[at]
        moves = np.concatenate([cells[at + 1, None], drawn], axis=1) - cells[at, None]
        found.append(Predicted(at, (moves[..., 1] - 1j * moves[..., 0]).astype(np.complex64)))
    return found


def predict(
    evaluator: "Evaluator",
    parameters: Sequence[Parameters],
    draws: int,
    watch: Callable[[int, int], None] = lambda done, tasks: None,
) -> list[Predicted]:
    """So many `draws` for each scored step of each animal, under its own set of `parameters`.

    Animals with equal parameters go in the same tasks, where they share a simulator. `watch`
    is as for `results_of`.
    """
    tracks, alike, jobs = evaluator.run.study.tracks, defaultdict(list), []
    for animal, own in enumerate(parameters):
        alike[tuple(own.values().items())].append(animal)
    for animals in alike.values():
        first, fixes = 0, 0
        for stop, animal in enumerate(animals, 1):
            fixes += len(tracks[animal].rows)
            if stop == len(animals) or fixes >= TASK_FIXES:
                some = tuple(animals[first:stop])
                jobs.append(_Task(evaluator.address, parameters[animal], some, draws))
                first, fixes = stop, 0
    results = results_of(evaluator.run, evaluator.pool, "prediction", _predict, jobs, watch)
    found = {
        animal: predicted
        for job, some in zip(jobs, results, strict=True)
        for animal, predicted in zip(job.animals, some, strict=True)
    }
    return [found[animal] for animal in range(len(tracks))]
