"""A collar that lies still at the start or the end of a track, or all through it.

Such fixes scatter about one point like GPS error. So do those of a deer that hides for a week, so
the shorter a stretch is, the more it must differ from how the animal otherwise moves. A still
stretch with movement on both sides is a den, and is never looked for.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rovedist.model.grid import DAY, Floats

Places = NDArray[np.complex128]
"""x + iy, in metres."""

USUAL_ERROR, WORST_ERROR = 25.0, 75.0
"""The median distance of a still collar's fixes from their centre, in metres."""

FEWEST_FIXES = 8
SHORTEST, CONCLUSIVE = 2 * DAY, 21 * DAY
"""A stretch of the first length may count; one of the second needs nothing to be compared with."""

HOUR = 3600.0
"""Fixes are compared at least this far apart, where their errors are nearly independent."""


@dataclass(frozen=True)
class Stretch:
    """The first `fixes` of a track, which stay within `reach` metres of a point.

    `error` is their median distance from it, and `steps` their median and upper quartile step.
    """

    fixes: int
    seconds: float
    error: float
    reach: float
    steps: Floats
    independent: bool


def still_fixes(times: Floats, places: Places, others: Floats | None) -> int:
    """How many of the first fixes are of a still collar. Give a tail in reverse.

    `others` is `usual_steps` of the study's other animals, for a collar that never moves.
    """
    times = np.abs(times - times[0])
    stretch = first_stretch(times, places)
    if stretch is None:
        return 0
    rest = slice(stretch.fixes, None)
    own = usual_steps(times[rest], places[rest])
    moving = others if own is None else own
    precise = stretch.error <= USUAL_ERROR
    if moving is None:
        return stretch.fixes * (precise and stretch.independent and stretch.seconds >= 7 * DAY)
    median_ratio, upper_ratio = moving / np.maximum(stretch.steps, 3.0)
    if median_ratio >= 8 and (precise or stretch.independent):
        return stretch.fixes
    if not stretch.independent or upper_ratio < (0 if precise else 3):
        return 0
    longest_rest = _longest_rest(times[rest], places[rest], stretch.reach)
    unusual = upper_ratio >= 2 and stretch.seconds >= max(2 * longest_rest, 2 * SHORTEST)
    return stretch.fixes * bool(unusual or stretch.seconds >= CONCLUSIVE)


def first_stretch(times: Floats, places: Places) -> Stretch | None:
    """The fixes that stay by the first ones, but for a few wild ones. `times` start at 0."""
    count = max(FEWEST_FIXES, int(np.searchsorted(times, SHORTEST)))
    if count > len(times):
        return None
    for _ in range(3):
        centre, error = scatter(places[:count])
        if not error <= 2 * WORST_ERROR:
            return None
        reach = max(4 * error, 20.0)
        away = ~(np.abs(places - centre) <= reach)
        count = _length(times, away)
    seconds = float(times[count - 1])
    if count < FEWEST_FIXES or seconds < SHORTEST or error > WORST_ERROR:
        return None
    if away[:count].mean() > 0.15:
        return None
    near = np.flatnonzero(~away[:count])
    offsets = places[near[_hourly(times[near])]]
    offsets = offsets - offsets.mean()
    if len(offsets) < 4:
        return None
    correlation = np.vdot(offsets[1:], offsets[:-1]).real / (np.vdot(offsets, offsets).real + 1)
    independent = bool(correlation < 0.2 + len(offsets) ** -0.5)
    steps = np.quantile(np.abs(np.diff(offsets)), [0.5, 0.75])
    return Stretch(count, seconds, error, reach, steps, independent)


def scatter(places: Places) -> tuple[complex, float]:
    """The median place, and the median distance from it."""
    centre = complex(np.median(places.real), np.median(places.imag))
    return centre, float(np.median(np.abs(places - centre)))


def usual_steps(times: Floats, places: Places) -> Floats | None:
    """The median and the upper quartile, between fixes an hour or more apart."""
    steps = np.abs(np.diff(places[_hourly(times)]))
    return np.quantile(steps, [0.5, 0.75]) if len(steps) >= 4 else None


def _hourly(times: Floats) -> NDArray[np.bool_]:
    return np.diff(np.round((times - times[:1]) / HOUR), prepend=-1) != 0


def _length(times: Floats, away: NDArray[np.bool_]) -> int:
    """One fix away is a wild one, but several in a row are a move, and hours of them the end."""
    edges = np.flatnonzero(np.diff(away, prepend=False, append=False))
    starts, ends = edges[::2], edges[1::2]
    left = (ends - starts > 3) & (times[ends - 1] - times[starts] > 3 * HOUR)
    away = away[: max(starts[left][0], 1)] if left.any() else away
    moved = away & (np.append(False, away[:-1]) | np.append(away[1:], True))
    return int(np.argmax(np.cumsum(np.select([moved, away], [-6, -1.5], 1)))) + 1


def _longest_rest(times: Floats, places: Places, reach: float) -> float:
    """The longest that the animal went without a step of more than `reach`."""
    hourly = _hourly(times)
    times, steps = times[hourly], np.abs(np.diff(places[hourly]))
    if not len(steps):
        return 0.0
    # A gap in the fixes shows no rest.
    seconds = np.minimum(np.diff(times), 3 * np.median(np.diff(times)))
    return float(np.bincount(np.cumsum(steps > reach), seconds * (steps <= reach)).max())
