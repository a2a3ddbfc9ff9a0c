"""Which steps are tested, and the controls that each is set against.

Whatever rules out a control also rules out the observed step, so that under the null hypothesis
the observed step stays exchangeable with the controls that remain.
"""

import numpy as np

from rovedist.memory_test.path import Path, spikes
from rovedist.memory_test.plane import Indices, Mask, Points, dot, squared, unit

ROTATIONS = 12
"""Directions to which a step is turned. With their mirror images, twice as many candidates."""
FIRST_TESTED_MOVE = 8
MAX_GAP = 3
"""The most scheduled intervals that a tested step may span."""
MIN_LENGTH_RATIO = 0.2
"""A tested move is at least this share of the longest recent one."""
BRIEF_OUTLIER_RUN, MAX_OUTLIER_RUN = 4, 20
TRANSIT_MOVES, SETTLING_MOVES, DIRECTED_RATIO = 24, 16, 5.0
HULL_SIDES, HULL_DELAY, HULL_OUTERMOST = 96, 20, 6
"""The hull's sides, the moves after a step that it omits, and the fixes that set its margin."""
HULL_CHUNK_VALUES = 2**16
"""The most values that are computed at once, so that they stay in the processor's cache."""


def testable_steps(path: Path) -> Indices:
    """The indices of the places whose next move is long enough, and spans no long gap.

    A move much shorter than a recent one may be GPS error at a rest that outliers interrupted.
    """
    lengths = abs(np.diff(path.places))
    longest_recent = np.max(
        [np.roll(lengths, lag) for lag in range(1, FIRST_TESTED_MOVE + 1)], axis=0
    )
    long_enough = lengths >= np.maximum(1.5 * path.resolution, MIN_LENGTH_RATIO * longest_recent)
    testable = long_enough & (path.gaps[1:] <= MAX_GAP) & ~_in_transit(path.places)
    testable[:FIRST_TESTED_MOVE] = False
    return np.flatnonzero(testable)


def _in_transit(places: Points) -> Mask:
    """Which moves are in directed travel or soon after it, when the animal has no centre.

    Travel is directed if it goes much further than the same moves would in random directions.
    """
    moves = np.diff(places)
    if len(moves) < TRANSIT_MOVES:
        return np.zeros(len(moves), bool)
    undirected = np.convolve(squared(moves), np.ones(TRANSIT_MOVES), mode="valid")
    directed = (
        squared(places[TRANSIT_MOVES:] - places[:-TRANSIT_MOVES]) > DIRECTED_RATIO * undirected
    )
    return np.convolve(directed, np.ones(TRANSIT_MOVES + SETTLING_MOVES))[: len(moves)] > 0


def candidate_steps(path: Path, starts: Indices) -> Points:
    """The observed step and then its rotations and mirror images, as (step, candidate).

    On a grid they end on cell centres. Rounding would change the length of a step of a few cells,
    so such a step is turned by right angles only.
    """
    observed = (path.places[starts + 1] - path.places[starts])[:, None]
    steps = observed * np.exp(2j * np.pi * np.arange(ROTATIONS // 4) / ROTATIONS)
    if path.on_grid:
        steps = np.where(abs(observed) < 3.9 * path.cell, observed, steps)
        steps = np.round(steps / path.cell) * path.cell
    steps = np.concatenate([steps * right_angle for right_angle in (1, 1j, -1, -1j)], axis=1)
    return np.concatenate([steps, steps.conj()], axis=1)


def admissible(path: Path, starts: Indices, steps: Points) -> Mask:
    """Which candidates count: not those that a memoryless animal has reason to take or shun."""
    ends = path.places[starts, None] + steps
    excluded = _returns_from_outlier(path, starts, ends) | _at_central_place(path, ends)
    return _inside_hull(path, starts, ends) & ~excluded


def _returns_from_outlier(path: Path, starts: Indices, ends: Points) -> Mask:
    """Which candidates end at one of the last two fixes, or at a recent rest.

    Such a step may only undo GPS outliers. A fix is at rest if the move to it was much shorter than
    this step. The rest may be MAX_OUTLIER_RUN fixes ago, but beyond BRIEF_OUTLIER_RUN it needs
    three such moves.
    """
    length = abs(ends[:, :1] - path.places[starts, None])
    last_move = abs(np.diff(path.places, prepend=np.inf))
    longest_of_three = np.max([np.roll(last_move, lag) for lag in range(3)], axis=0)
    back = np.zeros(ends.shape, bool)
    for lag in range(1, MAX_OUTLIER_RUN + 1):
        then = np.maximum(starts - lag, 0)[:, None]
        at_rest = (last_move if lag <= BRIEF_OUTLIER_RUN else longest_of_three)[
            then
        ] <= 0.3 * length
        back |= (at_rest | (lag <= 2)) & (abs(ends - path.places[then]) <= 0.4 * length)
    return back


def _inside_hull(path: Path, starts: Indices, ends: Points) -> Mask:
    """Which candidates end inside the convex hull of the other fixes, so within any fence.

    That holds for convex fences. The fixes just after a step are left out, since they would stretch
    the hull to where it ended. Each side moves out by the spread of the outermost fixes, which is
    small only at a fence.
    """
    not_spike = ~spikes(path.places)
    later = np.minimum(starts + HULL_DELAY, len(path.places))
    inside = np.ones(ends.shape, bool)
    normals = _hull_normals(path.places[not_spike])
    together = max(HULL_CHUNK_VALUES // max(ends.size, len(not_spike)), 1)
    for first in range(0, HULL_SIDES, together):
        normal = normals[first : first + together, None]
        extent = np.full((len(normal), len(not_spike) + 1), -np.inf)
        extent[:, :-1] = np.where(not_spike, dot(path.places, normal), -np.inf)
        before = np.maximum.accumulate(extent, axis=1)[:, starts - 1]
        after = np.maximum.accumulate(extent[:, ::-1], axis=1)[:, ::-1][:, later]
        count = min(HULL_OUTERMOST, int(not_spike.sum()))
        margin = np.ptp(np.partition(extent, -count)[:, -count:], axis=1) - path.resolution
        limit = np.maximum(before, after) + margin[:, None]
        inside &= (dot(ends, normal[..., None]) < limit[..., None]).all(axis=0)
    return inside


def _hull_normals(places: Points) -> Points:
    """The outward directions of the hull's sides.

    They are evenly spaced once the range is made round, so that they follow a corridor's long
    sides.
    """
    centred = places - places.mean()
    elongation = np.mean(centred**2) / (squared(centred).mean() + 0.01)
    shear = elongation / (1 + np.sqrt(1 - abs(elongation) ** 2))
    even = np.exp(2j * np.pi * np.arange(HULL_SIDES) / HULL_SIDES)
    return unit(even - shear * even.conj())


def _at_central_place(path: Path, ends: Points) -> Mask:
    """Which candidates end at the spot where most moves end, if it stands out as a den does."""
    radius = 3 * path.resolution
    arrivals = path.places[1:][abs(np.diff(path.places)) > radius]
    sample = arrivals[:: len(arrivals) // 600 + 1]
    if not len(sample):
        return np.zeros(ends.shape, bool)
    distances = squared(sample[:, None] - sample) / radius**2
    mode = ((1 + 4 * distances) ** -2).sum(axis=1).argmax()
    near, around = (distances[mode] < 1).sum(), (distances[mode] < 3**2).sum()
    stands_out = near >= 5 and near > 3 * around / 3**2
    return stands_out & (abs(ends - sample[mode]) < radius)
