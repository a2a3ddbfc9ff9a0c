"""One animal's part of the test: each tested step with its controls and their covariates."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from rovedist.memory_test.controls import candidate_steps, returns_from_outlier, testable_steps
from rovedist.memory_test.covariates import Habitat, habitat_covariates, movement_covariates
from rovedist.memory_test.path import path_of
from rovedist.memory_test.plane import Floats, Indices, Mask, Points
from rovedist.memory_test.visits import frequency_covariates, visits_to

MAX_STEPS = 10_000
MIN_CANDIDATES = 4
HABITAT_CHUNK_STEPS = 1000


@dataclass(frozen=True)
class Strata:
    """One animal's tested steps with their controls, as arrays over (step, candidate).

    Candidate 0 is the observed step, and is always `allowed`. `covariates` has a third axis, whose
    first `habitat_covariates` entries come from the habitat. `frequency` has such an axis too, for
    the further covariates of the test of recency. The other three are those of `visits.Visits`.
    Values are relative to the observed step's, and zero where a candidate is not allowed.
    """

    familiarity: NDArray[np.float32]
    recency: NDArray[np.float32]
    route: NDArray[np.float32]
    covariates: NDArray[np.float32]
    frequency: NDArray[np.float32]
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
    allowed = ~returns_from_outlier(path, starts, path.places[starts, None] + steps)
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
    visits = visits_to(path, starts, steps)
    covariates = [*terms[:, kept], *movement_covariates(path, starts, steps, interval)]

    def contrast(values: Floats) -> NDArray[np.float32]:
        return np.where(allowed, values - values[:, :1], 0).astype(np.float32)

    return Strata(
        contrast(visits.familiarity),
        contrast(visits.recency),
        contrast(visits.route),
        np.dstack([*map(contrast, covariates)]),
        np.dstack([*map(contrast, frequency_covariates(visits))]),
        allowed,
        len(terms),
    )


def build_all_strata(
    tracks: Sequence[Points],
    cell: float,
    interval: float,
    habitat: Callable[[int, Indices, Points], Floats] | None,
    seed: int,
) -> list[Strata]:
    """The strata of each animal that has any, from a random sample of at most about MAX_STEPS.

    A track has one x + iy in metres for each scheduled time, `interval` seconds apart, and NaN for
    a missed fix. `habitat` is a `covariates.Habitat` once it is given an animal's index.
    """
    moves = sum(int(np.count_nonzero(np.diff(track[np.isfinite(track)]))) for track in tracks)
    share = MAX_STEPS / max(moves, MAX_STEPS)
    strata = (
        build_strata(
            track, cell, interval, habitat and partial(habitat, animal), (seed, animal), share
        )
        for animal, track in enumerate(tracks)
    )
    return [one for one in strata if one is not None]
