"""The steps that a swarm scores. It only has to find starts, for which a sample is enough."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rovedist.inference.space import Space
from rovedist.model.grid import Track

SAMPLE_STEPS = 1200
MIN_STRETCH = 240
"""The fewest consecutive steps of an animal that show what it remembers."""


def sampled(space: Space, tracks: Sequence[Track]) -> tuple[Space, float]:
    """The space over early stretches of some animals, and the ratio of all steps to those."""
    spans = space.spans or [(0, len(track.rows)) for track in tracks]
    times = [np.flatnonzero(track.scored) for track in tracks]
    wanted = [
        own[slice(*np.searchsorted(own, span))] for own, span in zip(times, spans, strict=True)
    ]
    whole, length = sum(map(len, wanted)), max(MIN_STRETCH, SAMPLE_STEPS // len(tracks))
    if whole <= 1.5 * SAMPLE_STEPS:
        return space, 1.0
    # Memory is learnt from the start of a track, so a stretch far into it would save nothing.
    firsts = (min(np.searchsorted(a, b[0]), 2 * length) for a, b in zip(times, wanted, strict=True))
    stretches = [own[first : first + length] for own, first in zip(times, firsts, strict=True)]
    count = int(np.ceil(len(tracks) * min(SAMPLE_STEPS / sum(map(len, stretches)), 1)))
    animals = ((np.arange(count) + 0.5) * len(tracks) // count).astype(int).tolist()
    ends = tuple((int(stretches[it][0]), int(stretches[it][-1]) + 1) for it in animals)
    share = whole / sum(len(stretches[it]) for it in animals)
    return replace(space, animals=tuple(animals), spans=ends), share
