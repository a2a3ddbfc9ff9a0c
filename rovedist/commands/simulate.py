"""Let the fitted models move the study's animals, and compare what emerges with the data."""

from functools import partial
from pathlib import Path

from rovedist.cluster.compute import Compute
from rovedist.cluster.pool import Pool
from rovedist.cluster.start import Workers
from rovedist.commands.fit import complete_fit
from rovedist.commands.publish import publish
from rovedist.errors import InputError
from rovedist.fitting.completion import complete_run
from rovedist.fitting.evaluator import Evaluator, evaluator_for
from rovedist.model.parameters import Parameters
from rovedist.progress import Progress
from rovedist.report.simulation import write_simulation
from rovedist.results.simulation import Simulation, simulation_of
from rovedist.simulation.study_animals import simulate_animals
from rovedist.store.holding import hold
from rovedist.store.populations import population_of
from rovedist.store.run import Run
from rovedist.study.layers.unchanged import check_unchanged
from rovedist.study.models import compared_models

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
    """The models to simulate, fitted if need be."""
    run, models = evaluator.run, compared_models(evaluator.run.study)
    complete_run(evaluator, progress, models.values())
    fits = {name: fit for name, model in models.items() if (fit := run.fit(model))}
    if population := population_of(run):
        fits[next(iter(models))] = population.fit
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
    """Simulate each animal `runs` times under the memory model and its two rivals.

    A replicate starts at the animal's first fix, or after its observed burn-in, and again after
    each long gap. The draws depend on `seed` (the fit's, unless given) but not on where they are
    made. Writes `patterns.json`, a CSV file of tracks per model, and the report.
    """
    progress = progress or Progress()
    with hold(run, progress.say) as held, Workers(compute, held.folder, progress.say) as workers:
        held.refuse_if_unfinished()
        _check(held, runs)
        seed = held.seed if seed is None else seed
        found = simulation_of(held)
        wanted = runs, seed, [*compared_models(held.study)]
        if found is None or (found.runs, found.seed, found.models) != wanted:
            check_unchanged(held.study, (), "fit again with the layer as it is now")
            with evaluator_for(held, "simulate", workers.pool(), progress) as evaluator:
                models = _models(evaluator, progress)
                simulate_animals(held, models, runs, seed, evaluator.pool, progress)
            found = simulation_of(held)
        assert found is not None
        complete_fit(held, workers, progress)
        publish(held, workers, also=partial(write_simulation, held, found))
        return found
