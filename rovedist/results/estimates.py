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
from rovedist.results.diagnostics import diagnostics_of
from rovedist.results.misfits import step_misfits
from rovedist.results.population import has_population, population_of
from rovedist.results.verdict import population_verdict, stored_memory_test, verdict_of
from rovedist.store.run import Run
from rovedist.study.models import curves_of

OF_MEMORY = ("reference_", "working_", "attraction")
"""How the names of the quantities that describe memory begin."""


@dataclass(frozen=True)
class Result:
    """`verdict` is a list of sentences, which starts with the test of memory if there is memory.

    `memory` is None for a model without memory, and for an older run that has not been tested.
    `misfits` are sentences on where the observed steps clearly differ from the predicted ones.
    `burn_in` is each animal's, in seconds. `fit` has the means of the `population`.
    """

    population: Population = field(repr=False)
    derived: Mapping[str, Derived]
    n_steps: int
    n_animals: int
    verdict: list[str]
    memory: MemoryTest | None
    misfits: list[str]
    burn_in: Mapping[str, float] = field(repr=False)

    @property
    def fit(self) -> Fit:
        return self.population.fit

    @property
    def estimates(self) -> Mapping[str, Estimate]:
        """With any spreads between animals, which `df` and `aic` count too."""
        return self.population.estimates

    @property
    def df(self) -> int:
        return self.population.df

    @property
    def aic(self) -> float:
        return self.population.aic

    @property
    def unsupported(self) -> bool:
        return self.memory is not None and not self.memory.supported

    def to_json(self) -> dict[str, Any]:
        fit = self.fit
        return {
            "loglik": fit.loglik,
            "aic": self.aic,
            "df": self.df,
            "n_steps": self.n_steps,
            "n_animals": self.n_animals,
            "learning": fit.learning,
            "converged": fit.converged,
            "memory": self.memory and asdict(self.memory),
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


def result_of(run: Run) -> Result | None:
    """The full model's result, once it has been fitted."""
    if not has_population(run):
        return None
    study, population = run.study, population_of(run)
    fit = population.fit
    test, diagnostics = stored_memory_test(run), diagnostics_of(run)
    derived = {
        **derive(fit, study.model, study.interval, curves_of(study)),
        **differences(fit, study.model),
    }
    for name, item in derived.items():
        if test and not test.supported and name.removeprefix(DIFFERENCE).startswith(OF_MEMORY):
            derived[name] = replace(item, value=Estimate(item.value.estimate, status="unsupported"))
        else:
            derived[name] = replace(item, value=population.reported(item.value))
    return Result(
        population,
        derived,
        study.n_steps,
        len(study.tracks),
        verdict_of(fit, study, test) + population_verdict(population),
        test,
        [*step_misfits(diagnostics)] if diagnostics else [],
        {track.animal: track.burn_in * study.interval for track in study.tracks},
    )
