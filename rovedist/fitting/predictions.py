"""Steps that the model draws one step ahead, from each fix and given the track so far."""

from collections.abc import Sequence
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
"""A task takes animals until it has this many."""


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
    animals: range
    draws: int


def _predict(job: _Task) -> list[Predicted]:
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
    evaluator: "Evaluator", parameters: Sequence[Parameters], draws: int
) -> list[Predicted]:
    """`parameters` has a set for each animal."""
    tracks, jobs, first, fixes = evaluator.run.study.tracks, [], 0, 0
    for stop, (track, own) in enumerate(zip(tracks, parameters, strict=True), 1):
        fixes += len(track.rows)
        if stop == len(tracks) or fixes >= TASK_FIXES or parameters[stop] != own:
            jobs.append(_Task(evaluator.address, own, range(first, stop), draws))
            first, fixes = stop, 0
    found = results_of(evaluator.run, evaluator.pool, "prediction", _predict, jobs)
    return [one for some in found for one in some]
