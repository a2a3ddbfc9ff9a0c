"""What becomes of one simulated animal."""

from typing import NamedTuple

import numpy as np
import shapely

from rovedist.model.conditions import Conditions
from rovedist.model.grid import Floats, Ints
from rovedist.model.habitat import dated_bands_at, terms_at
from rovedist.simulation.terrain import Terrain

HOME_RANGE = 0.95
"""The share of the fixes in the convex polygon of a home range."""


class Metrics(NamedTuple):
    """`distance` is in metres and `home_range` in square kilometres.

    `terms` are the means of the habitat terms over the fixes, and `novel` is the share of the
    fixes with a value beyond those that the fit saw. Without a boundary, `stays_inside` and
    `settles_inside` are None.
    """

    distance: float
    home_range: float
    stays_inside: bool | None
    settles_inside: bool | None
    novel: float
    terms: Floats
    reached_end: bool = False


def convex_area(x: Floats, y: Floats) -> float:
    """Of the minimum convex polygon, without the fixes that are furthest from their mean."""
    distances = np.hypot(x - x.mean(), y - y.mean())
    kept = distances <= np.quantile(distances, HOME_RANGE)
    points = np.column_stack([x[kept], y[kept]])
    return float(shapely.linestrings(np.vstack([points, points[:1]])).convex_hull.area)


def metrics_of(
    rows: Ints,
    cols: Ints,
    terrain: Terrain,
    boundary: shapely.Geometry | None,
    conditions: Conditions,
) -> Metrics:
    """From a track whose first cell is the start. The animal counts as settled in its last half."""
    grid, bands, terms = terrain.landscape.grid, terrain.landscape.bands, terrain.spec.terms
    late = slice((len(rows) + 1) // 2, None)
    east, south = (cols[late] - cols[0]) * grid.cell, (rows[late] - rows[0]) * grid.cell
    stays = settles = None
    if boundary is not None:
        stays = bool(shapely.intersects_xy(boundary, *grid.centres(rows[1:], cols[1:])).all())
        centre = grid.centres(np.median(rows[late]), np.median(cols[late]))
        settles = bool(shapely.intersects_xy(boundary, *centre))
    values = dated_bands_at(terrain.block_cache, terrain.spec, rows[1:], cols[1:], conditions)
    novel = np.zeros(len(rows) - 1, bool)
    for index in {band for term in terms for band in term.bands}:
        low, high = bands[index].low, bands[index].high
        novel |= np.abs(values[index] - (low + high) / 2) > 1.001 * (high - low) / 2
    return Metrics(
        float(np.hypot(np.median(east), np.median(south))),
        convex_area(east, south) / 1e6,
        stays,
        settles,
        float(novel.mean()),
        terms_at(terrain.block_cache, terrain.spec, rows[1:], cols[1:], conditions).mean(axis=1),
    )
