"""A fit's result as text, and as the files of the run folder."""

import json
from collections.abc import Mapping
from pathlib import Path

from rovedist.report.numbers import note, rounded
from rovedist.report.text import aligned
from rovedist.results import tables
from rovedist.results.estimates import Result
from rovedist.store.files import write_csv, write_text
from rovedist.study.params import format_params


def result_text(result: Result, truth: Mapping[str, float] | None = None) -> str:
    """`truth` has the values that synthetic data were made with, to show beside the estimates."""
    fit = result.fit
    parameters = [["Parameter", *["True"] * bool(truth), "Estimate", "95% interval", ""]]
    for name, found in fit.estimates.items():
        true = [f"{truth[name]:g}"] if truth else []
        parameters.append([name, *true, *rounded(found), note(found)])
    derived = [["In plain units", "Estimate", "95% interval", ""]]
    for item in result.derived.values():
        label = f"{item.label} ({item.unit})" if item.unit else item.label
        derived.append([label, *rounded(item.value), note(item.value)])
    summary = (
        f"Log-likelihood {fit.loglik:.2f}, AIC {fit.aic:.1f}; free parameters: {fit.df}, "
        f"steps: {result.n_steps:,}, animals: {result.n_animals}."
    )
    return "\n".join([*result.verdict, summary, "", aligned(parameters), "", aligned(derived)])


def write_result(result: Result, folder: Path) -> None:
    """params.toml, estimates.csv and, last, result.json."""
    write_text(folder / "params.toml", format_params(result.fit.parameters))
    write_csv(folder / "estimates.csv", *tables.estimates(result))
    write_text(folder / "result.json", json.dumps(result.to_json(), indent=2, allow_nan=False))
