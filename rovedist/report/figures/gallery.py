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
    *("animal-effects", "used-habitat"),
)


def _units(study: Study) -> dict[str, str]:
    """The units of the layers that were turned into slopes or shares of classes."""
    return {
        it.source.layer: "degrees" if it.slope else "share"
        for it in layer_transforms(study.sources)
        if it.slope or it.classes
    }


def _own_values(contents: Contents) -> list[dict[str, float]]:
    """Each animal's parameters: under random effects, or else fitted alone by `validate`."""
    if contents.result and contents.result.population.spreads:
        each = contents.result.population.animals()
        return [{name: it.estimate for name, it in own.items()} for own in each]
    alone = [it.own for it in contents.validation.animals] if contents.validation else []
    return [it.values if it.converged else {} for it in alone]


def figures_of(
    contents: Contents, preference: Callable[[], Blocks | None]
) -> dict[str, Callable[[], Drawing]]:
    """The figures that the run has the results for: by name, a function that gives its Drawing.

    `preference` gives the map of habitat preference, and is called only for the figure of tracks.
    """
    run, fits = contents.run, contents.fits
    simulation, validation = contents.simulation, contents.validation
    study, generations = replace(run.study, blocks={}, series=()), read_swarm(run)

    @cache
    def first_replicates() -> dict[str, list[Ints]]:
        models = [OBSERVED, *(simulation.models if simulation else [])]
        return {model: list(cells_of(run, model, replicates=1)) for model in models}

    def tracks() -> Drawing:
        cells = first_replicates()
        return Drawing(
            "maps.tracks_figure", (study, cells, backdrop_of(study, cells, preference()))
        )

    def memory() -> Drawing:
        animal, times = contents.shown_animal, range(optimum.SNAPSHOTS)
        [maps] = optimum.read_memories(run, [animal])
        snapshots = [{block: both[0, time] for block, both in maps.items()} for time in times]
        return Drawing("maps.memory_figure", (study, animal, snapshots))

    def convergence() -> Drawing:
        refinement = run.attributes(FIT).get("refinement", [])
        best = run.finished_fit().loglik if contents.result else None
        return Drawing("fit.convergence_figure", (generations, refinement, best))

    def drawing_of(function: str, *arguments: Any) -> Callable[[], Drawing]:
        return lambda: Drawing(function, arguments)

    remembers = "memory" in fits and not (contents.result and contents.result.unsupported)
    found: dict[str, Callable[[], Drawing]] = {"tracks": tracks}
    if fits:
        found["estimates"] = drawing_of("fit.estimates_figure", fits)
        found["responses"] = drawing_of(
            "responses.responses_figure",
            study,
            fits,
            remembers,
            _units(study),
            _own_values(contents),
        )
    if simulation:
        patterns = simulation.patterns
        found["displacement"] = lambda: Drawing(
            "patterns.displacement_figure", (study, patterns, first_replicates())
        )
        found["steps"] = drawing_of("patterns.steps_figure", patterns, study.grid.cell)
        found["revisits"] = drawing_of("patterns.revisits_figure", patterns, study.interval)
    if contents.diagnostics:
        found["diagnostics"] = drawing_of(
            "diagnostics.diagnostics_figure", contents.diagnostics, next(iter(fits)), study.interval
        )
        if habitat := contents.diagnostics.habitat:
            found["used-habitat"] = drawing_of(
                "used_habitat.used_habitat_figure", habitat, study, next(iter(fits))
            )
    if contents.has_memory_maps and remembers:
        found["memory"] = memory
    if states := optimum.read_states(run):
        found["states"] = drawing_of("states.states_figure", study, states, contents.shown_animal)
    if (result := contents.result) and result.population.spreads and result.fit.converged:
        names = [track.animal for track in study.tracks]
        found["animal-effects"] = drawing_of(
            "validation.effects_figure", result.population, names, next(iter(fits))
        )
    if result and validation:
        found["animals"] = drawing_of(
            "validation.forest_figure",
            validation,
            result.fit.estimates,
            result.pooled,
            next(iter(fits)),
        )
        found["calibration"] = drawing_of("validation.calibration_figure", validation.calibration)
    if validation and validation.hindcast:
        found["hindcast"] = drawing_of("hindcast.hindcast_figure", validation.hindcast)
    if generations:
        found["convergence"] = convergence
    return found
