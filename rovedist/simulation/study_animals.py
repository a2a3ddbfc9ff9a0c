"""The study's own animals, moved by the fitted models, and the patterns that emerge."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray

from rovedist.cluster.pool import Pool
from rovedist.inference.animal_draws import Draws
from rovedist.inference.derived import halving
from rovedist.model.conditions import Conditions
from rovedist.model.grid import MISSING, Ints, Track
from rovedist.model.likelihood import needs_centre
from rovedist.model.parameters import Parameters
from rovedist.progress import Progress
from rovedist.results.patterns import Patterns, start_of
from rovedist.results.simulation import OBSERVED, cells_of
from rovedist.simulation.patterns import patterns_of
from rovedist.simulation.pipeline import Plan, Start, by_layer, simulate_plan
from rovedist.simulation.terrain import Terrain
from rovedist.store import simulations
from rovedist.store.populations import population_of
from rovedist.store.run import Run
from rovedist.study.study import Study

FORGOTTEN = 30
"""Half-lives after which a fix no longer counts in the memory that an animal starts with."""


def _cells(terrain: Terrain, cells: Ints, conditions: Sequence[Conditions]) -> NDArray[np.int32]:
    return cells.astype(np.int32)


def _starts(
    model: str, animal: int, study: Study, parameters: Parameters, draws: Sequence[Parameters]
) -> dict[int, Start]:
    """By scheduled time: the end of the burn-in, and the animal's first fix after each long gap."""
    track, starts = study.tracks[animal], dict[int, Start]()
    centre = track.centre if needs_centre(study.model, parameters) else (0.0, 0.0)
    slowest = min(min(it.each("reference_decay")) for it in draws or [parameters])
    lasts = FORGOTTEN * halving(slowest) if parameters.reference_learning else 0
    for first, last in track.bursts(study.interval):
        if last >= start_of(track):
            time, key = (
                max(first, start_of(track)),
                (*model.encode(), animal, *[first] * bool(starts)),
            )
            since = int(max(time - max(lasts, study.model.turning), 0))
            history = np.array([track.rows, track.cols])[:, since : time + 1]
            starts[time] = Start(
                history,
                last - time,
                key,
                centre=centre,
                conditions=track.conditions[since : last + 1],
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


def simulate_animals(
    run: Run,
    models: Mapping[str, Parameters],
    replicates: int,
    seed: int,
    pool: Pool,
    progress: Progress,
) -> None:
    """Store a new set of simulations, with its patterns.

    With random effects, each replicate of the first model is a new animal of the population.
    """
    study, name = run.study, simulations.prepare(run, list(models), replicates)
    edge_share, unseen, population = {}, set(), population_of(run)

    def measure(model: str) -> Patterns:
        cells = cells_of(run, model, name=name)
        return patterns_of(study.tracks, cells, study.grid.cell, study.interval, seed)

    with ThreadPoolExecutor(1) as beside:  # so that workers go on with the next model meanwhile
        patterns = {OBSERVED: beside.submit(measure, OBSERVED)}
        for number, (model, parameters) in enumerate(models.items()):
            drawn = (
                Draws.at_estimates(population, replicates) if population and not number else None
            )
            own = [
                _starts(
                    model,
                    animal,
                    study,
                    parameters,
                    drawn.new_animals([seed, animal]) if drawn else (),
                )
                for animal in range(len(study.tracks))
            ]
            places = [(animal, time) for animal, starts in enumerate(own) for time in starts]
            starts = [own[animal][time] for animal, time in places]
            plan = Plan(study.grid, study.sources, starts, parameters, replicates, seed, _cells)
            reached, parts = [], defaultdict[int, dict[int, NDArray[np.int32]]](dict)
            stored = simulations.Tracks(run, name, model)
            for index, found in simulate_plan(run, plan, pool, run.folder, "simulation", progress):
                animal, time = places[index]
                parts[animal][time] = np.concatenate(found.summaries, axis=1)
                if len(parts[animal]) == len(own[animal]):
                    stored.write(animal, _joined(study.tracks[animal], parts.pop(animal)))
                reached += found.reached_end
                unseen |= found.unseen
            stored.flush()
            edge_share[model] = sum(reached) / len(reached)
            patterns[model] = beside.submit(measure, model)
    simulations.complete(
        run,
        name,
        runs=replicates,
        seed=seed,
        start=[start_of(track) for track in study.tracks],
        patterns={model: found.result().to_json() for model, found in patterns.items()},
        edge_share=edge_share,
        unseen=by_layer(unseen),
    )
