"""Let the fitted models move the study's animals, and compare what emerges with the data."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from rovedist.analysis.compare import fit_reduced, improve_full
from rovedist.analysis.comparison import comparison_of
from rovedist.analysis.engine import Engine, engine_for
from rovedist.analysis.fit import publish
from rovedist.analysis.models import spaces_of
from rovedist.analysis.patterns import patterns_of, start_of
from rovedist.analysis.replicas import Replicas, replicate
from rovedist.analysis.simulation import OBSERVED, Simulation, cells_of, simulation_of
from rovedist.cluster.compute import Compute
from rovedist.cluster.pool import Pool
from rovedist.errors import InputError
from rovedist.inference.reduced import NO_MEMORY
from rovedist.model.grid import Ints
from rovedist.model.parameters import Parameters
from rovedist.progress import Progress
from rovedist.report.comparison import write_comparison
from rovedist.report.simulated import write_simulation
from rovedist.store import simulations
from rovedist.store.run import Run, hold
from rovedist.study.release import check_unchanged

MOST_FIXES = 300_000_000
"""Simulated fixes of one model: 30 runs of the largest study."""
MOST_FIXES_OF_AN_ANIMAL = 30_000_000
"""An animal's runs are in memory together."""
TASK_STEPS = 2_000, 20_000
"""The fewest steps that are worth a task, and the most that let workers end together."""


def _check(run: Run, runs: int) -> None:
    lengths = [len(track.rows) for track in run.study.tracks]
    most = min(MOST_FIXES // sum(lengths), MOST_FIXES_OF_AN_ANIMAL // max(lengths))
    if not 1 <= runs <= most:
        raise InputError(f"--runs must be between 1 and {most:,} for this study, not {runs:,}.")


def _models(engine: Engine, progress: Progress) -> dict[str, Parameters]:
    """The models to simulate, with the resource-only one fitted if need be."""
    run = engine.run
    if NO_MEMORY not in spaces_of(run.study):
        full = run.finished_fit().parameters
        fits = {"memory" if full.reference_learning else "resource_only": run.finished_fit()}
    else:
        fit_reduced(engine, [NO_MEMORY], run.seed, progress)
        improve_full(engine, progress)
        if (run.folder / "comparison.csv").exists():
            write_comparison(comparison_of(run), run.folder / "comparison.csv")
        found = {"memory": run.fit(), "resource_only": run.fit(NO_MEMORY)}
        fits = {model: fit for model, fit in found.items() if fit}
    for model in (model for model, fit in fits.items() if not fit.converged):
        progress.say(f"The {model} fit did NOT converge: do not publish its simulations.")
    return {model: fit.parameters for model, fit in fits.items()}


def _jobs(engine: Engine, models: dict[str, Parameters], runs: int, seed: int) -> list[Replicas]:
    """Longest animals first, and each one's runs together, so that few are ever half done."""
    lengths = [len(track.rows) for track in engine.run.study.tracks]
    steps = int(np.clip(runs * sum(lengths) / (4 * engine.pool.cores()), *TASK_STEPS))
    jobs = []
    for model, parameters in models.items():
        for animal in sorted(range(len(lengths)), key=lambda animal: -lengths[animal]):
            size = max(steps // lengths[animal], 1)
            jobs += [
                Replicas(engine.address, model, parameters, animal, part, seed)
                for part in (range(runs)[first : first + size] for first in range(0, runs, size))
            ]
    return jobs


def _draw(engine: Engine, runs: int, seed: int, progress: Progress) -> None:
    run, models = engine.run, _models(engine, progress)
    tracks, cell, interval = run.study.tracks, run.study.grid.cell, run.study.interval
    patterns = {OBSERVED: patterns_of(tracks, cells_of(run, OBSERVED), cell, interval)}
    name = simulations.prepare(run, list(models), runs)
    stored = {model: simulations.Tracks(run, name, model) for model in models}
    jobs, ended = _jobs(engine, models, runs, seed), dict.fromkeys(models, 0)
    waiting: dict[tuple[str, int], dict[int, Ints]] = defaultdict(dict)
    unseen: dict[str, set[float]] = defaultdict(set)
    progress.update("simulating", 0, len(jobs))
    for done, (index, (cells, count, met)) in enumerate(
        engine.pool.map("simulation", replicate, jobs), 1
    ):
        job = jobs[index]
        ended[job.model] += count
        for layer, codes in met.items():
            unseen[layer] |= codes
        parts = waiting[job.model, job.animal]
        parts[job.runs.start] = cells.astype(np.int64)
        if sum(part.shape[1] for part in parts.values()) == runs:
            whole = np.concatenate([parts.pop(first) for first in sorted(parts)], axis=1)
            stored[job.model].write(job.animal, whole)
        progress.update("simulating", done, len(jobs))
    for model in models:
        patterns[model] = patterns_of(tracks, cells_of(run, model, name=name), cell, interval, seed)
    simulations.complete(
        run,
        name,
        runs=runs,
        seed=seed,
        start=[start_of(track) for track in tracks],
        patterns={model: found.to_json() for model, found in patterns.items()},
        edge_share={model: count / (runs * len(tracks)) for model, count in ended.items()},
        unseen={layer: sorted(codes) for layer, codes in sorted(unseen.items())},
    )


def simulate(
    run: Path | str,
    runs: int = 30,
    seed: int | None = None,
    compute: Compute | Pool | None = None,
    progress: Progress | None = None,
) -> Simulation:
    """Simulate each animal `runs` times under the memory model and the resource-only model.

    A run starts at the animal's first fix, or after its observed burn-in, and is as long as its
    track. The draws depend on `seed` (the fit's, unless given) but not on where they are made.
    Writes `patterns.json`, a CSV file of tracks per model, and the report.
    """
    progress = progress or Progress()
    with hold(run) as held:
        held.finished_fit()
        _check(held, runs)
        seed = held.seed if seed is None else seed
        found = simulation_of(held)
        if found is None or (found.runs, found.seed) != (runs, seed):
            check_unchanged(held.study, (), "fit again with the layer as it is now")
            with engine_for(held, "simulate", compute, progress) as engine:
                _draw(engine, runs, seed, progress)
            found = simulation_of(held)
        assert found is not None
        write_simulation(held, found)
        publish(held)
        return found
