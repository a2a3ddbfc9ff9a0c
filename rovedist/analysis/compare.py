"""What each part of the model contributes: refit without it, and compare."""

from collections.abc import Sequence
from pathlib import Path

from rovedist.analysis.comparison import Comparison, comparison_of
from rovedist.analysis.engine import Engine, engine_for
from rovedist.analysis.fit import prepared, publish
from rovedist.analysis.fitting import Monitor, fit_model
from rovedist.analysis.models import spaces_of
from rovedist.cluster.compute import Compute
from rovedist.cluster.pool import Pool
from rovedist.errors import InputError
from rovedist.inference.estimate import estimate
from rovedist.inference.reduced import NO_LEARNING, NO_MEMORY, is_nested
from rovedist.inference.search import Search, together
from rovedist.progress import Progress
from rovedist.report.comparison import write_comparison
from rovedist.store import optimum
from rovedist.store.run import FULL, STORE, Run, claim
from rovedist.study.study import Study

BEATEN = 0.02
"""By this much a reduced model must exceed the full one to be more than the search's slack."""


def fit_reduced(engine: Engine, models: Sequence[str], seed: int, progress: Progress) -> None:
    """Fit those of these reduced models that the run lacks, side by side."""
    run, spaces = engine.run, spaces_of(engine.run.study)
    full, missing = run.finished_fit(), [model for model in models if run.fit(model) is None]

    def one(model: str) -> Search[None]:
        space = spaces[model]
        fit = yield from fit_model(
            engine, model, space, seed, Progress(), [space.point(full.values)]
        )
        done.append(model)
        progress.say(f"{model}: log-likelihood {fit.loglik:.2f}")
        progress.update("reduced models", len(done), len(missing))

    done: list[str] = []
    if missing:
        progress.update("reduced models", 0, len(missing))
        engine.solve(together([one(model) for model in missing]))


def _better_starts(run: Run) -> dict[str, dict[str, float]]:
    """The values of the reduced models that beat the full one, which contains them."""
    fits = {model: run.fit(model) for model in spaces_of(run.study)}
    if not is_nested(run.study.settings, NO_LEARNING):
        fits.pop(NO_MEMORY, None)
    least = run.finished_fit().loglik + BEATEN
    return {model: fit.values for model, fit in fits.items() if fit and fit.loglik > least}


def improve_full(engine: Engine, progress: Progress) -> None:
    """If a reduced model beats the full one, the full fit was not at its optimum: climb on."""
    run, space = engine.run, spaces_of(engine.run.study)[FULL]
    if better := _better_starts(run):
        progress.say(f"{', '.join(better)} beat the full model, which is refitted from there.")
        starts = [space.point(values) for values in better.values()]
        watch = Monitor(engine, FULL, progress, run.study.settings.generations).round
        fit = engine.solve(estimate(space, starts, True, watch))
        if fit.loglik > run.finished_fit().loglik:
            run.save_fit(FULL, fit)
    engine.keep_optimum()


def compare(
    study: Study | Path | str,
    out: Path | str,
    seed: int | None = None,
    models: Sequence[str] = (),
    compute: Compute | Pool | None = None,
    progress: Progress | None = None,
) -> Comparison:
    """Fit the reduced models (all, unless `models` names some) and write `comparison.csv`.

    The full model is fitted first if `out` does not hold its fit. Models that are there already
    are kept, so `seed` affects only swarms that have yet to start.
    """
    progress = progress or Progress()
    study = prepared(study, progress)
    spaces = spaces_of(study)
    if unknown := [model for model in models if model not in spaces]:
        raise InputError(f"This study has no model {unknown[0]}. Choose from {', '.join(spaces)}.")
    chosen = [model for model in spaces if model in (models or spaces)]
    has_fit = (Path(out) / STORE).exists() and Run(out).fit() is not None
    with claim(out, study, None if has_fit else seed) as run:
        if not (optimum.is_current(run) and all(map(run.fit, chosen))) or _better_starts(run):
            with engine_for(run, "fit", compute, progress) as engine:
                if run.fit() is None:
                    engine.solve(fit_model(engine, FULL, spaces[FULL], run.seed, progress))
                fit_reduced(engine, chosen, run.seed if seed is None else seed, progress)
                improve_full(engine, progress)
        comparison = comparison_of(run)
        write_comparison(comparison, run.folder / "comparison.csv")
        publish(run)
        return comparison
