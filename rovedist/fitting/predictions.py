"""Steps that the model draws one step ahead, from each fix and given the track so far."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rovedist.fitting.evaluator import Evaluator
from rovedist.fitting.tasks import open_likelihood, results_of
from rovedist.model.grid import Ints
from rovedist.model.parameters import Parameters
from rovedist.model.simulator import Simulator
from rovedist.store.address import Address, open_at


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
    animal: int
    draws: int


def _predict(job: _Task) -> Predicted:
    run, likelihood = open_at(job.address), open_likelihood(job.address)
    track, rng = run.study.tracks[job.animal], np.random.default_rng([run.seed, job.animal])
    simulator = Simulator(
        likelihood.block_cache, likelihood.spec, job.parameters, likelihood.length, track.centre
    )
    cells, at = np.stack([track.rows, track.cols], axis=1), np.flatnonzero(track.scored)
    states = likelihood.at(job.parameters, shared=False).states(job.animal)
    drawn = simulator.options(track, job.draws, rng, states and states.ahead)[at]
    moves = np.concatenate([cells[at + 1, None], drawn], axis=1) - cells[at, None]
    return Predicted(at, (moves[..., 1] - 1j * moves[..., 0]).astype(np.complex64))


def predict(evaluator: Evaluator, parameters: Sequence[Parameters], draws: int) -> list[Predicted]:
    """`parameters` has a set for each animal."""
    jobs = [_Task(evaluator.address, one, i, draws) for i, one in enumerate(parameters)]
    return results_of(evaluator.run, evaluator.pool, "prediction", _predict, jobs)
