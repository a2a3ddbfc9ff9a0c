"""The study's own animals, moved by the fitted models, and the patterns that emerge."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from rovedist.cluster.pool import Pool
from rovedist.model.grid import Ints, Track
from rovedist.model.likelihood import needs_centre
from rovedist.model.parameters import Parameters
from rovedist.progress import Progress
from rovedist.results.patterns import start_of
from rovedist.results.simulation import OBSERVED, cells_of
from rovedist.simulation.patterns import patterns_of
from rovedist.simulation.pipeline import Plan, Start, by_layer, simulate_plan
from rovedist.simulation.terrain import Terrain
from rovedist.store import simulations
from rovedist.store.run import Run


def _cells(terrain: Terrain, cells: Ints) -> NDArray[np.int32]:
    return cells.astype(np.int32)


def _start(model: str, animal: int, track: Track, has_centre: bool) -> Start:
    history = np.array([track.rows, track.cols])[:, : start_of(track) + 1]
    steps, centre = len(track.rows) - history.shape[1], track.centre if has_centre else (0.0, 0.0)
    return Start(history, steps, (*model.encode(), animal), centre=centre)


def simulate_animals(
    run: Run,
    models: Mapping[str, Parameters],
    replicates: int,
    seed: int,
    pool: Pool,
    progress: Progress,
) -> None:
    """Store a new set of simulations, with its patterns."""
    study, name = run.study, simulations.prepare(run, list(models), replicates)
    tracks, cell, interval = study.tracks, study.grid.cell, study.interval
    patterns = {OBSERVED: patterns_of(tracks, cells_of(run, OBSERVED), cell, interval)}
    edge_share, unseen = {}, set()
    for model, parameters in models.items():
        has_centre, stored = (
            needs_centre(study.model, parameters),
            simulations.Tracks(run, name, model),
        )
        starts = [_start(model, animal, track, has_centre) for animal, track in enumerate(tracks)]
        plan = Plan(study.grid, study.sources, starts, parameters, replicates, seed, _cells)
        reached = []
        for animal, found in simulate_plan(run, plan, pool, run.folder, "simulation", progress):
            stored.write(animal, np.concatenate(found.summaries, axis=1))
            reached += found.reached_end
            unseen |= found.unseen
        edge_share[model] = sum(reached) / len(reached)
        patterns[model] = patterns_of(tracks, cells_of(run, model, name=name), cell, interval, seed)
    simulations.complete(
        run,
        name,
        runs=replicates,
        seed=seed,
        start=[start_of(track) for track in tracks],
        patterns={model: found.to_json() for model, found in patterns.items()},
        edge_share=edge_share,
        unseen=by_layer(unseen),
    )
