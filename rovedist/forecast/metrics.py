"""The metrics of a forecast's replicate: how far it settles, its home range and its habitat."""

from typing import Any, NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray

from rovedist.model.conditions import Conditions
from rovedist.model.grid import Floats, Ints
from rovedist.model.habitat import dated_bands_at, terms_at
from rovedist.simulation.range_area import convex_areas
from rovedist.simulation.terrain import Terrain


class Metrics(NamedTuple):
    """The outcome of one simulated track.

    `distance` is in metres and `home_range` in square kilometres. `terms` are the means of the
    habitat terms over the fixes, and `novel` is the share of the fixes with a value beyond those
    that the fit saw. Without a boundary, `stays_inside` and `settles_inside` are None.
    """

    distance: float
    home_range: float
    stays_inside: bool | None
    settles_inside: bool | None
    novel: float
    terms: Floats
    reached_end: bool = False


def settled(length: int) -> slice:
    """The fixes at which an animal counts as settled: the last half of a track of `length`."""
    return slice((length + 1) // 2, None)


def distance_and_area(south: NDArray[Any], east: NDArray[Any]) -> Floats:
    """Each replicate's settling distance (m) and home range (km²), as two rows.

    `south` and `east` are (replicate, fix) offsets of the settled fixes from the start, in metres.
    """
    distances = np.hypot(np.median(east, axis=1), np.median(south, axis=1))
    return np.array([distances, convex_areas(east, south) / 1e6])


def metrics_of(
    rows: Ints,
    cols: Ints,
    terrain: Terrain,
    boundary: shapely.Geometry | None,
    conditions: Conditions,
) -> Metrics:
    """The metrics of one simulated track, whose first cell is the start."""
    grid, bands, terms = terrain.landscape.grid, terrain.landscape.bands, terrain.spec.terms
    late = settled(len(rows))
    east, south = (cols[late] - cols[0]) * grid.cell, (rows[late] - rows[0]) * grid.cell
    distance, area = distance_and_area(south[None], east[None])[:, 0].tolist()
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
        distance,
        area,
        stays,
        settles,
        float(novel.mean()),
        terms_at(terrain.block_cache, terrain.spec, rows[1:], cols[1:], conditions).mean(axis=1),
    )
