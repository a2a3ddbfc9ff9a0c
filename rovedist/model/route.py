"""The steps of a track that an evaluation is to score."""

from typing import NamedTuple

import numpy as np

from rovedist.model.grid import Ints, Track
from rovedist.model.spec import ModelSpec

Span = tuple[int, int]
"""The steps that start from one scheduled time up to another."""


class Steps(NamedTuple):
    """Some of a Route's steps: their times, their places in it, and among all that are scored."""

    times: Ints
    places: Ints
    numbers: Ints


class Route(NamedTuple):
    """An animal's (row or column, time) cells, and its wanted steps: all, and by stratum."""

    cells: Ints
    times: Ints
    strata: dict[int, Steps]

    @classmethod
    def of(cls, spec: ModelSpec, track: Track, span: Span | None) -> "Route":
        wanted = track.scored
        if span:
            wanted[: span[0]] = wanted[span[1] :] = False
        strata = spec.strata_of(track.conditions, len(wanted))[wanted]
        times, numbers = np.flatnonzero(wanted), np.cumsum(track.scored) - 1
        places = {it: np.flatnonzero(strata == it) for it in np.unique(strata).tolist()}
        steps = {it: Steps(times[own], own, numbers[times[own]]) for it, own in places.items()}
        return cls(np.array([track.rows, track.cols], np.int64), times, steps)
