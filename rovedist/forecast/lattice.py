"""Release points on a square lattice over an area."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from rovedist.errors import InputError
from rovedist.forecast.boundary import read_boundary
from rovedist.forecast.site_cells import grid_for, without_data
from rovedist.forecast.starts import Starts
from rovedist.model.grid import Floats, Grid, Ints
from rovedist.study.layers.landscape import Landscape, layer_transforms
from rovedist.study.layers.sources import footprints
from rovedist.study.projection import LONLAT, crs_name, transform
from rovedist.study.study import Study

MOST_POINTS = 10_000
MOST_CELLS = 4_000_000
"""Of the rectangle around the points, which is that of the maps with a cell for each."""


@dataclass(frozen=True, eq=False)
class Lattice:
    """The points over an `area`, which are the centres of these `rows` and `cols` of `grid`.

    `left_out` is the number of further points that lie where the layers have no data.
    """

    area: shapely.Geometry
    grid: Grid
    rows: Ints
    cols: Ints
    left_out: int

    @property
    def places(self) -> tuple[Floats, Floats]:
        return self.grid.centres(self.rows, self.cols)

    def image(self, values: Sequence[float | None]) -> Floats:
        """A value for each point as a map, which is NaN elsewhere."""
        image = np.full((self.grid.rows, self.grid.cols), np.nan)
        image[self.rows, self.cols] = np.array(values, float)
        return image


def _too_many(area: shapely.Geometry, spacing: float, points: float) -> InputError:
    wider = spacing * math.sqrt(points / MOST_POINTS) * 1.05
    return InputError(
        f"--area covers {area.area / 1e6:,.4g} km², or about {points:,.0f} points at --spacing "
        f"{spacing:g}. A forecast takes up to {MOST_POINTS:,}: try --spacing {math.ceil(wider)}."
    )


def _points_in(area: shapely.Geometry, spacing: float, crs: str | None) -> tuple[Grid, Ints, Ints]:
    """The cells of side `spacing` whose centres are in the area. They start at its north-west."""
    if (expected := area.area / spacing**2) > 2 * MOST_POINTS:
        raise _too_many(area, spacing, expected)
    west, south, east, north = area.bounds
    shape = [max(round(side / spacing), 1) for side in (north - south, east - west)]
    if math.prod(shape) > MOST_CELLS:
        raise InputError(
            f"The parts of --area lie too far apart for one map at --spacing {spacing:g}. Forecast "
            "each by itself."
        )
    grid = Grid(west, north, spacing, shape[0], shape[1], crs)
    x, y = grid.centres(np.arange(grid.rows)[:, None], np.arange(grid.cols))
    shapely.prepare(area)
    rows, cols = np.nonzero(shapely.intersects_xy(area, x, y))
    if len(rows) > MOST_POINTS:
        raise _too_many(area, spacing, len(rows))
    if not len(rows):
        raise InputError(f"No point at --spacing {spacing:g} is inside --area. Give a smaller one.")
    return grid, rows, cols


def over_area(
    path: Path,
    spacing: float,
    study: Study,
    sources: Mapping[str, Any],
    replaced: Collection[str],
    times: Sequence[float],
) -> tuple[Lattice, Starts]:
    """The lattice over the polygons of a file, and a release at each of its points with data."""
    if not study.grid.cell <= spacing < math.inf:
        raise InputError(f"--spacing is in metres, and at least a cell's {study.grid.cell:g}.")
    if len(times) > 1:
        raise InputError("--area takes one --release-date. Give each date its own --out.")
    layers = footprints(it.source for it in layer_transforms(sources))
    own = [layers[name].crs for name in replaced if name in layers]
    crs = study.grid.crs or (own[0] if own and len(own) == len(layers) else None)
    middle = shapely.point_on_surface(read_boundary(path, crs, "--area"))
    lon, lat = transform(np.array([middle.x]), np.array([middle.y]), crs, LONLAT)
    grid = grid_for(study.grid, layers, replaced, lon, lat)
    area = read_boundary(path, grid.crs, "--area")
    coarse, rows, cols = _points_in(area, spacing, grid.crs)
    x, y = coarse.centres(rows, cols)
    on_maps = [np.ones(len(x), bool), *(it.holds(x, y, grid.crs) for it in layers.values())]
    kept = np.flatnonzero(np.all(on_maps, axis=0))
    landscape = Landscape(grid, study.bands, sources)
    kept = np.delete(kept, [*without_data(landscape, *grid.cells(x[kept], y[kept]))])
    if not len(kept):
        raise InputError(
            f"The layers have no data at any of the {len(x):,} points in --area {path}. Check its "
            "reference system, or give layers that cover it with --layer."
        )
    cells = [(row, col) for row, col in np.transpose(grid.cells(x[kept], y[kept])).tolist()]
    about = {"start": "release", "sites_crs": crs_name(grid.crs)}
    starts = Starts(
        [str(number + 1) for number in range(len(cells))],
        grid,
        cells,
        about | {"area": str(path), "spacing": spacing},
        times=[*times] * len(cells),
    )
    return Lattice(area, coarse, rows[kept], cols[kept], len(x) - len(kept)), starts
