"""Observed step lengths against those that the model draws one step ahead."""

from dataclasses import dataclass

import numpy as np

from rovedist.fitting.evaluator import Evaluator
from rovedist.fitting.tasks import open_likelihood
from rovedist.model.grid import Ints
from rovedist.model.parameters import Parameters
from rovedist.model.simulator import Simulator
from rovedist.results.validation import Calibration
from rovedist.store.address import Address, open_at

DRAWS = 19
"""An observed step then has one of twenty ranks, all equally likely if the model is right."""
LEVELS = [0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99]


@dataclass(frozen=True)
class _Prediction:
    address: Address
    parameters: Parameters
    animal: int


def _predict(job: _Prediction) -> tuple[Ints, Ints]:
    """Each scored step's rank, and its squared length in cells followed by those of its draws."""
    run, likelihood = open_at(job.address), open_likelihood(job.address)
    track, rng = run.study.tracks[job.animal], np.random.default_rng([run.seed, job.animal])
    simulator = Simulator(
        likelihood.block_cache, likelihood.spec, job.parameters, likelihood.length, track.centre
    )
    cells, at = np.stack([track.rows, track.cols], axis=1), np.flatnonzero(track.scored)
    drawn = simulator.options(track.rows, track.cols, DRAWS, rng)[at]
    ends = np.concatenate([cells[at + 1, None], drawn], axis=1)
    squares = ((ends - cells[at, None]) ** 2).sum(axis=2)
    untied = squares + rng.random(squares.shape)
    return (untied[:, 1:] < untied[:, :1]).sum(axis=1), squares


def calibrate(evaluator: Evaluator, parameters: list[Parameters]) -> Calibration:
    """`parameters` has a set for each animal."""
    jobs = [_Prediction(evaluator.address, one, animal) for animal, one in enumerate(parameters)]
    results = [result for _, result in evaluator.pool.map("calibration", _predict, jobs)]
    ranks, squares = (np.concatenate(part) for part in zip(*results, strict=True))
    metres = np.sqrt(squares) * evaluator.run.study.grid.cell
    return Calibration(
        (np.bincount(ranks, minlength=DRAWS + 1) / len(ranks)).tolist(),
        LEVELS,
        np.quantile(metres[:, 0], LEVELS).tolist(),
        np.quantile(metres[:, 1:], LEVELS).tolist(),
    )
