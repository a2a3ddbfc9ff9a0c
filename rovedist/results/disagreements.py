"""Why a reduced model can be far worse by AIC although no interval rules it out."""

from collections.abc import Iterator, Mapping

from rovedist.inference.differences import DIFFERENCE
from rovedist.inference.outcome import Estimate, Fit
from rovedist.results.estimates import Result

CLEAR_DELTA_AIC = 10
"""The difference in AIC from which a model is clearly the better one."""


def _set_to_zero(result: Result, reduced: Fit) -> dict[str, Estimate]:
    """The parameters and the differences between levels that are 0 only in the `reduced` model."""
    free = {axis.name for axis in result.fit.axes}
    found = {
        name: result.estimates[name]
        for name, it in reduced.estimates.items()
        if name in free and it.status == "fixed" and it.estimate == 0
    }
    for name, it in result.derived.items():
        parameter = name.removeprefix(DIFFERENCE).rpartition("-[")[0]
        if name.startswith(DIFFERENCE) and parameter not in reduced.estimates:
            found[it.label] = it.value
    return found


def _includes_zero(found: Estimate) -> bool:
    return found.lower is not None and found.upper is not None and found.lower <= 0 <= found.upper


def disagreements(result: Result, fits: Mapping[str, Fit], full: Fit) -> Iterator[str]:
    """A sentence for each model that is clearly worse than the `full` one, although all that it
    leaves out has an interval that includes 0.
    """
    for model, fit in fits.items():
        delta_aic, left_out = fit.aic - full.aic, _set_to_zero(result, fit)
        if not (fit.converged and delta_aic >= CLEAR_DELTA_AIC and left_out):
            continue
        if not all(map(_includes_zero, left_out.values())):
            continue
        if len(left_out) == 1 or not all(_includes_zero(it.by_steps) for it in left_out.values()):
            reason = (
                "AIC counts steps, so it shows an effect in the tracked animals. An interval "
                "counts animals, and these are too few or differ too much to show which way the "
                "effect goes in their population. Report the interval; `rovedist validate` gives "
                "each animal's own estimate."
            )
        else:
            reason = (
                "An interval judges one term while the others are free to stand in for it, and "
                "AIC judges the loss of them all. They matter together, but the data cannot "
                "divide the effect among them."
            )
        subject = "interval of {} includes" if len(left_out) == 1 else "intervals of {} include"
        yield (
            f"{model} has a Delta AIC of {delta_aic:,.0f}, yet the "
            f"{subject.format(', '.join(left_out))} 0. {reason}"
        )
