"""Show whatever a run holds."""

from pathlib import Path

from rovedist.cluster.pool import InProcess
from rovedist.report.writing import PAGE, reporting
from rovedist.results.contents import contents_of
from rovedist.stages.publish import set_aside
from rovedist.store.opening import open_for_reading


class _Overtaken(Exception):
    """Another command has changed the run or its report meanwhile."""


def _identity(path: Path) -> tuple[int, int] | None:
    """What tells a file from one that has replaced it."""
    return (path.stat().st_ino, path.stat().st_mtime_ns) if path.exists() else None


def _write_report(folder: Path) -> None:
    """Raises _Overtaken in place of writing a report that is older than the one in the folder."""
    page, run = _identity(folder / PAGE), open_for_reading(folder)

    def check() -> None:
        if _identity(folder / PAGE) != page or not run.is_intact():
            raise _Overtaken

    try:
        with reporting(contents_of(run), InProcess(), check):
            pass
    except Exception:
        check()  # a result that is replaced while it is read can fail in any way
        raise
    set_aside(run, run.records.keys() - run.results.keys())


def report(run: Path | str) -> Path:
    """Write `report.html`, `figures` and `maps` in the run's folder, and return the page's path.

    It only reads the store, so the run may be unfinished or under way.
    """
    while True:
        try:
            _write_report(Path(run))
        except _Overtaken:
            continue
        return Path(run).resolve() / PAGE
