"""The study's own animals, moved by the fitted models, and the patterns that emerge."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray

from rovedist.fitting.work import Attributes, Work
from rovedist.inference.draws import Draws
from rovedist.inference.population import Population
from rovedist.inference.reduced import FULL
from rovedist.model.conditions import Conditions
from rovedist.model.grid import MISSING, Ints, Track
from rovedist.model.likelihood import needs_centre
from rovedist.model.parameters import Parameters
from rovedist.results.patterns import Patterns, start_of
from rovedist.results.population import population_of
from rovedist.results.simulation import OBSERVED, cells_of
from rovedist.simulation.patterns import patterns_of
from rovedist.simulation.pipeline import (
    Layers,
    Plan,
    Start,
    by_layer,
    remembered_since,
    simulate_plan,
)
from rovedist.simulation.terrain import Terrain
from rovedist.store.run import Run
from rovedist.store.simulated_tracks import SimulatedTracks
from rovedist.study.layers.unchanged import check_unchanged
from rovedist.study.models import compared_models
from rovedist.study.study import Study

SET = "a"
"""The subgroup that holds the models' tracks, which the attribute `set` names."""


def check_layers(work: Work) -> Attributes:
    """Animals may roam on the layers' files only if those still hold what the fit read."""
    changed = check_unchanged(work.run.study, (), "fit again with the layer as it is now")
    return {"changed_blocks": changed}


def _cells(terrain: Terrain, cells: Ints, conditions: Sequence[Conditions]) -> NDArray[np.int32]:
    return cells.astype(np.int32)


def _starts(model: str, animal: int, study: Study, draws: Sequence[Parameters]) -> dict[int, Start]:
    """By scheduled time: the end of the burn-in, and the animal's first fix after each long gap."""
    track, starts = study.tracks[animal], dict[int, Start]()
    centre = track.centre if needs_centre(study.model, draws[0]) else (0.0, 0.0)
    for first, last in track.bursts(study.interval):
        if last >= start_of(track):
            time = max(first, start_of(track))
            key = (*model.encode(), animal, first) if starts else (*model.encode(), animal)
            since = remembered_since(study, time, draws)
            starts[time] = Start(
                np.array([track.rows, track.cols])[:, since : time + 1],
                last - time,
                key,
                centre,
                track.conditions[since : last + 1],
                draws=draws,
            )
    return starts


def _joined(track: Track, parts: Mapping[int, NDArray[np.int32]]) -> Ints:
    """The parts on the track's schedule, with no fixes in its long gaps."""
    first = start_of(track)
    cells = np.full((2, parts[first].shape[1], len(track.rows) - first), MISSING)
    for time, part in parts.items():
        cells[..., time - first :][..., : part.shape[-1]] = part
    return cells


def _simulate_model(
    work: Work, model: str, population: Population, stored: SimulatedTracks
) -> tuple[float, set[tuple[str, float]]]:
    """Write a model's tracks, each that of a new animal of its population.

    Returns the share that met the end of the data, and the unseen classes that they came near.
    """
    run, study, replicates, seed = (
        work.run,
        work.run.study,
        work.options["runs"],
        work.options["seed"],
    )
    draws = Draws.at_estimates(population, replicates)
    own = [
        _starts(model, animal, study, draws.new_animals([seed, animal]))
        for animal in range(len(study.tracks))
    ]
    places = [(animal, time) for animal, starts in enumerate(own) for time in starts]
    starts = [own[animal][time] for animal, time in places]
    plan = Plan(Layers.of_study(run), starts, population.fit.parameters, replicates, seed, _cells)
    reached, unseen = list[bool](), set[tuple[str, float]]()
    parts = defaultdict[int, dict[int, NDArray[np.int32]]](dict)
    for index, found in simulate_plan(run, plan, work.evaluator.pool, "simulation", work.progress):
        animal, time = places[index]
        parts[animal][time] = np.concatenate(found.summaries, axis=1)
        if len(parts[animal]) == len(own[animal]):
            stored.write(animal, _joined(study.tracks[animal], parts.pop(animal)))
        reached += found.reached_end
        unseen |= found.unseen
    stored.flush()
    return sum(reached) / len(reached), unseen


def _population(run: Run, model: str) -> Population:
    """The rivals are pooled."""
    fit = run.fit(model)
    assert fit is not None
    return population_of(run) if model == FULL else Population.alike(fit, len(run.study.tracks))


def simulate_animals(work: Work) -> Attributes:
    """Simulate each animal under each compared model, and measure the patterns.

    The options are the number of `runs` and their `seed`.
    """
    study, runs, seed = work.run.study, work.options["runs"], work.options["seed"]
    starts, group = [start_of(track) for track in study.tracks], work.group.create_group(SET)
    edge_share, unseen = {}, set[tuple[str, float]]()

    def measure(cells: Iterator[Ints]) -> Patterns:
        return patterns_of(study.tracks, cells, study.grid.cell, study.interval, seed)

    with ThreadPoolExecutor(1) as beside:  # so that workers go on with the next model meanwhile
        patterns = {OBSERVED: beside.submit(measure, cells_of(work.run, OBSERVED))}
        for name, model in compared_models(study).items():
            population = _population(work.run, model)
            if not population.fit.converged:
                work.progress.say(
                    f"The {name} fit did NOT converge: do not publish its simulations."
                )
            stored = SimulatedTracks.create(study, group.create_group(name), runs)
            edge_share[name], classes = _simulate_model(work, name, population, stored)
            unseen |= classes
            patterns[name] = beside.submit(measure, stored.read(starts))
    return {
        "set": SET,
        "runs": runs,
        "seed": seed,
        "start": starts,
        "patterns": {name: found.result().to_json() for name, found in patterns.items()},
        "edge_share": edge_share,
        "unseen": by_layer(unseen),
    }
