"""The figure of the hindcast: what each animal did, against forecasts of it."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from rovedist.model.grid import Floats
from rovedist.report.figures import plots
from rovedist.report.figures.style import COLOURS, label, new_figure
from rovedist.results.hindcast import MEASURES, Hindcast, Horizon, LaterFixes, Measure

MOST_ANIMALS = 40
_AXES = {"distance": ("Distance from the start (km)", 1e-3), "area": ("Range area (km²)", 1.0)}
_Row = TypeVar("_Row", Horizon, LaterFixes)


def hindcast_figure(found: Hindcast) -> Figure | None:
    """A band for each animal, within which its horizons or cuts run from the top down."""
    later, measures = found.later_for(), MEASURES if found.releases else ()
    names = [*dict.fromkeys([it.animal for it in found.releases] + [it.animal for it in later])]
    if not names:
        return None
    animals, is_scored = names[:MOST_ANIMALS], any(it.gain is not None for it in later)
    figure = new_figure(1.3 + len(animals) * (0.3 if len(animals) <= 20 else 0.2))
    count = len(measures) + bool(later) + is_scored
    panels = figure.subplots(1, count, sharey=True, squeeze=False)[0]
    for axes, measure in zip(panels, measures, strict=False):
        _draw_horizons(axes, found, measure, animals)
    if later:
        _draw_later_fixes(panels[len(measures)], found, animals)
    if is_scored:
        _draw_gains(panels[-1], later, animals)
    for axes in panels:
        axes.tick_params("y", length=0)
        for place in range(0, len(animals), 2):
            axes.axhspan(place - 0.5, place + 0.5, color="0.95", lw=0, zorder=0)
    panels[0].set_yticks(range(len(animals)), [label(it, 16) for it in animals])
    panels[0].set_ylim(len(animals) - 0.5, -0.5)
    if len(names) > len(animals):
        panels[0].set_ylabel(f"The first {len(animals)} of {len(names):,} animals")
    plots.letter(figure.axes)
    key = [
        Line2D([], [], color=COLOURS[5], lw=2, label="90% interval"),
        Line2D([], [], ls="", marker="o", ms=3, color="black", label="Observed, inside it"),
        Line2D([], [], ls="", marker="x", ms=4, color=COLOURS[1], label="Outside it"),
    ] * bool(measures)
    key += panels[len(measures)].get_legend_handles_labels()[0] if later else []
    figure.legend(handles=key, loc="outside upper center", ncols=len(key))
    return figure


def _bands(rows: Sequence[_Row], animals: Sequence[str]) -> Iterator[tuple[Floats, list[_Row]]]:
    """Each animal's rows, and their places within its band."""
    for place, animal in enumerate(animals):
        if own := [it for it in rows if it.animal == animal]:
            yield place + np.linspace(-0.5, 0.5, len(own) + 2)[1:-1], own


def _draw_horizons(axes: Axes, found: Hindcast, measure: Measure, animals: Sequence[str]) -> None:
    """Draw each animal's observed value and forecast interval at each horizon."""
    (name, unit), rows = _AXES[measure], [it for it in found.releases if it.measure == measure]
    least = unit * min((it.upper for it in rows if it.upper), default=1.0) / 1000
    for y, own in _bands(rows, animals):
        held = np.array([it.held for it in own])
        observed, lower, upper = (
            unit * np.array([(it.observed, it.lower, it.upper) for it in own]).T
        ).clip(least)
        axes.hlines(y, lower, upper, COLOURS[5], lw=1)
        axes.plot(observed[held], y[held], "o", ms=1.5, color="black")
        axes.plot(observed[~held], y[~held], "x", ms=3, color=COLOURS[1])
    plots.logarithmic(axes, "x")
    axes.set(xlabel=name, title=f"{found.skill(measure).held:.0%} inside")


def _draw_later_fixes(axes: Axes, found: Hindcast, animals: Sequence[str]) -> None:
    """Draw the share of the fixes after each cut that fell inside the forecast's ranges."""
    for percent, marker, colour in ((50, "o", COLOURS[0]), (95, "s", COLOURS[2])):
        axes.plot([], [], marker, ms=3, color=colour, label=f"{percent}% range")
        axes.axvline(percent, lw=0.6, color=colour)
        for y, own in _bands(found.later_for(), animals):
            shares = [100 * getattr(it, f"inside_{percent}") for it in own]
            axes.plot(shares, y, marker, ms=2.5, clip_on=False, color=colour)
    title = "Mean {:.0%}, {:.0%}".format(*found.inside())
    axes.set(xlabel="Later fixes inside (%)", xlim=(0, 100), title=title)


def _draw_gains(axes: Axes, later: Sequence[LaterFixes], animals: Sequence[str]) -> None:
    for y, own in _bands(later, animals):
        axes.plot(np.array([it.gain for it in own]), y, "D", ms=2.2, color=COLOURS[3])
    axes.axvline(0, lw=0.6, color="0.4")
    mean = np.mean([it.gain or 0 for it in later])
    axes.set(xlabel="Gain in log score", title=f"Mean {mean:+.2f}")
