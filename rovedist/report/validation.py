"""What `validate` found, as text and as the tables that are ready first."""

from pathlib import Path
from typing import cast

from rovedist.report.numbers import note, rounded
from rovedist.report.text import aligned, wrapped
from rovedist.results import tables
from rovedist.results.hindcast import Hindcast, record_of
from rovedist.results.validation import AnimalCheck, Validation, refits_of
from rovedist.store.files import write_csv
from rovedist.store.run import Run


def write_refits(run: Run, folder: Path) -> None:
    """Write the two tables that need no more of a validation than its refits."""
    refits = cast(Validation, refits_of(run))
    write_csv(folder / "held-out.csv", *tables.held_out(refits))
    write_csv(folder / "between-animals.csv", *tables.between_animals(refits))


def _held_out_row(check: AnimalCheck) -> list[str]:
    rivals = [it for it in (check.resource_only, check.fixed_centre) if it is not None]
    gain = check.memory - max(rivals) if check.memory is not None and rivals else None
    scores = [check.memory, check.resource_only, check.fixed_centre, gain]
    per_step = ["" if score is None else f"{score / check.n_steps:.3f}" for score in scores]
    notes = ["refit NOT converged"] * (not check.converged)
    notes += ["own fit NOT converged"] * (not check.own.converged)
    return [check.animal, f"{check.n_steps:,}", *per_step, ", ".join(notes)]


def held_out_table(validation: Validation) -> list[list[str]]:
    """Each animal's held-out log-likelihood per step, and memory's gain over the better rival."""
    header = ["Animal", "Steps", "Memory", "Resource-only", "Fixed centre", "Gain", ""]
    return [header, *map(_held_out_row, validation.animals)]


def jackknife_table(validation: Validation) -> list[list[str]]:
    """The pooled estimates with the jackknife's intervals."""
    rows = [[name, *rounded(it), note(it)] for name, it in validation.between_animals.items()]
    return [["Parameter", "Estimate", "95% interval", ""], *rows]


def hindcast_records(validation: Validation) -> list[str]:
    """A sentence on each kind of forecast that was tested."""
    found = validation.hindcast or Hindcast()
    kinds = [True] * bool(found.releases) + [False] * bool(found.later)
    return [record_of(found, released)[0] for released in kinds]


def validation_text(validation: Validation) -> str:
    """What the command prints."""
    records = [wrapped([line]) for line in hindcast_records(validation)]
    if len(validation.animals) == 1:
        lone = "With one animal none can be left out. The report has the calibration of its steps."
        return "\n\n".join([lone, *records])
    others = "all the others"
    if validation.folds < len(validation.animals):
        others = f"the animals in the other {validation.folds - 1} of {validation.folds} folds"
    heading = (
        f"Log-likelihood per step of each animal, under the fit to {others}. A gain is no "
        "evidence of memory unless the fit's test supports it."
    )
    parts = [wrapped([heading]), aligned(held_out_table(validation))]
    if validation.between_animals:
        parts.append("Pooled estimates, with the jackknife's intervals from those refits:")
        parts.append(aligned(jackknife_table(validation)))
    return "\n\n".join(parts + records)
