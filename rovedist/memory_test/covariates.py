"""The covariates of the null model: reasons for a step's direction other than a return to a place.

Each is a (step, candidate) array. Lengths are in median steps. Several shapes of one effect stand
side by side, so that the fit can combine them into the shape that the animals have.
"""

from collections.abc import Callable

import numpy as np

from rovedist.memory_test.home_range import HomeRange, home_range
from rovedist.memory_test.path import Path
from rovedist.memory_test.plane import Floats, Indices, Points, dot, squared, unit
from rovedist.model.grid import DAY

Habitat = Callable[[Indices, Points], Floats]
"""Gives the habitat terms at times and points, as (term, point); NaN where there is no data."""

RECENT_FIXES = 6
CENTRE_SPAN = 20
LONG_MOVE = 3.0
"""The length, in median steps, of a move that ends a bout of area-restricted search."""


def movement_covariates(
    path: Path, starts: Indices, steps: Points, interval: float
) -> list[Floats]:
    """All covariates that come from the track itself, for the candidate `steps` from `starts`."""
    softening = path.resolution**2 + 0.05 * squared(steps[:, :1])
    recent = path.places[starts[:, None] - np.arange(RECENT_FIXES)] - path.places[starts, None]
    return [
        *_turning(steps, recent),
        *_recent_fixes(steps, recent, softening, path.resolution),
        *_centre(steps, home_range(path, starts), softening),
        _bout_centre(path, starts, steps),
        _moving_centre(path, starts, steps),
        *_compass_direction(steps),
        dot(unit(steps), _heading_a_day_before(path, starts, interval)),
    ]


def _turning(steps: Points, recent: Points) -> list[Floats]:
    """Covariates for persistence and reversal, which may differ between short and long steps."""
    last, before_last = -recent[:, 1:2], recent[:, 1:2] - recent[:, 2:3]
    turn = unit(steps) * unit(last).conj()
    length, last_length = ((abs(one) - 1) / (abs(one) + 1) for one in (steps[:, :1], last))
    return [
        *(turn.real * factor for factor in (1, length, last_length, length * last_length)),
        turn.imag,
        (turn**2).real,
        np.log(1.1 - turn.real),
        *(np.arcsinh(dot(steps, one) / 3) for one in (last, before_last)),
    ]


def _recent_fixes(
    steps: Points, recent: Points, softening: Floats, resolution: float
) -> list[Floats]:
    """Covariates for closeness to the last few fixes, to which GPS error sends the next one."""
    variance = recent.var(axis=1, keepdims=True) + resolution**2 / 4
    return [
        *(np.log(squared(steps - recent[:, [lag]]) + softening) for lag in (1, 2, 3)),
        np.log(2 + squared(steps - recent.mean(axis=1, keepdims=True)) / variance),
    ]


def _centre(steps: Points, home: HomeRange, softening: Floats) -> list[Floats]:
    """Covariates for a pull to the centre of a round or elliptical range, in several shapes."""
    offset = steps - home.mean
    mahalanobis = (home.variance * squared(offset) - dot(offset**2, home.elongation)) * (
        2 / (home.variance**2 - squared(home.elongation) + 0.01)
    )
    mahalanobis = np.maximum(mahalanobis, 0)
    to_mean, to_median = (dot(unit(steps), unit(centre)) for centre in (home.mean, home.median))
    return [
        to_mean,
        to_mean**2,
        np.log(1.1 - to_mean),
        np.log(1.05 - to_median),
        np.sqrt(mahalanobis),
        np.log1p(mahalanobis / 20),
        np.log1p(squared(offset) / home.variance / 10),
        np.log1p(squared(offset) / 10),
        np.log1p(squared(steps - home.median) / 10),
        np.log(squared(steps - home.median) + softening),
    ]


def _bout_centre(path: Path, starts: Indices, steps: Points) -> Floats:
    """A covariate for area-restricted search: a pull to the fixes since the last long move."""
    arrived = abs(np.diff(path.places, prepend=path.places[0])) > LONG_MOVE
    first = np.maximum.accumulate(np.where(arrived, np.arange(len(arrived)), 0))[starts]
    count = starts + 1 - first
    totals = np.append(0, np.cumsum(path.places))
    centre = (totals[starts + 1] - totals[first]) / count - path.places[starts]
    return np.log1p(squared(steps - centre[:, None]) / 10) * (count / (count + 5))[:, None]


def _moving_centre(path: Path, starts: Indices, steps: Points) -> Floats:
    """A covariate for a pull to a shifting centre: an exponentially weighted mean of fixes."""
    lags = np.arange(4 * CENTRE_SPAN)
    earlier = starts[:, None] - lags
    offsets = path.places[np.maximum(earlier, 0)] - path.places[starts, None]
    weights = np.exp(-lags / CENTRE_SPAN) * (earlier >= 0) / (1 + squared(offsets) / 8**2) ** 2
    centre = (weights * offsets).sum(axis=1) / weights.sum(axis=1)
    return np.log1p(squared(steps - centre[:, None]) / 10)


def _compass_direction(steps: Points) -> list[Floats]:
    """Covariates for drift, and for a preferred axis."""
    heading = unit(steps)
    return [heading.real, heading.imag, (heading**2).real, (heading**2).imag]


def _heading_a_day_before(path: Path, starts: Indices, interval: float) -> Points:
    """The direction of the move a day before each step; zero if the animal made none then."""
    then = path.times[starts + 1] - max(round(DAY / interval), 1)
    end = np.maximum(np.searchsorted(path.times, then), 1)
    return (unit(path.places[end] - path.places[end - 1]) * (path.times[end] == then))[:, None]


def habitat_covariates(habitat: Habitat, times: Indices, ends: Points, cell: float) -> Floats:
    """The habitat at the candidates' `ends`, which are in metres, as (covariate, step, candidate).

    It is NaN where an end has no data. GPS error may put a fix one cell from the habitat that was
    selected, so each term also enters as its mean over the four neighbouring cells, with the share
    of these that have no data.
    """
    shifts = 0.6 * cell * np.array([0, 1, 1j, -1, -1j])
    points = ends[:, None] + shifts[:, None]
    found = habitat(times.repeat(points[0].size), points.ravel())
    values = np.asarray(found, float).reshape(-1, *points.shape).swapaxes(1, 2)
    here, around = values[:, 0], values[:, 1:]
    missing = ~np.isfinite(around).all(axis=0)
    nearby = np.where(missing, here[:, None], around).mean(axis=1)
    return np.concatenate([here, nearby, missing.mean(axis=0)[None]])
