"""The figure of what attracts an animal: its memory, and the habitat."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rovedist.durations import format_duration
from rovedist.inference.derived import halving
from rovedist.inference.outcome import Estimate, Fit
from rovedist.model.attraction import attraction
from rovedist.model.grid import DAY, Floats
from rovedist.model.parameters import HABITAT, MEMORIES, TABLE, Parameters, levels_of, with_levels
from rovedist.model.spec import combinations
from rovedist.report.figures import plots
from rovedist.report.figures.fit import dot_plot
from rovedist.report.figures.limits import MOST_CURVES, MOST_TERMS
from rovedist.report.figures.style import COLOURS, label, new_figure
from rovedist.report.text import counted
from rovedist.results.responses import (
    Response,
    in_own_units,
    log_offset,
    responding_bands,
    responses_to,
)
from rovedist.study.calendar import DAILY_WAVES
from rovedist.study.study import Study

MOST_LEVELS = len(COLOURS)
"""The most lines in one panel."""
_DASHES = ("-", "--", ":", "-.")
_STRENGTH = "Relative selection strength"

Animals = Sequence[Mapping[str, float]]
"""Each animal's own values, of those parameters for which it has any."""


def _line_style(number: int) -> dict[str, Any]:
    return {"color": COLOURS[2 * number % len(COLOURS)], "ls": _DASHES[number % len(_DASHES)]}


def _levels_label(levels: str) -> str:
    return label(levels.strip("[]").replace(",", ", "), 44)


def _draw_band(axes: Axes, x: Floats, rows: Floats, own: Sequence[Floats], style: Any) -> None:
    """Draw `rows` of an estimate and its limits, over thin lines for the animals' `own` curves."""
    if own:
        look = {"color": style["color"], "lw": 0.35, "alpha": min(0.6, 3 / len(own) ** 0.5)}
        axes.plot(x, np.transpose(own), **look)
    axes.plot(x, rows[0], zorder=3, **style)
    axes.fill_between(x, *rows[1:], color=style["color"], alpha=0.18, lw=0)


def _own_values(
    study: Study, animals: Animals, names: Sequence[str], levels: Mapping[str, str]
) -> list[Mapping[str, float]]:
    """Those of the animals that have steps at these levels, and a value for any of the names."""
    pairs = zip(animals, study.steps_at(levels), strict=False)
    return [own for own, steps in pairs if steps and own.keys() & names]


def _add_legend(axes: Axes) -> None:
    if axes.get_legend_handles_labels()[0]:
        axes.legend(handlelength=1.6, labelspacing=0.25, fontsize=6)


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
    to_cell, after = (" to the cell", ", 5 visits") if len(levels) > 1 else ("", "")
    by_visits.set(xlabel=f"Consecutive visits{to_cell}")
    by_distance.set(xlabel=f"Distance from the cell (m){after}")
    for axes in (by_visits, by_distance):
        axes.set(
            title=f"Memory ({format_duration(study.interval)} fixes)",
            ylabel="Attraction (unknown cell = 1)",
        )
        plots.logarithmic(axes, "y")
        axes.legend(handlelength=1.6, labelspacing=0.25, fontsize=7)


def _draw_forgetting(axes: Axes, fit: Fit, study: Study, animals: Animals) -> None:
    """Draw the share of reference memory that is left, against the time away from a place."""
    names = study.model.names_of("reference_decay")[:MOST_LEVELS]
    longest = max(halving(fit.values[name]) for name in names)
    away = np.linspace(0, np.clip(4 * longest, 4, max(len(it.rows) for it in study.tracks)), 101)
    for number, name in enumerate(names):
        found, levels = fit.estimates[name], levels_of(name)
        decays = np.array([found.estimate, found.lower, found.upper], float)[:, None]
        own = [100 * (1 - it[name]) ** away for it in _own_values(study, animals, [name], levels)]
        style = _line_style(number) | {"label": _levels_label(with_levels("", levels))}
        _draw_band(axes, away * study.interval / DAY, 100 * (1 - decays) ** away, own, style)
    axes.axhline(50, color=plots.GREY, lw=0.5, zorder=0)
    axes.set(title="Forgetting", xlabel="Days away", ylabel="Reference memory left (%)")
    axes.set(ylim=(0, 100))
    _add_legend(axes)


def _strength(log: Floats) -> Floats:
    return np.exp(log.clip(-300, 300))


def _finish_strength(axes: Axes, logs: Sequence[Floats]) -> None:
    """Fit the y axis to these curves and bands, which an animal's curve may leave."""
    low, high = np.nanmin(logs, initial=0), np.nanmax(logs, initial=0)
    margin = 0.3 * (high - low) or 0.1
    axes.axhline(1, color=plots.GREY, lw=0.5, zorder=0)
    axes.set(
        ylabel=_STRENGTH, yscale="log", ylim=_strength(np.array([low - margin, high + margin]))
    )
    plots.logarithmic(axes, "y")
    _add_legend(axes)


def _draw_curves(
    axes: Axes, study: Study, curves: Sequence[Response], fits: Mapping[str, Fit], animals: Animals
) -> None:
    """Draw one curve under each model, or several under the first, with its animals' own."""
    first, logs = next(iter(fits.values())), []
    lines = [(fit, curves[0], plots.line(model)) for model, fit in fits.items()]
    if len(curves) > 1:
        lines = [
            (first, it, _line_style(number) | {"label": _levels_label(it.level)})
            for number, it in enumerate(curves[:MOST_LEVELS])
        ]
    for fit, curve, style in lines:
        logs.append(curve.with_limits(fit))
        some = _own_values(study, animals, curve.names, curve.factors) if fit is first else []
        own = [_strength(curve.log_rss({**fit.values, **it})) for it in some]
        _draw_band(axes, curve.values, _strength(logs[-1]), own, style)
    _finish_strength(axes, logs)


def _draw_day(axes: Axes, study: Study, band: int, hourly: Sequence[Response], fit: Fit) -> None:
    """Draw the selection of a class, or of a high value of a layer, through the day."""
    layer, values, logs = study.bands[band], hourly[0].values, []
    reference = int(np.abs(hourly[0].design).sum(axis=1).argmin())
    high = int(np.abs(values - in_own_units(study, band, np.array(layer.spread))).argmin())
    at = high if high > reference else (reference + len(values)) // 2
    for number, first in enumerate(range(0, len(hourly), 24)[:MOST_LEVELS]):
        day = [replace(it, design=it.design[[at]]) for it in hourly[first : first + 24]]
        logs.append(np.hstack([it.with_limits(fit) for it in (*day, day[0])]))
        style = _line_style(number) | {"label": _levels_label(with_levels("", day[0].factors))}
        _draw_band(axes, np.arange(25.0), _strength(logs[-1]), [], style)
    axes.set(title=f"{label(layer.name, 14)}: {values[at]:.3g} over {values[reference]:.3g}")
    axes.set(xlabel="Solar time (hours)", xticks=range(0, 25, 6))
    _finish_strength(axes, logs)


def _exponentiated(found: Estimate) -> Estimate:
    """A coefficient and its interval as relative selection strengths."""
    estimate, lower, upper = (
        None if log is None else math.exp(min(log, 300))
        for log in (found.estimate, found.lower, found.upper)
    )
    return replace(found, estimate=estimate or 0.0, lower=lower, upper=upper)


def _draw_classes(axes: Axes, names: Sequence[str], fits: Mapping[str, Fit]) -> None:
    rows = {name: label(name.removeprefix(HABITAT), 24) for name in names}
    strengths = {
        model: {name: _exponentiated(fit.estimates[name]) for name in rows}
        for model, fit in fits.items()
    }
    dot_plot(axes, rows, strengths, 1)
    axes.set(title="Habitat classes", xlabel=_STRENGTH)


def _draw_layer(
    axes: Axes, study: Study, band: int, unit: str, draw_curves: Callable[[Axes], None]
) -> None:
    draw_curves(axes)
    own, offset = study.bands[band], log_offset(study, band)
    unit = unit or label(own.unit if offset is None else own.unit[3:], 12) or "layer's units"
    axes.set(title="Habitat", xlabel=f"{label(own.layer, 20)} ({unit})")
    if offset == 0:
        plots.logarithmic(axes, "x", 5)


def responses_figure(
    study: Study,
    fits: Mapping[str, Fit],
    remembers: bool,
    units: Mapping[str, str],
    animals: Animals,
) -> Figure | None:
    """Attraction by memory, and selection of habitat; None if there is neither to show.

    `units` has the unit of each layer whose values are not those of its file.
    """
    panels: list[Callable[[Axes], None]] = []
    first, has_both = next(iter(fits.values())), False
    for band in responding_bands(study):
        own, found = study.bands[band], responses_to(study, band)
        curves = [it for it in found if it.hour is None]
        if own.kind == "continuous":
            draw = partial(_draw_curves, study=study, curves=curves, fits=fits, animals=animals)
            unit, has_both = units.get(own.layer, ""), has_both or len(curves) == 1
            panels.append(partial(_draw_layer, study=study, band=band, unit=unit, draw_curves=draw))
        if hourly := [it for it in found if it.hour is not None]:
            panels.append(partial(_draw_day, study=study, band=band, hourly=hourly, fit=first))
    del panels[MOST_CURVES:]
    classes = [
        name
        for term in study.terms
        if all(study.bands[it].kind == "indicator" for it in term.bands)
        and term.covariate not in DAILY_WAVES
        for name in study.model.names_of(HABITAT + term.name)
    ][:MOST_TERMS]
    panels += [
        partial(_draw_classes, names=classes[at : at + 10], fits=fits)
        for at in range(0, len(classes), 10)
    ]
    forgets = "reference" in study.model.memories
    down = math.ceil(len(panels) / 3)
    counts = [2 + forgets] * remembers + [len(panels[row::down]) for row in range(down)]
    if not counts:
        return None
    figure = new_figure(2.2 * len(counts) + 0.3)
    rest = iter(plots.rows_of_panels(figure, counts))
    if remembers:
        _draw_attraction(next(rest), next(rest), fits["memory"].parameters, study)
        if forgets:
            _draw_forgetting(next(rest), fits["memory"], study, animals)
    for draw_panel, axes in zip(panels, rest, strict=True):
        draw_panel(axes)
    plots.letter(figure.axes)
    if len(fits) > 1 and (classes or has_both):
        plots.legend(figure, fits)
    return figure
