"""The figure that compares a forecast's sites: maps on one scale, and metrics with intervals."""

import math
import warnings
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import rasterio
import shapely
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, to_rgba
from matplotlib.figure import SubFigure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from rasterio.windows import Window

from rovedist.forecast.forecaster import Forecaster, SiteMap
from rovedist.forecast.summary import NOTABLE, RANGES, Forecast, Row
from rovedist.model.grid import BLOCK, Block, Blocks, Grid
from rovedist.report.figures.backdrop import (
    BOUNDARY,
    NO_DATA,
    Backdrop,
    Bounds,
    axes_note,
    draw_boundary,
    habitat_key,
)
from rovedist.report.figures.style import COLOURS, label, new_figure, save, styled
from rovedist.report.forecast import best_first
from rovedist.store.rasters import CACHE_BYTES

NAME = "sites"
FILES = (f"{NAME}.png", f"{NAME}.pdf")
MOST_MAPS, MAPS_ACROSS, MOST_ROWS = 6, 3, 40
RECENT_DAYS = 30
MAIN_PARTS = 0.95
"""The share of a range's area that a map must show."""

_BLUE, _RED = COLOURS[:2]
_RANGES = {"95% range": to_rgba("#3D9BFF", 0.45), "50% range": to_rgba("#0A2F9E", 0.85)}
_FIXES: dict[str, Any] = {"marker": "o", "ls": "", "mfc": _RED, "mew": 0}
_START: dict[str, Any] = {
    "marker": "^",
    "ls": "",
    "ms": 5,
    "mfc": COLOURS[4],
    "mec": "k",
    "mew": 0.5,
}
_MEASURES = {
    "habitat_score": ("Habitat used\n(0 = as tracked animals)", 1.0),
    "distance_m": ("Distance settled (km)", 1e-3),
    "home_range_km2": ("Home range (km²)", 1.0),
    "stays_inside": ("Stays inside\nthe boundary (%)", 100.0),
    "reached_end_of_data": ("Reaches the end\nof the data (%)", 100.0),
}


class Panel(NamedTuple):
    """What one site's map is drawn from.

    `file` is its GeoTIFF, `levels` the lowest utilisation within each range, and `bounds` those of
    its main parts, both by percent.
    """

    file: Path
    levels: Mapping[int, float]
    bounds: Mapping[int, Bounds]

    @classmethod
    def of(cls, file: Path, found: SiteMap) -> "Panel":
        return cls(file, found.levels, {at: _main_bounds(it) for at, it in found.ranges.items()})


def _main_bounds(area: shapely.MultiPolygon) -> Bounds:
    """The bounds of a range's largest parts, without far specks that would shrink the map."""
    parts = shapely.get_parts(area)
    parts = parts[np.argsort(-shapely.area(parts), kind="stable")]
    count = np.cumsum(shapely.area(parts)).searchsorted(MAIN_PARTS * area.area) + 1
    return shapely.multipolygons(parts[:count]).bounds


def _site_label(row: Row, most: int) -> str:
    """A site's name in `most` characters. The middle is cut, as names often differ at the end."""
    name = row["site"]
    return label(name if len(name) <= most else f"{name[: most - 9]}…{name[-8:]}", most)


def _read_use(path: Path, grid: Grid, blocks: list[Block]) -> Blocks:
    """Those of the blocks that a map's file has."""
    found = {}
    with rasterio.Env(GDAL_CACHEMAX=CACHE_BYTES), rasterio.open(path) as file:
        for block in blocks:
            row, col = file.index(*map(float, grid.centres(block[0] * BLOCK, block[1] * BLOCK)))
            if 0 <= row < file.height and 0 <= col < file.width:
                found[block] = file.read(1, window=Window(col, row, BLOCK, BLOCK))
    return found


def _across(maps: int) -> int:
    return 2 if maps == 4 else min(maps, MAPS_ACROSS)


class _Map(NamedTuple):
    start: int
    title: str
    backdrop: Backdrop


def _maps(panels: Mapping[int, Panel], rows: Sequence[Row], forecaster: Forecaster) -> list[_Map]:
    """Sites share one scale. A tracked animal has its own, and a second map of its 50% range."""
    grid, tracked, found = forecaster.starts.grid, forecaster.starts.tracked, []
    views = [(RANGES[-1], 1.2, ""), (RANGES[0], 2.5, ", close up")]
    for percent, margin, remark in views if tracked else views[:1]:
        corners = np.array([it.bounds[percent] for it in panels.values()])
        sides = margin * (corners[:, 2:] - corners[:, :2]).max(axis=1).clip(16 * grid.cell)
        for (at, panel), side in zip(panels.items(), sides, strict=True):
            where = panel.bounds[percent], side if tracked else sides.max(), grid
            title = _site_label(rows[at], 32 - len(remark)) + remark
            found.append(_Map(at, title, Backdrop.around(*where, forecaster.scores(at))))
    return found


def _draw_maps(
    part: SubFigure, maps: Sequence[_Map], panels: Sequence[Panel], forecaster: Forecaster
) -> None:
    grid, across = forecaster.starts.grid, _across(len(maps))
    frames = [part.add_subplot(-(-len(maps) // across), across, it + 1) for it in range(len(maps))]
    scale = habitat_key(part, frames, [it.backdrop for it in maps])
    for axes, (at, title, backdrop) in zip(frames, maps, strict=True):
        backdrop.draw(axes, scale)
        use = backdrop.sample(partial(_read_use, panels[at].file, grid))
        within = np.sum([use >= level for level in panels[at].levels.values()], axis=0)
        shades = ListedColormap([(0, 0, 0, 0), *_RANGES.values()])
        backdrop.overlay(axes, shades(within, bytes=True))
        draw_boundary(axes, forecaster.boundary)
        if past := forecaster.past(at):
            recent = past.places[past.ages <= RECENT_DAYS]
            axes.plot(recent.real, recent.imag, ms=1.5, **_FIXES)
        axes.plot(*grid.centres(*forecaster.starts.cells[at]), **_START)
        axes.set_title(title)
    tracked = bool(forecaster.starts.tracked)
    keys: list[Any] = [Line2D([], [], label="last fix" if tracked else "release site", **_START)]
    if tracked:
        keys.append(Line2D([], [], label=f"last {RECENT_DAYS} days", ms=3, **_FIXES))
    keys += [Patch(fc=shade, label=name) for name, shade in reversed(_RANGES.items())]
    keys.append(Patch(fc=NO_DATA, label="no data"))
    if forecaster.boundary is not None:
        keys.append(Line2D([], [], label="boundary", **BOUNDARY))
    part.legend(handles=keys, loc="outside lower center", ncols=len(keys))


def _draw_measure(axes: Axes, rows: Sequence[Row], column: str) -> None:
    title, factor = _MEASURES[column]
    for y, row in enumerate(rows):
        warned = column == "reached_end_of_data" and row[column] > NOTABLE
        colour = _RED if warned else _BLUE
        for limits, width in ((column, 0.8), (f"{column}_median", 3.0)):
            if row.get(f"{limits}_lower") is not None:
                ends = row[f"{limits}_lower"] * factor, row[f"{limits}_upper"] * factor
                axes.plot(ends, [y, y], color=colour, lw=width, solid_capstyle="butt")
        axes.plot(row[column] * factor, y, "o", ms=3.5, mfc="white", mec=colour, clip_on=False)
    if factor == 100:
        axes.set_xlim(0, 100)
    elif column == "habitat_score":
        axes.axvline(0, color="0.6", lw=0.6, zorder=0)
    else:
        axes.set_xlim(left=0)
    axes.locator_params("x", nbins=4)
    axes.set_xlabel(title, fontsize=7.5)
    axes.tick_params("y", length=0)
    axes.grid(axis="y", color="0.93", lw=0.5)


def _draw_measures(part: SubFigure, rows: Sequence[Row]) -> None:
    columns = [column for column in _MEASURES if rows[0].get(column) is not None]
    panels = part.subplots(1, len(columns), sharey=True)
    for axes, column in zip(panels, columns, strict=True):
        _draw_measure(axes, rows, column)
    panels[0].set_yticks(range(len(rows)), [_site_label(row, 24) for row in rows])
    panels[0].set_ylim(len(rows) - 0.5, -0.5)
    part.supxlabel(
        "Distance and home range: the median animal, its 95% limits (thick) and the middle 95% of "
        "animals (thin). Others: 95% limits.",
        fontsize=6.5,
    )


def draw(forecast: Forecast, panels: Sequence[Panel], forecaster: Forecaster, folder: Path) -> None:
    """Draw the figure, with the best sites first, and write it to FILES in `folder`."""
    order, about = best_first(forecast), forecast.about
    mapped, listed = order[:MOST_MAPS], [forecast.sites[at] for at in order[:MOST_ROWS]]
    maps = _maps({at: panels[at] for at in mapped}, forecast.sites, forecaster)
    across = _across(len(maps))
    heights = (
        (4.4, 3.1, 2.2)[across - 1] * math.ceil(len(maps) / across) + 0.7,
        0.2 * len(listed) + 0.9,
    )
    title = f"Expected use over {about['days']:g} days, from {about['runs']} simulated animals each"
    if len(order) > MOST_MAPS:
        title += f" (the first {MOST_MAPS} of {len(order)})"
    with styled(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a name in a script the font lacks
        figure = new_figure(sum(heights))
        above, below = figure.subfigures(2, 1, squeeze=False, height_ratios=heights)[:, 0]
        above.suptitle(f"{title}\n{axes_note(forecaster.starts.grid)}", fontsize=9)
        _draw_maps(above, maps, panels, forecaster)
        _draw_measures(below, listed)
        save(figure, folder, NAME)
