"""The files of a forecast's folder."""

from pathlib import Path
from typing import Any

import numpy as np

from rovedist.forecast.forecaster import Forecaster, SiteMap
from rovedist.forecast.lattice import Lattice
from rovedist.forecast.starts import Starts
from rovedist.forecast.summary import Forecast
from rovedist.model.grid import Blocks
from rovedist.report import forecast as tables
from rovedist.report.figures import forecast as figure
from rovedist.report.figures.area import draw_area
from rovedist.report.geotiff import write_geotiff
from rovedist.report.ranges import ranges_suffix, write_ranges
from rovedist.store.outputs import distinct_names
from rovedist.store.rasters import block_transform, new_geotiff

POINT_MAPS = ("habitat_score", "distance_m", "stays_inside", "tied_with_best")
"""The columns of an area's sites.csv that are also written as maps, with a cell for each point."""
USE_FILE = "use.tif"
AREA_FILES = (*(f"{it}.tif" for it in POINT_MAPS), USE_FILE, *figure.FILES, *tables.FILES)


def write_area(
    lattice: Lattice, use: Blocks, forecaster: Forecaster, about: dict[str, Any], folder: Path
) -> Forecast:
    """Conclude the forecast of an area, and write AREA_FILES."""
    (x, y), grid = lattice.places, lattice.grid
    found = forecaster.conclude(about, {"x": x.tolist(), "y": y.tolist()})
    place = {"crs": grid.crs, "transform": block_transform(grid, 0, 0), "compress": "deflate"}
    for name in POINT_MAPS:
        with new_geotiff(
            folder / f"{name}.tif", width=grid.cols, height=grid.rows, nodata=np.nan, **place
        ) as file:
            file.write(lattice.image([row[name] for row in found.sites]).astype(np.float32), 1)
    write_geotiff(folder / USE_FILE, forecaster.starts.grid, use, None)
    draw_area(found, lattice, use, forecaster, folder)
    tables.write_tables(found, folder)
    return found


class ForecastFiles:
    """Writes the files of a forecast for sites or tracked animals, which `names` lists.

    Call `write_map` for each start, and then `write_summary`.
    """

    def __init__(self, starts: Starts) -> None:
        self._starts, self._stems = starts, distinct_names(starts.names)
        self._maps = [f"{stem}.tif" for stem in self._stems]
        self._ranges = [stem + ranges_suffix(starts.grid) for stem in self._stems]
        self.names = [*self._maps, *self._ranges, *figure.FILES, *tables.FILES, tables.RUNS_FILE]
        self._panels: dict[int, figure.Panel] = {}

    def write_map(self, found: SiteMap, folder: Path) -> None:
        at, grid = found.start, self._starts.grid
        write_geotiff(folder / self._maps[at], grid, found.utilisation, None)
        write_ranges(folder / self._ranges[at], self._starts.names[at], found.ranges, grid)
        self._panels[at] = figure.Panel.of(folder / self._maps[at], found)

    def write_summary(
        self, forecaster: Forecaster, about: dict[str, Any], folder: Path
    ) -> Forecast:
        """Conclude the forecast, and write its figure and tables."""
        found, order = forecaster.conclude(about, {"map": self._maps}), range(len(self._maps))
        figure.draw(found, [self._panels[at] for at in order], forecaster, folder)
        tables.write_runs(found, [forecaster.metrics[at] for at in order], folder)
        tables.write_tables(found, folder)
        return found
