"""The figure of releases all over an area."""

from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from rovedist.forecast.forecaster import Forecaster
from rovedist.forecast.lattice import Lattice
from rovedist.forecast.summary import Forecast
from rovedist.model.grid import Blocks
from rovedist.report.figures.backdrop import (
    BOUNDARY,
    NO_DATA,
    Backdrop,
    axes_note,
    draw_boundary,
    habitat_key,
)
from rovedist.report.figures.forecast import NAME
from rovedist.report.figures.style import COLOURS, new_figure, save, styled

_MAPS = {
    "habitat_score": ("Habitat used (0 = as tracked animals)", 1.0, "viridis"),
    "distance_m": ("Distance settled, median animal (km)", 1e-3, "YlOrBr"),
    "stays_inside": ("Stays inside the boundary (%)", 100.0, "Blues"),
}


def _draw_use(
    figure: Figure, axes: Axes, backdrop: Backdrop, use: Blocks, lattice: Lattice
) -> None:
    """Draw the summed use, as a multiple of an even one over the points' cells."""
    even = (backdrop.grid.cell / lattice.grid.cell) ** 2 / len(lattice.rows)
    times = np.nan_to_num(backdrop.sample(lambda some: {it: use[it] for it in some if it in use}))
    scale = Normalize(0, max(np.quantile(times, 0.998), even) / even, clip=True)
    colours = colormaps["Purples"](scale(times / even))
    colours[..., 3] = np.minimum(4 * scale(times / even), 1)
    backdrop.overlay(axes, colours)
    figure.colorbar(ScalarMappable(scale, "Purples"), ax=axes, shrink=0.8)
    axes.set_title("Summed use (1 = spread evenly over the area)")


def _mark_best(axes: Axes, forecast: Forecast, lattice: Lattice, side: float) -> list[Line2D]:
    """Mark the first point and those that are tied with it, and return their keys."""
    (x, y), rows = lattice.places, forecast.sites
    tied, first = [it["tied_with_best"] for it in rows], [it["rank"] == 1 for it in rows]
    size = float(np.clip(90 * lattice.grid.cell / side, 0.8, 4))
    name = "cannot be told from the best"
    return [
        *axes.plot(
            x[first], y[first], "*", ms=9, mfc="w", mec="k", mew=0.6, label="best", zorder=3
        ),
        *axes.plot(x[tied], y[tied], "o", ms=size, color=COLOURS[1], mew=0, label=name),
    ]


def draw_area(
    forecast: Forecast, lattice: Lattice, use: Blocks, forecaster: Forecaster, folder: Path
) -> None:
    """Draw the maps of the points' figures and of the summed use, and write them to `folder`."""
    about, rows, coarse, grid = forecast.about, forecast.sites, lattice.grid, forecaster.starts.grid
    east, south = coarse.left + coarse.cols * coarse.cell, coarse.top - coarse.rows * coarse.cell
    side = 1.25 * max(coarse.rows, coarse.cols) * coarse.cell
    backdrop = Backdrop.around(lattice.area.bounds, side, grid, forecaster.scores(len(rows) // 2))
    with styled():
        figure = new_figure(6.5)
        figure.suptitle(
            f"{about['runs']} simulated animals from each of {len(rows):,} points, for "
            f"{about['days']:g} days\n{axes_note(grid)}",
            fontsize=9,
        )
        frames = [*figure.subplots(2, 2).flat]
        scale, marks = habitat_key(figure, frames, [backdrop]), list[Line2D]()
        for axes in frames:
            backdrop.draw(axes, scale)
            draw_boundary(axes, forecaster.boundary)
        for axes, (column, (title, factor, colours)) in zip(frames, _MAPS.items(), strict=False):
            if rows[0][column] is None:
                axes.set_title("The model has no habitat terms")
                continue
            image = factor * lattice.image([row[column] for row in rows])
            limits = Normalize(0, 100) if factor == 100 else None
            extent = coarse.left, east, south, coarse.top
            shown = axes.imshow(image, colours, limits, extent=extent, interpolation="none")
            figure.colorbar(shown, ax=axes, shrink=0.8)
            axes.set_title(title)
            if column == "habitat_score":
                marks = _mark_best(axes, forecast, lattice, side)
        _draw_use(figure, frames[-1], backdrop, use, lattice)
        keys = [
            *marks,
            Line2D([], [], label="boundary", **BOUNDARY),
            Patch(fc=NO_DATA, label="no data"),
        ]
        figure.legend(handles=keys, loc="outside lower center", ncols=len(keys))
        save(figure, folder, NAME)
