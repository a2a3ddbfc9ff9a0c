"""What the earlier visits say about each candidate's end: how many there were, and how long ago."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import maximum_filter1d

from rovedist.memory_test.path import Path, running_median
from rovedist.memory_test.plane import Floats, Indices, Mask, Points, squared

FIRST_LAG, LAST_LAG = 4, 1500
"""How many moves back the visits are taken. None between is skipped, since recent visits would
then say more about a fixed place than old ones do."""
CHUNK_STEPS = 16
PLACE_WIDTH, SURROUNDINGS_WIDTH = 0.4, 4.0
"""In median steps, of the kernels that count the visits to a place and to its surroundings."""
FAMILIARITY_FLOOR, HALF_WEIGHT_LAG = 0.05, 80
MANY_VISITS = 12
"""Places with more visits hardly count for recency, or a few dens that are used in turn would pass
for memory."""
AGE_OFFSET = 10
"""Ages, in intervals, are compared as `log(age + AGE_OFFSET)`, which favours no one time scale."""
ROUTE_WIDTH, ROUTE_MOVES, ROUTE_FLOOR = 0.2, 4, 0.02
STAY_STEPS, STAY_METRES, STAY_OF_RANGE = 1.3, 65.0, 0.3
"""A stay's radius: the larger of so many median steps or metres, up to this share of the range."""
RECENCY_STAY_SHARE = 0.6
"""The share of that radius for all but familiarity. The blurred edge of a rest is a place like any
other, whose visits are as old as those around it."""
MIN_SHARE_AWAY, IGNORED_OUTLIERS = 0.18, 2


@dataclass(frozen=True)
class Visits:
    """Sums over the earlier fixes, as (step, candidate).

    A fix that is `d` from the candidate's end counts as `(1 + (d / PLACE_WIDTH)²)⁻²` of a visit.
    """

    count: Floats
    count_around: Floats
    """The same with SURROUNDINGS_WIDTH."""
    familiarity: Floats
    """The log of the count, with each fix divided by `1 + lag / HALF_WEIGHT_LAG`."""
    recency: Floats
    """How much younger the visits are than those to the surroundings, on average.

    If it is only chance which of these fixes were made when, its expectation is 0, however often
    the place was visited. It is shrunk towards 0 where there was hardly a visit.
    """
    route: Floats
    """The log of the count of visits that were within ROUTE_MOVES of passing the step's start."""


def visits_to(path: Path, starts: Indices, steps: Points) -> Visits:
    """The visits to the ends of the candidate `steps`, from before the animal's present stay."""
    smooth = running_median(path.places)
    stay_radius = max(STAY_STEPS, STAY_METRES / path.scale)
    stay_radius = min(stay_radius, STAY_OF_RANGE * float(np.std(smooth)))
    widening = max(path.cell / 2 / PLACE_WIDTH, 1)
    at_place, around = [], []
    for first in range(0, len(starts), CHUNK_STEPS):
        start, some = starts[first : first + CHUNK_STEPS, None], steps[first : first + CHUNK_STEPS]
        lags = np.arange(FIRST_LAG, min(start.max(), LAST_LAG) + 1)
        earlier, exists = np.maximum(start - lags, 0), start >= lags
        offsets = path.places[earlier] - path.places[start]
        away = _distances_from_here(path.places, smooth, start, earlier)
        counted = exists & _before_present_stay(away, RECENCY_STAY_SHARE * stay_radius)
        passing = exists * (1 + squared(offsets) / ROUTE_WIDTH**2) ** -2
        weights = np.stack(
            [
                counted,
                counted * np.log(path.times[start] - path.times[earlier] + AGE_OFFSET),
                counted * maximum_filter1d(passing, 2 * ROUTE_MOVES + 1),
                exists * _before_present_stay(away, stay_radius) / (1 + lags / HALF_WEIGHT_LAG),
            ],
            axis=1,
            dtype=np.float32,
        )
        distances, length = _squared_distances(some, offsets), np.sqrt(squared(some[:, :1, None]))
        at_place.append(_kernel_sums(distances, widening * PLACE_WIDTH / length, weights))
        around.append(_kernel_sums(distances, widening * SURROUNDINGS_WIDTH / length, weights))
    count, age, on_route, discounted = np.concatenate(at_place, dtype=float).transpose(2, 0, 1)
    count_around, age_around, *_ = np.concatenate(around, dtype=float).transpose(2, 0, 1)
    younger = count * age_around / np.maximum(count_around, 1e-30) - age
    return Visits(
        count,
        count_around,
        familiarity=np.log(FAMILIARITY_FLOOR + discounted),
        recency=younger / (FAMILIARITY_FLOOR + count) / (1 + (count / MANY_VISITS) ** 4),
        route=np.log(ROUTE_FLOOR + on_route),
    )


def frequency_covariates(visits: Visits) -> list[Floats]:
    """Covariates for how good a fixed place is: the count of all its visits, in several shapes."""
    counts = visits.count, visits.count_around
    return [np.log(floor + count) for count in counts for floor in (FAMILIARITY_FLOOR, 1)]


def _distances_from_here(
    places: Points, smooth: Points, start: Indices, earlier: Indices
) -> Floats:
    """The squared distance from the start to each fix before it, back to the last of `earlier`.

    Either the start or its running median may be an outlier, so the nearer of the two is taken.
    """
    past = smooth[np.hstack([start - np.arange(1, FIRST_LAG), earlier])]
    return np.minimum(squared(past - smooth[start]), squared(past - places[start]))


def _before_present_stay(distances: Floats, radius: float) -> Mask:
    """Which fixes from FIRST_LAG on are from before the animal's present stay.

    Those are the fixes since which over MIN_SHARE_AWAY of the fixes were beyond `radius` from here.
    The others may be one rest seen with GPS error, and closeness to them is no revisit. The first
    IGNORED_OUTLIERS beyond the radius do not count.
    """
    away = np.cumsum(distances > radius**2, axis=1) - IGNORED_OUTLIERS
    return (away > MIN_SHARE_AWAY * np.arange(1, away.shape[1] + 1))[:, FIRST_LAG - 2 : -1]


def _squared_distances(steps: Points, offsets: Points) -> NDArray[np.float32]:
    """From each candidate's end to each earlier fix, in units of the step's length.

    They are one float32 matrix product, as (step, candidate, fix).
    """
    length = abs(steps[:, :1])
    a, b = steps / length, offsets / length
    rows = np.stack([-2 * a.real, -2 * a.imag, squared(a), np.ones(a.shape)], 2, dtype=np.float32)
    b = np.where(squared(b) < 1e12, b, 1e6)
    return rows @ np.stack([b.real, b.imag, np.ones(b.shape), squared(b)], 1, dtype=np.float32)


def _kernel_sums(
    distances: NDArray[np.float32], width: Floats, weights: NDArray[np.float32]
) -> NDArray[np.float32]:
    """The sums of `(1 + (d / width)²)⁻²` times each row of `weights`, as (step, candidate, row).

    No kernel is narrower than a twentieth of the step, which keeps rounding errors harmless.
    """
    softened = (width**2 + 0.05**2).astype(np.float32)
    kernel = distances + softened
    np.square(np.divide(softened, kernel, out=kernel), out=kernel)
    return kernel @ weights.swapaxes(1, 2)
