"""rovedist's command line, with workers that note when they start and end each task.

    python -m scripts.faults.tracing TRACE COMMAND...

A task is noted as its units of work, which are the same however work is packed into tasks.
"""

import json
import os
import sys
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import psutil

from rovedist.store.encoding import digest_of


@dataclass
class Task:
    """One attempt at a task. `born` tells its process from a later one with the same id."""

    units: list[str]
    pid: int
    born: float
    job: str | None
    start: float
    end: float | None = None


def _units(function, job) -> list[str]:
    if hasattr(job, "pieces"):
        parts = [((job.address.digest, request), places) for request, places in job.pieces]
    elif hasattr(job, "numbers"):
        parts = [((job.file.identity, start), job.numbers) for start in job.starts]
    elif hasattr(job, "at_maximum"):
        parts = [(job.at_maximum, job.animals)]
    else:
        parts = [((function, job), [0])]
    return [f"{digest_of(what).hex()[:12]}-{it}" for what, members in parts for it in members]


def _note(trace: str, **fields) -> None:
    with Path(trace).open("ab", buffering=0) as file:
        file.write(f"{json.dumps(fields)}\n".encode())


def _traced(trace: str, function, job):
    me = {"pid": os.getpid(), "start": time.time()}
    born, slurm = psutil.Process().create_time(), os.environ.get("SLURM_JOB_ID")
    _note(trace, **me, born=born, job=slurm, units=_units(function, job))
    result = function(job)
    _note(trace, **me, end=time.time())
    return result


class Trace:
    """The tasks so far, and the units that have been finished."""

    def __init__(self, path: Path):
        path.write_bytes(b"")
        self.path, self._read, self._tasks = path, 0, dict[tuple[int, float], Task]()
        self.finished: set[str] = set()

    @property
    def tasks(self) -> list[Task]:
        return list(self._tasks.values())

    def update(self) -> None:
        with self.path.open("rb") as file:
            file.seek(self._read)
            *lines, _ = file.read().split(b"\n")
        for line in lines:
            self._read += len(line) + 1
            note = json.loads(line[line.rindex(b'{"pid"') :])  # a kill can cut the line before
            if "end" in note:
                task = self._tasks[note["pid"], note["start"]]
                task.end = note["end"]
                self.finished.update(task.units)
            else:
                self._tasks[note["pid"], note["start"]] = Task(**note)


def main(trace: str, *words: str) -> None:
    from rovedist.cli.main import main
    from rovedist.cluster.dask_pool import DaskPool

    plain = DaskPool.map
    DaskPool.map = lambda pool, label, function, jobs: plain(
        pool, label, partial(_traced, trace, function), jobs
    )
    main(words, prog_name="rovedist")


if __name__ == "__main__":
    from scripts.faults import tracing  # by the name under which workers find it

    tracing.main(*sys.argv[1:])
