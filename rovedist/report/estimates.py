"""A fit's result as text."""

from collections.abc import Mapping

from rovedist.inference.outcome import Estimate
from rovedist.report.numbers import both_intervals, note, rounded
from rovedist.report.text import aligned, wrapped
from rovedist.results.diagnostics import Diagnostics
from rovedist.results.estimates import Result
from rovedist.results.misfits import CHECKS

Table = list[list[str]]


def _columns(result: Result) -> list[str]:
    return ["Estimate", "95% interval", *["By steps alone"] * (not result.population.spreads), ""]


def _intervals(result: Result, found: Estimate) -> list[str]:
    return [*rounded(found)] if result.population.spreads else both_intervals(found)


def parameters_table(result: Result, truth: Mapping[str, float] | None = None) -> Table:
    """`truth` has the values that synthetic data were made with, to show beside the estimates."""
    return [["Parameter", *["True"] * bool(truth), *_columns(result)]] + [
        [name, *([f"{truth[name]:g}"] if truth else []), *_intervals(result, found), note(found)]
        for name, found in result.estimates.items()
    ]


def derived_table(result: Result) -> Table:
    return [["In plain units", *_columns(result)]] + [
        [
            f"{it.label} ({it.unit})" if it.unit else it.label,
            *_intervals(result, it.value),
            "under one cell" if it.under_cell else note(it.value),
        ]
        for it in result.derived.values()
        if it.value.status != "unsupported"
    ]


def diagnostics_table(diagnostics: Diagnostics) -> Table:
    return [["One step ahead", "Observed", "Predicted", ""]] + [
        [
            CHECKS[name].label,
            *map(CHECKS[name].form.format, (found.observed, found.predicted)),
            "misfit" * bool(CHECKS[name].advice(found)),
        ]
        for name, found in diagnostics.statistics.items()
    ]


def result_text(result: Result, truth: Mapping[str, float] | None = None) -> str:
    fit = result.fit
    summary = (
        f"Log-likelihood {fit.loglik:.2f}, AIC {result.aic:.1f}; free parameters: "
        f"{result.df}, "
        f"steps: {result.n_steps:,}, animals: {result.n_animals}."
    )
    parts = [wrapped([*result.verdict, summary])]
    parts += [aligned(parameters_table(result, truth)), aligned(derived_table(result))]
    return "\n\n".join([*parts, wrapped(f"Misfit. {line}" for line in result.misfits)]).strip()
