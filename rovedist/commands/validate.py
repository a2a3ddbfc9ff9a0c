"""Do the animals differ, and does the model predict one that it has not seen?"""

from pathlib import Path

from rovedist.cluster.compute import Compute
from rovedist.cluster.pool import Pool
from rovedist.cluster.start import Workers
from rovedist.progress import Progress
from rovedist.results.population import is_converged
from rovedist.results.validation import Validation, validation_of
from rovedist.stages.complete import Stages
from rovedist.stages.publish import publish
from rovedist.store.groups import HINDCAST
from rovedist.store.opening import open_for_writing
from rovedist.store.run import Run
from rovedist.study.layers.unchanged import ChangedLayer

RIVAL_EVALUATIONS = 50
"""About what the rivals' fits take, which come first. It only scales the progress bar."""


def _hindcast(run: Run, stages: Stages, progress: Progress) -> None:
    """Make the hindcast, which needs a converged fit and the layers' files, or say why not."""
    if not is_converged(run):
        progress.say("There is no hindcast, since the fit did not converge.")
        return
    try:
        stages.make({HINDCAST: {}}, "hindcast")
    except ChangedLayer as error:
        progress.say(f"No hindcast can be made. {error}")


def validate(
    run: Path | str, compute: Compute | Pool | None = None, progress: Progress | None = None
) -> Validation:
    """Predict each animal by a fit to others, fit it alone, and hindcast it.

    Each table is written as soon as it is ready, and the report last.
    """
    progress = progress or Progress()
    with (
        open_for_writing(run, progress.say) as opened,
        Workers(compute, opened.folder, progress.say) as workers,
    ):
        opened.refuse_if_unfinished()
        stages = Stages(opened, workers, progress)
        stages.complete("fit")
        with stages.counter.showing("fitting the rivals", RIVAL_EVALUATIONS):
            stages.complete("validate")
        _hindcast(opened, stages, progress)
        publish(opened, workers.at_hand())
        found = validation_of(opened)
        assert found is not None
        return found
