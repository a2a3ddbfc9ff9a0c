"""What a reader must know before any estimate, as sentences."""

import math
from collections.abc import Iterator

from rovedist.inference.between_animals import FEWEST
from rovedist.inference.derived import halving
from rovedist.inference.outcome import Fit
from rovedist.inference.population import Population
from rovedist.memory_test import LEVEL, MemoryTest
from rovedist.model.grid import DAY
from rovedist.model.parameters import REQUIRED
from rovedist.model.spec import combinations
from rovedist.store.groups import MEMORY_TEST
from rovedist.store.run import Run
from rovedist.study.study import Study

CUT_SHORT = 0.01
"""The share of steps, or the learning, beyond a study's limit at which the limit matters."""


def stored_memory_test(run: Run) -> MemoryTest | None:
    stored = {name: it for name, it in run.attributes(MEMORY_TEST).items() if name != "loglik"}
    return MemoryTest(**stored) if stored else None


def p_text(p: float) -> str:
    return "p < 0.0001" if p < 1e-4 else f"p = {p:.2g}"


def memory_verdict(test: MemoryTest | None) -> str:
    if test is None:
        return "Memory has not been tested in this run. Run `rovedist fit` on it again to add that."
    p = p_text(test.p)
    if test.supported:
        return (
            f"Memory is supported ({p}): the animals return to places that they have used more "
            "than memoryless animals would, even ones with a fixed home range."
        )
    reason = f"{p}, where {LEVEL:g} is needed" if test.steps else "too few steps can be tested"
    return (
        f"Memory is NOT supported ({reason}). That does not prove that there is none, but the "
        "memory parameters may only make up for how else the animals move, and are not findings. "
        "For habitat selection alone, set memories = [] under [model]."
    )


def _search(fit: Fit) -> Iterator[str]:
    if fit.converged:
        yield "Converged: the gradient is zero to within 0.01 log-likelihood."
    else:
        yield (
            "NOT converged: do not publish these values, which get no intervals. Fit again with "
            "another --seed and --out, or with a simpler model."
        )
    bounds = dict.fromkeys(found.bound for found in fit.estimates.values() if found.bound)
    vague = [name for name, found in fit.estimates.items() if found.status == "undetermined"]
    if bounds:
        yield f"On a bound: {', '.join(bounds)}."
    if vague:
        yield f"The data cannot determine: {', '.join(vague)}."
    elif fit.converged:
        yield f"The data determine every {'other ' * bool(bounds)}parameter."


def _intervals(fit: Fit, tracked: int) -> str:
    if fit.between is None:
        return (
            "This run has intervals by steps only. Run `rovedist fit` on it again for the others."
        )
    if (count := fit.between.animals) >= FEWEST:
        return f"The intervals take each of the {count} animals as one sample of the population."
    animals = "this one animal" if count == 1 else "these two animals"
    if count < tracked:
        which = "animal that has" if count == 1 else "two animals that have"
        animals = f"the {which} nearly all the steps"
    return f"The intervals describe only {animals}, and not their population."


def _small_levels(study: Study) -> Iterator[str]:
    for factor in study.model.observed_factors:
        for level in factor.levels:
            count = int((study.steps_at({factor.name: level}) > 0).sum())
            if count < FEWEST <= len(study.tracks):
                yield (
                    f"Only {'one animal has' if count == 1 else 'two animals have'} steps at "
                    f"{factor.name}={level}. Its estimates and differences describe "
                    f"{'that animal' if count == 1 else 'those two'}, and not a population."
                )


def burn_in_text(study: Study) -> str:
    """Its length, as in "17 days"."""
    days = sorted(track.burn_in * study.interval / DAY for track in study.tracks)
    factor, unit = (1, "days") if days[-1] >= 2 else (24, "hours")
    return (
        " to ".join(dict.fromkeys(f"{it * factor:.3g}" for it in (days[0], days[-1]))) + f" {unit}"
    )


def _burn_in(fit: Fit, study: Study) -> Iterator[str]:
    longest = max(track.burn_in for track in study.tracks)
    yield (
        f"Burn-in chosen: the first {burn_in_text(study)} of each track build memory and are not "
        "scored, in case the animals knew their range before their first fix."
        + " The same holds after each long gap."
        * any(track.unscored for track in study.tracks)
    )
    if longest < halving(min(fit.parameters.each("reference_decay"))):
        yield (
            "The tracks are too short for a burn-in as long as memory lasts. If the animals were "
            "residents, what they knew before can still bias the memory parameters."
        )


def _limits(fit: Fit, study: Study) -> Iterator[str]:
    p, spec = fit.parameters, study.model
    kernels = (spec.parameters_at(p, at) for at in combinations(spec.factors_of(*REQUIRED)))
    if any(
        math.exp(-((it.step_rate * spec.max_step) ** it.step_shape)) > CUT_SHORT for it in kernels
    ):
        yield (
            f"The movement kernel is cut short by max_step ({spec.max_step:g} m), so its mean "
            "step is overstated. Fit again with a larger max_step."
        )
    reach = max(spec.max_learning_distance, study.grid.cell)
    if p.reference_learning and math.exp(-min(p.each("reference_falloff")) * reach) > CUT_SHORT:
        yield (
            f"Learning is cut short by max_learning_distance ({spec.max_learning_distance:g} "
            "m). Fit again with a larger one."
        )


def verdict_of(fit: Fit, study: Study, test: MemoryTest | None) -> list[str]:
    remembers = fit.parameters.reference_learning > 0
    lines = (
        [memory_verdict(test)] * remembers
        + [*_search(fit)]
        + [_intervals(fit, len(study.tracks))] * fit.converged
    )
    lines += _small_levels(study)
    if remembers and study.model.choose_burn_in:
        lines += _burn_in(fit, study)
    if fit.uncorrected:
        lines.append(
            f"With {study.fix_rate:.0%} of the scheduled fixes, the estimates and intervals are "
            "corrected for missed fixes by simulation. The log-likelihood is the uncorrected "
            "maximum."
        )
    return [*lines, *_limits(fit, study)]


def population_verdict(population: Population) -> list[str]:
    if not (spreads := population.spreads):
        return []
    lines = [
        f"Random effects: {', '.join(spreads)} may vary between animals. The estimates are those "
        "of the median animal, and animal-effects.csv has each one's own."
    ]
    if population.fit.converged and (
        alike := [name for name, it in spreads.items() if not it.lower]
    ):
        lines.append(f"The data do not show that the animals differ in {', '.join(alike)}.")
    return lines
