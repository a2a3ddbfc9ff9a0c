"""Let the fitted models move the study's animals, and compare what emerges with the data."""

from pathlib import Path

from rovedist.cluster.compute import Compute
from rovedist.cluster.pool import Pool
from rovedist.commands.publish import publish
from rovedist.errors import InputError
from rovedist.fitting.evaluator import Evaluator, evaluator_for
from rovedist.fitting.reduced_models import fit_reduced, improve_full
from rovedist.inference.reduced import NO_MEMORY
from rovedist.model.parameters import Parameters
from rovedist.progress import Progress
from rovedist.report.simulation import write_simulation
from rovedist.results.simulation import Simulation, simulation_of
from rovedist.simulation.study_animals import simulate_animals
from rovedist.store.run import Run, hold
from rovedist.study.layers.unchanged import check_unchanged
from rovedist.study.models import spaces_of

MOST_FIXES = 300_000_000
"""Simulated fixes of one model: 30 replicates of the largest study."""
MOST_FIXES_OF_AN_ANIMAL = 30_000_000
"""An animal's replicates are in memory together."""


def _check(run: Run, runs: int) -> None:
    lengths = [len(track.rows) for track in run.study.tracks]
    most = min(MOST_FIXES // sum(lengths), MOST_FIXES_OF_AN_ANIMAL // max(lengths))
    if not 1 <= runs <= most:
        raise InputError(f"--runs must be between 1 and {most:,} for this study, not {runs:,}.")


def _models(evaluator: Evaluator, progress: Progress) -> dict[str, Parameters]:
    """The models to simulate, with the resource-only one fitted if need be."""
    run = evaluator.run
    if NO_MEMORY not in spaces_of(run.study):
        full = run.finished_fit().parameters
        fits = {"memory" if full.reference_learning else "resource_only": run.finished_fit()}
    else:
        fit_reduced(evaluator, [NO_MEMORY], run.seed, progress)
        improve_full(evaluator, progress)
        found = {"memory": run.fit(), "resource_only": run.fit(NO_MEMORY)}
        fits = {model: fit for model, fit in found.items() if fit}
    for model in (model for model, fit in fits.items() if not fit.converged):
        progress.say(f"The {model} fit did NOT converge: do not publish its simulations.")
    return {model: fit.parameters for model, fit in fits.items()}


def simulate(
    run: Path | str,
    runs: int = 30,
    seed: int | None = None,
    compute: Compute | Pool | None = None,
    progress: Progress | None = None,
) -> Simulation:
    """Simulate each animal `runs` times under the memory model and the resource-only model.

    A replicate starts at the animal's first fix, or after its observed burn-in, and is as long as
    its track. The draws depend on `seed` (the fit's, unless given) but not on where they are made.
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
            with evaluator_for(held, "simulate", compute, progress) as evaluator:
                models = _models(evaluator, progress)
                simulate_animals(held, models, runs, seed, evaluator.pool, progress)
            found = simulation_of(held)
        assert found is not None
        write_simulation(held, found)
        publish(held)
        return found
