"""The figure of the hindcast: what the animals did, against forecasts of it."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from rovedist.report.figures import plots
from rovedist.report.figures.style import COLOURS, new_figure
from rovedist.results.hindcast import MEASURES, Hindcast, Measure

_AXES = {"distance": ("Distance from the start (km)", 1e-3), "area": ("Range area (km²)", 1.0)}


def hindcast_figure(found: Hindcast) -> Figure | None:
    measures = MEASURES if found.releases else ()
    count = len(measures) + (1 if found.later else 0)
    if not count:
        return None
    figure = new_figure(2.1 * count + 0.3)
    panels = plots.panels(figure, count, 1)
    for axes, measure in zip(panels, measures, strict=False):
        _draw_horizons(axes, found, measure)
    if found.later:
        _draw_later_fixes(panels[-1], found)
    plots.letter(figure.axes)
    key = [
        Line2D([], [], color=COLOURS[5], lw=2, label="The forecast's 90% interval"),
        Line2D([], [], ls="", marker="o", ms=3, color="black", label="Observed, inside it"),
        Line2D([], [], ls="", marker="x", ms=4, color=COLOURS[1], label="Observed, outside it"),
    ]
    if found.releases:
        figure.legend(handles=key, loc="outside upper center", ncols=3)
    return figure


def _draw_horizons(axes: Axes, found: Hindcast, measure: Measure) -> None:
    """Draw each animal's observed value and forecast interval at each horizon, sorted by value."""
    (name, unit), rows = _AXES[measure], [it for it in found.releases if it.measure == measure]
    horizons = sorted({it.days for it in rows})
    least = unit * min((it.upper for it in rows if it.upper), default=1.0) / 1000
    for place, days in enumerate(horizons):
        own = sorted((it for it in rows if it.days == days), key=lambda it: it.observed)
        x = place + np.linspace(-0.45, 0.45, len(own) + 2)[1:-1]
        held = np.array([it.held for it in own])
        observed, lower, upper = (
            unit * np.array([(it.observed, it.lower, it.upper) for it in own]).T
        ).clip(least)
        axes.vlines(x, lower, upper, COLOURS[5], lw=min(2, 300 / len(horizons) / len(own)))
        axes.plot(x[held], observed[held], "o", ms=1.8, color="black")
        axes.plot(x[~held], observed[~held], "x", ms=3, color=COLOURS[1])
    plots.logarithmic(axes, "y")
    axes.set_xticks(range(len(horizons)), map(str, horizons))
    axes.set(xlabel="Days since the first fix", ylabel=name)
    axes.set_title(f"From the first fix: {found.coverage(measure):.0%} inside")


def _draw_later_fixes(axes: Axes, found: Hindcast) -> None:
    """Draw the share of each animal's last fixes that fell inside its forecast ranges."""
    shares = 100 * np.array(sorted((it.inside_50, it.inside_95) for it in found.later))
    for column, percent, marker in zip(shares.T, (50, 95), "os", strict=True):
        colour = COLOURS[0 if percent == 50 else 2]
        name = f"{percent}% range: {column.mean():.0f}% on average"
        axes.plot(range(len(column)), column, marker, ms=3, label=name, clip_on=False, color=colour)
        axes.axhline(percent, lw=0.6, color=colour)
    axes.set(
        title="The last fixes of each track",
        ylabel="Fixes inside (%)",
        xlabel="Animals",
        xticks=[],
        ylim=(0, 100),
    )
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.12), ncols=2)
