"""Where the earlier fixes put the centre of the animal's range, at each step."""

from dataclasses import dataclass

import numpy as np

from rovedist.memory_test.path import Path
from rovedist.memory_test.plane import Floats, Indices, Points, squared

LAGS = np.unique(np.concatenate([np.arange(4, 256), np.geomspace(256, 4096, 132).astype(int)]))
"""How many moves back the earlier fixes are taken: all recent ones, and ever fewer old ones."""
CHUNK_STEPS = 32
RANGE_RADIUS = 8.0
"""Median steps from a step's start within which earlier fixes count as its home range."""


@dataclass(frozen=True)
class HomeRange:
    """Moments of the earlier fixes within RANGE_RADIUS of each step's start, as (step, 1).

    `mean` and the robust `median` are relative to the start. For offsets e from the mean,
    `variance` is the mean of |e|², and `elongation` that of e² as a complex number.
    """

    mean: Points
    median: Points
    variance: Floats
    elongation: Points


def home_range(path: Path, starts: Indices) -> HomeRange:
    """Old fixes are thinned, and each stands for those skipped, so a step's cost is bounded."""
    lags = LAGS[: np.searchsorted(LAGS, len(path.places))]
    weights, moments = np.gradient(lags) / (1 + lags / 1000), []
    for first in range(0, len(starts), CHUNK_STEPS):
        start = starts[first : first + CHUNK_STEPS, None]
        known = np.searchsorted(lags, start.max(), side="right")
        earlier = start - lags[:known]
        offsets = path.places[np.maximum(earlier, 0)] - path.places[start]
        moments.append(_moments(offsets, (earlier >= 0) * weights[:known]))
    return HomeRange(*map(np.concatenate, zip(*moments, strict=True)))


def _moments(offsets: Points, weights: Floats) -> tuple[Points, Points, Floats, Points]:
    """The fields of a HomeRange, from the offsets of the earlier fixes and their weights.

    Outlying fixes are trimmed softly. The median is a reweighted mean.
    """

    def average(values: np.ndarray, weights: Floats) -> np.ndarray:
        return np.einsum("ij,ij->i", weights, values)[:, None] / weights.sum(axis=1, keepdims=True)

    def within(distances: Floats, limit: Floats | float) -> Floats:
        return 1 / (1 + np.square(np.square(np.minimum(distances / limit, 1e6))))

    weights = weights * within(squared(offsets), RANGE_RADIUS**2)
    mean = average(offsets, weights)
    for _ in range(2):
        distances = squared(offsets - mean)
        weights = weights * within(distances, 4 * average(distances, weights) + 0.4)
        mean = average(offsets, weights)
    median = mean
    for _ in range(2):
        median = average(offsets, weights / (squared(offsets - median) + 0.25**2))
    centred = offsets - mean
    variance = average(squared(centred), weights) + 0.1
    return mean, median, variance, average(centred**2, weights)
