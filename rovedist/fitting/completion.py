"""All that belongs to a fit, computed if the run lacks it.

A run may lack it because it was stopped, was made by an earlier release, or was damaged.
"""

from collections.abc import Collection
from dataclasses import asdict

from rovedist.fitting.diagnostics import DRAWS, diagnose
from rovedist.fitting.evaluator import Evaluator
from rovedist.fitting.memory_test import start_memory_test
from rovedist.fitting.predictions import predict
from rovedist.fitting.reduced_models import better_starts, fit_reduced, improve_full
from rovedist.fitting.search import WITH_INTERVALS, FitProgress, fit_model
from rovedist.inference.between_animals import count_animals
from rovedist.inference.outcome import Fit
from rovedist.inference.population import fit_population
from rovedist.inference.reduced import FULL, RANDOM_EFFECTS
from rovedist.memory_test import MemoryTest
from rovedist.progress import Progress
from rovedist.results import diagnostics, verdict
from rovedist.store import optimum
from rovedist.store.populations import population_of, save_population
from rovedist.store.run import Run, model_path
from rovedist.study.models import has_memory, spaces_of


def tested_memory(evaluator: Evaluator) -> MemoryTest:
    """The run's test of memory, or one made now."""
    stored = verdict.stored_memory_test(evaluator.run)
    return stored or start_memory_test(evaluator.pool, evaluator.address)()


def counting_animals(evaluator: Evaluator, fit: Fit) -> Fit:
    steps = evaluator.run.study.steps_by_animal
    return fit if fit.between else evaluator.solve(count_animals(fit.space, fit, steps))


def _by_steps_only(run: Run) -> dict[str, Fit]:
    fits = {model: run.fit(model) for model in WITH_INTERVALS}
    return {model: fit for model, fit in fits.items() if fit and fit.converged and not fit.between}


def _untested(run: Run) -> bool:
    return has_memory(spaces_of(run.study)[FULL]) and not verdict.stored_memory_test(run)


def _lacks_population(run: Run) -> bool:
    return bool(run.study.model.random) and population_of(run) is None


def _with_lost(run: Run, models: Collection[str]) -> list[str]:
    return [it for it in spaces_of(run.study) if it in models or model_path(it) in run.lost]


def is_complete(run: Run, models: Collection[str] = ()) -> bool:
    """Whether `complete_run` has nothing to do."""
    models = _with_lost(run, models)
    return bool(
        optimum.is_current(run)
        and diagnostics.diagnostics_of(run)
        and all(map(run.fit, models))
        and not _lacks_population(run)
        and not (_untested(run) or _by_steps_only(run) or models and better_starts(run))
    )


def complete_run(
    evaluator: Evaluator,
    progress: Progress,
    models: Collection[str] = (),
    seed: int | None = None,
) -> None:
    """The full model and these others, whose swarms take `seed` if it is given."""
    run, models = evaluator.run, _with_lost(evaluator.run, models)
    if run.fit() is None:
        evaluator.solve(fit_model(evaluator, FULL, spaces_of(run.study)[FULL], run.seed, progress))
    if models:
        fit_reduced(evaluator, models, run.seed if seed is None else seed, progress)
        improve_full(evaluator, progress)
    for model, fit in _by_steps_only(run).items():
        run.save_fit(model, counting_animals(evaluator, fit))
    # One task, which the predictions run beside.
    test = start_memory_test(evaluator.pool, evaluator.address) if _untested(run) else None
    if test:
        progress.update("test of memory", 0, 1)
    fit, study = run.finished_fit(), run.study
    if not diagnostics.diagnostics_of(run):
        predicted = predict(evaluator, [fit.at_maximum] * len(study.tracks), DRAWS)
        found = diagnose(predicted, study.grid.cell, study.interval)
        run.note(diagnostics.PATH, loglik=fit.loglik, **found.to_json())
    evaluator.store_optimum()
    if test:
        run.note(verdict.MEMORY_TEST, **asdict(test()))
    if _lacks_population(run):
        progress.say("Fitting the random effects, from the pooled fit.")
        watch = FitProgress(evaluator, RANDOM_EFFECTS, progress, 0).round
        search = fit_population(fit, study.model.random, study.steps_by_animal, watch)
        save_population(run, evaluator.solve(search))
