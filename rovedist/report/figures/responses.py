"""The figure of what attracts an animal: its memory, and the habitat."""

import math
from collections.abc import Mapping
from dataclasses import replace
from itertools import islice, product
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rovedist.durations import format_duration
from rovedist.inference.outcome import Estimate, Fit
from rovedist.inference.profile import Z95
from rovedist.model.attraction import attraction
from rovedist.model.grid import Floats
from rovedist.model.parameters import HABITAT, MEMORIES, TABLE, Parameters, with_levels
from rovedist.model.spec import Term, combinations
from rovedist.report.figures import plots
from rovedist.report.figures.fit import dot_plot
from rovedist.report.figures.limits import MOST_CURVES, MOST_TERMS
from rovedist.report.figures.style import COLOURS, label, new_figure
from rovedist.report.text import counted
from rovedist.study.models import responses_of
from rovedist.study.study import Band, Study

MOST_LEVELS = len(COLOURS)
"""The most lines in one panel."""
_DASHES = ("-", "--", ":", "-.")

Weights = dict[str, tuple[int, float]]
"""For each coefficient in a curve: its power of the band, and what it is multiplied by."""


def _line_style(number: int) -> dict[str, Any]:
    return {"color": COLOURS[2 * number % len(COLOURS)], "ls": _DASHES[number % len(_DASHES)]}


def _levels_label(levels: str) -> str:
    return label(levels.strip("[]").replace(",", ", "), 44)


def _curves(study: Study, band: int) -> dict[str, Weights]:
    """The curves of a band's panel, by their labels.

    There is one for each level, at a low and a high value of the first covariate or layer that the
    band interacts with. Any others are at their means.
    """
    found, by_level = {}, responses_of(study, band)
    interactions = {t: _interaction(study, t, band) for own in by_level.values() for _, t in own}
    varied = next((name for name, _ in interactions.values() if name), "")
    sides = {"low": 0, "high": 2} if varied else {"": 1}
    for (levels, terms), (word, side) in product(by_level.items(), sides.items()):
        weights = {}
        for name, term in terms:
            crossed, values = interactions[term]
            power = term.power if term.band == band else 1
            weights[name] = power, values[side if crossed == varied else 1]
        found[f"{_levels_label(levels)}, {label(varied, 16)} {word}".strip(", ")] = weights
    return dict(islice(found.items(), MOST_LEVELS))


def _interaction(study: Study, term: Term, band: int) -> tuple[str, Floats]:
    """The name of what multiplies the band in a term, and its low, mean and high value.

    Low and high are a standard deviation to each side of the mean, or else 0 and 1.
    """
    if term.covariate:
        values = study.covariate(term.covariate)
        name, mean, spread, power = term.covariate, values.mean(), values.std(), 1
        binary = bool(np.isin(values, (0, 1)).all())
    elif term.other is not None:
        index, power = (term.other, 1) if term.band == band else (term.band, term.power)
        other = study.bands[index]
        usual = (t.mean for t in study.terms if (t.bands, t.power) == ((index,), 1))
        name, spread, binary = other.name, other.spread, other.kind == "indicator"
        mean = next(usual, np.clip(0.0, other.low + spread, other.high - spread))
    else:
        return "", np.ones(3)
    return name, np.array([0, mean, 1] if binary else [mean - spread, mean, mean + spread]) ** power


def _draw_attraction(by_visits: Axes, by_distance: Axes, p: Parameters, study: Study) -> None:
    """Draw the attraction of a remembered cell against the visits to it, and against distance."""
    cell, reach = study.grid.cell, study.model.max_learning_distance
    spec, bases = study.model, [it for it in TABLE if it.startswith(("baseline", *MEMORIES))]
    levels = combinations(spec.factors_of(*bases))[:MOST_LEVELS]
    attractions = {
        _levels_label(with_levels("", at)): attraction(
            spec.parameters_at(p, at), cell, reach, 50, max(spec.learning_reach, 2)
        )
        for at in levels
    }
    if len(levels) > 1:
        by_visit = [(name, it[:, 0]) for name, it in attractions.items()]
        by_metre = [(name, it[4]) for name, it in attractions.items()]
    else:
        near = [cells for cells in range(3) if cells * cell <= reach]
        by_visit = [
            (f"{n * cell:g} m away" if n else "visited cell", attractions[""][:, n]) for n in near
        ]
        by_metre = [(counted(n, "visit"), attractions[""][n - 1]) for n in (25, 5, 1)]
    shown = max(*(int(np.count_nonzero(it[24] > 1.01)) + 1 for it in attractions.values()), 3)
    for axes, lines, x in (
        (by_visits, by_visit, np.arange(1, 51)),
        (by_distance, by_metre, cell * np.arange(shown)),
    ):
        for number, (name, values) in enumerate(lines):
            axes.plot(x[: len(values)], values[: len(x)], label=name, **_line_style(number))
    to_cell, after = (" to the cell", ", after 5 visits") if len(levels) > 1 else ("", "")
    by_visits.set(xlabel=f"Consecutive visits{to_cell}")
    by_distance.set(xlabel=f"Distance from the visited cell (m){after}")
    for axes in (by_visits, by_distance):
        axes.set(
            title=f"Memory (fixes every {format_duration(study.interval)})",
            ylabel="Attraction (unknown cell = 1)",
        )
        plots.logarithmic(axes, "y")
        axes.legend(handlelength=1.6, labelspacing=0.25, fontsize=7)


def habitat_curve(
    study: Study, band: int, fit: Fit, weights: Weights
) -> tuple[Floats, Floats, Floats]:
    """A band's values in its own units, the log of their preference, and its 95% half-width.

    Preference is relative to the layer's mean if it was standardized, or else to 0 or, if that is
    not among its values, their middle. The half-width is NaN unless all terms are determined.
    """
    scale, names = study.bands[band], list(weights)
    z = np.linspace(scale.low, scale.high, 101)
    origin = 0.0 if scale.low <= 0 <= scale.high else z.mean()
    design = (
        np.array([by * (z**power - origin**power) for power, by in weights.values()])
        .reshape(-1, len(z))
        .T
    )
    pick = [[(axis.name == name) / (axis.unit or 1) for axis in fit.axes] for name in names]
    jacobian = design @ np.array(pick).reshape(len(names), fit.df)
    variance = (jacobian @ fit.matrix * jacobian).sum(axis=1)
    widening = [fit.widening(gradient) or np.nan for gradient in jacobian]
    sound = all(fit.estimates[name].status in ("determined", "fixed") for name in names)
    half = Z95 * np.sqrt(variance.clip(0)) * widening if sound else np.full(len(z), np.nan)
    return scale.center + scale.scale * z, design @ [fit.values[name] for name in names], half


def _layer_label(band: Band, units: Mapping[str, str]) -> str:
    unit = units.get(band.layer) or label(band.unit, 12) or "layer's units"
    return f"{label(band.layer, 20)} ({unit})"


def _exponentiated(found: Estimate) -> Estimate:
    """A coefficient and its interval as relative preferences."""
    estimate, lower, upper = (
        None if log is None else math.exp(min(log, 300))
        for log in (found.estimate, found.lower, found.upper)
    )
    return replace(found, estimate=estimate or 0.0, lower=lower, upper=upper)


def responses_figure(
    study: Study, fits: Mapping[str, Fit], remembers: bool, units: Mapping[str, str]
) -> Figure | None:
    """Attraction by memory, and preference by habitat; None if there is neither to show.

    `units` has the unit of each layer whose values are not those of its file.
    """
    used = dict.fromkeys(band for term in study.terms for band in term.bands)
    continuous = [band for band in used if study.bands[band].kind == "continuous"]
    curves = {band: _curves(study, band) for band in continuous[:MOST_CURVES]}
    plain = (t for t in study.terms if all(study.bands[it].kind == "indicator" for it in t.bands))
    classes = [name for term in plain for name in study.model.names_of(HABITAT + term.name)]
    groups = [classes[first : first + 10] for first in range(0, min(len(classes), MOST_TERMS), 10)]
    habitat = len(curves) + len(groups)
    down = math.ceil(habitat / 3)
    counts = [2] if remembers else []
    counts += [len(range(row, habitat, down)) for row in range(down)]
    if not counts:
        return None
    figure = new_figure(2.2 * len(counts) + 0.3)
    rest = iter(plots.rows_of_panels(figure, counts))
    if remembers:
        _draw_attraction(next(rest), next(rest), fits["memory"].parameters, study)
    first = next(iter(fits.values()))
    for (band, own), axes in zip(curves.items(), rest, strict=False):
        lines = [
            (fit, weights, plots.line(model))
            for model, fit in fits.items()
            for weights in own.values()
        ]
        if len(own) > 1:  # which leaves no room for a second model
            lines = [
                (first, it, _line_style(n) | {"label": name})
                for n, (name, it) in enumerate(own.items())
            ]
        for fit, weights, style in lines:
            values, log, half = habitat_curve(study, band, fit, weights)
            middle, lower, upper = np.exp(np.clip([log, log - half, log + half], -300, 300))
            axes.plot(values, middle, **style)
            axes.fill_between(values, lower, upper, color=style["color"], alpha=0.18, lw=0)
        if len(own) > 1:
            axes.legend(handlelength=1.6, labelspacing=0.25, fontsize=6)
        axes.axhline(1, color=plots.GREY, lw=0.5, zorder=0)
        axes.set(xlabel=_layer_label(study.bands[band], units), ylabel="Relative preference")
        axes.set_title("Habitat")
        if axes.get_ylim()[1] > 30:
            plots.logarithmic(axes, "y")
    for group, axes in zip(groups, rest, strict=True):
        rows = {name: label(name.removeprefix(HABITAT), 24) for name in group}
        preferences = {
            m: {name: _exponentiated(fit.estimates[name]) for name in rows}
            for m, fit in fits.items()
        }
        dot_plot(axes, rows, preferences, 1)
        axes.set(title="Habitat classes", xlabel="Relative preference")
    plots.letter(figure.axes)
    if len(fits) > 1 and (groups or any(len(own) == 1 for own in curves.values())):
        plots.legend(figure, fits)
    return figure
