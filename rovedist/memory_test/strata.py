"""One animal's part of the test: each tested step with its controls and their covariates."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rovedist.memory_test.controls import admissible, candidate_steps, testable_steps
from rovedist.memory_test.covariates import Habitat, habitat_covariates, movement_covariates
from rovedist.memory_test.history import summarise_history
from rovedist.memory_test.path import path_of
from rovedist.memory_test.plane import Floats, Mask, Points

MIN_CANDIDATES = 4
HABITAT_CHUNK_STEPS = 1000


@dataclass(frozen=True)
class Strata:
    """One animal's tested steps with their controls, as arrays over (step, candidate).

    Candidate 0 is the observed step, and is always `allowed`. `covariates` has a third axis, whose
    first `habitat_covariates` entries come from the habitat. Values are relative to the observed
    step's, and zero where a candidate is not allowed.
    """

    familiarity: NDArray[np.float32]
    covariates: NDArray[np.float32]
    allowed: Mask
    habitat_covariates: int


def build_strata(
    track: Points,
    cell: float,
    interval: float,
    habitat: Habitat | None,
    seed: int | Sequence[int],
    share: float = 1.0,
) -> Strata | None:
    """The strata of a random `share` of the animal's testable steps, or None if there are none."""
    rng = np.random.default_rng(seed)
    path = path_of(np.asarray(track, complex), cell, rng)
    if path is None:
        return None
    starts = testable_steps(path)
    starts = starts[rng.random(len(starts)) < share]
    if not len(starts):
        return None
    steps = candidate_steps(path, starts)
    allowed = admissible(path, starts, steps)
    terms: Floats = np.zeros((0, *steps.shape))
    if habitat is not None:
        ends = path.origin + path.scale * (path.places[starts, None] + steps)
        times, cuts = (
            path.times[starts + 1] - 1,
            range(HABITAT_CHUNK_STEPS, len(ends), HABITAT_CHUNK_STEPS),
        )
        chunks = zip(np.split(times, cuts), np.split(ends, cuts), strict=True)
        terms = np.hstack([habitat_covariates(habitat, *chunk, cell) for chunk in chunks])
        allowed &= np.isfinite(terms).all(axis=0)
    kept = allowed[:, 0] & (allowed.sum(axis=1) >= MIN_CANDIDATES)
    if not kept.any():
        return None
    starts, steps, allowed = starts[kept], steps[kept], allowed[kept]
    familiarity, home = summarise_history(path, starts, steps)
    covariates = [*terms[:, kept], *movement_covariates(path, starts, steps, home, interval)]

    def contrast(values: Floats) -> NDArray[np.float32]:
        return np.where(allowed, values - values[:, :1], 0).astype(np.float32)

    stacked = np.stack([contrast(values) for values in covariates], axis=2)
    return Strata(contrast(familiarity), stacked, allowed, len(terms))
