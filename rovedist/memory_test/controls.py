"""Which steps are tested, and the controls that each is set against.

Whatever rules out a control also rules out the observed step, so that under the null hypothesis
the observed step stays exchangeable with the controls that remain.
"""

import numpy as np

from rovedist.memory_test.path import Path
from rovedist.memory_test.plane import Indices, Mask, Points, squared

ROTATIONS = 12
"""Directions to which a step is turned. With their mirror images, twice as many candidates."""
FIRST_TESTED_MOVE = 8
MAX_GAP = 3
"""The most scheduled intervals that a tested step may span."""
MIN_LENGTH_RATIO = 0.2
"""A tested move is at least this share of the longest recent one."""
BRIEF_OUTLIER_RUN, MAX_OUTLIER_RUN = 4, 20
TRANSIT_MOVES, SETTLING_MOVES, DIRECTED_RATIO = 24, 16, 5.0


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


def returns_from_outlier(path: Path, starts: Indices, ends: Points) -> Mask:
    """Which candidates end at one of the last two fixes, or at a recent rest, and are ruled out.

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
