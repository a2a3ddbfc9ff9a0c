"""What a reader must know before any estimate, as sentences."""

import math
from collections.abc import Iterator

from rovedist.inference.between_animals import FEWEST
from rovedist.inference.derived import halving
from rovedist.inference.outcome import Fit
from rovedist.memory_test import LEVEL, MemoryTest, ScoreTest
from rovedist.model.grid import DAY
from rovedist.model.parameters import MEMORIES, REQUIRED
from rovedist.model.spec import combinations
from rovedist.store.groups import MEMORY_TEST, RECENCY
from rovedist.store.run import Run
from rovedist.study.study import Study

CUT_SHORT = 0.01
"""A limit matters if over this share of steps, or of the peak learning, lies beyond it."""


def stored_memory_test(run: Run) -> MemoryTest | None:
    def stored(group: str) -> ScoreTest | None:
        fields = {name: it for name, it in run.attributes(group).items() if name != "loglik"}
        return ScoreTest(**fields) if fields else None

    site_fidelity = stored(MEMORY_TEST)
    return MemoryTest.of(site_fidelity, stored(RECENCY)) if site_fidelity else None


def p_text(p: float) -> str:
    return "p < 0.0001" if p < 1e-4 else f"p = {p:.2g}"


def _shortfall(test: ScoreTest) -> str:
    return f"{p_text(test.p)}, where {LEVEL:g} is needed" if test.steps else "too few steps to test"


def memory_finding(test: MemoryTest) -> str:
    """What the tests of site fidelity and recency found, in one sentence."""
    if not test.site_fidelity.supported:
        return (
            "Memory is NOT supported: beyond a pull to one centre, there is no sign that the "
            "animals return to places that they have used "
            f"(site fidelity: {_shortfall(test.site_fidelity)})."
        )
    returns = (
        f"animals return to places that they have used (site fidelity: "
        f"{p_text(test.site_fidelity.p)})"
    )
    if test.recency is None:
        return f"The {returns}, but this run has no test of recency, which memory must also pass."
    if test.supported:
        return (
            f"Memory is supported ({p_text(test.p)}): the {returns}, and recent visits count for "
            f"more than old ones (recency: {p_text(test.recency.p)}), as with memory that fades."
        )
    return (
        f"Memory is NOT supported, but site fidelity is: the {returns}, which may be fixed ones "
        "that no layer shows, since recent visits do not clearly count for more than old ones "
        f"(recency: {_shortfall(test.recency)})."
    )


def memory_verdict(test: MemoryTest | None) -> str:
    """What the test of memory found, and what follows from it."""
    if test is None:
        return "Memory has not been tested in this run. Run `rovedist fit` on it again to add that."
    if test.supported:
        return memory_finding(test)
    if not test.site_fidelity.supported:
        advice = (
            "That does not prove that there is no memory, but its parameters may only make up for "
            "how else the animals move, and are not findings. For habitat selection alone, set "
            "memories = [] under [model]."
        )
    elif test.recency is None:
        advice = "Run `rovedist fit` on it again to add that."
    else:
        advice = (
            "The half-life and the other quantities of memory are not findings, but a forecast "
            "needs only site fidelity. Memory that fades slowly looks the same in a small study. "
            "To settle it, track more animals for several times as long as their memory may last "
            "(12 simulated residents with 1,200 fixes each were mostly enough), or follow animals "
            "from their release on new ground."
        )
    return f"{memory_finding(test)} {advice}"


def _convergence_lines(fit: Fit) -> Iterator[str]:
    if fit.converged:
        yield "Converged: the gradient is zero to within 0.01 log-likelihood."
    else:
        yield (
            "NOT converged: do not publish these values, which get no intervals. Fit again with "
            "another --seed and --out, or with a simpler model."
        )
    bounds = dict.fromkeys(found.bound for found in fit.estimates.values() if found.bound)
    undetermined = [name for name, found in fit.estimates.items() if found.status == "undetermined"]
    if bounds:
        yield f"On a bound: {', '.join(bounds)}."
    if undetermined:
        yield f"The data cannot determine: {', '.join(undetermined)}."
    elif fit.converged:
        yield f"The data determine every {'other parameter' if bounds else 'parameter'}."


def _intervals_line(fit: Fit, tracked: int) -> str:
    """Whether the intervals describe the population, or only the tracked animals."""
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


def _small_level_lines(study: Study) -> Iterator[str]:
    """A warning for each level of a factor that too few animals have steps at."""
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
    """The length of the burn-in, as in "17 days", or its range if the animals differ."""
    days = sorted(track.burn_in * study.interval / DAY for track in study.tracks)
    factor, unit = (1, "days") if days[-1] >= 2 else (24, "hours")
    return (
        " to ".join(dict.fromkeys(f"{it * factor:.3g}" for it in (days[0], days[-1]))) + f" {unit}"
    )


def _burn_in_lines(fit: Fit, study: Study) -> Iterator[str]:
    longest = max(track.burn_in for track in study.tracks)
    has_gaps = any(track.unscored for track in study.tracks)
    after_gaps = " The same holds after each long gap." if has_gaps else ""
    yield (
        f"Burn-in chosen: the first {burn_in_text(study)} of each track build memory and are not "
        f"scored, in case the animals knew their range before their first fix.{after_gaps}"
    )
    if longest < halving(min(fit.parameters.each("reference_decay"))):
        yield (
            "The tracks are too short for a burn-in as long as memory lasts. If the animals were "
            "residents, what they knew before can still bias the memory parameters."
        )


def _cut_short_lines(fit: Fit, study: Study) -> Iterator[str]:
    """Warnings that max_step or max_learning_distance cuts a fitted kernel short."""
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
    falloffs = [
        it for memory in MEMORIES if p.memory(memory)[0] for it in p.each(f"{memory}_falloff")
    ]
    if any(math.exp(-falloff * reach) > CUT_SHORT for falloff in falloffs):
        yield (
            f"Learning is cut short by max_learning_distance ({spec.max_learning_distance:g} "
            "m). Fit again with a larger one."
        )


def verdict_of(fit: Fit, study: Study, test: MemoryTest | None) -> list[str]:
    """The verdict on a fit: the test of memory, convergence, the intervals and any warnings."""
    remembers = fit.parameters.has_memory
    lines = [memory_verdict(test)] if remembers else []
    lines += _convergence_lines(fit)
    if fit.converged:
        lines.append(_intervals_line(fit, len(study.tracks)))
    lines += _small_level_lines(study)
    if remembers and study.model.choose_burn_in:
        lines += _burn_in_lines(fit, study)
    if fit.uncorrected:
        lines.append(
            f"With {study.fix_rate:.0%} of the scheduled fixes, the estimates and intervals are "
            "corrected for missed fixes by simulation. The log-likelihood is the uncorrected "
            "maximum."
        )
    return [*lines, *_cut_short_lines(fit, study)]
