"""A fit with all that is reported about it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from rovedist.inference.derived import Derived, derive
from rovedist.inference.differences import DIFFERENCE, differences
from rovedist.inference.outcome import Estimate, Fit
from rovedist.inference.population import Population
from rovedist.memory_test.assessment import MemoryTest
from rovedist.model.grid import DAY
from rovedist.model.parameters import MEMORIES
from rovedist.results.diagnostics import diagnostics_of
from rovedist.results.lasting import lasting_verdict, with_paper_half_life
from rovedist.results.misfits import habitat_misfits, step_misfits
from rovedist.results.population import has_population, population_of, population_verdict
from rovedist.results.verdict import stored_memory_test, verdict_of
from rovedist.store.run import Run
from rovedist.study.models import curves_of
from rovedist.study.study import Study

MEMORY_PREFIXES = ("reference_", "working_", "lasting_", "attraction")
"""How the names of the quantities that describe memory begin."""


@dataclass(frozen=True)
class Result:
    """The result of a fit, as `fit` prints it and result.json holds it.

    `verdict` is a list of sentences, which starts with the test of memory if there is memory.
    `memory` is None for a model without memory, and for an older run that has not been tested.
    `misfits` are sentences on where the observed steps clearly differ from the predicted ones.
    `burn_in` is each animal's, in seconds. `fit` has the means of the `population`. The limits by
    steps, in `estimates` and `derived`, are those of the `pooled` fit. `memories` were fitted.
    `study` is without its maps.
    """

    population: Population = field(repr=False)
    pooled: Fit = field(repr=False)
    derived: Mapping[str, Derived]
    n_steps: int
    n_animals: int
    verdict: list[str]
    memory: MemoryTest | None
    misfits: list[str]
    burn_in: Mapping[str, float] = field(repr=False)
    memories: tuple[str, ...]
    study: Study = field(repr=False, compare=False)

    @property
    def fit(self) -> Fit:
        return self.population.fit

    @property
    def estimates(self) -> Mapping[str, Estimate]:
        """The parameters and any spreads between animals, which `df` and `aic` count too."""
        found, pooled = self.population.estimates, self.pooled.estimates
        return {name: it.with_steps_of(pooled.get(name)) for name, it in found.items()}

    @property
    def df(self) -> int:
        return self.population.df

    @property
    def aic(self) -> float:
        return self.population.aic

    @property
    def unsupported(self) -> bool:
        """Whether memory failed the test of site fidelity or that of recency."""
        return self.memory is not None and self.memory.failed

    def to_json(self) -> dict[str, Any]:
        fit = self.fit
        return {
            "loglik": fit.loglik,
            "aic": self.aic,
            "df": self.df,
            "n_steps": self.n_steps,
            "n_animals": self.n_animals,
            "crs": self.study.grid.crs,
            "learning": fit.learning,
            "converged": fit.converged,
            "memory": self.memory and asdict(self.memory),
            "memories": list(self.memories),
            "verdict": self.verdict,
            "misfits": self.misfits,
            "burn_in_days": {animal: it / DAY for animal, it in self.burn_in.items()},
            "uncorrected": fit.uncorrected,
            "parameters": {name: found.to_json() for name, found in self.estimates.items()},
            "derived": {
                name: {"label": item.label, "unit": item.unit, "under_cell": item.under_cell}
                | item.value.to_json()
                for name, item in self.derived.items()
            },
        }


def _derived(fit: Fit, study: Study) -> dict[str, Derived]:
    return {
        **derive(fit, study.model, study.interval, curves_of(study)),
        **differences(fit, study.model),
    }


def result_of(run: Run) -> Result | None:
    """The full model's result, once it has been fitted."""
    if not has_population(run):
        return None
    study, population = run.study, population_of(run)
    fit = population.fit
    test, diagnostics = stored_memory_test(run), diagnostics_of(run)
    derived, pooled = with_paper_half_life(_derived(fit, study), run), run.finished_fit()
    by_steps = _derived(pooled, study) if population.spreads else derived
    for name, item in derived.items():
        if test and test.failed and name.removeprefix(DIFFERENCE).startswith(MEMORY_PREFIXES):
            derived[name] = replace(item, value=Estimate(item.value.estimate, status="unsupported"))
        else:
            own = by_steps[name].value if name in by_steps else None
            derived[name] = replace(item, value=item.value.with_steps_of(own))
    return Result(
        population,
        pooled,
        derived,
        study.n_steps,
        len(study.tracks),
        [*verdict_of(fit, study, test), *lasting_verdict(run), *population_verdict(population)],
        test,
        [*step_misfits(diagnostics), *habitat_misfits(diagnostics, study)] if diagnostics else [],
        {track.animal: track.burn_in * study.interval for track in study.tracks},
        tuple(it for it in MEMORIES if fit.parameters.memory(it)[0]),
        replace(study, blocks={}, series=()),
    )
