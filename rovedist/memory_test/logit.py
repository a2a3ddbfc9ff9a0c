"""Conditional logistic regression with a ridge penalty. Candidate 0 is the one that was chosen."""

from collections.abc import Iterator

import numpy as np

from rovedist.memory_test.plane import Floats, Mask

CHUNK_STEPS = 128
MAX_ITERATIONS, MAX_HALVINGS = 30, 20
TOLERANCE = 0.05


def probabilities(covariates: Floats, allowed: Mask, coefficients: Floats) -> tuple[Floats, float]:
    """Each candidate's probability, and the log-likelihood."""
    utility = np.where(allowed, covariates @ coefficients, -np.inf)
    utility -= utility.max(axis=1, keepdims=True)
    weights = np.exp(utility)
    totals = weights.sum(axis=1)
    return weights / totals[:, None], float((utility[:, 0] - np.log(totals)).sum())


def _centred(covariates: Floats, fitted: Floats) -> Iterator[tuple[Floats, Floats]]:
    """Yield, in chunks of steps, the covariates less their expectation, and the probabilities."""
    for first in range(0, len(fitted), CHUNK_STEPS):
        some, weights = covariates[first : first + CHUNK_STEPS], fitted[first : first + CHUNK_STEPS]
        yield some - weights[:, None] @ some, weights


def score_and_information(covariates: Floats, fitted: Floats) -> tuple[Floats, Floats]:
    """The log-likelihood's gradient and Fisher information, at the `fitted` probabilities."""
    count = covariates.shape[2]
    score, information = np.zeros(count), np.zeros((count, count))
    for centred, weights in _centred(covariates, fitted):
        score += centred[:, 0].sum(axis=0)
        weighted = (centred * np.sqrt(weights)[..., None]).reshape(-1, count)
        information += weighted.T @ weighted
    return score, information


def fit_logit(covariates: Floats, allowed: Mask, prior: Floats, ridge: Floats) -> Floats:
    """Maximise `log-likelihood - Σ ridge (coefficient - prior)² / 2` by Newton's method."""
    coefficients = prior
    fitted, best = probabilities(covariates, allowed, coefficients)
    for _ in range(MAX_ITERATIONS):
        score, information = score_and_information(covariates, fitted)
        gradient = score - ridge * (coefficients - prior)
        step = np.linalg.solve(information + np.diag(ridge), gradient)
        if gradient @ step < TOLERANCE:
            break
        for halvings in range(MAX_HALVINGS):
            trial = coefficients + step / 2**halvings
            fitted, loglik = probabilities(covariates, allowed, trial)
            value = loglik - float(ridge @ (trial - prior) ** 2) / 2
            if value > best:
                coefficients, best = trial, value
                break
        else:
            break
    return coefficients
