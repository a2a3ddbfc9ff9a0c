"""Which figures a run's contents allow, and what each is drawn from."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

from matplotlib.figure import Figure

from rovedist.inference.reduced import FULL
from rovedist.model.grid import Ints
from rovedist.report.figures.diagnostics import diagnostics_figure
from rovedist.report.figures.fit import convergence_figure, estimates_figure
from rovedist.report.figures.hindcast import hindcast_figure
from rovedist.report.figures.maps import backdrop_of, memory_figure, tracks_figure
from rovedist.report.figures.patterns import displacement_figure, revisits_figure, steps_figure
from rovedist.report.figures.responses import responses_figure
from rovedist.report.figures.states import states_figure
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
Drawing = Callable[[], Figure | None]
"""A `partial` of a figure's function, whose arguments are plain values and all that it shows."""


def figures_of(
    contents: Contents, preference: Callable[[], Blocks | None]
) -> dict[str, Callable[[], Drawing]]:
    """For each figure that the run holds enough for, by name, how to read what it shows."""
    run, fits, simulation, validation = (
        contents.run,
        contents.fits,
        contents.simulation,
        contents.validation,
    )
    study, generations = replace(run.study, blocks={}, series=()), SwarmLog(run, FULL)

    @cache
    def first() -> dict[str, list[Ints]]:
        models = [OBSERVED, *(simulation.models if simulation else [])]
        return {model: list(cells_of(run, model, replicates=1)) for model in models}

    def tracks() -> Drawing:
        return partial(tracks_figure, study, first(), backdrop_of(study, first(), preference()))

    def memory() -> Drawing:
        maps, times = optimum.read_memory(run, contents.followed), range(optimum.SNAPSHOTS)
        snapshots = [{block: both[0, time] for block, both in maps.items()} for time in times]
        return partial(memory_figure, study, contents.followed, snapshots)

    def convergence() -> Drawing:
        refinement = run.notes(model_path(FULL)).get("refinement", [])
        best = run.finished_fit().loglik if contents.result else None
        later = run.notes("study").get("chosen_burn_in", {}).get("loglik")
        return partial(convergence_figure, generations.generations(), refinement, best, later)

    def given(figure: Callable[..., Figure | None], *arguments: Any) -> Callable[[], Drawing]:
        return lambda: partial(figure, *arguments)

    remembers = "memory" in fits and not (contents.result and contents.result.unsupported)
    found: dict[str, Callable[[], Drawing]] = {"tracks": tracks}
    if fits:
        found["estimates"] = given(estimates_figure, fits)
        found["responses"] = given(responses_figure, study, fits, remembers)
    if simulation:
        patterns = simulation.patterns
        found["displacement"] = lambda: partial(displacement_figure, study, patterns, first())
        found["steps"] = given(steps_figure, patterns, study.grid.cell)
        found["revisits"] = given(revisits_figure, patterns, study.interval)
    if contents.diagnostics:
        found["diagnostics"] = given(
            diagnostics_figure, contents.diagnostics, next(iter(fits)), study.interval
        )
    if contents.has_memory_maps and remembers:
        found["memory"] = memory
    if states := optimum.read_states(run):
        found["states"] = given(states_figure, study, states, contents.followed)
    if validation:
        found["animals"] = given(forest_figure, validation, run.finished_fit(), next(iter(fits)))
        found["calibration"] = given(calibration_figure, validation.calibration)
    if validation and validation.hindcast:
        found["hindcast"] = given(hindcast_figure, validation.hindcast)
    if len(generations):
        found["convergence"] = convergence
    return found
