"""The null model, fitted to all animals, and each step's scores under it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rovedist.memory_test.logit import fit_logit, probabilities, score_and_information
from rovedist.memory_test.plane import Floats, Mask

POOLED_RIDGE, HABITAT_RIDGE, MOVEMENT_RIDGE = 1.0, 10.0, 500.0
"""Ridge penalties on the pooled coefficients, and on an animal's deviations from them."""


class Choices(NamedTuple):
    """One animal's steps, as (step, candidate, variable): the null model's, and the tested ones."""

    covariates: NDArray[np.float32]
    tested: NDArray[np.float32]
    allowed: Mask


def efficient_scores(animals: Sequence[Choices], habitat_covariates: int) -> tuple[Floats, Floats]:
    """The scores as (step, tested variable), and their variances under the null model.

    Each animal has its own coefficients, shrunk towards the pooled ones. A tested variable is
    replaced by its residual on the covariates, so that an error in the coefficients has no effect
    to first order.
    """
    spread, pooled = _fit_pooled(animals)
    ridge = np.where(np.arange(len(spread)) < habitat_covariates, HABITAT_RIDGE, MOVEMENT_RIDGE)
    fitted, informations = [], []
    for animal in animals:
        covariates = animal.covariates / spread
        coefficients = fit_logit(covariates, animal.allowed, pooled, ridge)
        fitted.append(probabilities(covariates, animal.allowed, coefficients)[0])
        with_tested = np.dstack([covariates, animal.tested])
        informations.append(score_and_information(with_tested, fitted[-1])[1])
    slopes = _slopes(np.array(informations), ridge) / spread[:, None]
    residuals = np.concatenate(
        [one.tested - one.covariates @ own for one, own in zip(animals, slopes, strict=True)]
    )
    weights = np.concatenate(fitted)[..., None]
    residuals -= (weights * residuals).sum(axis=1, keepdims=True)
    return residuals[:, 0], (weights * residuals**2).sum(axis=1)


def _fit_pooled(animals: Sequence[Choices]) -> tuple[Floats, Floats]:
    """The covariates' standard deviations within a step, and their coefficients in those units."""
    covariates = np.concatenate([one.covariates for one in animals], dtype=float)
    allowed = np.concatenate([one.allowed for one in animals])
    _, information = score_and_information(covariates, allowed / allowed.sum(1, keepdims=True))
    spread = np.sqrt(np.diag(information) / len(allowed))
    spread[spread == 0] = 1
    covariates /= spread
    ridge = np.full(len(spread), POOLED_RIDGE)
    return spread, fit_logit(covariates, allowed, np.zeros(len(spread)), ridge)


def _slopes(informations: Floats, ridge: Floats) -> Floats:
    """The slopes of a two-level regression, as (animal, covariate, tested variable).

    `informations` has a matrix for each animal, with the tested variables last. An animal's slopes
    are the pooled ones plus a deviation that costs `ridge`, as its coefficients are.
    """
    count = len(ridge)
    gram, rows = informations[:, :count, :count], informations[:, :count]
    deviations = np.linalg.solve(gram + np.diag(ridge), rows)
    unexplained = (rows - gram @ deviations).sum(axis=0)
    penalised = unexplained[:, :count] + POOLED_RIDGE * np.eye(count)
    pooled = np.linalg.solve(penalised, unexplained[:, count:])
    return pooled + deviations[..., count:] - deviations[..., :count] @ pooled
