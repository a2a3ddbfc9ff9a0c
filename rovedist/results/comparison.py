"""The table of the models that a run has fitted."""

from dataclasses import asdict, dataclass
from typing import Any

from rovedist.inference.outcome import Fit
from rovedist.inference.reduced import (
    FIXED_CENTRE,
    NO_LEARNING,
    NO_MEMORY,
    RANDOM_EFFECTS,
    is_nested,
)
from rovedist.memory_test import MemoryTest
from rovedist.results.disagreements import disagreements
from rovedist.results.estimates import result_of
from rovedist.results.population import population_of
from rovedist.results.verdict import stored_memory_test
from rovedist.store.run import Run
from rovedist.study.models import spaces_of


@dataclass(frozen=True)
class Row:
    """One model's line of comparison.csv. `delta_aic` is its AIC less the full model's."""

    model: str
    loglik: float
    df: int
    aic: float
    delta_aic: float
    converged: bool


@dataclass(frozen=True)
class MemoryEvidence(MemoryTest):
    """The test of memory, and beside it the likelihood ratio of the full model to no memory.

    `p` is the test's. The ratio has none: memory terms take up any misfit of the movement kernel.
    """

    statistic: float | None
    df: int | None


@dataclass(frozen=True)
class Comparison:
    """The fitted models' AIC, and the test of memory if there is one.

    `notes` say why a model is far worse by AIC where the intervals do not rule it out.
    """

    rows: list[Row]
    memory_test: MemoryEvidence | None
    notes: list[str]

    def to_json(self) -> dict[str, Any]:
        test = asdict(self.memory_test) if self.memory_test else None
        models = [asdict(row) for row in self.rows]
        return {"models": models, "memory_test": test, "notes": self.notes}


def fits_of(run: Run) -> dict[str, Fit]:
    """The fits that the run has, by model."""
    return {model: fit for model in spaces_of(run.study) if (fit := run.fit(model))}


def comparison_of(run: Run) -> Comparison:
    """The comparison of the full model with the others that have been fitted."""
    full, fits, test, rows = run.finished_fit(), fits_of(run), stored_memory_test(run), []
    for model, fit in fits.items():
        centres = 2 * len(run.study.tracks) if model == FIXED_CENTRE else 0  # each one's x and y
        aic = fit.aic + 2 * centres
        rows.append(Row(model, fit.loglik, fit.df + centres, aic, aic - full.aic, fit.converged))
    if (population := population_of(run)).spreads:
        fit, df, aic = population.fit, population.df, population.aic
        rows.append(Row(RANDOM_EFFECTS, fit.loglik, df, aic, aic - full.aic, fit.converged))
    statistic = freed = None
    if NO_MEMORY in fits and is_nested(run.study.model, NO_LEARNING):
        statistic = max(2 * (full.loglik - fits[NO_MEMORY].loglik), 0.0)
        freed = full.df - fits[NO_MEMORY].df
    evidence = MemoryEvidence(**vars(test), statistic=statistic, df=freed) if test else None
    result = result_of(run)
    return Comparison(rows, evidence, [*disagreements(result, fits, full)] if result else [])
