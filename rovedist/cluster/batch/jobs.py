"""Workers as jobs on SLURM or PBS, with a record from which a later driver can cancel them."""

import ipaddress
import json
import os
import secrets
import shutil
import socket
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from rovedist.cluster.batch.clusterfile import ClusterFile
from rovedist.cluster.batch.jobscript import job_cores, job_script, site_setting
from rovedist.cluster.batch.queues import QUEUES
from rovedist.cluster.launcher import JobState, QueueError
from rovedist.errors import InputError
from rovedist.store.files import write_text

_CANCEL_SECONDS = 10.0
"""Seconds to wait for cancelled jobs to leave the queue."""


def listen_options(request: ClusterFile) -> dict[str, Any]:
    """Where the scheduler listens, by dask-jobqueue's rules; failing those, at the host's name."""
    site = site_setting(request, "scheduler-options") or {}
    options = {key.replace("-", "_"): value for key, value in site.items() if value}
    listen = {
        k: options[k] for k in ("host", "interface", "port", "contact_address") if k in options
    }
    if "host" in listen:
        return listen | {"interface": None}
    interface = listen.get("interface") or request.interface or site_setting(request, "interface")
    known = [
        name
        for name, addresses in psutil.net_if_addrs().items()
        if any(address.family == socket.AF_INET for address in addresses)
    ]
    if interface in known:
        return listen | {"interface": interface}
    problem = f"this machine has no interface {interface}"
    if interface is None:
        problem = "this machine's name does not lead to an address that other nodes can reach"
        with suppress(OSError):
            host = socket.gethostbyname(socket.gethostname())
            if not ipaddress.ip_address(host).is_loopback:
                return listen | {"host": host}
    raise InputError(
        f"{request.path}: {problem}. Set interface to the network that the nodes share. "
        f"This machine has {', '.join(known)}."
    )


class BatchJobs:
    """A Launcher whose jobs go through the queue."""

    noun = "worker job"
    longest_pause = 30.0

    def __init__(
        self, request: ClusterFile, address: str, keys: Path, say: Callable[[str], None]
    ) -> None:
        self._request, self._address, self._keys, self._say = request, address, keys, say
        self._queue = QUEUES[request.system]
        self._name = f"rovedist-{secrets.token_hex(3)}"  # older PBS allows 15 characters
        self._record = keys.parent / f"{self._name}.json"
        self._jobs: list[str] = []
        self.cores = job_cores(request)
        self.logs = keys.parent / "logs"
        if site_logs := site_setting(request, "log-directory"):
            self.logs = Path(os.path.expandvars(site_logs)).expanduser().resolve() / self._name
            self.logs.mkdir(mode=0o700, parents=True)
        self.advice = (
            f"Check setup, memory and walltime in {request.path}. If the workers could not "
            f"connect to {address}, set interface to a network that the nodes share."
        )

    def submit(self, name: str, log: Path) -> str:
        script = self.logs / "worker.sh"
        write_text(script, job_script(self._request, self._name, name, self._address, self._keys))
        self._write_record()
        try:
            self._jobs.append(self._queue.submit(script, self._name, log))
        except QueueError as error:
            raise QueueError(f"{error}\nThe job's script is {script}") from None
        self._write_record()
        return self._jobs[-1]

    def states(self, jobs: Collection[str]) -> dict[str, JobState]:
        return self._queue.states(self._name, jobs)

    def unavailable_nodes(self) -> list[str]:
        try:
            return self._queue.unavailable_nodes()
        except QueueError:  # some sites keep that to themselves
            return []

    def cancel(self, jobs: Collection[str]) -> None:
        with suppress(QueueError):  # `close` tries again
            self._queue.abandon(jobs)

    def close(self) -> None:
        if self._record.exists():
            _cancel_recorded(self._record, self._say)

    def _write_record(self) -> None:
        record = {"system": self._request.system, "path": str(self._record), "jobs": self._jobs}
        write_text(self._record, json.dumps(record))


def cancel_leftovers(folder: Path, say: Callable[[str], None]) -> None:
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
            count = _cancel_recorded(path, say)
            if count:
                say(f"Cancelled {count} worker job(s) that an earlier driver left behind.")


def _cancel_recorded(path: Path, say: Callable[[str], None]) -> int:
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
