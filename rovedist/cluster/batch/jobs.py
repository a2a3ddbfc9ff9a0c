"""Workers as jobs on SLURM or PBS, with a record from which a later driver can cancel them."""

import ipaddress
import json
import os
import secrets
import socket
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from rovedist.cluster.batch.clusterfile import ClusterFile
from rovedist.cluster.batch.jobscript import job_cores, job_script, site_setting
from rovedist.cluster.batch.queues import QUEUES
from rovedist.cluster.launcher import JobState, QueueError
from rovedist.cluster.leftovers import cancel_recorded
from rovedist.errors import InputError
from rovedist.store.files import write_text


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
            cancel_recorded(self._record, self._say)

    def _write_record(self) -> None:
        record = {"system": self._request.system, "path": str(self._record), "jobs": self._jobs}
        write_text(self._record, json.dumps(record))
