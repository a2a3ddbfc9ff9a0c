"""Starting local worker processes, some of them before there is a scheduler to join.

A worker takes about a second to import what it needs, and so does the driver. This module imports
nothing slow, so that the two can go side by side.
"""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import IO

from rovedist.cluster.compute import Compute
from rovedist.cluster.environment import WORKER_ENVIRONMENT

Process = subprocess.Popen[bytes]

FIRST_PROCESSES = 8
"""Local workers that start at once, before it is known how many the work can use."""
LOGIN_NODE_WORKERS = 4
LOADING = 30.0
"""The most seconds that the driver waits for the first worker's imports and kernels."""


def start_process(output: IO[bytes] | int, preload: Sequence[str] = ()) -> Process:
    """A worker that imports the modules in `preload`, and then waits for its orders."""
    return subprocess.Popen(
        [sys.executable, "-m", "rovedist.cluster.worker", str(os.getpid()), *preload],
        stdin=subprocess.PIPE,
        stdout=output,
        stderr=subprocess.STDOUT,
        bufsize=0,
        env=os.environ | WORKER_ENVIRONMENT | {"PYTHONPATH": os.pathsep.join(sys.path)},
        start_new_session=True,  # Ctrl-C is for the driver alone
    )


def end_processes(processes: Sequence[Process]) -> None:
    for process in processes:
        process.kill()
    for process in processes:
        process.wait()
        if process.stdin:
            process.stdin.close()


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


class _Standby:
    """Leaves the driver a core: those beyond `at_once` start when the first has its imports.

    If they are taken before that, they load what is for the `meanwhile`.
    """

    def __init__(
        self, count: int, at_once: int, preload: Sequence[str], meanwhile: Sequence[str]
    ) -> None:
        self._preload, self._meanwhile, self._lock = preload, meanwhile, threading.Lock()
        self._processes = [start_process(subprocess.PIPE, preload)]
        self._processes += [start_process(subprocess.DEVNULL, preload) for _ in range(1, at_once)]
        self._later = min(count - at_once, at_once)
        self.loading = threading.Thread(
            target=self._follow, args=[self._processes[0].stdout], daemon=True
        )
        self.loading.start()

    def _follow(self, output: IO[bytes]) -> None:
        with output:
            output.read()
        with self._lock:
            self._start_later(self._later, self._preload)

    def _start_later(self, most: int, preload: Sequence[str]) -> None:
        count, self._later = min(self._later, most), 0
        self._processes += [start_process(subprocess.DEVNULL, preload) for _ in range(count)]

    def take(self, wanted: int) -> list[Process]:
        with self._lock:
            self._start_later(wanted - len(self._processes), self._meanwhile)
            taken, self._processes = self._processes, []
        return taken


_standby: ContextVar[_Standby | None] = ContextVar("standby", default=None)


@contextmanager
def standing_by(
    compute: Compute, preload: Sequence[str], meanwhile: Sequence[str] = ()
) -> Iterator[None]:
    """Start workers for a command that may need them. Those that it has not taken are ended."""
    cores = _usable_cores()
    if cores == 1 or compute.cluster or compute.scheduler or compute.client:
        yield
        return
    count = min(compute.workers or min(cores, LOGIN_NODE_WORKERS), FIRST_PROCESSES)
    token = _standby.set(_Standby(count, min(count, cores - 1), preload, meanwhile))
    try:
        yield
    finally:
        take_standby(0)
        _standby.reset(token)


def take_standby(most: int) -> list[Process]:
    """Up to so many of the workers that stand by, which the caller must end. The rest end now."""
    standby = _standby.get()
    processes = standby.take(most) if standby else []
    end_processes(processes[most:])
    return processes[:most]


def wait_for_kernels(check: Callable[[], None]) -> None:
    """Until the first worker has them, or `check` raises.

    A later worker that got a task would compile them again, on the core that the driver needs.
    """
    standby, deadline = _standby.get(), time.monotonic() + LOADING
    while standby and standby.loading.is_alive() and time.monotonic() < deadline:
        check()
        standby.loading.join(0.1)
