"""Figures that are maps. North is up."""

import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import LinearSegmentedColormap, LogNorm, Normalize, to_hex
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator

from rovedist.model.grid import BLOCK, DAY, Blocks, Floats, Grid, Ints
from rovedist.report.figures import plots
from rovedist.report.figures.style import COLOURS, WIDTH, label, new_figure, scale_bar
from rovedist.report.figures.view import ImageExtent, View, compared_cells
from rovedist.report.names import NAMES
from rovedist.store.optimum import snapshot_times
from rovedist.study.study import Study

GREYS = LinearSegmentedColormap.from_list("greys", ["#f6f6f6", "#b0b0b0"])
MEMORY_COLOURS = LinearSegmentedColormap.from_list(
    "glow", colormaps["magma_r"](np.linspace(0.08, 1, 32))
)
MANY_COLOURS = [to_hex(colormaps["tab20"](i)) for i in (*range(0, 20, 2), *range(1, 20, 2))]
LEGEND_ANIMALS, KEY_COLUMNS = len(MANY_COLOURS), 4
"""With more animals than colours, the legend does not name them."""
CLOSE_CELLS = 100
CLOSE_VIEW_ZOOM = 12
"""A snapshot gets a close view if its track so far is this many times smaller than the whole."""
DRAWN_FIXES = 100_000
"""The most points in one panel."""


def frame_map(view: View, axes: Axes, cell: float, fixes: Ints) -> None:
    """Limit the axes to a view, with a scale bar in the corner that hides the fewest fixes."""
    axes.set(xlim=(view.left, view.left + view.cols), ylim=(view.top + view.rows, view.top))
    axes.set(xticks=[], yticks=[], aspect="equal")
    axes.spines[:].set_visible(True)
    down = np.digitize((fixes[0] - view.top) / view.rows, [0, 0.2, 0.8, 1])
    across = np.digitize((fixes[1] - view.left) / view.cols, [0, 0.4, 0.6, 1])
    hidden = {
        f"{height} {side}": np.count_nonzero((down == row) & (across == col))
        for height, row in (("lower", 3), ("upper", 1))
        for side, col in (("left", 1), ("right", 3))
    }
    scale_bar(axes, cell, min(hidden, key=hidden.__getitem__))


def _colour_bar(figure: Figure, title: str) -> None:
    plain = FuncFormatter(lambda value, _: f"{value:g}")
    image = figure.axes[0].images[0]
    bar = figure.colorbar(image, ax=figure.axes, shrink=0.6, aspect=25, pad=0.02, format=plain)
    bar.set_label(title)
    bar.ax.yaxis.set_minor_locator(NullLocator())


def _kilometre_ticks(axes: Axes, grid: Grid) -> None:
    """Put ticks at round kilometres on axes whose unit is a cell."""
    for axis, origin, sign, name in (
        (axes.xaxis, grid.left, 1, "x"),
        (axes.yaxis, grid.top, -1, "y"),
    ):
        low, high = sorted((origin + sign * grid.cell * np.array(axis.get_view_interval())) / 1000)
        ticks = [km for km in MaxNLocator(4).tick_values(low, high) if low <= km <= high]
        axis.set_ticks(
            [sign * (1000 * km - origin) / grid.cell for km in ticks], [f"{km:.8g}" for km in ticks]
        )
        axis.set_label_text(f"{name} (km)")


def tracks_figure(
    study: Study,
    first_replicates: Mapping[str, Iterable[Ints]],
    backdrop: tuple[Floats, ImageExtent],
) -> Figure:
    """A panel for the data and for each model, all at one scale, with a colour for each animal."""
    tracks, everywhere = compared_cells(study, first_replicates)
    view = View.around(everywhere)
    width = WIDTH if len(tracks) > 1 else 0.7 * WIDTH
    across, named = 2 if len(tracks) == 4 else len(tracks), len(study.tracks) <= LEGEND_ANIMALS
    image, extent = backdrop
    shaded = not np.isnan(image).all()
    side = (width - 0.7 if shaded else width) / across - 0.4
    key_rows = math.ceil(len(study.tracks) / KEY_COLUMNS) + 1 if named else 1
    figure = new_figure(
        len(tracks) // across * (side * view.rows / view.cols + 0.6) + 0.17 * key_rows, width
    )
    palette = COLOURS if len(study.tracks) <= len(COLOURS) else MANY_COLOURS
    colours = [palette[animal % len(palette)] for animal in range(len(study.tracks))]
    for axes, (model, cells) in zip(
        plots.panels(figure, len(tracks), across), tracks.items(), strict=True
    ):
        if shaded:
            norm = Normalize(*np.nanquantile(image, [0.01, 0.99]))
            axes.imshow(image, GREYS, norm, extent=extent, interpolation="none")
        every = math.ceil(sum(each.shape[1] for each in cells) / DRAWN_FIXES)
        lines = [each[::-1, ::every].T + 0.5 for each in cells]
        axes.add_collection(
            LineCollection(lines, colors=colours, lw=0.35 if len(lines) > 3 else 0.5)
        )
        x, y = np.array([line[0] for line in lines]).T
        axes.scatter(x, y, 14, "white", marker="^", edgecolors="black", lw=0.5, zorder=3)
        axes.set_title(NAMES[model])
        frame_map(view, axes, study.grid.cell, everywhere)
        _kilometre_ticks(axes, study.grid)
    key = [Line2D([], [], ls="", marker="^", color="black", mfc="white", mew=0.5, label="Start")]
    if named:
        key += [
            Line2D([], [], color=c, label=f" {label(t.animal, 16)}")
            for t, c in zip(study.tracks, colours, strict=True)
        ]
    figure.legend(handles=key, loc="outside lower center", ncols=KEY_COLUMNS, fontsize=6.5)
    if len(tracks) > 1:
        plots.letter(figure.axes)
    if figure.axes[0].images:
        _colour_bar(figure, "Habitat preference")
    return figure


def _day(study: Study, intervals: int) -> str:
    days = intervals * study.interval / DAY
    return f"Day {days:.0f}" if days >= 10 else f"Day {days:.2g}"


def memory_figure(study: Study, animal: int, snapshots: Sequence[Blocks]) -> Figure | None:
    """The memory that attracts at each stored time, and a close view of where it ends strongest."""
    if not any(snapshots):
        return None
    track, fixes = study.tracks[animal], np.flatnonzero(study.tracks[animal].observed)
    cells = np.array([track.rows[fixes], track.cols[fixes]])
    view = View.around(cells)
    strongest = max(float(values.max()) for maps in snapshots for values in maps.values())
    norm = LogNorm(strongest / 1000, strongest)
    figure = new_figure(2 * ((WIDTH - 0.9) / 3 * view.rows / view.cols + 0.28))
    *earlier, last = plots.panels(figure, len(snapshots) + 1, 3)

    def draw(axes: Axes, maps: Blocks, window: View, title: str) -> None:
        image, extent = window.image(maps, 200, peaks=True)
        image[~(image >= strongest / 1000)] = np.nan
        axes.imshow(image, MEMORY_COLOURS, norm, extent=extent, interpolation="none", zorder=2)
        axes.set_title(title if window == view else f"{title}, close view")
        frame_map(window, axes, study.grid.cell, cells)

    for axes, time, maps in zip(earlier, snapshot_times(track), snapshots, strict=True):
        so_far, title = cells[:, fixes <= time], _day(study, time - fixes[0])
        y, x = so_far[:, :: math.ceil(len(fixes) / DRAWN_FIXES)] + 0.5
        axes.plot(x, y, color="#bbbbbb", lw=0.3, zorder=1)
        own = View.around(so_far)
        zoom = min(view.rows / own.rows, view.cols / own.cols)
        middle = own.top + own.rows // 2, own.left + own.cols // 2
        draw(axes, maps, view.closer(*middle, zoom) if zoom > CLOSE_VIEW_ZOOM else view, title)

    (i, j), core = max(snapshots[-1].items(), key=lambda item: item[1].max())
    row, col = divmod(int(core.argmax()), BLOCK)
    close = view.closer(i * BLOCK + row, j * BLOCK + col, np.clip(view.cols / CLOSE_CELLS, 2, 50))
    draw(last, snapshots[-1], close, title)
    corner = close.left, close.top
    earlier[-1].add_patch(Rectangle(corner, close.cols, close.rows, fill=False, lw=0.6, zorder=3))
    plots.letter(figure.axes)
    attracting = " + ".join(memory for memory in study.model.memories if memory != "working")
    _colour_bar(figure, f"{attracting.capitalize()} memory")
    return figure
