"""The files of a forecast's folder."""

from pathlib import Path

from rovedist.forecast.forecaster import Forecaster, SiteMap
from rovedist.forecast.starts import Starts
from rovedist.forecast.summary import RANGES, Forecast
from rovedist.report import forecast as tables
from rovedist.report.figures import forecast as figure
from rovedist.report.geotiff import write_geotiff
from rovedist.report.ranges import ranges_suffix, write_ranges
from rovedist.store.outputs import distinct_names


class ForecastFiles:
    """Writes a forecast's files, which `names` lists.

    Call `write_map` for each start, and then `write_summary`.
    """

    def __init__(self, starts: Starts) -> None:
        self._starts, self._stems = starts, distinct_names(starts.names)
        self.maps = [f"{stem}.tif" for stem in self._stems]
        self._ranges = [stem + ranges_suffix(starts.grid) for stem in self._stems]
        self.names = [*self.maps, *self._ranges, *figure.FILES, *tables.FILES]
        self._panels: dict[int, figure.Panel] = {}

    def write_map(self, found: SiteMap, folder: Path) -> None:
        at, grid = found.start, self._starts.grid
        write_geotiff(folder / self.maps[at], grid, found.utilisation, None)
        write_ranges(folder / self._ranges[at], self._starts.names[at], found.ranges, grid)
        bounds, cell = found.ranges[RANGES[-1]].bounds, self._starts.cells[at]
        self._panels[at] = figure.Panel(
            folder / self.maps[at], *cell, found.levels, bounds, found.scores
        )

    def write_summary(self, found: Forecast, forecaster: Forecaster, folder: Path) -> None:
        order = range(len(self.maps))
        panels = [self._panels[at] for at in order]
        figure.draw(found, panels, self._starts.grid, forecaster.boundary, folder)
        tables.write_tables(found, [forecaster.metrics[at] for at in order], folder)
