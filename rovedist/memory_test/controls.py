"""Which steps are tested, and the controls that each is set against.

Whatever rules out a control also rules out the observed step, so that under the null hypothesis
the observed step stays exchangeable with the controls that remain.
"""

import numpy as np

from rovedist.memory_test.path import Path, spikes
from rovedist.memory_test.plane import Indices, Mask, Points, dot, squared

ROTATIONS = 12
FIRST_TESTED = 8
MAX_GAP = 3
TRANSIT, SETTLING, DIRECTED = 24, 16, 5.0
HULL_SIDES, HULL_DELAY, HULL_OUTERMOST = 32, 20, 6


def testable_steps(path: Path) -> Indices:
    """The places from which the next move is longer than the resolution and follows no long gap."""
    long_enough = abs(np.diff(path.places)) >= 1.5 * path.resolution
    testable = long_enough & (path.gaps[1:] <= MAX_GAP) & ~_in_transit(path.places)
    testable[:FIRST_TESTED] = False
    return np.flatnonzero(testable)


def _in_transit(places: Points) -> Mask:
    """Moves during directed travel or soon after it, when the animal has no centre to speak of.

    Travel is directed if it goes much further than the same moves would in random directions.
    """
    moves = np.diff(places)
    if len(moves) < TRANSIT:
        return np.zeros(len(moves), bool)
    undirected = np.convolve(squared(moves), np.ones(TRANSIT), mode="valid")
    directed = squared(places[TRANSIT:] - places[:-TRANSIT]) > DIRECTED * undirected
    return np.convolve(directed, np.ones(TRANSIT + SETTLING))[: len(moves)] > 0


def candidate_steps(path: Path, starts: Indices) -> Points:
    """(step, candidate): the observed step first, then its rotations and their mirror images.

    On a grid they end on cell centres. Rounding would change the length of a step of a few cells,
    so such a step is turned by right angles only.
    """
    observed = (path.places[starts + 1] - path.places[starts])[:, None]
    turns = np.arange(ROTATIONS) / ROTATIONS
    if path.on_grid:
        turns = np.where(abs(observed) < 3.9 * path.cell, np.floor(4 * turns) / 4, turns)
    steps = observed * np.exp(2j * np.pi * turns)
    if path.on_grid:
        steps = np.round(steps / path.cell) * path.cell
    return np.concatenate([steps, steps.conj()], axis=1)


def admissible(path: Path, starts: Indices, steps: Points) -> Mask:
    """False for the candidates that an animal without memory has its own reason to take or shun."""
    ends = path.places[starts, None] + steps
    length = abs(steps[:, :1])
    allowed = _inside_hull(path, starts, ends) & ~_at_central_place(path, ends)
    for lag in (1, 2):
        returns_from_wild_fix = abs(ends - path.places[starts - lag, None]) <= 0.4 * length
        allowed &= ~returns_from_wild_fix
    return allowed


def _inside_hull(path: Path, starts: Indices, ends: Points) -> Mask:
    """Inside the convex hull of the animal's other fixes, and so inside any convex fence.

    The fixes just after a step are left out, since they would stretch the hull to where it ended.
    Each side moves out by the spread of the outermost fixes, which is small only at a fence.
    """
    sound = ~spikes(path.places)
    later = np.minimum(starts + HULL_DELAY, len(path.places))
    inside = np.ones(ends.shape, bool)
    for normal in np.exp(2j * np.pi * np.arange(HULL_SIDES) / HULL_SIDES):
        extent = np.append(np.where(sound, dot(path.places, normal), -np.inf), -np.inf)
        before = np.maximum.accumulate(extent)[starts - 1]
        after = np.maximum.accumulate(extent[::-1])[::-1][later]
        outermost = np.partition(extent, -HULL_OUTERMOST)[-HULL_OUTERMOST:]
        margin = np.ptp(outermost[np.isfinite(outermost)]) - path.resolution
        inside &= dot(ends, normal) < (np.maximum(before, after) + margin)[:, None]
    return inside


def _at_central_place(path: Path, ends: Points) -> Mask:
    """At the animal's most used spot, if one stands out as a den or nest does."""
    sample = path.places[
        np.linspace(0, len(path.places) - 1, min(len(path.places), 300), dtype=int)
    ]
    distances = squared(sample[:, None] - sample) / path.resolution**2
    mode = ((1 + distances) ** -2).sum(axis=1).argmax()
    stands_out = (distances[mode] < 3**2).sum() > max(10, 0.08 * len(sample))
    return stands_out & (abs(ends - sample[mode]) < 3 * path.resolution)
