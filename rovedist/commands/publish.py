"""The files in a run's folder that show what its store holds."""

from rovedist.commands.report import write_report
from rovedist.report.estimates import write_result
from rovedist.report.fixes import write_fixes
from rovedist.results import tables
from rovedist.results.comparison import comparison_of, fits_of
from rovedist.results.estimates import Result, result_of
from rovedist.store.files import write_csv
from rovedist.store.run import Run


def publish(run: Run, compared: bool = False) -> Result:
    """Write the tables of the fit and the report. The comparison is kept up once it is there."""
    result, folder = result_of(run), run.folder
    assert result is not None
    if not (folder / "regularised-fixes.csv").exists():
        write_fixes(run.study, folder / "regularised-fixes.csv")
    write_result(result, folder)
    write_csv(folder / "model-estimates.csv", *tables.model_estimates(fits_of(run)))
    if compared or (folder / "comparison.csv").exists():
        write_csv(folder / "comparison.csv", *tables.comparison(comparison_of(run)))
    write_report(run)
    return result
