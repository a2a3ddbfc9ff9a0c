"""Fit the model to a study."""

from pathlib import Path

from rovedist.cluster.compute import Compute
from rovedist.cluster.pool import Pool
from rovedist.cluster.start import Workers
from rovedist.errors import InputError
from rovedist.progress import Progress
from rovedist.report.data_summary import data_summary_text
from rovedist.results.estimates import Result, result_of
from rovedist.stages.complete import Stages
from rovedist.stages.publish import publish, reserved_names
from rovedist.store.metadata import STORE
from rovedist.store.opening import create_or_open
from rovedist.store.resume import study_for
from rovedist.study.edge import check_edge
from rovedist.study.models import spaces_of
from rovedist.study.study import Study


def prepared(study: Study | Path | str, out: Path | str, progress: Progress) -> Study:
    """The study for the run in `out`. Tells what became of its rows, and checks that it can be
    fitted there."""
    study = study_for(study, out)
    progress.say(data_summary_text(study.data_summary))
    spaces_of(study)
    if not (Path(out) / STORE).exists():
        check_edge(study)
        if taken := [name for name in reserved_names() if (Path(out) / name).exists()]:
            raise InputError(
                f"{out} is not a run, and its {taken[0]} would be overwritten. Choose another "
                "--out."
            )
    return study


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
        create_or_open(out, prepared(study, out, progress), seed, progress.say) as run,
        Workers(compute, run.folder, progress.say) as workers,
    ):
        Stages(run, workers, progress).complete("fit")
        publish(run, workers.at_hand())
        result = result_of(run)
        assert result is not None
        return result
