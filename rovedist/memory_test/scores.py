"""The null model, fitted to all animals, and each step's score for familiarity under it."""

from collections.abc import Sequence

import numpy as np

from rovedist.memory_test.logit import fit_logit, probabilities, score_and_information
from rovedist.memory_test.plane import Floats
from rovedist.memory_test.strata import Strata

POOLED_RIDGE, HABITAT_RIDGE, MOVEMENT_RIDGE = 1.0, 10.0, 500.0
"""Ridge penalties on the pooled coefficients, and on an animal's deviations from them."""


def efficient_scores(animals: Sequence[Strata]) -> tuple[Floats, Floats]:
    """Each step's score for familiarity, and the variance that it has without memory.

    Each animal has its own coefficients, shrunk towards the pooled ones. Familiarity is replaced
    by its residual on the covariates, so that an error in the coefficients has no effect to first
    order.
    """
    spread, pooled = _fit_pooled(animals)
    is_habitat = np.arange(len(spread)) < animals[0].habitat_covariates
    ridge = np.where(is_habitat, HABITAT_RIDGE, MOVEMENT_RIDGE)
    fitted, informations = [], []
    for animal in animals:
        covariates = animal.covariates / spread
        coefficients = fit_logit(covariates, animal.allowed, pooled, ridge)
        fitted.append(probabilities(covariates, animal.allowed, coefficients)[0])
        with_familiarity = np.dstack([covariates, animal.familiarity])
        informations.append(score_and_information(with_familiarity, fitted[-1])[1])
    slopes = _familiarity_slopes(np.array(informations), ridge) / spread
    residuals = np.concatenate(
        [one.familiarity - one.covariates @ own for one, own in zip(animals, slopes, strict=True)]
    )
    weights = np.concatenate(fitted)
    residuals -= (weights * residuals).sum(axis=1, keepdims=True)
    return residuals[:, 0], (weights * residuals**2).sum(axis=1)


def _fit_pooled(animals: Sequence[Strata]) -> tuple[Floats, Floats]:
    """The covariates' standard deviations within a step, and their coefficients in those units."""
    covariates = np.concatenate([one.covariates for one in animals], dtype=float)
    allowed = np.concatenate([one.allowed for one in animals])
    _, information = score_and_information(covariates, allowed / allowed.sum(1, keepdims=True))
    spread = np.sqrt(np.diag(information) / len(allowed))
    spread[spread == 0] = 1
    covariates /= spread
    ridge = np.full(len(spread), POOLED_RIDGE)
    return spread, fit_logit(covariates, allowed, np.zeros(len(spread)), ridge)


def _familiarity_slopes(informations: Floats, ridge: Floats) -> Floats:
    """The slopes of a two-level regression of familiarity on the covariates, by animal.

    `informations` has a matrix for each animal, with familiarity last. An animal's slopes are the
    pooled ones plus a deviation that costs `ridge`, as its coefficients are.
    """
    gram, rows = informations[:, :-1, :-1], informations[:, :-1]
    deviations = np.linalg.solve(gram + np.diag(ridge), rows)
    unexplained = (rows - gram @ deviations).sum(axis=0)
    penalised = unexplained[:, :-1] + POOLED_RIDGE * np.eye(len(ridge))
    pooled = np.linalg.solve(penalised, unexplained[:, -1])
    return pooled + deviations[..., -1] - deviations[..., :-1] @ pooled
