"""How a job travels to a worker, and how its result or its error comes back.

A task is `pickle.loads` of some bytes. Dask therefore neither walks nor hashes a job, a scheduler
needs no rovedist, and a worker without rovedist fails the task instead of dying. Errors return as
values, which keeps their text off the dashboard and out of the workers' logs.
"""

import gc
import pickle
import socket
import sys
import traceback
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import cloudpickle
from distributed import get_worker

from rovedist.cluster import inline_results
from rovedist.cluster.garbage import SELDOM, collecting
from rovedist.cluster.pool import IMPORTING
from rovedist.errors import RovedistError
from rovedist.progress import announcing_compilation
from rovedist.store.code_version import code_version

WorkerRequirements = tuple[str, str]
"""What a worker must share with the driver: `code_version()`, and a file in the run folder."""
COMPILING_TOPIC = "rovedist-compiling"
"""The topic of the Dask event by which a worker tells the driver that it is compiling."""


class IncompatibleWorker(RovedistError):
    """A worker cannot take part in this run."""


def pack(
    function: Callable[[Any], Any], job: Any, requirements: WorkerRequirements | None, inline: bool
) -> bytes:
    """Bytes whose unpickling runs `function(job)` and gives what `unpack` takes."""
    return pickle.dumps(_Call(cloudpickle.dumps((function, job)), requirements, inline))


def unpack(outcome: bytes) -> Any:
    """Return the task's result, or raise its error."""
    result, error = pickle.loads(outcome)
    if error is not None:
        raise error
    return result


class _Call:
    """An object whose unpickling calls `_run` with these arguments."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return _run, self.arguments


def _run(work: bytes, requirements: WorkerRequirements | None, inline: bool) -> bytes:
    """On a worker: run a pickled function and job, and return the pickled result and error."""
    try:
        if requirements is not None:
            _check_worker(*requirements)
        with IMPORTING, collecting(SELDOM):
            function, job = pickle.loads(work)
        with announcing_compilation(lambda text: get_worker().log_event(COMPILING_TOPIC, text)):
            outcome = cloudpickle.dumps((function(job), None))
    except Exception as error:
        if not isinstance(error, RovedistError):
            error.add_note(f"On the worker:\n{traceback.format_exc()}")
        outcome = cloudpickle.dumps((None, error))
    if inline:
        inline_results.send(outcome)
    return outcome


@cache
def _check_worker(version: str, marker: str) -> None:
    """Refuse a worker with other code, or no access to the run. Runs once for each driver."""
    # What earlier runs cached has cycles, and so few objects that Python would not collect it.
    gc.collect()
    worker = f"A worker on {socket.gethostname()}"
    if code_version() != version:
        raise IncompatibleWorker(
            f"{worker} has rovedist {code_version()}, from {sys.executable}, but the driver has "
            f"{version}. Use one installation for both, and do not update it during a run."
        )
    try:
        Path(marker).read_bytes()
    except OSError as error:
        raise IncompatibleWorker(
            f"{worker} cannot see the run folder {Path(marker).parents[2]} ({error.strerror}). "
            "Put the run on a file system that all nodes share, under the same path."
        ) from None
