"""The metrics of a forecast's replicate: how far it settles, its home range and its habitat."""

from collections.abc import Sequence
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


def metrics_of_all(
    cells: Ints,
    terrain: Terrain,
    boundary: shapely.Geometry | None,
    conditions: Sequence[Conditions],
) -> list[Metrics]:
    """The metrics of (row or column, replicate, time) tracks, whose first cell is the start."""
    grid, late = terrain.landscape.grid, cells[..., settled(cells.shape[2])]
    distances, areas = distance_and_area(*(late - cells[..., :1]) * grid.cell).tolist()
    stays = settles = [None] * len(conditions)
    if boundary is not None:
        stays = shapely.intersects_xy(boundary, *grid.centres(*cells[..., 1:])).all(axis=1).tolist()
        settles = shapely.intersects_xy(boundary, *grid.centres(*np.median(late, axis=2))).tolist()
    return [
        Metrics(
            distances[at],
            areas[at],
            stays[at],
            settles[at],
            *_habitat(cells[:, at, 1:], terrain, own),
        )
        for at, own in enumerate(conditions)
    ]


def _habitat(cells: Ints, terrain: Terrain, own: Conditions) -> tuple[float, Floats]:
    """The share of a track's fixes that are in novel habitat, and the means of the terms."""
    rows, cols = cells
    values = dated_bands_at(terrain.block_cache, terrain.spec, rows, cols, own)
    novel, bands = np.zeros(len(rows), bool), terrain.landscape.bands
    for index in {band for term in terrain.spec.terms for band in term.bands}:
        low, high = bands[index].low, bands[index].high
        novel |= np.abs(values[index] - (low + high) / 2) > 1.001 * (high - low) / 2
    terms = terms_at(terrain.block_cache, terrain.spec, rows, cols, own)
    return float(novel.mean()), terms.mean(axis=1)
