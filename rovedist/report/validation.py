"""What `validate` found, as text and as files."""

from pathlib import Path

from rovedist.report.numbers import note, rounded
from rovedist.report.text import aligned
from rovedist.results import tables
from rovedist.results.validation import AnimalCheck, Validation
from rovedist.store.files import write_csv

VALIDATION_FILES = {
    "held-out.csv": tables.held_out,
    "by-animal.csv": tables.by_animal,
    "between-animals.csv": tables.between_animals,
}


def held_out_row(check: AnimalCheck) -> list[str]:
    scores = [check.memory, check.resource_only]
    if check.memory is not None and check.resource_only is not None:
        scores.append(check.memory - check.resource_only)
    per_step = ["" if score is None else f"{score / check.n_steps:.3f}" for score in scores]
    notes = ["refit NOT converged"] * (not check.converged)
    notes += ["own fit NOT converged"] * (not check.own.converged)
    return [check.animal, f"{check.n_steps:,}", *[*per_step, ""][:3], ", ".join(notes)]


def validation_text(validation: Validation) -> str:
    if len(validation.animals) == 1:
        return "With one animal none can be left out. The report has the calibration of its steps."
    header = ["Animal", "Steps", "Memory", "Resource-only", "Gain", ""]
    parts = [
        "Log-likelihood per step of each animal, under the fit to all the others:",
        aligned([header, *map(held_out_row, validation.animals)]),
    ]
    if between := validation.between_animals:
        rows = [[name, *rounded(found), note(found)] for name, found in between.items()]
        parts.append("Pooled estimates, with intervals that count animals, not steps:")
        parts.append(aligned([["Parameter", "Estimate", "95% interval", ""], *rows]))
    return "\n\n".join(parts)


def write_validation(validation: Validation, folder: Path) -> None:
    for name, table in VALIDATION_FILES.items():
        write_csv(folder / name, *table(validation))
