"""What all figures share: colours, type, a scale bar, and saving for a journal."""

import io
import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar

from rovedist.report.figures.drawing import FORMATS
from rovedist.store.files import write_bytes

COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
"""Okabe and Ito's palette for colour-blind readers, without the yellow that is lost on white."""

WIDTH = 7.1
"""A figure's width in inches: the 180 mm of a journal's two columns."""

DPI = 300

_STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "font.size": 8,
    "axes.titlesize": 8.5,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.formatter.useoffset": False,
    "axes.formatter.use_mathtext": False,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "lines.linewidth": 1.2,
    "figure.constrained_layout.h_pad": 0.055,
    "figure.constrained_layout.w_pad": 0.055,
    "legend.frameon": False,
    "legend.fontsize": 7.5,
    "pdf.fonttype": 42,
}
_DRAWING = threading.RLock()
"""A lock on matplotlib's settings, which all threads of a worker share."""


@contextmanager
def styled() -> Iterator[None]:
    """Apply the report's style to figures that are drawn and saved within this.

    Text is not parsed as mathematics, so a logarithmic axis needs its own formatter.
    """
    with _DRAWING, matplotlib.style.context(["default", _STYLE]):
        yield


class _NotebookFigure(Figure):
    """A figure that Jupyter shows as a picture even if pyplot has not been used."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        with styled():
            self.savefig(image, format="png", dpi=110)
        return image.getvalue()


def new_figure(height: float, width: float = WIDTH) -> Figure:
    """A figure that pyplot does not know of; sizes are in inches. Call it within `styled`."""
    return _NotebookFigure(figsize=(width, height), layout="constrained")


def label(name: str, most: int = 24) -> str:
    """A user's name for something, on one line and short enough for a figure."""
    name = "".join(mark if mark.isprintable() else " " for mark in name)
    return name if len(name) <= most else name[: most - 1] + "…"


def scale_bar(axes: Axes, metres_per_unit: float = 1.0, corner: str = "lower left") -> None:
    """A bar of round length, up to a third of the map's width. Set the map's limits first."""
    west, east = axes.get_xlim()
    room = abs(east - west) * metres_per_unit / 3
    unit = 10.0 ** math.floor(math.log10(room))
    metres = max(unit * factor for factor in (1, 2, 5) if unit * factor <= room)
    text = f"{metres / 1000:g} km" if metres >= 1000 else f"{metres:g} m"
    bar = AnchoredSizeBar(
        axes.transData, metres / metres_per_unit, text, corner, pad=0.3, borderpad=0.4
    )
    bar.patch.set(alpha=0.8, linewidth=0)
    axes.add_artist(bar)


def rendered(figure: Figure) -> tuple[bytes, bytes]:
    """The figure as a PNG file and as a PDF file. The same figure gives the same bytes."""
    png, pdf = io.BytesIO(), io.BytesIO()
    with styled():
        figure.set_dpi(DPI)
        FigureCanvasAgg(figure).print_png(png, pil_kwargs={"compress_level": 3})
        figure.set_layout_engine(None)  # or else the PDF would be laid out again
        figure.savefig(pdf, format="pdf", dpi=DPI, metadata={"CreationDate": None})
    return png.getvalue(), pdf.getvalue()


def save(figure: Figure, folder: Path, name: str) -> None:
    """Write `name`.png and `name`.pdf."""
    for suffix, content in zip(FORMATS, rendered(figure), strict=True):
        write_bytes(folder / f"{name}.{suffix}", content)
