"""Do the animals differ, and does the model predict one that it has not seen?"""

from functools import partial
from pathlib import Path

from rovedist.cluster.compute import Compute
from rovedist.cluster.pool import Pool
from rovedist.commands.fit import complete_fit
from rovedist.commands.publish import publish
from rovedist.fitting.completion import complete_run
from rovedist.fitting.evaluator import evaluator_for
from rovedist.fitting.validation import cross_validate
from rovedist.progress import Progress
from rovedist.report.validation import write_validation
from rovedist.results.validation import PATH, Validation, validation_of
from rovedist.store.holding import hold
from rovedist.study.models import compared_models


def validate(
    run: Path | str, compute: Compute | Pool | None = None, progress: Progress | None = None
) -> Validation:
    """Fit each animal alone, and all but each animal; write the tables and the report."""
    progress = progress or Progress()
    with hold(run, progress.say) as held:
        held.refuse_if_unfinished()
        validation = validation_of(held)
        models = compared_models(held.study)
        if validation is None or [*validation.calibration] != [*models]:
            with evaluator_for(held, "validate", compute, progress) as evaluator:
                complete_run(evaluator, progress, models.values())
                validation = cross_validate(evaluator, progress)
                held.note(PATH, loglik=held.finished_fit().loglik, **validation.to_json())
        complete_fit(held, compute, progress)
        publish(held, also=partial(write_validation, validation))
        return validation
