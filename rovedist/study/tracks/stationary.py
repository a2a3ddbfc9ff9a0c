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

CARRIED = 300.0
"""Metres between two places at which a collar lay."""

HOUR = 3600.0
"""Fixes are compared at least this far apart, where their errors are nearly independent."""


@dataclass(frozen=True)
class Stretch:
    """The first `fixes` of a track, which stay within `reach` metres of a point.

    `error` is their median distance from it, and `scales` their `movement_scales`. `correlation`
    is that of each place with the next, and `independent` says that chance can explain it.
    """

    fixes: int
    seconds: float
    error: float
    reach: float
    scales: Floats
    correlation: float
    independent: bool


def still_end(times: Floats, places: Places, others: Floats | None) -> int:
    """As `still_fixes`, also behind a few fixes from an office to which the collar was carried."""
    if count := still_fixes(times, places, others):
        return count
    first = places[: max(2 * FEWEST_FIXES, int(np.sum(np.abs(times - times[0]) < SHORTEST)) + 1)]
    away = np.abs(first - first[0]) > CARRIED
    office = int(away.argmax())
    if office < 2 or scatter(first[:office])[1] > WORST_ERROR or len(times) < office + FEWEST_FIXES:
        return 0
    count = still_fixes(times[office:], places[office:], others)
    return count and office + count


def still_fixes(times: Floats, places: Places, others: Floats | None) -> int:
    """How many of the first fixes are of a still collar. Give a tail in reverse.

    `others` is `movement_scales` of the study's other animals, for a collar that never moves.
    """
    times = np.abs(times - times[0])
    stretch = first_stretch(times, places)
    if stretch is None:
        return 0
    rest = slice(stretch.fixes, None)
    own = movement_scales(times[rest], places[rest])
    moving = others if own is None else own
    precise = stretch.error <= USUAL_ERROR
    if moving is None:
        return stretch.fixes * (precise and stretch.independent and stretch.seconds >= 7 * DAY)
    median_ratio, upper_ratio, spread_ratio = moving / np.maximum(stretch.scales, 3.0)
    if median_ratio >= 8 and (precise or stretch.independent):
        return stretch.fixes
    if stretch.seconds >= CONCLUSIVE and stretch.correlation < 1.4 * stretch.fixes**-0.5:
        differs = precise or max(upper_ratio, spread_ratio / 2) >= 3  # no trace of a drift
    elif stretch.independent:
        differs = max(upper_ratio, min(spread_ratio / 4, 1.5 * upper_ratio)) >= (
            3 if precise else 4
        )
    else:  # errors that last for hours, or an animal that drifts about its bed
        differs = precise and stretch.correlation < 0.7 and upper_ratio >= 3
    if stretch.seconds >= CONCLUSIVE:
        fine = stretch.error <= USUAL_ERROR * min(upper_ratio / 2.5, 1)
        return stretch.fixes * bool(differs or (fine and stretch.independent))
    longest_rest = _longest_rest(times[rest], places[rest], stretch.reach)
    return stretch.fixes * bool(differs and stretch.seconds >= 2 * max(longest_rest, SHORTEST))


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
    outermost = times[:FEWEST_FIXES][away[:FEWEST_FIXES]]
    moved_on = len(outermost) >= 3 and np.ptp(outermost) >= DAY
    if moved_on or away[:count].mean() > 0.15:
        return None
    near = np.flatnonzero(~away[:count])
    offsets = places[near[_hourly(times[near])]]
    offsets = offsets - offsets.mean()
    if len(offsets) < 4:
        return None
    correlation = np.vdot(offsets[1:], offsets[:-1]).real / (np.vdot(offsets, offsets).real + 1)
    independent = bool(correlation < 0.2 + len(offsets) ** -0.5)
    return Stretch(count, seconds, error, reach, _scales(offsets), correlation, independent)


def scatter(places: Places) -> tuple[complex, float]:
    """The median place, and the median distance from it."""
    centre = complex(np.median(places.real), np.median(places.imag))
    return centre, float(np.median(np.abs(places - centre)))


def movement_scales(times: Floats, places: Places) -> Floats | None:
    """The median step, the upper quartile step, and the median distance from the centre."""
    hourly = places[_hourly(times)]
    return _scales(hourly) if len(hourly) > 4 else None


def _scales(places: Places) -> Floats:
    return np.append(np.quantile(np.abs(np.diff(places)), [0.5, 0.75]), scatter(places)[1])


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
