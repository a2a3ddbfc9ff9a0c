"""Fit the model to a study."""

from collections.abc import Sequence
from pathlib import Path

from rovedist.cluster.compute import Compute
from rovedist.cluster.pool import Pool
from rovedist.cluster.start import Workers
from rovedist.commands.publish import publish
from rovedist.fitting.completion import complete_run, is_complete
from rovedist.fitting.evaluator import evaluator_for
from rovedist.progress import Progress
from rovedist.report.data_summary import data_summary_text
from rovedist.results.estimates import Result
from rovedist.store.holding import claim
from rovedist.store.metadata import STORE
from rovedist.store.resume import study_for
from rovedist.store.run import Run
from rovedist.study.edge import check_edge
from rovedist.study.models import spaces_of
from rovedist.study.study import Study


def prepared(study: Study | Path | str, out: Path | str, progress: Progress) -> Study:
    """The study for the run in `out`. Tells what became of its rows, and checks its bounds."""
    study = study_for(study, out)
    progress.say(data_summary_text(study.data_summary))
    spaces_of(study)
    if not (Path(out) / STORE).exists():
        check_edge(study)
    return study


def complete_fit(
    run: Run,
    workers: Workers,
    progress: Progress,
    models: Sequence[str] = (),
    seed: int | None = None,
) -> None:
    """Do what is left of the fits of the full model and of these others, if anything is."""
    if not is_complete(run, models):
        with evaluator_for(run, "fit", workers.pool(), progress) as evaluator:
            complete_run(evaluator, progress, models, seed)


def fit(
    study: Study | Path | str,
    out: Path | str,
    seed: int | None = None,
    compute: Compute | Pool | None = None,
    progress: Progress | None = None,
) -> Result:
    """Fit by maximum likelihood into the folder `out`, or go on with the fit that is there.

    `study` is a study file, or what `load_study` made of one. The result depends on `seed` (1
    for a new run, unless given) but not on where it is computed or on interruptions.
    """
    progress = progress or Progress()
    with (
        claim(out, prepared(study, out, progress), seed, progress.say) as run,
        Workers(compute, run.folder, progress.say) as workers,
    ):
        complete_fit(run, workers, progress)
        return publish(run, workers)
