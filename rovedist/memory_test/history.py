"""What the earlier fixes say about a step: how familiar its ends are, and where the centre is."""

from dataclasses import dataclass

import numpy as np

from rovedist.memory_test.path import Path, running_median
from rovedist.memory_test.plane import Floats, Indices, Mask, Points, squared

LAGS = np.unique(np.concatenate([np.arange(4, 256), np.geomspace(256, 4096, 132).astype(int)]))
CHUNK = 32
RANGE_RADIUS = 8.0


@dataclass(frozen=True)
class Closeness:
    """`log(floor + m / (1 + m / ceiling))`, where `m = Σ (1 + (d / width)²)⁻² / (1 + lag / span)`.

    The sum is over earlier fixes, `d` median steps away and `lag` moves ago.
    """

    width: float
    span: float
    floor: float
    ceiling: float


FAMILIARITY = (Closeness(0.1, 30, 0.03, 2), Closeness(0.3, 10_000, 0.02, 20))


@dataclass(frozen=True)
class HomeRange:
    """Moments of the earlier fixes within RANGE_RADIUS of each step's start, as (step, 1).

    `mean` and the geometric `median` are relative to the start. For offsets e from the mean,
    `variance` is the mean of |e|², and `elongation` that of e² as a complex number.
    """

    mean: Points
    median: Points
    variance: Floats
    elongation: Points


def summarise_history(path: Path, starts: Indices, steps: Points) -> tuple[Floats, HomeRange]:
    """The familiarity of each candidate's end, and the home range around each step.

    Old fixes are thinned, and each stands for those skipped, so a step's cost is bounded.
    """
    lags = LAGS[: np.searchsorted(LAGS, len(path.places))]
    spacing = np.gradient(lags)
    smooth = running_median(path.places)
    stay_radius = min(3.0, 0.5 * float(np.std(smooth)))
    familiarity, moments = [], []
    for first in range(0, len(starts), CHUNK):
        start, some = starts[first : first + CHUNK, None], steps[first : first + CHUNK]
        known = np.searchsorted(lags, start.max(), side="right")
        earlier = start - lags[:known]
        weights = (earlier >= 0) * spacing[:known]
        earlier = np.maximum(earlier, 0)
        offsets = path.places[earlier] - path.places[start]
        left = _before_present_stay(smooth, start, earlier, stay_radius)
        familiarity.append(_familiarity(some, offsets, weights * left, lags[:known], path.cell))
        moments.append(_moments(offsets, weights / (1 + lags[:known] / 1000)))
    return np.concatenate(familiarity), HomeRange(*map(np.concatenate, zip(*moments, strict=True)))


def _before_present_stay(smooth: Points, start: Indices, earlier: Indices, radius: float) -> Mask:
    """The earlier fixes after which the animal has been more than `radius` from where it is now.

    The others may be one rest seen with GPS error, and closeness to them is no revisit.
    """
    recent = start - np.arange(1, LAGS[0])
    away = squared(smooth[np.hstack([recent, earlier])] - smooth[start]) > radius**2
    return np.logical_or.accumulate(away, axis=1)[:, recent.shape[1] - 1 : -1]


def _familiarity(
    steps: Points, offsets: Points, weights: Floats, lags: Indices, cell: float
) -> Floats:
    """Squared distances are one float32 matrix product, in units of the step's length.

    No kernel is narrower than a twentieth of that length, which keeps rounding errors harmless.
    """
    length = abs(steps[:, :1])
    a, b = steps / length, offsets / length
    rows = np.stack([-2 * a.real, -2 * a.imag, squared(a), np.ones(a.shape)], 2, dtype=np.float32)
    b = np.where(squared(b) < 1e12, b, 1e6)
    columns = np.stack([b.real, b.imag, np.ones(b.shape), squared(b)], 1, dtype=np.float32)
    distances = rows @ columns
    total = np.zeros(steps.shape)
    for term in FAMILIARITY:
        width = ((max(term.width, cell / 2) / length[..., None]) ** 2 + 0.05**2).astype(np.float32)
        kernel = distances + width
        np.square(np.divide(width, kernel, out=kernel), out=kernel)
        m = (kernel @ (weights / (1 + lags / term.span)).astype(np.float32)[..., None])[..., 0]
        total += np.log(term.floor + m / (1 + m / term.ceiling))
    return total


def _moments(offsets: Points, weights: Floats) -> tuple[Points, Points, Floats, Points]:
    """Outlying fixes are trimmed softly, and the median is two steps of Weiszfeld's algorithm."""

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
    return mean, median, average(squared(centred), weights) + 0.1, average(centred**2, weights)
