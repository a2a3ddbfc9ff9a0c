"""The pooled part of the test: a one-sided score test of familiarity, given all else."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from rovedist.memory_test.covariates import Habitat
from rovedist.memory_test.logit import fit_logit, probabilities, score_and_information
from rovedist.memory_test.plane import Floats, Points
from rovedist.memory_test.strata import Strata, build_strata

LEVEL = 0.01
MIN_STEPS, MAX_STEPS = 30, 10_000
NEGLIGIBLE_EFFECT = 0.01
POOLED_RIDGE, HABITAT_RIDGE, MOVEMENT_RIDGE = 1.0, 10.0, 200.0


@dataclass(frozen=True)
class MemoryTest:
    """`p` is the upper tail of `z`, except that it is 1, with no `steps`, if nothing was tested.

    `effect` is how much more familiar the end of a step is than expected without memory, in
    standard deviations. `steps` and `animals` count those that were tested.
    """

    supported: bool
    p: float
    z: float
    steps: int
    animals: int = 0
    effect: float = 0.0


UNTESTED = MemoryTest(supported=False, p=1.0, z=0.0, steps=0)


def assess_memory(
    tracks: Sequence[Points], cell: float, interval: float, habitat: Habitat | None, seed: int
) -> MemoryTest:
    """Test whether the animals return to places they have used more than memoryless ones would.

    A track has one x + iy in metres for each scheduled time, `interval` seconds apart, and NaN for
    a missed fix. `habitat(points)` gives (term, point) values, NaN where an animal cannot be.
    """
    share = sampling_share(tracks)
    return assess_strata(
        [
            build_strata(track, cell, interval, habitat, (seed, animal), share)
            for animal, track in enumerate(tracks)
        ]
    )


def sampling_share(tracks: Sequence[Points]) -> float:
    """The share of each animal's steps to test, so that about MAX_STEPS are tested at most."""
    moves = sum(int(np.count_nonzero(np.diff(track[np.isfinite(track)]))) for track in tracks)
    return MAX_STEPS / max(moves, MAX_STEPS)


def assess_strata(strata: Sequence[Strata | None]) -> MemoryTest:
    """Pool the animals' strata.

    No memoryless model is exactly right, and with enough steps any misfit is significant. So the
    null hypothesis is an effect of at most NEGLIGIBLE_EFFECT, rather than of none.
    """
    animals = [one for one in strata if one is not None]
    steps = sum(len(one.allowed) for one in animals)
    if steps < MIN_STEPS:
        return UNTESTED
    spread, pooled = _fit_pooled(animals)
    scores, variances = np.hstack([_efficient_scores(one, spread, pooled) for one in animals])
    variance = max(variances.sum(), scores @ scores)
    if variance < 1e-6 * steps:
        return UNTESTED
    effect = float(scores.sum() / np.sqrt(variance * steps))
    z = (effect - NEGLIGIBLE_EFFECT) * steps**0.5
    p = float(ndtr(-z))
    return MemoryTest(p < LEVEL, p, z, steps, len(animals), effect)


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


def _efficient_scores(animal: Strata, spread: Floats, pooled: Floats) -> Floats:
    """Two rows: each step's score for familiarity, and its variance without memory.

    The animal has its own coefficients, shrunk towards the pooled ones. Familiarity is replaced
    by its residual on the covariates, so that an error in them has no effect to first order.
    """
    covariates = animal.covariates / spread
    is_habitat = np.arange(len(spread)) < animal.habitat_covariates
    ridge = np.where(is_habitat, HABITAT_RIDGE, MOVEMENT_RIDGE)
    coefficients = fit_logit(covariates, animal.allowed, pooled, ridge)
    chances, _ = probabilities(covariates, animal.allowed, coefficients)
    _, information = score_and_information(np.dstack([covariates, animal.familiarity]), chances)
    slopes = np.linalg.solve(information[:-1, :-1] + np.diag(ridge), information[:-1, -1])
    residuals = animal.familiarity - covariates @ slopes
    residuals -= (chances * residuals).sum(axis=1, keepdims=True)
    return np.stack([residuals[:, 0], (chances * residuals**2).sum(axis=1)])
