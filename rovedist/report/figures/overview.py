"""The tracks on the layers."""

import math
from dataclasses import dataclass
from itertools import cycle
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter
from numpy.typing import NDArray

from rovedist.model.grid import BLOCK
from rovedist.report.figures.style import COLOURS, label, scale_bar
from rovedist.study.study import Study
from rovedist.study.tracks.fixes import REASONS

MARKERS = "os^Dv"
GREYS = LinearSegmentedColormap.from_list("greys", ["#f7f7f7", "#777777"])
NO_DATA = "#f3e6c4"
LEFT_OUT, LEFT_OUT_MARKERS = "#c00000", "x+osD^v<>p*h"
FEW_MARKS = 10
"""Up to so many dropped rows of one reason are marked at full size."""
PIXELS = 900
MOST_LAYERS = 9


@dataclass(frozen=True)
class _View:
    """The cells that are drawn: every `stride`-th of a window."""

    top: int
    left: int
    rows: int
    cols: int
    stride: int


def overview(study: Study) -> Figure:
    """A panel for each layer, in the layer's own units. It has a scale but no coordinates."""
    layers = list(dict.fromkeys(band.layer for band in study.bands))
    shown, view = layers[:MOST_LAYERS], _view(study)
    across = math.ceil(math.sqrt(len(shown)))
    down = math.ceil(len(shown) / across)
    width = 8 if len(shown) == 1 else 5.5
    height = down * (0.85 * width * view.rows / view.cols + 0.4) + 1
    with mpl.rc_context({"text.parse_math": False, "text.usetex": False}):
        figure = Figure(figsize=(across * width, height), layout="constrained")
        for number, layer in enumerate(shown, 1):
            axes = figure.add_subplot(down, across, number)
            _draw_layer(axes, study, layer, view)
            handles = _draw_tracks(axes, study)
            marks = _draw_left_out(axes, study, view)
            _frame(axes, study, view)
        if len(handles) > len(COLOURS) * len(MARKERS):
            handles = []
        labels = [label(track.animal) for track in study.tracks][: len(handles)]
        legend = figure.legend(
            [*handles, Patch(color=NO_DATA), *marks.values()],
            [*labels, "no data, or out of reach", *marks],
            loc="outside lower center",
            ncols=(2 if marks else 4) * across,
            frameon=False,
            fontsize=8,
        )
        for key in legend.get_lines()[len(handles) :]:
            key.set(markersize=6, markeredgewidth=0.8, alpha=1)
        if len(layers) > len(shown):
            figure.suptitle(f"The first {len(shown)} of {len(layers)} layers")
    return figure


def _view(study: Study) -> _View:
    rows = np.concatenate([track.rows[track.observed] for track in study.tracks])
    cols = np.concatenate([track.cols[track.observed] for track in study.tracks])
    side = max(np.ptp(rows), np.ptp(cols), 20)
    height, width = (int(max(np.ptp(each), side / 2) + side / 6) for each in (rows, cols))
    top = (int(rows.min()) + int(rows.max()) - height) // 2
    left = (int(cols.min()) + int(cols.max()) - width) // 2
    return _View(top, left, height + 1, width + 1, math.ceil(max(height, width) / PIXELS))


def _mosaic(study: Study, bands: list[int], view: _View) -> NDArray[np.float32]:
    rows = np.arange(view.top, view.top + view.rows, view.stride)
    cols = np.arange(view.left, view.left + view.cols, view.stride)
    image = np.full((len(bands), len(rows), len(cols)), np.nan, dtype=np.float32)
    for i, j in study.blocks:
        down, across = np.flatnonzero(rows // BLOCK == i), np.flatnonzero(cols // BLOCK == j)
        if len(down) and len(across):
            cells = study.blocks[i, j][bands][:, rows[down, None] % BLOCK, cols[across] % BLOCK]
            image[:, down[:, None], across] = cells
    return image


def _draw_layer(axes: Axes, study: Study, layer: str, view: _View) -> None:
    indices = [
        index for index, band in enumerate(study.bands) if band.layer == layer and not band.knots
    ]
    bands, image = [study.bands[index] for index in indices], _mosaic(study, indices, view)
    right, bottom = (
        view.left + image.shape[2] * view.stride,
        view.top + image.shape[1] * view.stride,
    )
    extent = (view.left, right, bottom, view.top)
    axes.set_facecolor(NO_DATA)
    axes.set_title(label(layer) or "no layers", fontsize=10)
    if bands[0].kind == "continuous":
        values = image[0] * bands[0].scale + bands[0].center
        drawn = axes.imshow(values, cmap=GREYS, extent=extent, interpolation="nearest")
        axes.figure.colorbar(drawn, shrink=0.7, format=FuncFormatter(lambda value, _: f"{value:g}"))
        return
    reference = study.data_summary.get("reference_classes", {}).get(layer, "reference")
    labels = [reference, *(band.name.removeprefix(f"{layer}_") for band in bands)]
    drawn = axes.imshow(
        np.tensordot(np.arange(1, len(labels)), image, axes=1),
        cmap=GREYS.resampled(len(labels)),
        vmin=-0.5,
        vmax=len(labels) - 0.5,
        extent=extent,
        interpolation="nearest",
    )
    if layer:
        labels = ["0", "1"] if bands[0].name == layer else [*map(label, labels)]
        axes.figure.colorbar(drawn, shrink=0.7).set_ticks(range(len(labels)), labels=labels)


def _draw_tracks(axes: Axes, study: Study) -> list[Line2D]:
    handles = []
    for index, track in enumerate(study.tracks):
        x, y = (np.where(track.observed, cells + 0.5, np.nan) for cells in (track.cols, track.rows))
        colour = COLOURS[index % len(COLOURS)]
        marker = MARKERS[index // len(COLOURS) % len(MARKERS)]
        every = math.ceil(len(x) / 5000)
        axes.plot(x, y, color=colour, lw=0.4, marker=".", ms=1.2, markevery=every, alpha=0.8)
        start = int(track.observed.argmax())
        handles += axes.plot(x[start], y[start], marker, ms=6, mfc=colour, mec="white", zorder=3)
    return handles


def _draw_left_out(axes: Axes, study: Study, view: _View) -> dict[str, Line2D]:
    """Mark the dropped rows, and return the marks by their legend entry.

    They lie under the tracks, and are the smaller and paler the more there are. A row beyond the
    frame is drawn on it, in the direction where it lies.
    """
    marks = {}
    half = complex(view.cols, view.rows) / 2
    centre = complex(view.left, view.top) + half
    left_out = study.inputs.left_out if study.inputs else {}
    for (reason, cells), marker in zip(left_out.items(), cycle(LEFT_OUT_MARKERS)):
        offsets = cells + (0.5 + 0.5j) - centre
        beyond = np.maximum(np.abs(offsets.real) / half.real, np.abs(offsets.imag) / half.imag)
        places = centre + offsets / np.maximum(beyond, 1)
        words = f"dropped: {REASONS[reason]}"
        words += " (on the frame if beyond it)" if np.any(beyond > 1) else ""
        size = float(np.clip(6 * (FEW_MARKS / len(cells)) ** 0.25, 2.8, 6))
        style: dict[str, Any] = {"marker": marker, "ms": size, "mew": size / 7, "color": LEFT_OUT}
        style |= {"alpha": size / 6, "mfc": "none", "zorder": 1.6}
        if reason == "off_schedule":  # these are many, and nothing is wrong with them
            style = {"marker": ".", "ms": 1.5, "mew": 0, "color": "#444444", "zorder": 1.5}
        [marks[words]] = axes.plot(places.real, places.imag, ls="", clip_on=False, **style)
        marks[words].set_in_layout(False)
    return marks


def _frame(axes: Axes, study: Study, view: _View) -> None:
    axes.set(xlim=(view.left, view.left + view.cols), ylim=(view.top + view.rows, view.top))
    axes.set(xticks=[], yticks=[])
    scale_bar(axes, study.grid.cell)
