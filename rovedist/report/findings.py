"""The report's sentences and tables."""

from collections.abc import Iterator

from rovedist.inference.outcome import Estimate
from rovedist.inference.reduced import NO_MEMORY
from rovedist.model.parameters import HABITAT
from rovedist.report.numbers import note, rounded
from rovedist.results.contents import Contents
from rovedist.results.estimates import Result
from rovedist.results.validation import Validation

Table = list[list[str]]
CLEAR = 10
"""The difference in AIC from which a model is clearly the better one."""

_HEADLINES = {
    "reference_half_life": "Memory half-life",
    "reference_half_learnt": "Time in one place to reach half of full memory",
    "reference_half_distance": "Distance at which learning halves",
    "attraction": "Attraction of a place after one visit, over an unknown one",
    "mean_step": "Mean step if neither memory nor habitat had a say",
}


def _stated(found: Estimate, unit: str) -> str:
    value, interval = rounded(found)
    unit = "" if value == "infinite" or not unit else "-fold" if unit == "fold" else f" {unit}"
    limits = {"": "", "none": "no interval"}.get(interval, f"95% interval {interval}")
    remark = "" if found.status == "determined" else note(found)
    return ", ".join(filter(None, [value + unit, limits, remark]))


def _evidence(contents: Contents) -> Iterator[str]:
    if NO_MEMORY in contents.unfitted:
        yield "Whether the data call for memory at all is not tested yet; the comparison does that."
    rows = contents.comparison.rows if contents.comparison else []
    for row in (row for row in rows if row.model == NO_MEMORY):
        if not (row.converged and rows[0].converged):
            yield "Whether memory matters is open: one of the two fits did not converge."
        elif row.delta_aic >= CLEAR:
            yield f"Memory clearly improves the model: ΔAIC is {row.delta_aic:,.0f} without it."
        else:
            yield (
                f"The data give no clear evidence of memory (ΔAIC {row.delta_aic:.1f} without it), "
                "so the estimates of memory say little."
            )


def _habitat(result: Result) -> Iterator[str]:
    for name, item in result.derived.items():
        if name.startswith("preferred.") and item.value.status == "determined":
            yield f"{item.label}, in the layer's units: {_stated(item.value, '')}."
    terms = {
        name.removeprefix(HABITAT): (found.lower, found.upper)
        for name, found in result.fit.estimates.items()
        if name.startswith(HABITAT) and found.lower is not None and found.upper is not None
    }
    clear = [
        f"{term} ({'positive' if lower > 0 else 'negative'})"
        for term, (lower, upper) in terms.items()
        if not lower <= 0 <= upper
    ]
    if clear:
        yield f"Habitat terms whose interval excludes 0: {', '.join(clear)}."
    elif terms:
        yield "No habitat term has an interval that excludes 0."


def findings(contents: Contents) -> list[str]:
    """The main results in plain units; none from a fit that has not converged."""
    result = contents.result
    if result is None or not result.fit.converged:
        return []
    lines = list(_evidence(contents))
    for name, title in _HEADLINES.items():
        if item := result.derived.get(name):
            lines.append(f"{title}: {_stated(item.value, item.unit)}.")
    lines += _habitat(result)
    if contents.simulation:
        words = {"observed": "observed", "memory": "with memory", "resource_only": "without"}
        shares = [
            f"{patterns.summary()['revisited_share']:.0%} {words[model]}"
            for model, patterns in contents.simulation.patterns.items()
        ]
        lines.append(
            f"Used cells that are revisited: {shares[0]}; simulated, {' and '.join(shares[1:])}."
        )
    animals = contents.validation.animals if contents.validation else []
    wins = [
        animal.memory > animal.resource_only
        for animal in animals
        if animal.memory is not None and animal.resource_only is not None
    ]
    if wins:
        lines.append(
            f"Left out of the fit, {sum(wins)} of {len(wins)} animals are predicted better with "
            "memory than without."
        )
    return lines


def parameters_table(result: Result) -> Table:
    rows = [[name, *rounded(found), note(found)] for name, found in result.fit.estimates.items()]
    return [["Parameter", "Estimate", "95% interval", ""], *rows]


def derived_table(result: Result) -> Table:
    rows = [
        [it.label, *rounded(it.value), it.unit, note(it.value)] for it in result.derived.values()
    ]
    return [["In plain units", "Estimate", "95% interval", "Unit", ""], *rows]


def intervals_table(result: Result, validation: Validation) -> Table:
    rows = [
        [name, *rounded(result.fit.estimates[name]), rounded(found)[1], note(found)]
        for name, found in validation.between_animals.items()
    ]
    return [["Parameter", "Estimate", "Counting steps", "Counting animals", ""], *rows]
