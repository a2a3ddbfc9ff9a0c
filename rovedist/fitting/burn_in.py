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

from rovedist.fitting.evaluator import Evaluator
from rovedist.inference.derived import halving
from rovedist.inference.estimate import ROUGH
from rovedist.inference.maximise import maximise
from rovedist.inference.search import Search, together
from rovedist.inference.space import Space
from rovedist.model.grid import DAY, Floats, Track
from rovedist.study.models import has_memory
from rovedist.study.study import Study

HALF_LIVES = 1.5
MOST = 0.3
"""The share of an animal's steps that a burn-in may take."""


def _longest(track: Track, interval: float) -> int:
    """The longest burn-in that leaves enough of the steps."""
    fewest = (1 - MOST) * track.scored.sum()
    lengths = range(1, len(track.rows))
    return bisect(
        lengths, False, key=lambda it: track.with_burn_in(it, interval).scored.sum() < fewest
    )


def is_open(study: Study, space: Space) -> bool:
    """Whether it is for the fit to choose."""
    return study.model.choose_burn_in and has_memory(space)


def later_steps(study: Study, space: Space) -> Space:
    """The space over each animal's later steps."""
    steps = (np.flatnonzero(track.scored) for track in study.as_given().tracks)
    return replace(
        space, spans=tuple((int(at[int(MOST * len(at))]), int(at[-1]) + 1) for at in steps)
    )


def choose_burn_in(
    evaluator: Evaluator, space: Space, starts: Sequence[Floats]
) -> Search[list[Floats]]:
    """Store the burn-in in the run, unless it is there. Returns the starts for the fit with it."""
    run = evaluator.run
    if "chosen_burn_in" not in run.notes("study"):
        later, interval = later_steps(run.study, space), run.study.interval
        optima = yield from together([maximise(later, start, ROUGH) for start in starts])
        x = max(optima, key=lambda optimum: optimum.loglik).x
        longest = [_longest(track, interval) for track in run.study.tracks]
        wanted = min(
            HALF_LIVES * halving(min(space.parameters(x).each("reference_decay"))), max(longest)
        )
        # Whole days, so that the choice does not hang on the last digits of a rough fit.
        unit = DAY / interval if wanted * interval > DAY else 1
        wanted = math.ceil(math.ceil(wanted / unit) * unit - 1e-9)
        run.save_burn_in(intervals=[min(wanted, most) for most in longest], start=x.tolist())
        evaluator.reload()
    return [np.array(run.notes("study")["chosen_burn_in"]["start"])]
