"""The report's main findings, as sentences."""

import math
from collections.abc import Iterator, Mapping

from rovedist.durations import format_duration
from rovedist.inference.derived import Derived, halving
from rovedist.inference.differences import DIFFERENCE
from rovedist.inference.outcome import Estimate
from rovedist.inference.reduced import FIXED_CENTRE
from rovedist.model.grid import DAY
from rovedist.model.parameters import HABITAT, base_of, levels_of, with_levels
from rovedist.report.numbers import rounded
from rovedist.report.validation import hindcast_records
from rovedist.results.contents import Contents
from rovedist.results.disagreements import CLEAR_DELTA_AIC
from rovedist.results.estimates import Result
from rovedist.results.lasting import PAPER_HALF_LIFE
from rovedist.results.verdict import memory_finding
from rovedist.study.wanted_terms import whole_term

WIDEST_RATIO = 100
"""A quantity whose limits are this many times apart is no finding."""

_HEADLINES = {
    "reference_half_life": "Memory half-life",
    PAPER_HALF_LIFE: "Half-life under the paper's model, which has no lasting memory",
    "reference_half_distance": "Distance at which learning halves",
}
_SCHEDULE_DEPENDENT = {
    "attraction": "attraction of a place after one visit, over an unknown one (this includes "
    "any good habitat there that no layer shows)",
    "reference_half_learnt": "time in one place to reach half of full memory",
    "bout": "mean length of a bout",
    "mean_step": "mean step if neither memory nor habitat had a say",
}


def _with_interval(found: Estimate, unit: str) -> str:
    value, interval = rounded(found)
    return f"{value}{'-fold' if unit == 'fold' else f' {unit}'.rstrip()} (95% interval {interval})"


def _is_finding(item: Derived, positive: bool = True) -> bool:
    """Whether a quantity is determined well enough to be stated."""
    found = item.value
    if found.status != "determined" or found.lower is None or found.upper is None:
        return False
    return not item.under_cell and not (positive and found.upper > WIDEST_RATIO * found.lower)


def _by_level(result: Result, titles: Mapping[str, str]) -> Iterator[tuple[str, Derived]]:
    """The derived quantities that `titles` names, at each of their levels, with their titles."""
    for base, title in titles.items():
        for name, item in result.derived.items():
            if base_of(name) == base:
                yield with_levels(title + " ", levels_of(name)).strip(), item


def _differences(result: Result) -> Iterator[str]:
    """Which differences between levels, and which persistences of direction, clearly are not 0."""
    found = {
        it.label: it.value for name, it in result.derived.items() if name.startswith(DIFFERENCE)
    }
    turning = {
        name: it for name, it in result.fit.estimates.items() if base_of(name) == "persistence"
    }
    for title, some in ("Differences between levels", found), ("Persistence of direction", turning):
        known = {
            name: (it.lower, it.upper)
            for name, it in some.items()
            if it.lower is not None and it.upper is not None
        }
        if clear := [
            f"{name}, {_with_interval(some[name], '')}"
            for name, (lower, upper) in known.items()
            if not lower <= 0 <= upper
        ]:
            yield f"{title}, where the interval excludes 0: {'; '.join(clear)}."
        elif known:
            yield f"{title}: no interval excludes 0."


def _spreads(result: Result) -> Iterator[str]:
    """Each parameter in which the animals clearly differ, with the range of their own values."""
    population = result.population
    clear = {name: it for name, it in population.spreads.items() if it.lower}
    animals = population.animals() if clear else []
    for name, spread in clear.items():
        own = [it.estimate for each in animals for n, it in each.items() if base_of(n) == name]
        yield (
            f"The animals differ in {name}: their own values run from {min(own):.2g} to "
            f"{max(own):.2g}. The spread between animals is {_with_interval(spread, '')}."
        )
        if name == "reference_decay" and not result.unsupported:
            days = sorted(halving(it) * result.study.interval / DAY for it in own)
            yield f"Their own half-lives run from {days[0]:.3g} to {days[-1]:.3g} days."


def estimate_findings(result: Result) -> Iterator[str]:
    """The findings on the estimates. Those that hold only for this interval and cell come last."""
    study = result.study
    tracked = max(len(track.rows) for track in study.tracks) * study.interval / DAY
    for title, item in _by_level(result, _HEADLINES):
        if not (result.memory and result.memory.supported) or result.fit.between is None:
            continue
        found = item.value
        if (
            found.lower
            and not item.under_cell
            and (found.upper or math.inf) > WIDEST_RATIO * found.lower
        ):
            least = float(f"{found.lower:.2g}")
            yield f"{title}: not determined, but at least {least:g} {item.unit}."
        elif _is_finding(item):
            yield f"{title}: {_with_interval(found, item.unit)}."
        elif found.status == "not_assessed":
            yield f"{title}: {rounded(found)[0]} {item.unit}."
        elif item.under_cell:
            yield f"{title}: less than one cell ({study.grid.cell:g} m), so it is not resolved."
        elif item.value.status != "fixed":
            yield f"{title}: not determined by these data."
    yield from _habitat(result)
    yield from _differences(result)
    yield from _spreads(result)
    if stated := [
        f"{title}, {_with_interval(item.value, item.unit)}"
        for title, item in _by_level(result, _SCHEDULE_DEPENDENT)
        if _is_finding(item) and not (item.unit == "days" and item.value.estimate > tracked)
    ]:
        yield (
            f"For fixes every {format_duration(study.interval)} on cells of {study.grid.cell:g} m "
            f"only: {'; '.join(stated)}."
        )


def _habitat(result: Result) -> Iterator[str]:
    for name, item in result.derived.items():
        if name.startswith("preferred.") and _is_finding(item, positive=False):
            units = "" if item.unit else ", in the layer's units"
            yield f"{item.label}{units}: {_with_interval(item.value, item.unit)}."
    terms = {
        name.removeprefix(HABITAT): (found.lower, found.upper)
        for name, found in result.fit.estimates.items()
        if name.startswith(HABITAT) and found.lower is not None and found.upper is not None
    }
    clear = dict.fromkeys(
        f"{term} ({'positive' if lower > 0 else 'negative'})"
        if whole_term(term) == term
        else f"some of {whole_term(term)} (see its curve)"
        for term, (lower, upper) in terms.items()
        if not lower <= 0 <= upper
    )
    if clear:
        yield f"Habitat terms whose interval excludes 0: {', '.join(clear)}."
    elif terms:
        of_mean = "For the population's mean, no" if result.population.spreads else "No"
        yield f"{of_mean} habitat term has an interval that excludes 0."


def _model_comparisons(contents: Contents) -> Iterator[str]:
    """How memory compares with the other models. This shows nothing unless memory is supported."""
    for row in contents.comparison.rows if contents.comparison else []:
        if row.model == FIXED_CENTRE and row.converged:
            verdict = (
                "better than" if row.delta_aic >= CLEAR_DELTA_AIC else "NOT clearly better than"
            )
            yield f"Memory fits {verdict} a pull to a fixed centre (ΔAIC {row.delta_aic:,.0f})."
    animals = contents.validation.animals if contents.validation else []
    wins = [
        all(animal.memory > it for it in (animal.resource_only, animal.fixed_centre) if it)
        for animal in animals
        if animal.memory is not None and animal.resource_only is not None
    ]
    if wins:
        yield f"Memory best predicts {sum(wins)} of {len(wins)} animals, each left out of the fit."


def findings(contents: Contents) -> list[str]:
    """The main results in plain units, and the misfits; none from a fit that has not converged."""
    result, simulation = contents.result, contents.simulation
    if result is None or not result.fit.converged:
        return []
    lines = list(estimate_findings(result))
    if result.memory and result.memory.supported:
        lines += _model_comparisons(contents)
    elif result.memory and result.memory.site_fidelity.supported:
        lines.insert(0, memory_finding(result.memory))
    lines += [
        f"Misfit. {line}" for line in result.misfits + (simulation.misfits if simulation else [])
    ]
    lines += hindcast_records(contents.validation) if contents.validation else []
    if simulation is None:
        lines.append("Revisits and displacement are not checked yet; the simulations do that.")
    elif not simulation.misfits:
        lines.append("Simulated mean step, revisits and displacement are close to the observed.")
    return lines
