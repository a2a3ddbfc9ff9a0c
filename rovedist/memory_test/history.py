"""What the earlier fixes say about a step: how familiar its ends are, and where the centre is."""

from dataclasses import dataclass

import numpy as np

from rovedist.memory_test.path import Path, running_median
from rovedist.memory_test.plane import Floats, Indices, Mask, Points, squared

LAGS = np.unique(np.concatenate([np.arange(4, 256), np.geomspace(256, 4096, 132).astype(int)]))
"""How many moves back the earlier fixes are taken: all recent ones, and ever fewer old ones."""
CHUNK_STEPS = 32
KERNEL_WIDTH, HALF_WEIGHT_LAG, FAMILIARITY_FLOOR = 0.4, 80, 0.05
"""The constants of familiarity: see `_familiarity`."""
STAY_STEPS, STAY_METRES, STAY_OF_RANGE = 1.3, 65.0, 0.3
"""A stay's radius: the larger of so many median steps or metres, up to this share of the range."""
MIN_SHARE_AWAY, IGNORED_OUTLIERS = 0.18, 2
RANGE_RADIUS = 8.0
"""Median steps from a step's start within which earlier fixes count as its home range."""


@dataclass(frozen=True)
class HomeRange:
    """Moments of the earlier fixes within RANGE_RADIUS of each step's start, as (step, 1).

    `mean` and the robust `median` are relative to the start. For offsets e from the mean,
    `variance` is the mean of |e|², and `elongation` that of e² as a complex number. `core`, also
    relative to the start, is the densest part of all the earlier fixes, however far away.
    """

    mean: Points
    median: Points
    variance: Floats
    elongation: Points
    core: Points


def summarise_history(path: Path, starts: Indices, steps: Points) -> tuple[Floats, HomeRange]:
    """The familiarity of each candidate's end, and the home range around each step.

    Old fixes are thinned, and each stands for those skipped, so a step's cost is bounded.
    """
    lags = LAGS[: np.searchsorted(LAGS, len(path.places))]
    spacing = np.gradient(lags)
    smooth = running_median(path.places)
    stay_radius = max(STAY_STEPS, STAY_METRES / path.scale)
    stay_radius = min(stay_radius, STAY_OF_RANGE * float(np.std(smooth)))
    familiarity, moments = [], []
    for first in range(0, len(starts), CHUNK_STEPS):
        start, some = starts[first : first + CHUNK_STEPS, None], steps[first : first + CHUNK_STEPS]
        known = np.searchsorted(lags, start.max(), side="right")
        earlier = start - lags[:known]
        weights = (earlier >= 0) * spacing[:known]
        earlier = np.maximum(earlier, 0)
        offsets = path.places[earlier] - path.places[start]
        left = _before_present_stay(path.places, smooth, start, earlier, stay_radius)
        familiarity.append(_familiarity(some, offsets, weights * left, lags[:known], path.cell))
        moments.append(_moments(offsets, weights / (1 + lags[:known] / 1000)))
    return np.concatenate(familiarity), HomeRange(*map(np.concatenate, zip(*moments, strict=True)))


def _before_present_stay(
    places: Points, smooth: Points, start: Indices, earlier: Indices, radius: float
) -> Mask:
    """Which earlier fixes are from before the animal's present stay.

    Those are the fixes since which over MIN_SHARE_AWAY of the fixes were beyond `radius` from here.
    The others may be one rest seen with GPS error, and closeness to them is no revisit. The first
    IGNORED_OUTLIERS beyond the radius do not count. Either the start or its running median may be
    an outlier, so "here" is both.
    """
    recent = start - np.arange(1, LAGS[0])
    past = smooth[np.hstack([recent, earlier])]
    away = np.minimum(squared(past - smooth[start]), squared(past - places[start])) > radius**2
    share = (np.cumsum(away, axis=1) - IGNORED_OUTLIERS) / np.arange(1, away.shape[1] + 1)
    return share[:, recent.shape[1] - 1 : -1] > MIN_SHARE_AWAY


def _familiarity(
    steps: Points, offsets: Points, weights: Floats, lags: Indices, cell: float
) -> Floats:
    """The familiarity of each candidate's end, summed over the earlier fixes.

    It is `log(FAMILIARITY_FLOOR + Σ (1 + (d / KERNEL_WIDTH)²)⁻² / (1 + lag / HALF_WEIGHT_LAG))`,
    for fixes `d` median steps from the end and `lag` moves old. Squared distances are one float32
    matrix product, in units of the step's length. No kernel is narrower than a twentieth of that
    length, which keeps rounding errors harmless.
    """
    length = abs(steps[:, :1])
    a, b = steps / length, offsets / length
    rows = np.stack([-2 * a.real, -2 * a.imag, squared(a), np.ones(a.shape)], 2, dtype=np.float32)
    b = np.where(squared(b) < 1e12, b, 1e6)
    columns = np.stack([b.real, b.imag, np.ones(b.shape), squared(b)], 1, dtype=np.float32)
    width = ((max(KERNEL_WIDTH, cell / 2) / length[..., None]) ** 2 + 0.05**2).astype(np.float32)
    kernel = rows @ columns + width
    np.square(np.divide(width, kernel, out=kernel), out=kernel)
    closeness = kernel @ (weights / (1 + lags / HALF_WEIGHT_LAG)).astype(np.float32)[..., None]
    return np.log(FAMILIARITY_FLOOR + closeness[..., 0], dtype=float)


def _moments(offsets: Points, weights: Floats) -> tuple[Points, Points, Floats, Points, Points]:
    """The fields of a HomeRange, from the offsets of the earlier fixes and their weights.

    Outlying fixes are trimmed softly. The median and the core are reweighted means.
    """

    def average(values: np.ndarray, weights: Floats) -> np.ndarray:
        return np.einsum("ij,ij->i", weights, values)[:, None] / weights.sum(axis=1, keepdims=True)

    def within(distances: Floats, limit: Floats | float) -> Floats:
        return 1 / (1 + np.square(np.square(np.minimum(distances / limit, 1e6))))

    core = average(offsets, weights)
    for _ in range(4):
        core = average(offsets, weights / (squared(offsets - core) + 0.5**2))
    for _ in range(3):
        core = average(offsets, weights / (squared(offsets - core) + 2) ** 2)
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
    return mean, median, variance, average(centred**2, weights), core
