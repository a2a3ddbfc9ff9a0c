"""Do the findings depend on the cell and the interval?"""

import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

from rovedist.cluster.compute import Compute
from rovedist.cluster.pool import Pool
from rovedist.cluster.start import Workers
from rovedist.commands.fit import prepared
from rovedist.errors import InputError
from rovedist.progress import Progress
from rovedist.results.population import population_of
from rovedist.results.scale import REFITS_FOLDER, SCALE, ScaleCheck, scale_check_of
from rovedist.stages.complete import Stages
from rovedist.stages.publish import publish
from rovedist.store.differences import differences
from rovedist.store.groups import FIT
from rovedist.store.metadata import STORE
from rovedist.store.opening import AnotherStudy, create_or_open
from rovedist.store.run import Run
from rovedist.study.inputs import Inputs
from rovedist.study.load import prepare
from rovedist.study.rescaled import at_double_interval, on_cell
from rovedist.study.study import Study


def scale(
    study: Study | Path | str,
    out: Path | str,
    compute: Compute | Pool | None = None,
    progress: Progress | None = None,
) -> ScaleCheck:
    """Fit again at half and double the cell and at double the interval, and write `scale.csv`.

    The study's own fit is made first if `out` lacks it. The refits are kept in `out/scale`, and go
    on where they stopped.
    """
    progress = progress or Progress()
    study = prepared(study, out, progress)
    if (inputs := study.inputs) is None:
        raise InputError("Another cell needs the layers' files: give the study file.")
    with (
        create_or_open(out, study, None, progress.say) as run,
        Workers(compute, run.folder, progress.say) as workers,
    ):
        stages, refits, failed = Stages(run, workers, progress), {}, {}
        stages.complete("fit")
        study = study.with_memories(run.study.model.memories)
        variants: dict[str, Callable[[], Study]] = {
            "half-cell": partial(_on_cell, inputs, study, study.grid.cell / 2),
            "double-cell": partial(_on_cell, inputs, study, study.grid.cell * 2),
            "double-interval": partial(at_double_interval, study),
        }
        for name, rescaled in variants.items():
            progress.say(f"Fitting at {name}.")
            try:
                refit = _refit(
                    run.folder / REFITS_FOLDER / name, rescaled(), run.seed, workers, progress
                )
            except InputError as error:
                failed[name] = str(error)
                continue
            if population_of(refit).fit.converged:
                refits[name] = refit.results[FIT].digest
            else:
                failed[name] = "it did not converge."
        stages.complete("scale", {SCALE: {"refits": refits, "failed": failed}})
        publish(run, workers.at_hand())
        return scale_check_of(run)


def _on_cell(inputs: Inputs, study: Study, cell: float) -> Study:
    """Another cell needs the files read again, which must give the fixes that the run has."""
    if differences(study, prepare(inputs)):
        raise InputError("this release reads the study's files otherwise than the run's did.")
    return on_cell(inputs, study, cell)


def _refit(folder: Path, study: Study, seed: int, workers: Workers, progress: Progress) -> Run:
    """A finished refit. It starts anew if a layer has changed in detail that only it uses."""
    try:
        with create_or_open(folder, study, seed, progress.say) as run:
            Stages(run, workers, progress).complete("fit")
            return run
    except AnotherStudy:
        shutil.rmtree(folder / STORE)
        return _refit(folder, study, seed, workers, progress)
