"""Do the findings depend on the cell and the interval?"""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from rovedist.cluster.compute import Compute
from rovedist.cluster.pool import Pool
from rovedist.cluster.start import Workers
from rovedist.commands.fit import complete_fit, prepared
from rovedist.commands.publish import publish
from rovedist.errors import InputError
from rovedist.progress import Progress
from rovedist.results import tables
from rovedist.results.estimates import Result, result_of
from rovedist.results.scale import OWN, ScaleCheck, check_scale
from rovedist.store.files import write_csv
from rovedist.store.holding import claim
from rovedist.store.run import Run
from rovedist.study.inputs import Inputs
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
    inputs = study.inputs if isinstance(study, Study) else Inputs.read(study)
    if inputs is None:
        raise InputError("Another cell needs the layers' files: give the study file.")
    study = prepared(study, out, progress)
    variants: dict[str, Callable[[], Study]] = {
        "half-cell": partial(on_cell, inputs, study, study.grid.cell / 2),
        "double-cell": partial(on_cell, inputs, study, study.grid.cell * 2),
        "double-interval": partial(at_double_interval, study),
    }
    with (
        claim(out, study, None, progress.say) as run,
        Workers(compute, run.folder, progress.say) as workers,
    ):
        results, failed = {OWN: _result(run, workers, progress)}, {}
        for name, rescaled in variants.items():
            progress.say(f"Fitting at {name}.")
            try:
                with claim(
                    run.folder / "scale" / name, rescaled(), run.seed, progress.say
                ) as refit:
                    result = _result(refit, workers, progress)
            except InputError as error:
                failed[name] = str(error)
                continue
            if result.fit.converged:
                results[name] = result
            else:
                failed[name] = "it did not converge."
        found = check_scale(results, failed)
        publish(
            run, workers, also=lambda stage: write_csv(stage / "scale.csv", *tables.scale(found))
        )
        return found


def _result(run: Run, workers: Workers, progress: Progress) -> Result:
    complete_fit(run, workers, progress)
    result = result_of(run)
    assert result is not None
    return result
