"""Do the animals differ, and does the model predict one that it has not seen?"""

from functools import partial
from pathlib import Path

from rovedist.cluster.compute import Compute
from rovedist.cluster.pool import Pool
from rovedist.cluster.start import Workers
from rovedist.commands.fit import complete_fit
from rovedist.commands.publish import publish
from rovedist.errors import InputError
from rovedist.fitting.completion import complete_run
from rovedist.fitting.evaluator import evaluator_for
from rovedist.fitting.validation import cross_validate
from rovedist.forecast.hindcast import hindcast
from rovedist.progress import Progress
from rovedist.report.validation import write_validation
from rovedist.results.hindcast import PATH as HINDCAST
from rovedist.results.hindcast import POPULATION, hindcast_of
from rovedist.results.validation import PATH, Validation, validation_of
from rovedist.store.holding import hold
from rovedist.store.populations import population_of, save_population
from rovedist.store.run import Run
from rovedist.study.layers.unchanged import check_unchanged
from rovedist.study.models import compared_models


def _can_hindcast(run: Run, progress: Progress) -> bool:
    """Its animals roam beyond the stored land, and take draws from the fit's uncertainty."""
    try:
        check_unchanged(run.study, (), "fit again with the layer as it is now")
    except InputError as error:
        progress.say(f"There is no hindcast. {error}")
        return False
    population = population_of(run)
    converged = all(
        it.converged for it in (run.fit(), population.fit if population else None) if it
    )
    if not converged:
        progress.say("There is no hindcast, since the fit did not converge.")
    return converged


def validate(
    run: Path | str, compute: Compute | Pool | None = None, progress: Progress | None = None
) -> Validation:
    """Fit each animal alone and all but each animal, and hindcast them; write tables and report."""
    progress = progress or Progress()
    with hold(run, progress.say) as held, Workers(compute, held.folder, progress.say) as workers:
        held.refuse_if_unfinished()
        validation, models = validation_of(held), compared_models(held.study)
        stale = validation is None or [*validation.calibration] != [*models]
        forecasts = (stale or hindcast_of(held) is None) and _can_hindcast(held, progress)
        if stale or forecasts:
            with evaluator_for(held, "validate", workers.pool(), progress) as evaluator:
                complete_run(evaluator, progress, models.values())
                validation, without_each = cross_validate(evaluator, progress)
                loglik = held.finished_fit().loglik
                held.note(PATH, loglik=loglik, **validation.to_json())
                if forecasts:
                    record, population = hindcast(evaluator, without_each, progress)
                    held.discard(HINDCAST)
                    if population:
                        save_population(held, population, POPULATION)
                    held.note(HINDCAST, loglik=loglik, **record.to_json())
        complete_fit(held, workers, progress)
        found = validation_of(held)
        assert found is not None
        publish(held, workers, also=partial(write_validation, found))
        return found
