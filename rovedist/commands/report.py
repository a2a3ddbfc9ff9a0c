"""Show whatever a run holds."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import product
from pathlib import Path

import numpy as np

from rovedist.report import maps
from rovedist.report.figures.gallery import FIGURES, write_figures
from rovedist.report.geotiff import write_geotiff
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


def write_report(contents: Contents, folder: Path) -> Collection[str]:
    """The maps, the figures and the page. Returns the figures' names."""
    study, preference = contents.run.study, None
    if contents.result and study.terms:
        preference = maps.preference(study, contents.result.fit.parameters)
        write_geotiff(_folder(folder, "maps") / maps.PREFERENCE, study.grid, preference, np.nan)
    if contents.has_memory_maps:
        maps.write_memories(contents.run, _folder(folder, "maps"))
    images = write_figures(contents, preference, _folder(folder, "figures"))
    write_text(folder / "report.html", page(contents, images))
    return images


@contextmanager
def reporting(contents: Contents) -> Iterator[Path]:
    """Yields a folder for files that go into the run's together with a new report."""
    run = contents.run
    with staged(run.folder) as stage:
        yield stage
        drawn = write_report(contents, stage)
    for name, suffix in product(set(FIGURES) - set(drawn), ("png", "pdf")):
        (run.folder / "figures" / f"{name}.{suffix}").unlink(missing_ok=True)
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
    with reporting(contents_of(opened)):
        return opened.folder / "report.html"
