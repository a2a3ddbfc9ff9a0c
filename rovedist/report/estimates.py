"""A fit's result as text."""

from collections.abc import Mapping

from rovedist.inference.outcome import Estimate
from rovedist.report.numbers import note, rounded
from rovedist.report.text import aligned, wrapped
from rovedist.results.diagnostics import Diagnostics
from rovedist.results.estimates import Result
from rovedist.results.misfits import CHECKS

TextTable = list[list[str]]
_COLUMNS = ["Estimate", "95% interval", "By steps alone", ""]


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


def result_text(result: Result, truth: Mapping[str, float] | None = None) -> str:
    """What `fit` prints: the verdict, the tables of estimates and any misfits."""
    fit = result.fit
    summary = (
        f"Log-likelihood {fit.loglik:.2f}, AIC {result.aic:.1f}; free parameters: "
        f"{result.df}, "
        f"steps: {result.n_steps:,}, animals: {result.n_animals}."
    )
    parts = [wrapped([*result.verdict, summary])]
    parts += [aligned(parameters_table(result, truth)), aligned(derived_table(result))]
    return "\n\n".join([*parts, wrapped(f"Misfit. {line}" for line in result.misfits)]).strip()
