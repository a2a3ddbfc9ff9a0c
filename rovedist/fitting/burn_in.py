"""Choosing a burn-in from the data.

A resident knew its range before its first fix, and a released animal did not. Once what either knew
has faded the two are alike, so the first steps of every animal build memory without being scored.
The same goes for what it learnt during a long gap. How fast memory fades is taken from a rough fit
to the later part of the tracks.
"""

import math
from bisect import bisect
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rovedist.inference.derived import halving
from rovedist.inference.estimate import best_of
from rovedist.inference.reduced import FULL
from rovedist.inference.search import Search
from rovedist.inference.space import Space
from rovedist.model.grid import DAY, Floats, Track
from rovedist.study.models import has_memory, spaces_of
from rovedist.study.study import Study

HALF_LIVES = 1.5
"""The length of a burn-in, in half-lives of reference memory."""
MOST = 0.3
"""The share of an animal's steps that a burn-in may take."""


def _longest(track: Track, interval: float) -> int:
    """The longest burn-in that leaves enough of the steps."""
    fewest = (1 - MOST) * track.scored.sum()
    lengths = range(1, len(track.rows))
    return bisect(
        lengths, False, key=lambda it: track.with_burn_in(it, interval).scored.sum() < fewest
    )


def is_open(study: Study) -> bool:
    """Whether the burn-in is for the fit to choose."""
    return study.model.choose_burn_in and has_memory(spaces_of(study)[FULL])


def later_steps(study: Study, space: Space) -> Space:
    """The space over each animal's later steps."""
    steps = (np.flatnonzero(track.scored) for track in study.as_given().tracks)
    return replace(
        space, spans=tuple((int(at[int(MOST * len(at))]), int(at[-1]) + 1) for at in steps)
    )


def choose(study: Study, starts: Sequence[Floats]) -> Search[tuple[list[int], Floats]]:
    """Each animal's burn-in in intervals, and the optimum of the rough fit that it follows from."""
    space, interval = spaces_of(study)[FULL], study.interval
    x = yield from best_of(later_steps(study, space), starts)
    longest = [_longest(track, interval) for track in study.tracks]
    half_life = halving(min(space.parameters(x).each("reference_decay")))
    wanted = min(HALF_LIVES * half_life, max(longest))
    # Whole days, so that the choice does not hang on the last digits of a rough fit.
    unit = DAY / interval if wanted * interval > DAY else 1
    wanted = math.ceil(math.ceil(wanted / unit) * unit - 1e-9)
    return [min(wanted, most) for most in longest], x
