"""The files in a run's folder that show what its store holds."""

from collections.abc import Collection
from itertools import chain, count
from pathlib import Path

from rovedist.cluster.pool import Pool
from rovedist.report.writing import REPORT_FILES, reporting
from rovedist.results.contents import contents_of
from rovedist.results.scale import REFITS_FOLDER
from rovedist.stages import table
from rovedist.store.run import Run

OUTDATED = "outdated"
"""The folder for the files of results that a run no longer has."""


def reserved_names() -> list[str]:
    """What commands write in a run's folder. A new run needs these names to be free."""
    files = [name for stage in table.STAGES for name in stage.files]
    return [*files, *REPORT_FILES, OUTDATED, REFITS_FOLDER, "cluster"]


def set_aside(run: Run, results: Collection[str]) -> None:
    """Move these results' files to where they cannot pass for current, beside any earlier ones."""
    files = (
        run.folder / it for stage in table.STAGES if stage.name in results for it in stage.files
    )
    for path in filter(Path.exists, files):
        (folder := run.folder / OUTDATED).mkdir(mode=0o700, exist_ok=True)
        names = chain([path.name], (f"{path.stem}-{n}{path.suffix}" for n in count(2)))
        path.replace(next(folder / it for it in names if not (folder / it).exists()))


def publish(run: Run, pool: Pool) -> None:
    """Write the report and the files of every result that the run has: all of them, or none.

    A result that was made from an earlier fit or from other layers stays in the store until it is
    replaced, since the change may be undone.
    """
    with reporting(contents_of(run), pool) as folder:
        for stage in (it for it in table.STAGES if it.name in run.results):
            stage.write(run, folder)
    set_aside(run, table.stages_of(run).keys() - run.results.keys())
