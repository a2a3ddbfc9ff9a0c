"""Ends a run that comes back from the queue again and again without getting further."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rovedist.cluster.run_status import RunStatus
from rovedist.cluster.stopping import OUT_OF_TIME, Stopped
from rovedist.errors import RovedistError
from rovedist.store.files import write_text

MOST_STALLS = 3


@contextmanager
def counting_stalls(path: Path, status: RunStatus) -> Iterator[None]:
    """A stall is a wall time in which tasks ran, but no model reached a new generation.

    A wall time spent waiting for workers is the queue's doing, and does not count.
    """
    try:
        yield
    except Stopped as stop:
        if stop.exit_status != OUT_OF_TIME or not status.tasks_done:
            raise
        try:
            stalls, reached = json.loads(path.read_text())
        except (FileNotFoundError, ValueError):
            stalls, reached = 0, {}
        new = {m: g for m, g in status.generations().items() if g > reached.get(m, -1)}
        stalls = 0 if new else stalls + 1
        if stalls < MOST_STALLS:
            write_text(path, json.dumps([stalls, reached | new]))
            raise
        path.unlink()
        raise RovedistError(
            f"The wall time ran out {MOST_STALLS} times in a row before the next point at which "
            "the work is saved. Give the driver a longer wall time, or more workers, and submit "
            "the same command again."
        ) from None
    path.unlink(missing_ok=True)
