"""Fixes that are not where the living animal was, found before they are scheduled."""

import math
from collections.abc import Sequence

import numpy as np

from rovedist.errors import InputError
from rovedist.model.grid import Floats, Ints
from rovedist.study.study_file import TracksTable
from rovedist.study.tracks.fixes import Fixes
from rovedist.study.tracks.spikes import LONGEST_SPIKE, spikes
from rovedist.study.tracks.stationary import Places, first_stretch, movement_scales, still_end

SAME_PLACE = 100.0
"""Metres within which two fixes at one time are the same fix, give or take the GPS error."""

IMPOSSIBLE_SPEED = 50.0
"""Metres a second."""

FAR = 20_000.0
"""Metres that no animal covers between two fixes, time and again to the very same coordinates."""

ROUNDS = 4


def drop_placeholders(fixes: Fixes) -> None:
    """Collars write a pole, 0° 0°, or more degrees than there are, for a failed fix."""
    x, y = fixes.x, fixes.y
    fixes.drop((np.abs(y) >= 90) | (np.abs(x) > 360) | ((x == 0) & (y == 0)), "placeholder")


def filter_fixes(fixes: Fixes, spec: TracksTable) -> None:
    """The coordinates must be in metres."""
    times = np.zeros(len(fixes.row)) if fixes.time is None else fixes.time
    if fixes.time is None:
        for rows in fixes.by_animal(np.ones(len(times), dtype=bool)):
            times[rows] = np.arange(len(rows)) * spec.interval
    if "placeholder" not in spec.keep:
        for rows in fixes.by_animal(fixes.kept):
            fixes.drop(rows[_far_repeats(_places(fixes.x[rows], fixes.y[rows]))], "placeholder")
    for rows in fixes.by_animal(fixes.kept):
        if fixes.time is not None:
            _refuse_mixed_animals(fixes, rows, times[rows], "spike" not in spec.keep)
            rows = _drop_repeats(fixes, rows, times[rows])
        if spec.max_speed and len(rows):
            fast = too_fast(times[rows], fixes.x[rows], fixes.y[rows], spec.max_speed / 3.6)
            fixes.drop(rows[fast], "too_fast")
    _drop_not_the_animal(fixes, times, spec.keep)


def _places(x: Floats, y: Floats) -> Places:
    """A fix that the projection cannot show is as far away as any can be."""
    return np.nan_to_num(x, nan=1e8) + 1j * np.nan_to_num(y, nan=1e8)


def _far_repeats(places: Places) -> Ints:
    """Copies of one far place that a track keeps jumping to, as a collar's default position is."""
    jumps = np.flatnonzero(np.abs(np.diff(places)) > FAR)
    ends, counts = np.unique(np.append(places[jumps], places[jumps + 1]), return_counts=True)
    for end in ends[counts >= max(6, len(jumps) / 4)]:
        others = places[places != end]
        if len(np.unique(others)) > len(others) / 10 and np.median(np.abs(others - end)) > FAR:
            return np.flatnonzero(places == end)
    return np.empty(0, np.int64)


def _drop_not_the_animal(fixes: Fixes, times: Floats, keep: Sequence[str]) -> None:
    places = _places(fixes.x, fixes.y)
    tracks = [rows for rows in fixes.by_animal(fixes.kept) if np.isfinite(fixes.x[rows]).any()]
    others = _others_scales([(times[rows], places[rows]) for rows in tracks])
    for rows in tracks:
        # A collar may lie in the field, be carried off, and lie in an office.
        for _ in range(ROUNDS):
            before = len(rows)
            for direction in () if "stationary" in keep else (-1, 1):
                ordered = rows[::direction]
                count = len(rows) and still_end(times[ordered], places[ordered], others)
                fixes.drop(ordered[:count], "stationary")
                rows = ordered[count:][::direction]
            if "spike" not in keep:
                wrong = spikes(times[rows], places[rows])
                fixes.drop(rows[wrong], "spike")
                rows = np.delete(rows, wrong)
            if len(rows) == before:
                break


def _others_scales(tracks: Sequence[tuple[Floats, Places]]) -> Floats | None:
    """The scales of the animals that do move, away from their still ends."""
    found = []
    for times, places in tracks:
        head = first_stretch(times - times[0], places)
        tail = first_stretch(times[-1] - times[::-1], places[::-1])
        moving = slice(head.fixes if head else 0, len(times) - (tail.fixes if tail else 0))
        if (scales := movement_scales(times[moving], places[moving])) is not None:
            found.append(scales)
    return np.median(found, axis=0) if found else None


def _refuse_mixed_animals(fixes: Fixes, rows: Ints, times: Floats, despike: bool) -> None:
    distances = np.hypot(np.diff(fixes.x[rows]), np.diff(fixes.y[rows]))
    jumps = np.flatnonzero(distances > SAME_PLACE + IMPOSSIBLE_SPEED * np.diff(times))
    if len(jumps) < max(3, 0.1 * len(rows)):
        return
    if despike and np.all(np.diff(times) > 0):  # a few wild fixes are not another animal
        wild = spikes(times, _places(fixes.x[rows], fixes.y[rows]))
        _refuse_mixed_animals(fixes, np.delete(rows, wild), np.delete(times, wild), False)
    else:
        raise InputError(
            f"{fixes.where(rows[jumps[0]])} and row {fixes.row[rows[jumps[0] + 1]]} put one animal "
            f"in two places at once, as do {len(jumps) - 1:,} other pairs. If these are several "
            "animals, name their column with animal under [tracks.columns]. If the times lack "
            "their hours, name that column with time."
        )


def _drop_repeats(fixes: Fixes, rows: Ints, times: Floats) -> Ints:
    """Of fixes at one time, keep one if they agree and none if they do not."""
    first = np.append(True, np.diff(times) > 0)
    group = np.cumsum(first) - 1
    leader = rows[first][group]
    apart = np.hypot(fixes.x[rows] - fixes.x[leader], fixes.y[rows] - fixes.y[leader]) > SAME_PLACE
    conflicting = np.isin(group, group[apart])
    fixes.drop(rows[conflicting], "conflicting")
    fixes.drop(rows[~first], "repeat")
    return rows[first & ~conflicting]


def too_fast(times: Floats, x: Floats, y: Floats, speed: float) -> Ints:
    """The fixes to drop so that no move between those left exceeds `speed`, in metres a second.

    At a move that is too fast, the fewest fixes on either side of it go: those of a spike, or a
    wrong first fix, but not the good fixes that follow one.
    """
    points = list(zip(times.tolist(), x.tolist(), y.tolist(), strict=True))

    def possible(i: int, j: int) -> bool:
        return math.dist(points[i][1:], points[j][1:]) <= speed * (points[j][0] - points[i][0])

    kept = [0]
    for index in range(1, len(points)):
        if possible(kept[-1], index):
            kept.append(index)
            continue
        for n in range(1, LONGEST_SPIKE + 1):
            if index + n >= len(points) or possible(kept[-1], index + n):
                break
            if n == len(kept) or possible(kept[-1 - n], index):
                kept[-n:] = [index]
                break
    return np.delete(np.arange(len(points)), kept)
