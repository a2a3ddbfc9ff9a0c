"""The figure that compares a forecast's sites: maps on one scale, and metrics with intervals."""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import rasterio
import shapely
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import SubFigure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from numpy.typing import NDArray
from rasterio.windows import Window

from rovedist.forecast.summary import NOTABLE, Forecast, Row
from rovedist.model.grid import BLOCK, Block, Grid, Ints, blocks_of
from rovedist.report.figures.style import COLOURS, label, new_figure, save, scale_bar, styled
from rovedist.report.forecast import best_first
from rovedist.store.rasters import CACHE_BYTES

NAME = "sites"
FILES = (f"{NAME}.png", f"{NAME}.pdf")
MOST_MAPS, MAPS_ACROSS, MOST_ROWS = 6, 3, 40
PIXELS = 600

_BLUE, _RED = COLOURS[:2]
_SHADES = {"no data": "0.82", "": "white", "95% range": "#A6D2EE", "50% range": _BLUE}
_START: dict[str, Any] = {
    "marker": "^",
    "ls": "",
    "ms": 5,
    "mfc": COLOURS[4],
    "mec": "k",
    "mew": 0.5,
}
_BOUNDARY: dict[str, Any] = {"color": "k", "lw": 0.8, "ls": "--"}
_MEASURES = {
    "habitat_score": ("Habitat used\n(0 = as tracked animals)", 1.0),
    "distance_m": ("Distance settled (km)", 1e-3),
    "home_range_km2": ("Home range (km²)", 1.0),
    "stays_inside": ("Stays inside\nthe boundary (%)", 100.0),
    "reached_end_of_data": ("Reaches the end\nof the data (%)", 100.0),
}


class Panel(NamedTuple):
    """What one site's map is drawn from.

    `file` is its GeoTIFF, `row` and `col` its cell, `levels` the lowest utilisation within each
    range, and `bounds` those of the widest range. `scores` reads the habitat scores of blocks,
    which are NaN or absent without data.
    """

    file: Path
    row: int
    col: int
    levels: Mapping[int, float]
    bounds: tuple[float, float, float, float]
    scores: Callable[[list[Block]], Mapping[Block, NDArray[np.float32]]]


def _site_label(row: Row, most: int) -> str:
    """A site's name in `most` characters. The middle is cut, as names often differ at the end."""
    name = row["site"]
    return label(name if len(name) <= most else f"{name[: most - 9]}…{name[-8:]}", most)


def _shades(panel: Panel, grid: Grid, rows: Ints, cols: Ints) -> NDArray[np.uint8]:
    """An index of _SHADES for each cell."""
    shades, members = np.zeros(len(rows), np.uint8), blocks_of(rows, cols)
    with rasterio.Env(GDAL_CACHEMAX=CACHE_BYTES), rasterio.open(panel.file) as file:
        for block, scores in panel.scores([*members]).items():
            at = members[block]
            cells = rows[at] % BLOCK, cols[at] % BLOCK
            shades[at] = ~np.isnan(scores[cells])
            row, col = file.index(*map(float, grid.centres(block[0] * BLOCK, block[1] * BLOCK)))
            if 0 <= row < file.height and 0 <= col < file.width:
                utilisation = file.read(1, window=Window(col, row, BLOCK, BLOCK))[cells]
                for level in panel.levels.values():
                    shades[at] += utilisation >= level
    return shades


def _draw_map(
    axes: Axes, panel: Panel, side: float, grid: Grid, boundary: shapely.Geometry | None
) -> None:
    west, south, east, north = panel.bounds
    x, y = (west + east) / 2, (south + north) / 2
    offsets = ((np.arange(PIXELS) + 0.5) / PIXELS - 0.5) * side
    rows, cols = grid.cells(*np.meshgrid(x + offsets, y - offsets))
    image = _shades(panel, grid, rows.ravel(), cols.ravel()).reshape(rows.shape)
    extent = x - side / 2, x + side / 2, y - side / 2, y + side / 2
    axes.imshow(
        ListedColormap([*_SHADES.values()])(image, bytes=True), extent=extent, interpolation="none"
    )
    if boundary is not None:
        for ring in shapely.get_rings(shapely.get_parts(boundary)):
            axes.plot(*ring.xy, **_BOUNDARY)
    axes.plot(*grid.centres(panel.row, panel.col), **_START)
    axes.set(xlim=extent[:2], ylim=extent[2:], xticks=[], yticks=[])
    axes.spines[:].set_visible(True)
    scale_bar(axes)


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


def draw(
    forecast: Forecast,
    panels: Sequence[Panel],
    grid: Grid,
    boundary: shapely.Geometry | None,
    folder: Path,
) -> None:
    """Draw the figure, with the best sites first, and write it to FILES in `folder`."""
    order, about = best_first(forecast), forecast.about
    mapped, listed = order[:MOST_MAPS], [forecast.sites[at] for at in order[:MOST_ROWS]]
    down = math.ceil(len(mapped) / MAPS_ACROSS)
    heights = 2.45 * down + 0.5, 0.2 * len(listed) + 0.9
    corners = np.array([panels[at].bounds for at in mapped])
    side = 1.15 * max((corners[:, 2:] - corners[:, :2]).max(), 10 * grid.cell)
    title = f"Expected use over {about['days']:g} days, from {about['runs']} simulated animals each"
    if len(order) > MOST_MAPS:
        title += f" (the first {MOST_MAPS} of {len(order)} maps)"
    with styled(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a name in a script the font lacks
        figure = new_figure(sum(heights))
        above, below = figure.subfigures(2, 1, squeeze=False, height_ratios=heights)[:, 0]
        above.suptitle(title, fontsize=9)
        for place, at in enumerate(mapped, 1):
            axes = above.add_subplot(down, min(len(mapped), MAPS_ACROSS), place)
            _draw_map(axes, panels[at], side, grid, boundary)
            axes.set_title(_site_label(forecast.sites[at], 32))
        start = "release site" if about["start"] == "release" else "last fix"
        keys: list[Any] = [Line2D([], [], label=start, **_START)]
        keys += [
            Patch(color=shade, label=name) for name, shade in reversed(_SHADES.items()) if name
        ]
        if boundary is not None:
            keys.append(Line2D([], [], label="boundary", **_BOUNDARY))
        above.legend(handles=keys, loc="outside lower center", ncols=len(keys))
        _draw_measures(below, listed)
        save(figure, folder, NAME)
