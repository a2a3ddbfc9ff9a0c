"""Show whatever a run holds."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rovedist.report import maps
from rovedist.report.figures.gallery import write_figures
from rovedist.report.geotiff import write_geotiff
from rovedist.report.page import page
from rovedist.report.simulation import PATTERNS, TRACK_FILES
from rovedist.report.validation import VALIDATION_FILES
from rovedist.results.contents import contents_of
from rovedist.store.files import write_text
from rovedist.store.run import Run


def _folder(run: Run, name: str) -> Path:
    (run.folder / name).mkdir(mode=0o700, exist_ok=True)
    return run.folder / name


def _set_aside(run: Run, names: Sequence[str]) -> None:
    """Move the files of an earlier fit to where they cannot pass for current."""
    for name in names:
        if (run.folder / name).exists():
            (run.folder / name).replace(_folder(run, "outdated") / name)


def write_report(run: Run) -> Path:
    """The maps, the figures and, last, the page, whose path is returned."""
    contents, study, preference = contents_of(run), run.study, None
    if not run.root.read_only:
        _set_aside(run, [PATTERNS, *TRACK_FILES.values()] if contents.simulation is None else [])
        _set_aside(run, [*VALIDATION_FILES] if contents.validation is None else [])
    if contents.result and study.terms:
        preference = maps.preference(study, contents.result.fit.parameters)
        write_geotiff(_folder(run, "maps") / maps.PREFERENCE, study.grid, preference, np.nan)
    if contents.has_memory_maps:
        maps.write_memories(run, _folder(run, "maps"))
    images = write_figures(contents, preference, _folder(run, "figures"))
    write_text(run.folder / "report.html", page(contents, images))
    return run.folder / "report.html"


def report(run: Path | str) -> Path:
    """Write `report.html`, `figures` and `maps` in the run's folder, and return the page's path.

    It only reads the store, so the run may be unfinished or under way.
    """
    return write_report(Run(run))
