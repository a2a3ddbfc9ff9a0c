"""Figures of what `validate` found."""

import math
from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from rovedist.inference.outcome import Fit
from rovedist.report.figures import plots
from rovedist.report.figures.limits import MOST_PARAMETERS, NAMED_ANIMALS
from rovedist.report.figures.style import label, new_figure
from rovedist.results.validation import Calibration, Validation

PANELS_ACROSS = 4


def forest_figure(validation: Validation, pooled: Fit, model: str) -> Figure | None:
    """A panel per free parameter: each animal's own estimate, and below them the pooled one."""
    names = [name for name, found in pooled.estimates.items() if found.status != "fixed"]
    names, animals = names[:MOST_PARAMETERS], validation.animals
    if not names or len(animals) == 1:
        return None
    named, down = len(animals) <= NAMED_ANIMALS, math.ceil(len(names) / PANELS_ACROSS)
    rows = len(animals) if named else NAMED_ANIMALS // 2
    places = np.linspace(0, rows - 1, len(animals)).tolist()
    by_steps = {name: found.by_steps for name, found in pooled.estimates.items()}
    pools = {"All, by steps": by_steps, "All, by animals": pooled.estimates}
    below = [rows + 0.5 + row for row in range(len(pools))]
    figure = new_figure(down * (0.095 * (rows + 3) + 0.6))
    for index, (axes, name) in enumerate(
        zip(plots.panels(figure, len(names), PANELS_ACROSS), names, strict=True)
    ):
        at = [i for i, animal in enumerate(animals) if name in animal.own.estimates]
        own = [animals[i].own.estimates[name] for i in at]
        own = own if named else sorted(own, key=lambda found: found.estimate)
        together = [estimates[name] for estimates in pools.values()]
        determined = [
            found for found in own if found.status in ("determined", "at_bound")
        ] + together
        log = not name.startswith("habitat.") and plots.needs_log(determined)
        axes.set(xlim=plots.span(determined, log), ylim=(below[-1] + 0.8, -0.8), yticks=[])
        axes.locator_params(axis="x", nbins=4, steps=[1, 2, 5])
        if log:
            plots.logarithmic(axes, "x", 4)
        plots.whiskers(axes, [places[i] for i in at], own, model, 10 if named else 3)
        plots.whiskers(axes, below, together, "observed", 12)
        axes.axvline(together[0].estimate, color=plots.GREY, lw=0.5, zorder=0)
        axes.set_title(
            plots.parameter_label(name).replace(" [", "\n[").replace(" (", "\n("), fontsize=8
        )
        if index % PANELS_ACROSS == 0:
            labels = [label(animal.animal, 18) for animal in animals] if named else []
            ticks = places if named else []
            axes.set_yticks([*ticks, *below], [*labels, *pools], fontsize=6)
            axes.tick_params(axis="y", length=0)
    return figure


def calibration_figure(calibration: Mapping[str, Calibration]) -> Figure:
    """Observed step lengths against each model's predictions, as ranks and as quantiles."""
    figure = new_figure(2.9)
    ranks, quantiles = plots.panels(figure, 2, 2)
    for model, found in calibration.items():
        edges = np.linspace(0, 100, len(found.ranks) + 1)
        ranks.stairs(100 * np.array(found.ranks), edges, baseline=None, lw=1.2, **plots.line(model))
        quantiles.plot(found.predicted, found.observed, **plots.line(model, marked=True))
    ranks.axhline(edges[1], color=plots.GREY, lw=0.5, zorder=0)
    ranks.set(title="Each step within its own prediction", xlim=(0, 100), ylim=(0, None))
    ranks.set(xlabel="Percentile of the predicted step length", ylabel="Observed steps (%)")
    quantiles.axline((0, 0), slope=1, color=plots.GREY, lw=0.5, zorder=0)
    far = max(*quantiles.get_xlim(), *quantiles.get_ylim())
    quantiles.set(title="Quantiles of all steps", xlim=(0, far), ylim=(0, far))
    quantiles.set(xlabel="Predicted step length (m)", ylabel="Observed step length (m)")
    plots.letter(figure.axes)
    plots.legend(figure, calibration)
    return figure
