"""Fitting the reduced models, and the full one again if one of them beats it."""

from collections.abc import Collection

from rovedist.fitting.evaluator import Evaluator
from rovedist.fitting.search import FitProgress, fit_model, refine
from rovedist.inference.reduced import FULL, NO_LEARNING, NO_MEMORY, RIVALS, is_nested
from rovedist.inference.search import Search, together
from rovedist.progress import Progress
from rovedist.store.run import Run
from rovedist.study.models import spaces_of

BEATEN = 0.02
"""By this much a reduced model must exceed the full one to be more than the search's slack."""


def fit_reduced(
    evaluator: Evaluator, models: Collection[str], seed: int, progress: Progress
) -> None:
    """Fit those of these reduced models that the run lacks, side by side."""
    run, spaces = evaluator.run, spaces_of(evaluator.run.study)
    full, missing = run.finished_fit(), [model for model in models if run.fit(model) is None]

    def one(model: str) -> Search[None]:
        space = spaces[model]
        fit = yield from fit_model(
            evaluator, model, space, seed, Progress(), [space.point(full.at_maximum.values())]
        )
        done.append(model)
        progress.say(f"{model}: log-likelihood {fit.loglik:.2f}")
        progress.update("reduced models", len(done), len(missing))

    done: list[str] = []
    if missing:
        progress.update("reduced models", 0, len(missing))
        evaluator.solve(together([one(model) for model in missing]))


def better_starts(run: Run) -> dict[str, dict[str, float]]:
    """The values of the reduced models that beat the full one, which contains them."""
    fits = {model: run.fit(model) for model in spaces_of(run.study) if model not in RIVALS}
    if not is_nested(run.study.model, NO_LEARNING):
        fits.pop(NO_MEMORY, None)
    least = run.finished_fit().loglik + BEATEN
    return {model: fit.values for model, fit in fits.items() if fit and fit.loglik > least}


def improve_full(evaluator: Evaluator, progress: Progress) -> None:
    """If a reduced model beats the full one, that was not at its optimum: go on from there."""
    run, space = evaluator.run, spaces_of(evaluator.run.study)[FULL]
    if better := better_starts(run):
        progress.say(f"{', '.join(better)} beat the full model, which is refitted from there.")
        starts = [space.point(values) for values in better.values()]
        monitor = FitProgress(evaluator, FULL, progress, run.study.optimiser.generations)
        fit = evaluator.solve(refine(evaluator, FULL, space, starts, monitor))
        if fit.loglik > run.finished_fit().loglik:
            run.save_fit(FULL, fit)
