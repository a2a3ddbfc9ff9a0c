"""The area of an animal's range, as a minimum convex polygon."""

from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from rovedist.model.grid import DAY, Floats, Ints

HOME_RANGE = 0.95
"""The share of the fixes in the polygon."""
MONTH = 30 * DAY
FEWEST = 10
"""The fixes from which an area is measured."""


def convex_areas(x: NDArray[Any], y: NDArray[Any]) -> Floats:
    """For each row of fixes, without those that are furthest from its mean."""
    distances = np.hypot(x - x.mean(axis=1, keepdims=True), y - y.mean(axis=1, keepdims=True))
    kept = distances <= np.quantile(distances, HOME_RANGE, axis=1, keepdims=True)
    points = np.stack([x, y], axis=-1).astype(float)
    nearest = points[np.arange(len(points)), distances.argmin(axis=1), None]
    lines = shapely.linestrings(
        np.concatenate([np.where(kept[..., None], points, nearest), nearest], axis=1)
    )
    return shapely.area(shapely.convex_hull(lines))


def monthly_areas(cells: Ints, seen: NDArray[np.bool_], interval: float) -> list[Floats]:
    """In cells, by replicate, for each 30 days from the start in which half of the fixes were seen.

    `cells` is (row or column, replicate, time).
    """
    length, times = max(round(MONTH / interval), 1), np.flatnonzero(seen)
    months = np.split(times, np.flatnonzero(np.diff(times // length)) + 1)
    return [convex_areas(*cells[..., it]) for it in months if len(it) >= max(FEWEST, length / 2)]
