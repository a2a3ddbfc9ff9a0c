"""The figure that compares a forecast's sites: maps on one scale, and metrics with intervals."""

import math
import warnings
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import rasterio
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, to_rgba
from matplotlib.figure import SubFigure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from rasterio.windows import Window

from rovedist.forecast.forecaster import Forecaster
from rovedist.forecast.summary import NOTABLE, Forecast, Row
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

_BLUE, _RED = COLOURS[:2]
_RANGES = {"95% range": to_rgba("#8E5BC4", 0.38), "50% range": to_rgba("#4B1488", 0.85)}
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
    the widest range.
    """

    file: Path
    levels: Mapping[int, float]
    bounds: Bounds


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


def _draw_maps(
    part: SubFigure, panels: Mapping[int, Panel], rows: Sequence[Row], forecaster: Forecaster
) -> None:
    """Draw the map of each of these starts, all on one scale."""
    grid, corners = forecaster.starts.grid, np.array([it.bounds for it in panels.values()])
    side = 1.15 * max((corners[:, 2:] - corners[:, :2]).max(), 10 * grid.cell)
    backdrops = [
        Backdrop.around(it.bounds, side, grid, forecaster.scores(at)) for at, it in panels.items()
    ]
    shape = math.ceil(len(panels) / MAPS_ACROSS), min(len(panels), MAPS_ACROSS)
    frames = [part.add_subplot(*shape, place + 1) for place in range(len(panels))]
    scale = habitat_key(part, frames, backdrops)
    for axes, backdrop, (at, panel) in zip(frames, backdrops, panels.items(), strict=True):
        backdrop.draw(axes, scale)
        use = backdrop.sample(partial(_read_use, panel.file, grid))
        within = np.sum([use >= level for level in panel.levels.values()], axis=0)
        backdrop.overlay(
            axes, ListedColormap([(0, 0, 0, 0), *_RANGES.values()])(within, bytes=True)
        )
        draw_boundary(axes, forecaster.boundary)
        if past := forecaster.past(at):
            recent = past.places[past.ages <= RECENT_DAYS]
            axes.plot(recent.real, recent.imag, ms=1.3, **_FIXES)
        axes.plot(*grid.centres(*forecaster.starts.cells[at]), **_START)
        axes.set_title(_site_label(rows[at], 32))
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
    maps = {1: 4.4, 2: 2.9}.get(len(mapped), 2.2 * math.ceil(len(mapped) / MAPS_ACROSS))
    heights = maps + 0.7, 0.2 * len(listed) + 0.9
    title = f"Expected use over {about['days']:g} days, from {about['runs']} simulated animals each"
    if len(order) > MOST_MAPS:
        title += f" (the first {MOST_MAPS} of {len(order)} maps)"
    with styled(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a name in a script the font lacks
        figure = new_figure(sum(heights))
        above, below = figure.subfigures(2, 1, squeeze=False, height_ratios=heights)[:, 0]
        above.suptitle(f"{title}\n{axes_note(forecaster.starts.grid)}", fontsize=9)
        _draw_maps(above, {at: panels[at] for at in mapped}, forecast.sites, forecaster)
        _draw_measures(below, listed)
        save(figure, folder, NAME)
