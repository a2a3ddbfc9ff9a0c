"""Which figures a run's contents allow, and their files."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

from matplotlib.figure import Figure

from rovedist.inference.reduced import FULL
from rovedist.model.grid import Ints
from rovedist.report.figures.diagnostics import diagnostics_figure
from rovedist.report.figures.fit import convergence_figure, estimates_figure
from rovedist.report.figures.hindcast import hindcast_figure
from rovedist.report.figures.maps import memory_figure, tracks_figure
from rovedist.report.figures.patterns import displacement_figure, revisits_figure, steps_figure
from rovedist.report.figures.responses import responses_figure
from rovedist.report.figures.states import states_figure
from rovedist.report.figures.style import save, styled
from rovedist.report.figures.validation import calibration_figure, forest_figure
from rovedist.report.maps import Blocks
from rovedist.results.contents import Contents
from rovedist.results.simulation import OBSERVED, cells_of
from rovedist.store import optimum
from rovedist.store.run import model_path
from rovedist.store.swarms import SwarmLog

FIGURES = (
    *("estimates", "responses", "tracks", "displacement", "steps", "revisits", "memory"),
    *("animals", "calibration", "convergence", "diagnostics", "states", "hindcast"),
)
Draw = Callable[[], Figure | None]


def figures_of(contents: Contents, preference: Callable[[], Blocks | None]) -> dict[str, Draw]:
    """How to draw each figure that the run holds enough for, by name."""
    run, fits, simulation, validation = (
        contents.run,
        contents.fits,
        contents.simulation,
        contents.validation,
    )
    study, generations = run.study, SwarmLog(run, FULL)

    @cache
    def first() -> dict[str, list[Ints]]:
        models = [OBSERVED, *(simulation.models if simulation else [])]
        return {model: list(cells_of(run, model, replicates=1)) for model in models}

    def memory() -> Figure | None:
        maps, times = optimum.read_memory(run, contents.followed), range(optimum.SNAPSHOTS)
        snapshots = [{block: both[0, time] for block, both in maps.items()} for time in times]
        return memory_figure(study, contents.followed, snapshots) if maps else None

    def convergence() -> Figure:
        refinement = run.notes(model_path(FULL)).get("refinement", [])
        best = run.finished_fit().loglik if contents.result else None
        later = run.notes("study").get("chosen_burn_in", {}).get("loglik")
        return convergence_figure(generations.generations(), refinement, best, later)

    remembers = "memory" in fits and not (contents.result and contents.result.unsupported)
    found: dict[str, Draw] = {"tracks": lambda: tracks_figure(study, first(), preference())}
    if fits:
        found["estimates"] = partial(estimates_figure, fits)
        found["responses"] = partial(responses_figure, study, fits, remembers)
    if simulation:
        found["displacement"] = lambda: displacement_figure(study, simulation.patterns, first())
        found["steps"] = partial(steps_figure, simulation.patterns, study.grid.cell)
        found["revisits"] = partial(revisits_figure, simulation.patterns, study.interval)
    if contents.diagnostics:
        found["diagnostics"] = partial(
            diagnostics_figure, contents.diagnostics, next(iter(fits)), study.interval
        )
    if contents.has_memory_maps and remembers:
        found["memory"] = memory
    if states := optimum.read_states(run):
        found["states"] = partial(states_figure, study, states, contents.followed)
    if validation:
        found["animals"] = partial(forest_figure, validation, run.finished_fit(), next(iter(fits)))
        found["calibration"] = partial(calibration_figure, validation.calibration)
    if validation and validation.hindcast:
        found["hindcast"] = partial(hindcast_figure, validation.hindcast)
    if len(generations):
        found["convergence"] = convergence
    return found


def write_figures(contents: Contents, preference: Blocks | None, folder: Path) -> dict[str, bytes]:
    """Save each figure as PNG and PDF, and return the PNGs."""
    images = {}
    with styled():
        for name, draw in figures_of(contents, lambda: preference).items():
            if figure := draw():
                save(figure, folder, name)
                images[name] = (folder / f"{name}.png").read_bytes()
    return images
