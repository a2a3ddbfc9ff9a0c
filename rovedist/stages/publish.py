"""The files in a run's folder that show what its store holds."""

from rovedist.cluster.pool import Pool
from rovedist.report.writing import REPORT_FILES, reporting
from rovedist.results.contents import contents_of
from rovedist.results.scale import REFITS_FOLDER
from rovedist.stages import table
from rovedist.store.run import Run
from rovedist.store.writing import remove_results, remove_unlisted

OUTDATED = "outdated"
"""The folder for the files of results that a run no longer has."""


def reserved_names() -> list[str]:
    """What commands write in a run's folder. A new run needs these names to be free."""
    files = [name for stage in table.STAGES for name in stage.files]
    return [*files, *REPORT_FILES, OUTDATED, REFITS_FOLDER, "cluster"]


def publish(run: Run, pool: Pool) -> None:
    """Write the report and the files of every result that the run has: all of them, or none.

    What was made from an earlier fit or from other layers leaves the store. Its files are moved to
    where they cannot pass for current.
    """
    with reporting(contents_of(run), pool) as folder:
        for stage in (it for it in table.STAGES if it.name in run.results):
            stage.write(run, folder)
        files = (name for stage in table.STAGES for name in stage.files)
        outdated = [name for name in files if not (folder / name).exists()]
    for path in (run.folder / name for name in outdated if (run.folder / name).exists()):
        (run.folder / OUTDATED).mkdir(mode=0o700, exist_ok=True)
        path.replace(run.folder / OUTDATED / path.name)
    remove_results(run, run.records.keys() - run.results.keys())
    remove_unlisted(run.store, run.records)
