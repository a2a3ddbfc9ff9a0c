"""The table of the models that a run has fitted."""

from dataclasses import asdict, dataclass
from typing import Any

from scipy.special import chdtrc

from rovedist.inference.outcome import Fit
from rovedist.inference.reduced import NO_LEARNING, NO_MEMORY, is_nested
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
class LikelihoodRatio:
    """The likelihood-ratio test of the full model against no memory.

    Without memory its decay and falloff mean nothing, so the chi-squared `p` is approximate.
    """

    statistic: float
    df: int
    p: float


@dataclass(frozen=True)
class Comparison:
    rows: list[Row]
    memory_test: LikelihoodRatio | None

    def to_json(self) -> dict[str, Any]:
        test = asdict(self.memory_test) if self.memory_test else None
        return {"models": [asdict(row) for row in self.rows], "memory_test": test}


def fits_of(run: Run) -> dict[str, Fit]:
    return {model: fit for model in spaces_of(run.study) if (fit := run.fit(model))}


def comparison_of(run: Run) -> Comparison:
    """The full model, then the reduced ones that have been fitted."""
    full = run.finished_fit()
    fits = fits_of(run)
    rows = [
        Row(model, fit.loglik, fit.df, fit.aic, fit.aic - full.aic, fit.converged)
        for model, fit in fits.items()
    ]
    if NO_MEMORY not in fits or not is_nested(run.study.model, NO_LEARNING):
        return Comparison(rows, None)
    statistic = max(2 * (full.loglik - fits[NO_MEMORY].loglik), 0.0)
    df = full.df - fits[NO_MEMORY].df
    return Comparison(rows, LikelihoodRatio(statistic, df, float(chdtrc(df, statistic))))
