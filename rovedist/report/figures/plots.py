"""Parts of figures: the look of each model, logarithmic axes, and estimates with whiskers."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from rovedist.inference.outcome import Estimate
from rovedist.model.parameters import base_of, levels_of, row_of, with_levels
from rovedist.report.figures.style import COLOURS, label
from rovedist.report.names import NAMES

COLOUR = {
    "observed": "#000000",
    "memory": COLOURS[0],
    "resource_only": COLOURS[1],
    "fixed_centre": COLOURS[2],
}
MARKER = {"observed": "D", "memory": "o", "resource_only": "s", "fixed_centre": "^"}
DASHES = {"observed": "-", "memory": "-", "resource_only": "--", "fixed_centre": ":"}
GREY = "#777777"


def line(model: str, marked: bool = False) -> dict[str, Any]:
    """The style of a model's line. Models differ in dashes as well as colour, for print in grey."""
    marks = {"marker": MARKER[model], "ms": 2.5, "lw": 0.9} if marked else {}
    return {"color": COLOUR[model], "linestyle": DASHES[model], **marks}


def legend(figure: Figure, models: Iterable[str], markers: bool = False) -> None:
    """Add a legend of these models below the figure."""
    marks = [
        {"marker": MARKER[m], "ms": 4, "color": COLOUR[m]} if markers else line(m) for m in models
    ]
    handles, names = [Line2D([], [], **mark) for mark in marks], [NAMES[m] for m in models]
    figure.legend(handles, names, loc="outside lower center", ncols=len(names))


def letter(panels: Iterable[Axes]) -> None:
    """Put (a), (b) and so on before the titles."""
    for mark, axes in zip("abcdefghijklmnopqrstuvwxyz", panels, strict=False):
        axes.set_title(f"({mark}) {axes.get_title('left')}")


def panels(figure: Figure, count: int, across: int) -> list[Axes]:
    """Add `count` axes to a figure, in rows of `across`."""
    grid = figure.add_gridspec(math.ceil(count / across), across)
    return [figure.add_subplot(grid[divmod(index, across)]) for index in range(count)]


def rows_of_panels(figure: Figure, counts: Sequence[int]) -> list[Axes]:
    """Rows with these numbers of panels; a lone panel takes half of its row."""
    grid = figure.add_gridspec(len(counts))
    rows = [grid[row].subgridspec(1, max(count, 2)) for row, count in enumerate(counts)]
    return [figure.add_subplot(rows[row][i]) for row, n in enumerate(counts) for i in range(n)]


def parameter_label(name: str) -> str:
    """A parameter's name for a title or an axis, with its levels and unit."""
    if name.startswith("habitat."):
        return label(name.removeprefix("habitat."), 40).replace("^2", "²")
    unit, levels = row_of(name).unit, label(with_levels(" ", levels_of(name)), 40).rstrip()
    return base_of(name).replace("_", " ").capitalize() + levels + (f" ({unit})" if unit else "")


def logarithmic(axes: Axes, which: Literal["x", "y"], most: int = 7) -> None:
    """Make an axis logarithmic, with up to about `most` ticks in plain numbers.

    Call it after plotting, and before fixing the limits.
    """
    axis = axes.xaxis if which == "x" else axes.yaxis
    axes.set(**{f"{which}scale": "log"})
    low, high = sorted(axis.get_view_interval())
    decades = math.log10(high / low)
    subs = (1, 2, 5) if 3 * decades < most else (1, 3) if 2 * decades < most else (1,)
    ticks = most if subs == (1,) else most + 1
    few = MaxNLocator(most - 1) if decades < 0.7 else LogLocator(subs=subs, numticks=ticks)
    axis.set_major_locator(few)
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))


def label_turning_angles(axes: Axes, sectors: int) -> None:
    """Label a panel of the percentage of turns in each sector, whose x is in degrees."""
    axes.set(title="Turning angles", xlabel="Turning angle (radians)", ylim=(0, None))
    axes.set(ylabel=f"Turns (% per π/{sectors // 2})")
    axes.set_xticks([-180, -90, 0, 90, 180], ["−π", "−π/2", "0", "π/2", "π"])


def span(found: Iterable[Estimate], log: bool = False) -> tuple[float, float]:
    """Limits for an axis that shows these estimates, with their intervals and a margin."""
    ends = [end for it in found for end in (it.estimate, it.lower, it.upper) if end is not None]
    ends = [
        math.log(end) if log else end for end in ends if (0 if log else -math.inf) < end < math.inf
    ]
    low, high = min(ends, default=0.0), max(ends, default=0.0)
    margin = 0.1 * (high - low) or 0.1 * abs(high) or 1.0
    return (
        (math.exp(low - margin), math.exp(high + margin)) if log else (low - margin, high + margin)
    )


def needs_log(found: Iterable[Estimate]) -> bool:
    """Whether none of the estimates is negative, and the positive ones differ tenfold."""
    values = [it.estimate for it in found]
    positive = [value for value in values if 0 < value < math.inf]
    return bool(positive) and min(values) >= 0 and max(positive) > 10 * min(positive)


def whiskers(
    axes: Axes, places: Sequence[float], found: Sequence[Estimate], model: str, size: float = 16
) -> None:
    """Draw estimates and their intervals along x, at the heights `places`. Set the x limits first.

    One that is not determined is hollow, a missing limit is a dotted line to the edge, and an
    estimate beyond the edge is a triangle on it.
    """
    low, high = axes.get_xlim()
    y, colour = np.array(places, float), COLOUR[model]
    x, lower, upper = np.array([(it.estimate, it.lower, it.upper) for it in found], float).T
    solid = np.array([it.status == "determined" for it in found])
    at = x.clip(low, high)
    for ends, edge in ((lower, low), (upper, high)):
        known = ~np.isnan(ends)
        axes.hlines(y[known], at[known], ends[known].clip(low, high), colour, lw=size / 16)
        axes.hlines(y[~known], at[~known], edge, colour, ":", lw=size / 28)
    for marker, which in (("<", x < low), (MARKER[model], x == at), (">", x > high)):
        if which.any():
            faces = [colour if filled else "white" for filled in solid[which]]
            look: dict[str, Any] = {"edgecolors": colour, "lw": 0.7, "zorder": 3, "clip_on": False}
            axes.scatter(at[which], y[which], size, faces, marker=marker, **look)
