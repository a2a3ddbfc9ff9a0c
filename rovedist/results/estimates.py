"""A fit with all that is reported about it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from rovedist.inference.derived import Derived, derive
from rovedist.inference.outcome import Fit
from rovedist.inference.reduced import FULL
from rovedist.store.run import Run
from rovedist.study.models import curves_of
from rovedist.study.study import Study

CUT_SHORT = 0.01
"""The share of steps, or the learning, beyond a study's limit at which the limit matters."""


@dataclass(frozen=True)
class Result:
    """`verdict` is a list of sentences, the first of which says whether the fit converged."""

    fit: Fit
    derived: Mapping[str, Derived]
    n_steps: int
    n_animals: int
    verdict: list[str]

    def to_json(self) -> dict[str, Any]:
        fit = self.fit
        return {
            "loglik": fit.loglik,
            "aic": fit.aic,
            "df": fit.df,
            "n_steps": self.n_steps,
            "n_animals": self.n_animals,
            "learning": fit.learning,
            "converged": fit.converged,
            "verdict": self.verdict,
            "parameters": {name: found.to_json() for name, found in fit.estimates.items()},
            "derived": {
                name: {"label": item.label, "unit": item.unit} | item.value.to_json()
                for name, item in self.derived.items()
            },
        }


def _verdict(fit: Fit, study: Study) -> list[str]:
    def named(status: str) -> str:
        return ", ".join(name for name, found in fit.estimates.items() if found.status == status)

    if fit.converged:
        lines = ["Converged: the gradient is zero to within 0.01 log-likelihood."]
    else:
        lines = [
            "NOT converged: do not publish these values, which get no intervals. Fit again with "
            "another --seed and --out, or with a simpler model."
        ]
    if named("at_bound"):
        lines.append(f"On a bound: {named('at_bound')}.")
    if named("undetermined"):
        lines.append(f"The data cannot determine: {named('undetermined')}.")
    elif fit.converged:
        lines.append(f"The data determine every {'other ' * bool(named('at_bound'))}parameter.")

    p, spec = fit.parameters, study.model
    if math.exp(-((p.step_rate * spec.max_step) ** p.step_shape)) > CUT_SHORT:
        lines.append(
            f"The movement kernel is cut short by max_step ({spec.max_step:g} m), so its mean "
            "step is overstated. Fit again with a larger max_step."
        )
    reach = max(spec.max_learning_distance, study.grid.cell)
    if p.reference_learning and math.exp(-p.reference_falloff * reach) > CUT_SHORT:
        lines.append(
            f"Learning is cut short by max_learning_distance ({spec.max_learning_distance:g} "
            "m). Fit again with a larger one."
        )
    return lines


def result_of(run: Run, model: str = FULL) -> Result | None:
    """A model's result, once it has been fitted."""
    fit, study = run.fit(model), run.study
    if fit is None:
        return None
    derived, verdict = (
        derive(fit, study.model, study.interval, curves_of(study)),
        _verdict(fit, study),
    )
    return Result(fit, derived, study.n_steps, len(study.tracks), verdict)
