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
"""The fewest fixes from which an area is measured."""


def _well_inside(x: Floats, y: Floats) -> NDArray[np.bool_]:
    """Which points lie within the octagon of their row's outermost ones, and so not on its hull."""
    extents = x, x + y, y, y - x
    corners = [it.argmax(axis=1) for it in extents] + [it.argmin(axis=1) for it in extents]
    at_x, at_y = (np.take_along_axis(it, np.transpose(corners), 1).T[..., None] for it in (x, y))
    inside = np.ones(x.shape, bool)
    for side in range(8):
        across, up = at_x[side] - at_x[side - 1], at_y[side] - at_y[side - 1]
        to_the_left = across * (y - at_y[side]) > up * (x - at_x[side])
        inside &= to_the_left | ((across == 0) & (up == 0))
    np.put_along_axis(inside, np.transpose(corners), False, 1)
    return inside


def convex_areas(x: NDArray[Any], y: NDArray[Any]) -> Floats:
    """The area of the minimum convex polygon of each row of fixes.

    The polygon holds the share HOME_RANGE of the fixes that are nearest to their mean.
    """
    distances = np.hypot(x - x.mean(axis=1, keepdims=True), y - y.mean(axis=1, keepdims=True))
    kept = distances <= np.quantile(distances, HOME_RANGE, axis=1, keepdims=True)
    nearest = distances.argmin(axis=1, keepdims=True)
    x, y = (np.where(kept, it, np.take_along_axis(it, nearest, 1)).astype(float) for it in (x, y))
    rows, at = np.nonzero(~_well_inside(x, y))
    points = np.stack([rows, x[rows, at], y[rows, at]])
    points = points[:, np.lexsort(points[::-1])]
    # Given a point more than once, GEOS 3.14 can return a hull that is not convex.
    points = points[:, np.diff(points, prepend=-1).any(axis=0)]
    rows, areas = points[0].astype(int), np.zeros(len(x))
    wide = np.bincount(rows) > 2
    lines = shapely.linestrings(
        points[1:, wide[rows]].T, indices=(np.cumsum(wide) - 1)[rows[wide[rows]]]
    )
    areas[wide] = shapely.area(shapely.convex_hull(lines))
    return areas


def monthly_areas(cells: Ints, seen: NDArray[np.bool_], interval: float) -> list[Floats]:
    """Each replicate's range area, in cells, for each 30 days that have half of their fixes.

    `cells` is (row or column, replicate, time), and the months are counted from its start.
    """
    length, times = max(round(MONTH / interval), 1), np.flatnonzero(seen)
    months = np.split(times, np.flatnonzero(np.diff(times // length)) + 1)
    return [convex_areas(*cells[..., it]) for it in months if len(it) >= max(FEWEST, length / 2)]
