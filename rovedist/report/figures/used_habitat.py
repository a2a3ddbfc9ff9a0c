"""The figure of used-habitat calibration."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rovedist.report.figures import plots
from rovedist.report.figures.limits import MOST_CURVES
from rovedist.report.figures.style import label, new_figure
from rovedist.results.diagnostics import UsedHabitat
from rovedist.results.responses import in_own_units, log_offset
from rovedist.study.study import Study

_ENVELOPE: dict[str, Any] = {"alpha": 0.3, "lw": 0, "label": "Predicted envelope"}


def _draw_density(axes: Axes, below: Axes, found: UsedHabitat, study: Study, model: str) -> None:
    """The densities, and below them the observed less the predicted, which is often slight."""
    band, colour = study.bands[found.band], plots.COLOUR[model]
    x = in_own_units(study, found.band, np.array(found.values))
    observed, predicted, margin = np.array([found.observed, found.predicted, found.margin])
    axes.plot(x, found.available, color=plots.GREY, ls=":", label="Available")
    for each, middle in (axes, predicted), (below, 0 * predicted):
        each.fill_between(x, middle - margin, middle + margin, color=colour, **_ENVELOPE)
        each.plot(x, observed - predicted + middle, "k", lw=0.9, label="Used")
        if log_offset(study, found.band) == 0:
            plots.logarithmic(each, "x", 5)
    axes.set(title="Misfit" if found.is_misfit else "", ylabel="Density", ylim=(0, None), yticks=[])
    axes.tick_params(labelbottom=False)
    below.set(xlabel=label(band.name, 24), ylabel="Difference", yticks=[0])


def _draw_shares(axes: Axes, classes: Sequence[UsedHabitat], study: Study, model: str) -> None:
    rows = np.arange(len(classes))
    fields = [(it.observed, it.predicted, it.available, it.margin) for it in classes]
    observed, predicted, available, margin = 100 * np.array(fields)[..., 0].T
    axes.plot(available, rows, "|", color=plots.GREY, label="Available")
    axes.barh(rows, 2 * margin, 0.4, predicted - margin, color=plots.COLOUR[model], **_ENVELOPE)
    axes.plot(observed, rows, "kD", ms=2.5, label="Used")
    axes.set_yticks(rows, [label(study.bands[it.band].name, 16) for it in classes])
    axes.set(title="Misfit" if any(it.is_misfit for it in classes) else "", xlabel="Share (%)")
    axes.set(ylim=(len(rows) - 0.3, -0.7))
    axes.use_sticky_edges = False


def used_habitat_figure(found: Sequence[UsedHabitat], study: Study, model: str) -> Figure:
    """Where there are too many layers or classes to show, the misfits come first."""
    ordered = sorted(found, key=lambda it: not it.is_misfit)
    layers = [it for it in ordered if len(it.values) > 1][: MOST_CURVES - 1]
    classes = [it for it in ordered if len(it.values) == 1][:MOST_CURVES]
    count = len(layers) + bool(classes)
    figure = new_figure(2.4 * math.ceil(count / 3) + 0.3)
    grid, lettered = figure.add_gridspec(math.ceil(count / 3), min(max(count, 2), 3)), []
    for number, layer in enumerate(layers):
        halves = grid[divmod(number, 3)].subgridspec(2, 1, height_ratios=[2, 1])
        lettered.append(figure.add_subplot(halves[0]))
        _draw_density(lettered[-1], figure.add_subplot(halves[1]), layer, study, model)
    if classes:
        lettered.append(figure.add_subplot(grid[divmod(len(layers), 3)]))
        _draw_shares(lettered[-1], classes, study, model)
    plots.letter(lettered)
    figure.legend(*lettered[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure
