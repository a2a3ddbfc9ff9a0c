"""A worker job's script: dask-jobqueue's, from the cluster file and the site's settings."""

import re
import shlex
import sys
from pathlib import Path
from typing import Any
from unittest.mock import patch

import dask
from dask.utils import parse_bytes

from rovedist.cluster.batch.clusterfile import ClusterFile, read_cluster_file
from rovedist.cluster.environment import WORKER_ENVIRONMENT
from rovedist.cluster.keys import CERTIFICATE, KEY
from rovedist.errors import InputError

# Its import would make Ctrl-C exit with status 0, and would fail outside the main thread.
# tests/cluster/test_dask_internals.py tells when a release no longer needs this.
with patch("signal.signal"):
    from dask_jobqueue.pbs import PBSJob
    from dask_jobqueue.slurm import SLURMJob

_CORE_MEMORY = 2**30
"""Bytes for each core, where nobody says how much."""
_LEAST_CORE_MEMORY = 200 * 2**20
"""Bytes. Python and the libraries alone take about this much."""


def site_setting(request: ClusterFile, key: str) -> Any:
    """The value in jobqueue.yaml, or wherever else the site configures Dask."""
    return dask.config.get(f"jobqueue.{request.system}.{key}", None)


def job_cores(request: ClusterFile) -> int:
    cores = request.cores or site_setting(request, "cores")
    if not cores:
        raise InputError(f"{request.path}: cores is missing. Add the cores of one job: cores = 8")
    return int(cores)


def job_script(request: ClusterFile, job_name: str, worker: str, address: str, keys: Path) -> str:
    """The script of a job whose workers are named after `worker` and join `address`."""
    cores = job_cores(request)
    directives = [*_site_list(request, "job-extra-directives"), *request.directives]
    per_cpu = _memory_per_cpu(directives)
    memory = request.memory or parse_bytes(site_setting(request, "memory") or cores * _CORE_MEMORY)
    memory = cores * per_cpu or memory
    if memory < cores * _LEAST_CORE_MEMORY:
        raise InputError(
            f"{request.path}: memory is for a whole job, and {memory // 2**20} MB is too little "
            f'for {cores} cores. Try memory = "{cores} GB".'
        )
    # The site's figures that describe a job of the site's size do not hold for another size.
    resized = request.cores is not None or request.memory is not None
    processes = None if request.cores else site_setting(request, "processes")
    options: dict[str, Any] = {}
    if request.system == "pbs":
        options["resource_spec"] = request.resources
    elif per_cpu:  # sbatch refuses both
        skipped = _site_list(request, "job-directives-skip")
        options["job_directives_skip"] = [*skipped, "--mem="]
    certificate, key = (shlex.quote(str(keys / name)) for name in (CERTIFICATE, KEY))
    overrides = {"log-directory": None}
    if resized:
        overrides |= dict.fromkeys(["job-cpu", "job-mem", "resource-spec"])
    with dask.config.set({f"jobqueue.{request.system}.{k}": v for k, v in overrides.items()}):
        job = (SLURMJob if request.system == "slurm" else PBSJob)(
            scheduler=shlex.quote(address),
            name=worker,
            job_name=job_name,
            queue=request.queue,
            account=request.account,
            walltime=request.walltime,
            interface=request.interface,
            cores=cores,
            memory=memory,
            processes=processes if processes and cores % processes == 0 else cores,
            python=site_setting(request, "python") or shlex.quote(sys.executable),
            job_extra_directives=directives,
            job_script_prologue=_prologue(request, keys),
            worker_extra_args=[
                *_site_list(request, "worker-extra-args"),
                *("--protocol", "tls", "--tls-ca-file", certificate),
                *("--tls-cert", certificate, "--tls-key", key),
                *("--no-dashboard", "--dashboard-address", "127.0.0.1:0"),
            ],
            **options,
        )
    return job.job_script()


def example_script(path: Path) -> str:
    """The script for the cluster file at `path`, with stand-ins for what only a run knows."""
    keys = Path("RUN/cluster/driver-ID")
    return job_script(read_cluster_file(path), "rovedist-ID", "job1", "tls://DRIVER:PORT", keys)


def _memory_per_cpu(directives: list[str]) -> int:
    """The bytes that --mem-per-cpu asks for, or 0 without it. Its default unit is megabytes."""
    found = re.findall(r"--mem-per-cpu[= ]\s*(\d+)([KMGT]?)", " ".join(directives), re.IGNORECASE)
    return parse_bytes(f"{found[-1][0]}{found[-1][1] or 'M'}iB") if found else 0


def _site_list(request: ClusterFile, key: str) -> list[str]:
    """A site's setting that is a list of lines, under its present name or its older one."""
    value = site_setting(request, key) or site_setting(request, _OLD_NAMES[key]) or []
    return [value] if isinstance(value, str) else list(value)


_OLD_NAMES = {
    "job-extra-directives": "job-extra",
    "job-directives-skip": "header-skip",
    "job-script-prologue": "env-extra",
    "worker-extra-args": "extra",
}


def _prologue(request: ClusterFile, keys: Path) -> list[str]:
    """The shell lines that a job runs before it starts its workers."""
    unseen = f"This node cannot see the run folder {keys.parents[1]}, or the driver has ended."
    return [
        f"\ncd {shlex.quote(str(Path.cwd()))}",
        *_site_list(request, "job-script-prologue"),
        *request.setup,
        f"\nif [ ! -r {shlex.quote(str(keys / KEY))} ]; then",
        f"    echo {shlex.quote(unseen)} >&2",
        "    exit 1",
        "fi",
        *(f"export {name}={shlex.quote(value)}" for name, value in WORKER_ENVIRONMENT.items()),
    ]
