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
from rovedist.results.population import population_of
from rovedist.results.verdict import stored_memory_test
from rovedist.store.run import Run
from rovedist.study.models import spaces_of


@dataclass(frozen=True)
class Row:
    """`delta_aic` is this model's AIC less the full model's: how much worse it is."""

    model: str
    loglik: float
    df: int
    aic: float
    delta_aic: float
    converged: bool


@dataclass(frozen=True)
class MemoryEvidence:
    """The test of memory, and beside it the likelihood ratio of the full model to no memory.

    `p` is the test's. The ratio has none: memory terms take up any misfit of the movement kernel.
    """

    supported: bool
    p: float
    statistic: float | None
    df: int | None


@dataclass(frozen=True)
class Comparison:
    rows: list[Row]
    memory_test: MemoryEvidence | None

    def to_json(self) -> dict[str, Any]:
        test = asdict(self.memory_test) if self.memory_test else None
        return {"models": [asdict(row) for row in self.rows], "memory_test": test}


def fits_of(run: Run) -> dict[str, Fit]:
    return {model: fit for model in spaces_of(run.study) if (fit := run.fit(model))}


def comparison_of(run: Run) -> Comparison:
    """The full model, then the reduced ones that have been fitted."""
    full, fits, test, rows = run.finished_fit(), fits_of(run), stored_memory_test(run), []
    for model, fit in fits.items():
        centres = 2 * len(run.study.tracks) * (model == FIXED_CENTRE)  # each animal's x and y
        aic = fit.aic + 2 * centres
        rows.append(Row(model, fit.loglik, fit.df + centres, aic, aic - full.aic, fit.converged))
    if (population := population_of(run)).spreads:
        fit, df = population.fit, population.df
        rows.append(
            Row(
                RANDOM_EFFECTS,
                fit.loglik,
                df,
                population.aic,
                population.aic - full.aic,
                fit.converged,
            )
        )
    if test is None:
        return Comparison(rows, None)
    if NO_MEMORY not in fits or not is_nested(run.study.model, NO_LEARNING):
        return Comparison(rows, MemoryEvidence(test.supported, test.p, None, None))
    statistic = max(2 * (full.loglik - fits[NO_MEMORY].loglik), 0.0)
    df = full.df - fits[NO_MEMORY].df
    return Comparison(rows, MemoryEvidence(test.supported, test.p, statistic, df))
