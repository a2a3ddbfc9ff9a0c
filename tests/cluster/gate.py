"""Holds a real run still in mid-task, so that a test disturbs it at a known point.

Workers load this module through Dask's `preload` setting.
"""

import os
import shlex
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.cluster.toys import ROOT, wait_for


class Gate:
    def __init__(self, folder):
        self.folder = folder
        self.started, self.allowed = folder / "started", folder / "allowed"

    def environment(self):
        self.started.touch()
        self.allow(0)
        return {"GATE": str(self.folder), "DASK_DISTRIBUTED__WORKER__PRELOAD": repr([__name__])}

    def setup(self):
        """The same, as lines for a cluster file: PBS passes no environment on to a worker's job."""
        variables = self.environment() | {"PYTHONPATH": str(ROOT)}
        return [f"export {name}={shlex.quote(value)}" for name, value in variables.items()]

    def held(self):
        """How many tasks have been held so far."""
        return len(list(self.folder.glob("held-*")))

    def allow(self, tasks):
        """Let the tasks that are held go on, and this many more."""
        draft = self.folder / "draft"
        draft.write_text(str(self.started.stat().st_size + tasks))
        draft.replace(self.allowed)

    def hold_after(self, tasks):
        """Let this many more tasks run, and return the process id of a worker held in the next."""
        self.allow(tasks)
        allowed = int(self.allowed.read_text())
        held = wait_for(lambda: list(self.folder.glob(f"held-{allowed + 1}-*")))
        return int(held[0].name.rpartition("-")[2])

    def open(self):
        self.allow(10**9)

    def pass_through(self, function, *args, **kwargs):
        with self.started.open("ab", buffering=0) as file:
            file.write(b".")
            number = file.tell()
        if number > int(self.allowed.read_text()):
            (self.folder / f"held-{number}-{os.getpid()}").touch()
            wait_for(lambda: number <= int(self.allowed.read_text()), 400)
        return function(*args, **kwargs)


class _GatedThreadPoolExecutor(ThreadPoolExecutor):
    """Dask tells an executor of threads by the name of its class."""

    def submit(self, *args, **kwargs):
        return super().submit(Gate(Path(os.environ["GATE"])).pass_through, *args, **kwargs)


def dask_setup(worker):
    worker.executors["default"] = _GatedThreadPoolExecutor(1)
