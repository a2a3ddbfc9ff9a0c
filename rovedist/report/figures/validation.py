"""Figures of each animal's values, and of what else `validate` found."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from rovedist.inference.outcome import Estimate, Fit
from rovedist.inference.population import Population
from rovedist.report.figures import plots
from rovedist.report.figures.limits import MOST_PARAMETERS, NAMED_ANIMALS
from rovedist.report.figures.style import label, new_figure
from rovedist.results.validation import Calibration, Validation

PANELS_ACROSS = 4

Column = Sequence[Mapping[str, Estimate]]
"""For each animal, its estimates by name. It may lack some."""


def _forest(
    names: Sequence[str],
    animals: Sequence[str],
    own: Column,
    pools: Mapping[str, Mapping[str, Estimate]],
    model: str,
    shrunken: Column = (),
) -> Figure:
    """A panel per parameter: the animals' `own` estimates, with a mark at any `shrunken` ones, and
    below them those of the `pools`. A line goes through the last of these."""
    names = names[:MOST_PARAMETERS]
    named, down = len(animals) <= NAMED_ANIMALS, math.ceil(len(names) / PANELS_ACROSS)
    rows = len(animals) if named else NAMED_ANIMALS // 2
    places = np.linspace(0, rows - 1, len(animals))
    below = [rows + 0.5 + row for row in range(len(pools))]
    figure = new_figure(down * (0.095 * (rows + 3) + 0.6))
    for index, (axes, name) in enumerate(
        zip(plots.panels(figure, len(names), PANELS_ACROSS), names, strict=True)
    ):
        at = [i for i, estimates in enumerate(own) if name in estimates]
        heights = places[at].tolist()
        at = at if named else sorted(at, key=lambda i: own[i][name].estimate)
        each, together = [own[i][name] for i in at], [it[name] for it in pools.values()]
        determined = [it for it in each if it.status in ("determined", "at_bound")] + together
        log = not name.startswith("habitat.") and plots.needs_log(determined)
        axes.set(xlim=plots.span(determined, log), ylim=(below[-1] + 0.8, -0.8), yticks=[])
        axes.locator_params(axis="x", nbins=4, steps=[1, 2, 5])
        if log:
            plots.logarithmic(axes, "x", 4)
        if each:
            plots.whiskers(axes, heights, each, model, 10 if named else 3)
        if shrunken:
            marks = [shrunken[i][name].estimate for i in at]
            axes.scatter(marks, heights, 24 if named else 6, "black", marker="|", lw=1, zorder=4)
        plots.whiskers(axes, below, together, "observed", 12)
        axes.axvline(together[-1].estimate, color=plots.GREY, lw=0.5, zorder=0)
        axes.set_title(
            plots.parameter_label(name).replace(" [", "\n[").replace(" (", "\n("), fontsize=8
        )
        if index % PANELS_ACROSS == 0:
            labels = [label(animal, 18) for animal in animals] if named else []
            ticks = places.tolist() if named else []
            axes.set_yticks([*ticks, *below], [*labels, *pools], fontsize=6)
            axes.tick_params(axis="y", length=0)
    return figure


def forest_figure(
    validation: Validation, estimates: Mapping[str, Estimate], pooled: Fit, model: str
) -> Figure | None:
    """Each animal fitted alone, above the pooled fit by steps and the study's own `estimates`."""
    names, animals = pooled.space.names, validation.animals
    if not names or len(animals) == 1:
        return None
    by_steps = {name: found.by_steps for name, found in pooled.estimates.items()}
    pools = {"All, by steps": by_steps, "All, by animals": estimates}
    own = [it.own.estimates for it in animals]
    return _forest(names, [it.animal for it in animals], own, pools, model)


def effects_figure(population: Population, animals: Sequence[str], model: str) -> Figure:
    """Each animal's unshrunken and shrunken values, above the population's mean."""
    shrunken, pools = population.animals(), {"Population": population.fit.estimates}
    return _forest([*shrunken[0]], animals, population.unshrunken(), pools, model, shrunken)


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
