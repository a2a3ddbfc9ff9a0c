"""Figures of a fit: its estimates, what they mean, and how the search went."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from rovedist.durations import format_duration
from rovedist.inference.outcome import Estimate, Fit
from rovedist.inference.profile import Z95
from rovedist.inference.swarm import Generation
from rovedist.model.attraction import attraction
from rovedist.model.grid import Floats
from rovedist.model.parameters import HABITAT, MEMORIES, Parameters
from rovedist.report.figures import plots
from rovedist.report.figures.style import COLOURS, label, new_figure
from rovedist.study.layers.landscape import layer_transforms
from rovedist.study.study import Band, Study

MOST_TERMS = 40
MOST_CURVES = 12
CLOSEST = 0.01
"""Log-likelihoods this near the best are drawn alike."""

_SHADES = (COLOURS[0], "-"), (COLOURS[2], "--"), (COLOURS[4], ":")


def _dots(
    axes: Axes,
    rows: Mapping[str, str],
    fits: Mapping[str, Mapping[str, Estimate]],
    neutral: float | None = None,
) -> None:
    """A row for each of these parameters, which map to their labels; a line at `neutral`."""
    everything = [fit[name] for fit in fits.values() for name in rows if name in fit]
    if neutral is not None:
        everything.append(Estimate(neutral))
        axes.axvline(neutral, color=plots.GREY, lw=0.5, zorder=0)
    log = neutral != 0 and plots.needs_log(everything)
    axes.set(xlim=plots.span(everything, log), ylim=(len(rows) - 0.5, -0.5))
    axes.set_yticks(range(len(rows)), rows.values())
    axes.tick_params(axis="y", length=0)
    axes.locator_params(axis="x", nbins=4 if neutral is None else 6, steps=[1, 2, 5])
    if log:
        plots.logarithmic(axes, "x", 5)
    shown = {model: fit for model, fit in fits.items() if any(name in fit for name in rows)}
    for number, (model, fit) in enumerate(shown.items()):
        shift = 0.34 * (number - (len(shown) - 1) / 2)
        places = {name: row + shift for row, name in enumerate(rows) if name in fit}
        plots.whiskers(axes, [*places.values()], [fit[name] for name in places], model)


def estimates_figure(fits: Mapping[str, Fit]) -> Figure | None:
    """The free parameters, if there are any. `fits` has "memory", "resource_only" or both."""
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
        title = plots.parameter_label(name)
        groups.setdefault(title.replace(memory.capitalize(), "Memory", bool(memory)), {})[name] = (
            memory
        )
    terms = [name for name in names if name.startswith(HABITAT)][:MOST_TERMS]
    heights = [0.55] * math.ceil(len(groups) / 3) + [0.2 + 0.2 * len(terms)] * bool(terms)
    figure = new_figure(sum(heights) + 0.55 * len(heights) + 0.3)
    across = 3 if len(groups) > 2 else 2
    grid = figure.add_gridspec(len(heights), across, height_ratios=heights)
    for index, (group, rows) in enumerate(groups.items()):
        axes = figure.add_subplot(grid[divmod(index, across)])
        _dots(axes, rows, found)
        axes.set_title(group)
    if terms:
        axes = figure.add_subplot(grid[-1, :])
        _dots(axes, {name: plots.parameter_label(name) for name in terms}, found, 0)
        axes.set_title("Habitat coefficients (log preference per unit of the term)")
    plots.letter(figure.axes)
    plots.legend(figure, fits, markers=True)
    return figure


def _attraction(by_visits: Axes, by_distance: Axes, p: Parameters, study: Study) -> None:
    cell, reach = study.grid.cell, study.model.max_learning_distance
    pulls = attraction(p, cell, reach, 50, max(study.model.learning_reach, 2))
    for cells, (colour, dashes) in enumerate(_SHADES):
        if cells * cell <= reach:
            name = f"{cells * cell:g} m away" if cells else "visited cell"
            by_visits.plot(range(1, 51), pulls[:, cells], color=colour, ls=dashes, label=name)
    shown = pulls[:, : max(int(np.count_nonzero(pulls[24] > 1.01)) + 1, 3)]
    for count, (colour, dashes) in zip((25, 5, 1), _SHADES, strict=True):
        name = f"{count} visit" + "s" * (count > 1)
        metres = cell * np.arange(shown.shape[1])
        by_distance.plot(metres, shown[count - 1], color=colour, ls=dashes, label=name)
    by_visits.set(xlabel="Consecutive visits")
    by_distance.set(xlabel="Distance from the visited cell (m)")
    for axes in (by_visits, by_distance):
        axes.set(
            title=f"Memory (fixes every {format_duration(study.interval)})",
            ylabel="Attraction (unknown cell = 1)",
        )
        plots.logarithmic(axes, "y")
        axes.legend(handlelength=1.6, labelspacing=0.25, fontsize=7)


def habitat_curve(study: Study, band: int, fit: Fit) -> tuple[Floats, Floats, Floats]:
    """A band's values in its own units, the log of their preference, and its 95% half-width.

    Preference is relative to the layer's mean if it was standardized, or else to 0 or, if that is
    not among its values, their middle. The half-width is NaN unless all terms are determined.
    """
    scale, terms = study.bands[band], [term for term in study.terms if term.band == band]
    z = np.linspace(scale.low, scale.high, 101)
    origin = 0.0 if scale.low <= 0 <= scale.high else z.mean()
    design = np.array([z**term.power - origin**term.power for term in terms]).T
    names = [HABITAT + term.name for term in terms]
    pick = [[(axis.name == name) / (axis.unit or 1) for axis in fit.axes] for name in names]
    jacobian = design @ np.array(pick).reshape(len(names), fit.df)
    variance = (jacobian @ fit.matrix * jacobian).sum(axis=1)
    widening = [fit.widening(gradient) or np.nan for gradient in jacobian]
    sound = all(fit.estimates[name].status in ("determined", "fixed") for name in names)
    half = Z95 * np.sqrt(variance.clip(0)) * widening if sound else np.full(len(z), np.nan)
    return scale.center + scale.scale * z, design @ [fit.values[name] for name in names], half


def _layer_label(study: Study, band: Band) -> str:
    transform = next(it for it in layer_transforms(study.sources) if it.source.layer == band.layer)
    made = "degrees" if transform.slope else "share" if transform.classes else ""
    unit = made or label(band.unit, 12) or "layer's units"
    return f"{label(band.layer, 20)} ({unit})"


def _folds(found: Estimate) -> Estimate:
    estimate, lower, upper = (
        None if log is None else math.exp(min(log, 300))
        for log in (found.estimate, found.lower, found.upper)
    )
    return replace(found, estimate=estimate or 0.0, lower=lower, upper=upper)


def responses_figure(study: Study, fits: Mapping[str, Fit], remembers: bool) -> Figure | None:
    """Attraction by memory, and preference by habitat; None if there is neither to show."""
    used = dict.fromkeys(term.band for term in study.terms)
    curves = [band for band in used if study.bands[band].kind == "continuous"][:MOST_CURVES]
    classes = [term for term in study.terms if study.bands[term.band].kind == "indicator"]
    groups = [classes[first : first + 10] for first in range(0, min(len(classes), MOST_TERMS), 10)]
    habitat = len(curves) + len(groups)
    down = math.ceil(habitat / 3)
    counts = [2] * remembers + [len(range(row, habitat, down)) for row in range(down)]
    if not counts:
        return None
    figure = new_figure(2.2 * len(counts) + 0.3)
    rest = iter(plots.rows_of_panels(figure, counts))
    if remembers:
        _attraction(next(rest), next(rest), fits["memory"].parameters, study)
    for band, axes in zip(curves, rest, strict=False):
        for model, fit in fits.items():
            values, log, half = habitat_curve(study, band, fit)
            middle, lower, upper = np.exp(np.clip([log, log - half, log + half], -300, 300))
            axes.plot(values, middle, **plots.line(model))
            axes.fill_between(values, lower, upper, color=plots.COLOUR[model], alpha=0.18, lw=0)
        axes.axhline(1, color=plots.GREY, lw=0.5, zorder=0)
        axes.set(xlabel=_layer_label(study, study.bands[band]), ylabel="Relative preference")
        axes.set_title("Habitat")
        if axes.get_ylim()[1] > 30:
            plots.logarithmic(axes, "y")
    for group, axes in zip(groups, rest, strict=True):
        rows = {HABITAT + term.name: label(term.name, 18) for term in group}
        folds = {m: {name: _folds(fit.estimates[name]) for name in rows} for m, fit in fits.items()}
        _dots(axes, rows, folds, 1)
        axes.set(title="Habitat classes", xlabel="Relative preference")
    plots.letter(figure.axes)
    if study.terms and len(fits) > 1:
        plots.legend(figure, fits)
    return figure


def convergence_figure(
    generations: Sequence[Generation],
    refinement: Sequence[float],
    optimum: float | None,
    later: float | None,
) -> Figure:
    """How far below the best log-likelihood the swarm was, and then the refinement.

    A swarm that went before the choice of a burn-in scored only `later` steps, with that optimum.
    """
    logliks = np.array([generation.logliks for generation in generations])
    leaders = np.array([generation.best_logliks.max() for generation in generations])
    refined = max([*refinement, optimum or -math.inf])
    best = max(leaders.max(), later or refined)
    figure, numbers = new_figure(2.5), np.arange(1, len(generations) + 1)
    axes = figure.add_subplot()
    gaps = (best - logliks).clip(CLOSEST).ravel()
    particles = np.repeat(numbers, logliks.shape[1])
    axes.plot(particles, gaps, ".", ms=2.5, color=plots.GREY, alpha=0.6, label="Particles")
    axes.plot(numbers, (best - leaders).clip(CLOSEST), color=COLOURS[0], label="Best of the swarm")
    if refinement:
        rounds = len(generations) + np.arange(1, len(refinement) + 1)
        gaps = (refined - np.array(refinement)).clip(CLOSEST)
        axes.plot(rounds, gaps, "o-", ms=3, color=COLOURS[2], label="Refinement")
    axes.set(xlabel="Generation of the swarm, then round of refinement")
    axes.set(ylabel="Log-likelihood below the best")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    plots.logarithmic(axes, "y")
    axes.invert_yaxis()
    figure.legend(loc="outside lower center", ncols=3)
    return figure
