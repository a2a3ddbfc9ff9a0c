"""Figures of a fit: its estimates, and how the search went."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from rovedist.inference.outcome import Estimate, Fit
from rovedist.inference.swarm import Generation
from rovedist.model.parameters import HABITAT, MEMORIES, base_of, levels_of, row_of, with_levels
from rovedist.report.figures import plots
from rovedist.report.figures.limits import MOST_TERMS
from rovedist.report.figures.style import COLOURS, label, new_figure

SMALLEST_GAP = 0.01
"""A log-likelihood that is nearer to the best than this is drawn at this distance from it."""


def dot_plot(
    axes: Axes,
    rows: Mapping[str, str],
    fits: Mapping[str, Mapping[str, Estimate]],
    neutral: float | None = None,
) -> None:
    """Draw each model's estimates with their intervals, and a line at `neutral`.

    `rows` maps the names of the parameters to their labels.
    """
    everything = [fit[name] for fit in fits.values() for name in rows if name in fit]
    if neutral is not None:
        everything.append(Estimate(neutral))
        axes.axvline(neutral, color=plots.GREY, lw=0.5, zorder=0)
    log = neutral != 0 and plots.needs_log(everything)
    axes.set(xlim=plots.span(everything, log), ylim=(len(rows) - 0.5, -0.5))
    axes.set_yticks(range(len(rows)), rows.values())
    axes.tick_params(axis="y", length=0)
    axes.locator_params(axis="x", nbins=6 if HABITAT in next(iter(rows)) else 4, steps=[1, 2, 5])
    if log:
        plots.logarithmic(axes, "x", 5)
    shown = {model: fit for model, fit in fits.items() if any(name in fit for name in rows)}
    for number, (model, fit) in enumerate(shown.items()):
        shift = 0.34 * (number - (len(shown) - 1) / 2)
        places = {name: row + shift for row, name in enumerate(rows) if name in fit}
        plots.whiskers(axes, [*places.values()], [fit[name] for name in places], model)


def estimates_figure(fits: Mapping[str, Fit]) -> Figure | None:
    """A dot plot of the free parameters, if there are any. `fits` has one model or two."""
    found = {
        model: {name: it for name, it in fit.estimates.items() if it.status != "fixed"}
        for model, fit in fits.items()
    }
    names = dict.fromkeys(name for estimates in found.values() for name in estimates)
    if not names:
        return None
    groups: dict[str, dict[str, str]] = {}
    for name in (name for name in names if not name.startswith(HABITAT)):
        memory = next((memory for memory in MEMORIES if name.startswith(memory)), "")
        title = plots.parameter_label(base_of(name))
        if memory:
            title = title.replace(memory.capitalize(), "Memory", 1)
        levels = label(with_levels("", levels_of(name))[1:-1], 24)
        groups.setdefault(title, {})[name] = f"{memory}\n{levels}".strip()
    terms = [name for name in names if name.startswith(HABITAT)][:MOST_TERMS]
    sizes = [len(rows) for rows in groups.values()]
    heights = [max(0.55, 0.27 * max(sizes[i : i + 3])) for i in range(0, len(sizes), 3)]
    if terms:
        heights.append(0.2 + 0.2 * len(terms))
    figure = new_figure(sum(heights) + 0.55 * len(heights) + 0.3)
    across = 3 if len(groups) > 2 else 2
    grid = figure.add_gridspec(len(heights), across, height_ratios=heights)
    for index, (group, rows) in enumerate(groups.items()):
        axes = figure.add_subplot(grid[divmod(index, across)])
        dot_plot(axes, rows, found, 0 if row_of(next(iter(rows))).scale == "linear" else None)
        axes.set_title(group)
    if terms:
        axes = figure.add_subplot(grid[-1, :])
        dot_plot(axes, {name: plots.parameter_label(name) for name in terms}, found, 0)
        axes.set_title("Habitat coefficients (log preference per unit of the term)")
    plots.letter(figure.axes)
    plots.legend(figure, fits, markers=True)
    return figure


def convergence_figure(
    generations: Sequence[Generation],
    refinement: Sequence[float],
    optimum: float | None,
) -> Figure:
    """How far below its own best the swarm was, and then the refinement below the optimum.

    The swarm scores only a sample of the steps, so the two cannot be compared.
    """
    logliks = np.array([generation.logliks for generation in generations])
    swarm_bests = np.array([generation.best_logliks.max() for generation in generations])
    refined = max([*refinement, optimum or -math.inf])
    best = swarm_bests.max()
    figure, numbers = new_figure(2.5), np.arange(1, len(generations) + 1)
    axes = figure.add_subplot()
    gaps = (best - logliks).clip(SMALLEST_GAP).ravel()
    particles = np.repeat(numbers, logliks.shape[1])
    axes.plot(particles, gaps, ".", ms=2.5, color=plots.GREY, alpha=0.6, label="Particles")
    axes.plot(
        numbers,
        (best - swarm_bests).clip(SMALLEST_GAP),
        color=COLOURS[0],
        label="Best of the swarm",
    )
    if refinement:
        rounds = len(generations) + np.arange(1, len(refinement) + 1)
        gaps = (refined - np.array(refinement)).clip(SMALLEST_GAP)
        axes.plot(rounds, gaps, "o-", ms=3, color=COLOURS[2], label="Refinement")
    axes.set(xlabel="Generation of the swarm, then round of refinement")
    axes.set(ylabel="Log-likelihood below the best")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    plots.logarithmic(axes, "y")
    axes.invert_yaxis()
    figure.legend(loc="outside lower center", ncols=3)
    return figure
