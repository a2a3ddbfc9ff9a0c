"""Show whatever a run holds."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from rovedist.cluster.pool import InProcess, Pool
from rovedist.report import maps
from rovedist.report.figures.files import files_of, start_figures
from rovedist.report.figures.gallery import FIGURES, figures_of
from rovedist.report.page import page
from rovedist.report.posterior import POSTERIOR_FILES
from rovedist.report.simulation import PATTERNS, TRACK_FILES
from rovedist.report.validation import HINDCAST_FILES, VALIDATION_FILES
from rovedist.results import hindcast, posterior, validation
from rovedist.results.contents import Contents, contents_of
from rovedist.results.hindcast import hindcast_of
from rovedist.store import simulations
from rovedist.store.files import staged, write_text
from rovedist.store.format_1 import checked_run
from rovedist.store.run import Run


def _folder(parent: Path, name: str) -> Path:
    (parent / name).mkdir(mode=0o700, exist_ok=True)
    return parent / name


def _set_aside(run: Run, group: str, names: Sequence[str]) -> None:
    """Move the files of an earlier fit to where they cannot pass for current."""
    for name in names:
        if (run.folder / name).exists() and group not in run.lost and not run.root.read_only:
            (run.folder / name).replace(_folder(run.folder, "outdated") / name)


def start_report(contents: Contents, stage: Path, pool: Pool) -> Callable[[], Collection[str]]:
    """Returns a function that finishes the maps, figures and page, and gives the figures' names."""
    study, result = contents.run.study, contents.result

    @cache
    def preference() -> maps.Blocks | None:
        return maps.preference(study, result.fit.parameters) if result and study.terms else None

    memory_maps = (
        maps.start_memory_maps(contents.run, stage, pool) if contents.has_memory_maps else None
    )
    figures = start_figures(figures_of(contents, preference), stage, pool)

    def finish() -> Collection[str]:
        if blocks := preference():
            maps.write_preference(study, blocks, stage)
        if memory_maps:
            memory_maps()
        images = figures()
        write_text(stage / "report.html", page(contents, images))
        return images

    return finish


@contextmanager
def reporting(contents: Contents, pool: Pool) -> Iterator[Path]:
    """Yields a folder for files that go into the run's together with a new report.

    The pool draws the figures and maps meanwhile.
    """
    run = contents.run
    with staged(run.folder) as stage:
        finish = start_report(contents, stage, pool)
        yield stage
        drawn = finish()
    for name in set(FIGURES) - set(drawn):
        for file in files_of(name):
            (run.folder / file).unlink(missing_ok=True)
    if contents.simulation is None:
        _set_aside(run, simulations.PATH, [PATTERNS, *TRACK_FILES.values()])
    if contents.validation is None:
        _set_aside(run, validation.PATH, [*VALIDATION_FILES])
    if contents.posterior is None:
        _set_aside(run, posterior.PATH, POSTERIOR_FILES)
    if hindcast_of(run) is None:
        _set_aside(run, hindcast.PATH, [*HINDCAST_FILES])


def report(run: Path | str) -> Path:
    """Write `report.html`, `figures` and `maps` in the run's folder, and return the page's path.

    It only reads the store, so the run may be unfinished or under way.
    """
    opened = checked_run(run)
    with reporting(contents_of(opened), InProcess()):
        return opened.folder / "report.html"
