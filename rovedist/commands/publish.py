"""The files in a run's folder that show what its store holds."""

from collections.abc import Callable
from pathlib import Path

from rovedist.cluster.start import Workers
from rovedist.commands.report import reporting
from rovedist.report.estimates import write_result
from rovedist.report.fixes import write_fixes
from rovedist.results import tables
from rovedist.results.comparison import comparison_of, fits_of
from rovedist.results.contents import contents_of
from rovedist.results.estimates import Result
from rovedist.store.files import write_csv
from rovedist.store.run import Run


def publish(
    run: Run, workers: Workers, compared: bool = False, also: Callable[[Path], None] | None = None
) -> Result:
    """Write the tables of the fit, the report, and `also` a command's own files: all or none.

    The comparison is kept up once it is there.
    """
    contents = contents_of(run)
    result = contents.result
    assert result is not None
    with reporting(contents, workers.at_hand()) as stage:
        located = run.study.tracks[0].positions is not None
        if located and not (run.folder / "regularised-fixes.csv").exists():
            write_fixes(run.study.fixes, stage / "regularised-fixes.csv")
        if (states := tables.states(run)) is not None:
            write_fixes(states, stage / "states.csv")
        write_result(result, stage)
        if result.population:
            write_csv(
                stage / "animal-effects.csv", *tables.animal_effects(result.population, run.study)
            )
        write_csv(stage / "model-estimates.csv", *tables.model_estimates(fits_of(run)))
        if compared or (run.folder / "comparison.csv").exists():
            write_csv(stage / "comparison.csv", *tables.comparison(comparison_of(run)))
        if also:
            also(stage)
    return result
