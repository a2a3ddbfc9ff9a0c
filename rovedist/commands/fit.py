"""Fit the model to a study."""

from pathlib import Path

from rovedist.cluster.compute import Compute
from rovedist.cluster.pool import Pool
from rovedist.commands.publish import publish
from rovedist.fitting.evaluator import evaluator_for
from rovedist.fitting.search import fit_model
from rovedist.inference.reduced import FULL
from rovedist.progress import Progress
from rovedist.report.data_summary import data_summary_text
from rovedist.results.estimates import Result
from rovedist.store import optimum
from rovedist.store.resume import study_for
from rovedist.store.run import Run, claim
from rovedist.study.models import spaces_of
from rovedist.study.study import Study


def prepared(study: Study | Path | str, out: Path | str, progress: Progress) -> Study:
    """The study for the run in `out`. Tells what became of its rows, and checks its bounds."""
    study = study_for(study, out)
    progress.say(data_summary_text(study.data_summary))
    spaces_of(study)
    return study


def complete_fit(
    run: Run, command: str, compute: Compute | Pool | None, progress: Progress
) -> None:
    """Do what is left of the full model's fit, if anything is."""
    if optimum.is_current(run):
        return
    with evaluator_for(run, command, compute, progress) as evaluator:
        if run.fit() is None:
            evaluator.solve(
                fit_model(evaluator, FULL, spaces_of(run.study)[FULL], run.seed, progress)
            )
        evaluator.store_optimum()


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
    with claim(out, prepared(study, out, progress), seed) as run:
        complete_fit(run, "fit", compute, progress)
        return publish(run)
