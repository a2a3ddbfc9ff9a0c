"""Figures of the patterns in observed and simulated tracks."""

import math
from collections.abc import Iterable, Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from rovedist.model.grid import DAY, Floats, Ints
from rovedist.report.figures import plots
from rovedist.report.figures.style import new_figure
from rovedist.report.names import NAMES
from rovedist.results.patterns import SECTORS, Patterns, Tally, compared
from rovedist.simulation.patterns import squared_displacement
from rovedist.study.study import Study

LINE_POINTS = 2000
"""The most points on one animal's line."""
BINS = 120
STILL_TRACKED = 0.25
"""The mean is drawn for as long as this share of the animals is tracked."""


def displacement_figure(
    study: Study, patterns: Mapping[str, Patterns], first_replicates: Mapping[str, Iterable[Ints]]
) -> Figure:
    """Net squared displacement: each animal's above, and the running mean below."""
    figure = new_figure(4.6)
    grid = figure.add_gridspec(2, len(patterns), height_ratios=[1, 1.3])
    labels = {"xlabel": "Time (days)", "ylabel": "Net squared displacement (km²)"}
    for column, model in enumerate(patterns):
        axes = figure.add_subplot(grid[0, column], sharey=figure.axes[0] if column else None)
        lines = []
        for track, cells in zip(study.tracks, first_replicates[model], strict=True):
            seen = compared(track)
            times = np.flatnonzero(seen)[:: math.ceil(seen.sum() / LINE_POINTS)]
            squares = squared_displacement(cells, seen)[0, times] * (study.grid.cell / 1000) ** 2
            lines.append(np.column_stack([times * study.interval / DAY, squares]))
        alpha = min(max(3 / math.sqrt(len(lines)), 0.2), 1)
        axes.add_collection(LineCollection(lines, color=plots.COLOUR[model], lw=0.4, alpha=alpha))
        axes.autoscale()
        axes.set(title=NAMES[model], **labels)
        axes.set_ylabel("" if column else "Net squared\ndisplacement (km²)")
    axes = figure.add_subplot(grid[1, :])
    lengths = [len(compared(track)) - 1 for track in study.tracks]
    last = np.quantile(lengths, 1 - STILL_TRACKED, method="higher") * study.interval / DAY
    for model, found in patterns.items():
        curves = np.array([found.days, found.displacement, found.lower, found.upper])
        days, mean, lower, upper = curves[:, curves[0] <= last]
        axes.plot(days, mean, **plots.line(model))
        axes.fill_between(days, lower, upper, color=plots.COLOUR[model], alpha=0.18, lw=0)
    axes.set(
        title="Mean over animals" if len(study.tracks) > 1 else "Mean over replicates", **labels
    )
    for each in figure.axes:
        each.set(xlim=(0, None), ylim=(0, None))
    plots.letter(figure.axes)
    plots.legend(figure, patterns)
    return figure


def _percent(tally: Tally, edges: Floats) -> Floats:
    """A histogram of a tally, in percent of all its counts, including those beyond the edges."""
    counts = np.histogram(tally.values, edges, weights=np.array(tally.counts, float))[0]
    return 100 * counts / max(sum(tally.counts), 1)


def _draw_tail(axes: Axes, tally: Tally, model: str) -> None:
    at_least = 100 * np.cumsum(tally.counts[::-1])[::-1] / sum(tally.counts)
    axes.step(tally.values, at_least, where="pre", **plots.line(model))


def steps_figure(patterns: Mapping[str, Patterns], cell: float) -> Figure:
    figure = new_figure(2.5)
    bulk, tail, turns = plots.panels(figure, 3, 3)
    observed = patterns["observed"].steps
    far = max(observed.quantile(0.95), 4 * cell)
    width = cell * math.ceil(far / cell / 16)
    edges = np.arange(-cell / 2, far + width, width)
    angles = np.linspace(-180, 180, SECTORS + 1)
    for model, found in patterns.items():
        bulk.stairs(
            _percent(found.steps, edges), edges.clip(0), baseline=None, lw=1.2, **plots.line(model)
        )
        _draw_tail(tail, found.steps, model)
        shares = _percent(found.turning_angles, angles + 180 / SECTORS)
        turns.plot(angles, [shares[-1], *shares], **plots.line(model, marked=True))
    bulk.set(title="Step lengths", xlabel="Step length (m)", xlim=(0, None), ylim=(0, None))
    bulk.set(ylabel=f"Steps (% per {width:g} m)")
    tail.set(title="Long steps", xlabel="Step length (m)", ylabel="Steps at least this long (%)")
    plots.logarithmic(tail, "y")
    tail.set(xlim=(0, 1.1 * max(observed.values[-1], cell)), ylim=(50 / sum(observed.counts), 130))
    tail.locator_params(axis="x", nbins=4)
    turns.axhline(100 / SECTORS, color=plots.GREY, lw=0.5, zorder=0)
    plots.label_turning_angles(turns, SECTORS)
    plots.letter(figure.axes)
    plots.legend(figure, patterns)
    return figure


def revisits_figure(patterns: Mapping[str, Patterns], interval: float) -> Figure:
    figure = new_figure(2.7)
    counts, waits = plots.panels(figure, 2, 2)
    observed, step = patterns["observed"], interval / DAY
    most = max(observed.revisits_per_cell.quantile(0.995), 5)
    since = observed.days_since_visit
    longest = max(since.quantile(0.75) / step if since.counts else 0, 12)
    width = math.ceil(longest / BINS)
    edges = np.arange(1.5, longest + width, width) * step
    scale, unit = (1, "days") if longest * step > 3 else (24, "hours")
    for model, found in patterns.items():
        numbers = np.arange(min(most, BINS) + 1)
        shares = _percent(found.revisits_per_cell, np.append(numbers, numbers[-1] + 1) - 0.5)
        counts.plot(numbers, np.where(shares > 0, shares, np.nan), **plots.line(model, marked=True))
        middles = scale * (edges[:-1] + edges[1:]) / 2
        shares = _percent(found.days_since_visit, edges)
        waits.plot(
            middles,
            np.where(shares > 0, shares, np.nan),
            lw=0.9,
            marker=".",
            ms=2,
            **plots.line(model),
        )
    counts.set(title="Revisits", xlabel="Revisits to a cell", ylabel="Used cells (%)")
    counts.xaxis.set_major_locator(MaxNLocator(integer=True))
    plots.logarithmic(counts, "y")
    waits.set(title="Time since the last visit", xlabel=f"Time since the last visit ({unit})")
    waits.set(ylabel=f"Revisits (% per {width * interval / 3600:.3g} h)")
    waits.set_xlim(0, scale * edges[-1])
    if any(np.isfinite(line.get_ydata()).any() for line in waits.lines):
        plots.logarithmic(waits, "y")
    plots.letter(figure.axes)
    plots.legend(figure, patterns)
    return figure
