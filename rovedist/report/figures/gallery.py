"""Which figures a run's contents allow, and what each is drawn from."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

from rovedist.model.grid import Blocks, Ints
from rovedist.report.figures.drawing import Drawing
from rovedist.report.figures.view import backdrop_of
from rovedist.results.contents import Contents
from rovedist.results.simulation import OBSERVED, cells_of
from rovedist.store import optimum
from rovedist.store.groups import FIT
from rovedist.store.swarms import read_swarm
from rovedist.study.layers.landscape import layer_transforms
from rovedist.study.study import Study

FIGURES = (
    *("estimates", "responses", "tracks", "displacement", "steps", "revisits", "memory"),
    *("animals", "calibration", "convergence", "diagnostics", "states", "hindcast"),
)


def _units(study: Study) -> dict[str, str]:
    return {
        it.source.layer: "degrees" if it.slope else "share"
        for it in layer_transforms(study.sources)
        if it.log is None and (it.slope or it.classes)
    }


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
    study, generations = replace(run.study, blocks={}, series=()), read_swarm(run)

    @cache
    def first() -> dict[str, list[Ints]]:
        models = [OBSERVED, *(simulation.models if simulation else [])]
        return {model: list(cells_of(run, model, replicates=1)) for model in models}

    def tracks() -> Drawing:
        return Drawing(
            "maps.tracks_figure", (study, first(), backdrop_of(study, first(), preference()))
        )

    def memory() -> Drawing:
        [maps], times = optimum.read_memories(run, [contents.followed]), range(optimum.SNAPSHOTS)
        snapshots = [{block: both[0, time] for block, both in maps.items()} for time in times]
        return Drawing("maps.memory_figure", (study, contents.followed, snapshots))

    def convergence() -> Drawing:
        refinement = run.attributes(FIT).get("refinement", [])
        best = run.finished_fit().loglik if contents.result else None
        return Drawing("fit.convergence_figure", (generations, refinement, best))

    def given(function: str, *arguments: Any) -> Callable[[], Drawing]:
        return lambda: Drawing(function, arguments)

    remembers = "memory" in fits and not (contents.result and contents.result.unsupported)
    found: dict[str, Callable[[], Drawing]] = {"tracks": tracks}
    if fits:
        found["estimates"] = given("fit.estimates_figure", fits)
        found["responses"] = given(
            "responses.responses_figure", study, fits, remembers, _units(study)
        )
    if simulation:
        patterns = simulation.patterns
        found["displacement"] = lambda: Drawing(
            "patterns.displacement_figure", (study, patterns, first())
        )
        found["steps"] = given("patterns.steps_figure", patterns, study.grid.cell)
        found["revisits"] = given("patterns.revisits_figure", patterns, study.interval)
    if contents.diagnostics:
        found["diagnostics"] = given(
            "diagnostics.diagnostics_figure", contents.diagnostics, next(iter(fits)), study.interval
        )
    if contents.has_memory_maps and remembers:
        found["memory"] = memory
    if states := optimum.read_states(run):
        found["states"] = given("states.states_figure", study, states, contents.followed)
    if validation:
        found["animals"] = given(
            "validation.forest_figure", validation, run.finished_fit(), next(iter(fits))
        )
        found["calibration"] = given("validation.calibration_figure", validation.calibration)
    if validation and validation.hindcast:
        found["hindcast"] = given("hindcast.hindcast_figure", validation.hindcast)
    if generations:
        found["convergence"] = convergence
    return found
