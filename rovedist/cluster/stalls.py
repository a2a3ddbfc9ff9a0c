"""Ends a run that comes back from the queue again and again without getting further."""

import hashlib
import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from rovedist.cluster.run_status import RunStatus
from rovedist.cluster.stopping import OUT_OF_TIME, Stopped
from rovedist.errors import RovedistError
from rovedist.store.files import write_text

MAX_STALLS = 3
_RECORD = "cluster/stalls.json"
_LOGS = "cluster"
"""The folder that changes whenever a driver runs."""


@contextmanager
def counting_stalls(folder: Path, status: RunStatus) -> Iterator[None]:
    """Raise an error in place of the wall time's stop, after MAX_STALLS stalls in a row.

    A stall is a wall time in which tasks ran, but nothing new was saved under `folder`. What an
    earlier wall time had saved, and this one saved again, is not new. A wall time spent waiting for
    workers is the queue's doing, and does not count.
    """
    path = folder / _RECORD
    with tempfile.TemporaryFile(dir=path.parent) as new_file:
        start = os.fstat(new_file.fileno()).st_mtime_ns  # by the file system's clock
    try:
        yield
    except Stopped as stop:
        if stop.exit_status != OUT_OF_TIME or not status.tasks_done:
            raise
        try:
            stalls, known = json.loads(path.read_text())
        except (FileNotFoundError, ValueError):  # the first wall time, or a node crashed
            stalls, known = 0, []
        new = _saved_since(start, folder).difference(known)
        stalls = 0 if new else stalls + 1
        if stalls < MAX_STALLS:
            write_text(path, json.dumps([stalls, [*known, *new]]))
            raise
        path.unlink()
        raise RovedistError(
            f"The wall time ran out {MAX_STALLS} times in a row before the next point at which "
            "the work is saved. Give the driver a longer wall time, or more workers, and submit "
            "the same command again."
        ) from None
    path.unlink(missing_ok=True)


def _saved_since(start: int, folder: Path) -> set[str]:
    """A digest of the name and content of each checkpoint's file that was written since then."""
    digests = set()
    for path in folder.rglob("*"):
        name = path.relative_to(folder)
        partial = any("partial" in part for part in name.parts)
        if partial or path.name.startswith(".") or _LOGS in name.parts:
            continue
        with suppress(FileNotFoundError):  # a worker that is ending may still replace files
            if path.is_file() and path.stat().st_mtime_ns >= start:
                with path.open("rb") as file:
                    content = hashlib.file_digest(file, "sha256").digest()
                digests.add(hashlib.sha256(bytes(name) + content).hexdigest()[:16])
    return digests
