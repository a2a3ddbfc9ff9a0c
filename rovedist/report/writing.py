"""Writing a run's report: its page, figures and maps."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from rovedist.cluster.pool import Pool
from rovedist.report import maps
from rovedist.report.figures.files import files_of, start_figures
from rovedist.report.figures.gallery import FIGURES, figures_of
from rovedist.report.page import page
from rovedist.results.contents import Contents
from rovedist.store.files import staged, write_text

PAGE = "report.html"
REPORT_FILES = (PAGE, "figures", "maps")


def start_report(contents: Contents, folder: Path, pool: Pool) -> Callable[[], None]:
    """Have the pool draw. Returns a function that finishes the maps, figures and page."""
    study, result = contents.run.study, contents.result

    @cache
    def preference() -> maps.Blocks | None:
        return maps.preference(study, result.fit.parameters) if result and study.terms else None

    memory_maps = (
        maps.start_memory_maps(contents.run, folder, pool) if contents.has_memory_maps else None
    )
    figures = start_figures(figures_of(contents, preference), folder, pool)

    def finish() -> None:
        if blocks := preference():
            maps.write_preference(study, blocks, folder)
        if memory_maps:
            memory_maps()
        write_text(folder / PAGE, page(contents, figures()))

    return finish


@contextmanager
def reporting(
    contents: Contents, pool: Pool, check: Callable[[], None] = lambda: None
) -> Iterator[Path]:
    """Yields a folder for files that go into the run's together with a new report.

    The pool draws the figures and maps meanwhile. `check` is called last, and may raise an error to
    leave the earlier report as it is. Otherwise figures and maps that were not drawn again go.
    """
    run = contents.run
    drawings = [*(file for name in FIGURES for file in files_of(name)), *maps.map_files(run.study)]
    with staged(run.folder) as folder:
        finish = start_report(contents, folder, pool)
        yield folder
        finish()
        outdated = [name for name in drawings if not (folder / name).exists()]
        check()
    for name in outdated:
        (run.folder / name).unlink(missing_ok=True)
