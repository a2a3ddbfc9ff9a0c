"""Observed step lengths against those that the model draws one step ahead."""

from functools import partial

import numpy as np

from rovedist.fitting.evaluator import Evaluator
from rovedist.fitting.predictions import predict
from rovedist.model.parameters import Parameters
from rovedist.progress import Progress
from rovedist.results.validation import Calibration

DRAWS = 19
"""Draws for each step, which then has one of twenty ranks: equally likely under a right model."""
LEVELS = [0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99]
"""The quantiles at which observed and predicted step lengths are compared."""


def calibrate(
    evaluator: Evaluator, parameters: list[Parameters], progress: Progress
) -> Calibration:
    """Rank each step among the model's draws, under the animal's own set of `parameters`."""
    study, rng = evaluator.run.study, np.random.default_rng(evaluator.run.seed)
    predicted = predict(evaluator, parameters, DRAWS, partial(progress.update, "predicting steps"))
    steps = np.concatenate([found.steps for found in predicted])
    squares = steps.real.astype(float) ** 2 + steps.imag.astype(float) ** 2
    untied, metres = squares + rng.random(squares.shape), np.sqrt(squares) * study.grid.cell
    ranks = (untied[:, 1:] < untied[:, :1]).sum(axis=1)
    return Calibration(
        (np.bincount(ranks, minlength=DRAWS + 1) / len(ranks)).tolist(),
        LEVELS,
        np.quantile(metres[:, 0], LEVELS).tolist(),
        np.quantile(metres[:, 1:], LEVELS).tolist(),
    )
