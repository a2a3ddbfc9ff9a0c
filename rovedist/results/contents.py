"""All that a report is made from, as read from a run at one moment."""

from dataclasses import dataclass

from rovedist.inference.outcome import Fit
from rovedist.inference.reduced import FIXED_CENTRE
from rovedist.results.comparison import Comparison, comparison_of
from rovedist.results.diagnostics import Diagnostics, diagnostics_of
from rovedist.results.estimates import Result, result_of
from rovedist.results.posterior import Posterior, posterior_of
from rovedist.results.simulation import Simulation, simulation_of
from rovedist.results.validation import Validation, validation_of
from rovedist.store.groups import OPTIMUM
from rovedist.store.run import Run
from rovedist.study.models import compared_models, spaces_of


@dataclass(frozen=True)
class Contents:
    """A run's results, with None for those that it does not have yet.

    `fits` has the keys "memory" and "resource_only", the study's own model first. `unfitted` names
    the reduced models that are still to be compared.
    """

    run: Run
    result: Result | None
    fits: dict[str, Fit]
    comparison: Comparison | None
    unfitted: list[str]
    simulation: Simulation | None
    validation: Validation | None
    has_memory_maps: bool
    diagnostics: Diagnostics | None
    posterior: Posterior | None = None

    @property
    def shown_animal(self) -> int:
        """The index of the animal whose memory and states are drawn: the one with most fixes."""
        fixes = [int(track.observed.sum()) for track in self.run.study.tracks]
        return fixes.index(max(fixes))


def contents_of(run: Run) -> Contents:
    result, spaces = result_of(run), spaces_of(run.study)
    if result is None:
        return Contents(run, None, {}, None, [*spaces][1:], None, None, False, None)
    remembers = result.fit.parameters.has_memory
    models = {name: it for name, it in compared_models(run.study).items() if it != FIXED_CENTRE}
    fits = {name: fit for name, model in models.items() if (fit := run.fit(model))}
    fits[next(iter(models))], comparison = result.fit, comparison_of(run)
    fitted = [row.model for row in comparison.rows]
    return Contents(
        run,
        result,
        fits,
        comparison if len(fitted) > 1 + bool(result.population.spreads) else None,
        [model for model in spaces if model not in fitted],
        simulation_of(run),
        validation_of(run),
        remembers and OPTIMUM in run.results,
        diagnostics_of(run),
        posterior_of(run),
    )
