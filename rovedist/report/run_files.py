"""The files that show each of a run's results. Each function writes its own into a folder."""

from pathlib import Path

from rovedist.report.estimates import result_json
from rovedist.report.fixes import write_fixes
from rovedist.report.json_text import json_text
from rovedist.report.posterior import POSTERIOR_FILES as POSTERIOR_FILES
from rovedist.report.posterior import write_posterior
from rovedist.report.simulation import PATTERNS, TRACK_FILES, write_simulation
from rovedist.results import tables
from rovedist.results.comparison import comparison_of, fits_of
from rovedist.results.estimates import result_of
from rovedist.results.hindcast import hindcast_of
from rovedist.results.population import population_of
from rovedist.results.posterior import posterior_of
from rovedist.results.scale import scale_check_of
from rovedist.results.simulation import simulation_of
from rovedist.results.validation import validation_of
from rovedist.store.files import write_csv, write_text
from rovedist.store.run import Run
from rovedist.study.params import format_params

FIT_FILES = (
    "params.toml",
    "estimates.csv",
    "result.json",
    "model-estimates.csv",
    "regularised-fixes.csv",
    "responses.csv",
)
SIMULATION_FILES = (PATTERNS, *TRACK_FILES.values())
VALIDATION_TABLES = {
    "held-out.csv": tables.held_out,
    "by-animal.csv": tables.by_animal,
    "between-animals.csv": tables.between_animals,
}
HINDCAST_TABLES = {
    "hindcast.csv": tables.hindcast,
    "release-skill.csv": tables.release_skill,
    "later-fixes.csv": tables.later_fixes,
}


def write_fit(run: Run, folder: Path) -> None:
    result = result_of(run)
    assert result is not None
    params, estimates, record, models, fixes, responses = (folder / name for name in FIT_FILES)
    write_text(params, format_params(result.fit.parameters))
    write_csv(estimates, *tables.estimates(result))
    write_csv(responses, *tables.responses(result))
    write_text(record, json_text(result_json(result)))
    write_csv(models, *tables.model_estimates(fits_of(run)))
    if run.study.tracks[0].positions is not None:  # format 1 kept only the cells
        write_fixes(run.study.fixes, fixes)


def write_states(run: Run, folder: Path) -> None:
    if (states := tables.states(run)) is not None:
        write_fixes(states, folder / "states.csv")


def write_animal_effects(run: Run, folder: Path) -> None:
    write_csv(folder / "animal-effects.csv", *tables.animal_effects(population_of(run), run.study))


def write_comparison(run: Run, folder: Path) -> None:
    write_csv(folder / "comparison.csv", *tables.comparison(comparison_of(run)))


def write_simulations(run: Run, folder: Path) -> None:
    if simulation := simulation_of(run):
        write_simulation(run, simulation, folder)


def write_validation(run: Run, folder: Path) -> None:
    if validation := validation_of(run):
        for name, table in VALIDATION_TABLES.items():
            write_csv(folder / name, *table(validation))


def write_hindcast(run: Run, folder: Path) -> None:
    if hindcast := hindcast_of(run):
        for name, table in HINDCAST_TABLES.items():
            write_csv(folder / name, *table(hindcast))


def write_draws(run: Run, folder: Path) -> None:
    if posterior := posterior_of(run):
        write_posterior(posterior, tables.posterior(posterior, population_of(run)), folder)


def write_scale(run: Run, folder: Path) -> None:
    write_csv(folder / "scale.csv", *tables.scale(scale_check_of(run)))
