"""Where the fitted model clearly does not do what the animals do, and what to try."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from rovedist.results.diagnostics import Diagnostics, Statistic
from rovedist.results.patterns import Patterns
from rovedist.study.study import Study

MISFIT_ERRORS = 3.3
"""A misfit must exceed this many standard errors. It must also be large: see `Check`."""


class Check(NamedTuple):
    """How a statistic of the steps is printed and judged.

    A difference is large if it exceeds `absolute + relative * predicted`. `above` and `below` are
    the advice for an observed value on that side of the prediction.
    """

    label: str
    form: str
    absolute: float
    relative: float
    above: str
    below: str = ""

    def advice(self, found: Statistic) -> str:
        """What to try if the statistic is a misfit, or else an empty string."""
        excess = found.observed - found.predicted
        least = max(self.absolute + self.relative * found.predicted, MISFIT_ERRORS * found.error)
        return self.above if excess > least else self.below if -excess > least else ""


_TRY_STATES = (
    "The animals may switch between short and long steps. Try states = 2, or step_rate by "
    "period or group under [model.by], and check the longest steps for wild fixes."
)
CHECKS = {
    "mean_step": Check("Mean step", "{:,.0f} m", 0.0, 0.1, _TRY_STATES, _TRY_STATES),
    "long_steps": Check(
        "Steps beyond the predicted 99% quantile", "{:.1%}", 0.005, 0.5, _TRY_STATES
    ),
    "turning": Check(
        "Mean cosine of the turning angle",
        "{:.2f}",
        0.08,
        0.0,
        "The animals keep their direction more than the model does. Try turning = true, or a "
        "longer interval.",
        "The animals turn back more than the model does, as GPS error at rest makes them seem to. "
        "Try turning = true, a larger cell or a longer interval.",
    ),
    "autocorrelation": Check(
        "Autocorrelation of residual step length",
        "{:.2f}",
        0.1,
        0.0,
        "The animals move in bouts, which can pass for working memory. Try states = 2, or a "
        "longer interval.",
        'Long and short steps alternate. Try interval = "24h".',
    ),
    "daily_cycle": Check(
        "Daily cycle (rise of the autocorrelation towards a lag of one day)",
        "{:.2f}",
        0.1,
        0.0,
        'Animals move more at some times of day, and the model does not. Try night = ["step_rate"] '
        "under [model.by], with twilight in place of night for peaks at dawn and dusk, or "
        'interval = "24h".',
    ),
}


def step_misfits(diagnostics: Diagnostics, but: Collection[str] = ()) -> Iterator[str]:
    """A sentence for each statistic that differs clearly from its prediction one step ahead."""
    for name, found in diagnostics.statistics.items():
        check = CHECKS[name]
        if name not in but and (advice := check.advice(found)):
            observed, predicted = map(check.form.format, (found.observed, found.predicted))
            yield f"{check.label}: {observed} observed, {predicted} predicted. {advice}"


def habitat_misfits(diagnostics: Diagnostics, study: Study) -> Iterator[str]:
    """A sentence on the layers whose values the animals use otherwise than the model does."""
    if bands := [study.bands[it.band] for it in diagnostics.habitat if it.is_misfit]:
        curved = [it.name for it in bands if it.kind == "continuous"]
        smooth = (
            f'a smooth term such as "s({curved[0]})", more degrees of freedom, ' if curved else ""
        )
        yield (
            f"Used habitat: the observed values of {', '.join(it.name for it in bands)} leave the "
            f"predicted envelope. Try {smooth or 'a term for each, '}or a crossing with night or "
            "a period. Animals that differ widely can also cause this."
        )


def _displacement_misfits(observed: Patterns, simulated: Patterns, factor: float) -> Iterator[str]:
    """Where the displacement is `factor` times beyond the simulated band a tenth of the time."""
    real, model = np.array(observed.displacement), np.array(simulated.displacement)
    further = (
        "The animals travel further than the model's do. If that is a migration or a dispersal, "
        "which memory does not describe, fit each seasonal range on its own."
    )
    nearer = "The model's animals drift further than the real ones: distrust long forecasts."
    for outside, advice in (
        (real > factor * np.array(simulated.upper), further),
        (real < np.array(simulated.lower) / factor, nearer),
    ):
        if outside.mean() >= 0.1:
            at = int(np.where(outside, np.abs(real - model), 0).argmax())
            yield (
                f"Net squared displacement on day {observed.days[at]:.0f}: {real[at]:,.4g} km² "
                f"observed, {model[at]:,.4g} km² simulated. {advice}"
            )


def pattern_misfits(observed: Patterns, simulated: Patterns, replicates: int) -> Iterator[str]:
    """A sentence for each pattern in which the simulated tracks differ clearly from the data."""
    real, model = observed.summary(), simulated.summary()
    steps, shares = ((real[name], model[name]) for name in ("mean_step", "revisited_share"))
    if abs(steps[0] - steps[1]) > 0.15 * steps[0]:
        yield f"Mean step: {steps[0]:,.0f} m observed, {steps[1]:,.0f} m simulated. {_TRY_STATES}"
    if abs(shares[0] - shares[1]) > 0.03 + 0.2 * shares[0]:
        yield (
            f"Used cells that are revisited: {shares[0]:.0%} observed, {shares[1]:.0%} simulated. "
            "Simulated ranges are too "
            f"{'diffuse' if shares[0] > shares[1] else 'concentrated'}. Add a layer for any "
            "resource that draws the animals, and try another cell."
        )
    areas = observed.monthly_range or 0.0, simulated.monthly_range or 0.0
    if observed.months >= 10 and max(areas) > 2 * min(areas):
        yield (
            f"Range in a month: {areas[0]:,.3g} km² observed, {areas[1]:,.3g} km² simulated. A "
            f"forecast's ranges will be too {'small' if areas[0] > areas[1] else 'large'}."
        )
    yield from _displacement_misfits(observed, simulated, 3 if replicates >= 10 else 10)
