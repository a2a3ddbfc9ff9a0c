"""A fit's result as text."""

from collections.abc import Mapping
from typing import Any

from rovedist.inference.outcome import Estimate
from rovedist.report.findings import estimate_findings
from rovedist.report.numbers import note, rounded
from rovedist.report.text import aligned, wrapped
from rovedist.results.diagnostics import Diagnostics
from rovedist.results.estimates import Result
from rovedist.results.misfits import CHECKS

TextTable = list[list[str]]
_COLUMNS = ["Estimate", "95% interval", "By steps alone", ""]
_EXPLAINED = ("Lasting memory was", "Random effects:")
"""These lines of the verdict go on to explain a method, which a summary leaves to the report."""


def _intervals(found: Estimate) -> list[str]:
    """The estimate, its interval and its interval by steps alone."""
    return [*rounded(found), rounded(found.by_steps)[1]]


def parameters_table(result: Result, truth: Mapping[str, float] | None = None) -> TextTable:
    """The estimates as rows of text, beside the `truth` that any synthetic data were made with."""
    truth = truth and dict.fromkeys(result.estimates, 0.0) | {**truth}  # such animals are alike
    return [["Parameter", *(["True"] if truth else []), *_COLUMNS]] + [
        [name, *([f"{truth[name]:g}"] if truth else []), *_intervals(found), note(found)]
        for name, found in result.estimates.items()
    ]


def derived_table(result: Result) -> TextTable:
    return [["In plain units", *_COLUMNS]] + [
        [
            f"{it.label} ({it.unit})" if it.unit else it.label,
            *_intervals(it.value),
            "under one cell" if it.under_cell else note(it.value),
        ]
        for it in result.derived.values()
        if it.value.status != "unsupported"
    ]


def diagnostics_table(diagnostics: Diagnostics) -> TextTable:
    return [["One step ahead", "Observed", "Predicted", ""]] + [
        [
            CHECKS[name].label,
            *map(CHECKS[name].form.format, (found.observed, found.predicted)),
            "misfit" if CHECKS[name].advice(found) else "",
        ]
        for name, found in diagnostics.statistics.items()
    ]


def summary_of(result: Result) -> list[list[str]]:
    """The sentences of the verdict, of the findings and of any misfits."""
    verdict = [
        line.partition(". ")[0].rstrip(".") + "." if line.startswith(_EXPLAINED) else line
        for line in result.verdict
    ]
    found = list(estimate_findings(result)) if result.fit.converged else []
    return [verdict, found, [f"Misfit. {line}" for line in result.misfits]]


def result_json(result: Result) -> dict[str, Any]:
    """What result.json holds."""
    return result.to_json() | {"summary": [line for part in summary_of(result) for line in part]}


def result_text(result: Result, truth: Mapping[str, float] | None, tables: bool) -> str:
    """What `fit` prints: the summary, and with `tables` all the estimates."""
    verdict, found, misfits = summary_of(result)
    if truth:
        found.append(_true_values(result, truth))
    parts = [wrapped(result.verdict if tables else verdict), wrapped([*found, *misfits])]
    if tables:
        parts += [
            f"Log-likelihood {result.fit.loglik:.2f}, AIC {result.aic:.1f}; free parameters: "
            f"{result.df}, steps: {result.n_steps:,}, animals: {result.n_animals}.",
            aligned(parameters_table(result, truth)),
            aligned(derived_table(result)),
        ]
    return "\n\n".join(filter(None, parts))


def _true_values(result: Result, truth: Mapping[str, float]) -> str:
    own = [(it, truth[name]) for name, it in result.estimates.items() if name in truth]
    held = sum(
        it.lower is not None and it.upper is not None and it.lower <= true <= it.upper
        for it, true in own
    )
    return f"The data are synthetic, and the 95% intervals hold {held} of {len(own)} true values."
