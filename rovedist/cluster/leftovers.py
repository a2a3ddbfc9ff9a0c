"""Clearing away the keys, files and worker jobs of killed drivers, without importing Dask."""

import json
import os
import shutil
import time
from collections.abc import Callable
from pathlib import Path

from rovedist.cluster.batch.queues import QUEUES
from rovedist.cluster.launcher import JobState, QueueError
from rovedist.store.files import sweep

PRIVATE_PREFIX = "driver-"
"""Of the folder whose files exist only while their driver lives."""
_CANCEL_SECONDS = 10.0
"""Seconds to wait for cancelled jobs to leave the queue."""


def clear_leftovers(folder: Path, say: Callable[[str], None]) -> None:
    """For the run in `folder`, which the caller has locked."""
    home = folder / "cluster"
    sweep(home, held=True)
    for private in home.glob(f"{PRIVATE_PREFIX}*"):
        shutil.rmtree(private, ignore_errors=True)
    _cancel_leftovers(home, say)


def _cancel_leftovers(folder: Path, say: Callable[[str], None]) -> None:
    """Cancel the jobs that killed drivers of this run left in the queue."""
    for path in folder.glob("rovedist-*.json"):
        try:
            record = json.loads(path.read_text())
        except ValueError:  # cut short by a node's crash; its jobs find no keys, and end
            path.unlink()
            continue
        original = Path(record["path"])
        if os.path.exists(original) and not original.samefile(path):  # noqa: PTH110
            path.unlink()  # this run is a copy, and the jobs are the original's
        elif shutil.which(QUEUES[record["system"]].status_command):
            count = cancel_recorded(path, say)
            if count:
                say(f"Cancelled {count} worker job(s) that an earlier driver left behind.")


def cancel_recorded(path: Path, say: Callable[[str], None]) -> int:
    """Cancel the jobs that still bear the record's name, and count them."""
    record = json.loads(path.read_text())
    queue = QUEUES[record["system"]]

    def alive() -> dict[str, JobState]:
        states = queue.states(path.stem, record["jobs"]).items()
        return {j: s for j, s in states if not s.phase.is_over}

    try:
        jobs = left = alive()
        try:
            if jobs:
                queue.cancel(jobs)
        except QueueError:
            if alive().keys() == jobs.keys():  # else it complains of one that had just ended
                raise
        deadline = time.monotonic() + _CANCEL_SECONDS
        while left and time.monotonic() < deadline:
            time.sleep(0.5)
            left = alive()
    except QueueError as error:
        say(f"Could not cancel the jobs named {path.stem}; please do so yourself. Cause: {error}")
        return 0
    if not left:
        path.unlink()
    return len(jobs)
