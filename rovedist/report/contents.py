"""All that a report is made from, as read from a run at one moment."""

from dataclasses import dataclass

from rovedist.analysis.comparison import Comparison, comparison_of
from rovedist.analysis.models import spaces_of
from rovedist.analysis.result import Result, result_of
from rovedist.analysis.simulation import Simulation, simulation_of
from rovedist.analysis.validation import Validation, validation_of
from rovedist.inference.outcome import Fit
from rovedist.inference.reduced import NO_MEMORY
from rovedist.inference.space import Space
from rovedist.store import optimum
from rovedist.store.run import FULL, Run


@dataclass(frozen=True)
class Contents:
    """None stands for what the run does not hold yet.

    `fits` and `spaces` go by "memory" and "resource_only", the study's own model first. `unfitted`
    names the reduced models that are still to be compared.
    """

    run: Run
    result: Result | None
    fits: dict[str, Fit]
    spaces: dict[str, Space]
    comparison: Comparison | None
    unfitted: list[str]
    simulation: Simulation | None
    validation: Validation | None
    has_memory_maps: bool

    @property
    def followed(self) -> int:
        """The animal whose memory is shown: the one with most fixes."""
        fixes = [int(track.observed.sum()) for track in self.run.study.tracks]
        return fixes.index(max(fixes))


def contents_of(run: Run) -> Contents:
    result, spaces = result_of(run), spaces_of(run.study)
    if result is None:
        return Contents(run, None, {}, {}, None, [*spaces][1:], None, None, False)
    remembers = result.fit.parameters.reference_learning > 0
    models = {"memory": FULL, "resource_only": NO_MEMORY} if remembers else {"resource_only": FULL}
    fits = {name: fit for name, model in models.items() if (fit := run.fit(model))}
    comparison = comparison_of(run)
    fitted = [row.model for row in comparison.rows]
    return Contents(
        run,
        result,
        fits,
        {name: spaces[models[name]] for name in fits},
        comparison if len(fitted) > 1 else None,
        [model for model in spaces if model not in fitted],
        simulation_of(run),
        validation_of(run),
        remembers and optimum.is_current(run),
    )
