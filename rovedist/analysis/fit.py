"""Fit the model to a study."""

from pathlib import Path

from rovedist.analysis.comparison import comparison_of
from rovedist.analysis.engine import engine_for
from rovedist.analysis.fitting import fit_model
from rovedist.analysis.models import spaces_of
from rovedist.analysis.report import write_report
from rovedist.analysis.result import Result, result_of
from rovedist.cluster.compute import Compute
from rovedist.cluster.pool import Pool
from rovedist.progress import Progress
from rovedist.report.account import account_text
from rovedist.report.comparison import write_comparison
from rovedist.report.estimates import write_result
from rovedist.store import optimum
from rovedist.store.run import FULL, Run, claim
from rovedist.study.load import load_study
from rovedist.study.study import Study


def prepared(study: Study | Path | str, progress: Progress) -> Study:
    """Read a study file if need be, tell what became of its rows, and check its bounds."""
    study = study if isinstance(study, Study) else load_study(study)
    progress.say(account_text(study.account))
    spaces_of(study)
    return study


def complete_fit(
    run: Run, command: str, compute: Compute | Pool | None, progress: Progress
) -> None:
    """Do what is left of the full model's fit, if anything is."""
    if optimum.is_current(run):
        return
    with engine_for(run, command, compute, progress) as engine:
        if run.fit() is None:
            engine.solve(fit_model(engine, FULL, spaces_of(run.study)[FULL], run.seed, progress))
        engine.keep_optimum()


def publish(run: Run) -> Result:
    """Write the files that show the full model's fit."""
    result = result_of(run)
    assert result is not None
    write_result(result, run.folder)
    if (run.folder / "comparison.csv").exists():  # the full fit may have improved since
        write_comparison(comparison_of(run), run.folder / "comparison.csv")
    write_report(run)
    return result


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
    with claim(out, prepared(study, progress), seed) as run:
        complete_fit(run, "fit", compute, progress)
        return publish(run)
