"""Workers as processes on this machine."""

import os
import pickle
import shutil
import subprocess
import sys
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import psutil
from dask.system import cpu_count
from distributed import Security
from distributed.system import memory_limit

from rovedist.cluster.environment import WORKER_ENVIRONMENT
from rovedist.cluster.launcher import JobState, Phase

Process = subprocess.Popen[bytes]

_LOGIN_NODE_WORKERS = 4
_WORKER_MEMORY = 10**9
"""Bytes to allow for each worker."""
_ALLOCATIONS = ("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE", "NCPUS", "PBS_NUM_PPN")
"""The cores of a job on its node, as SLURM, PBS Pro and Torque give them."""


def default_workers() -> int:
    """The cores that this process may use and has memory for; only a few on a login node."""
    limits = [cpu_count(), memory_limit() // _WORKER_MEMORY]
    if "SLURM_JOB_ID" in os.environ or "PBS_JOBID" in os.environ:
        limits += [int(os.environ[name]) for name in _ALLOCATIONS if name in os.environ][:1]
    elif shutil.which("sbatch") or shutil.which("qsub"):
        limits.append(_LOGIN_NODE_WORKERS)
    return max(1, min(limits))


class LocalProcesses:
    """A Launcher whose jobs are single-threaded child processes."""

    noun = "worker process"
    longest_pause = 1.0
    cores = 1
    advice = "If the log gives no cause, the machine may be out of memory: try fewer --workers."

    def __init__(self, address: str, security: Security, logs: Path, scratch: Path) -> None:
        self.logs = logs
        self._orders = {"scheduler_ip": address, "security": security, "local_directory": scratch}
        self._processes: dict[str, Process] = {}

    def submit(self, name: str, log: Path) -> str:
        log.touch(mode=0o600)
        with log.open("ab") as output:
            process = subprocess.Popen(
                [sys.executable, "-m", "rovedist.cluster.worker", str(os.getpid())],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=subprocess.STDOUT,
                bufsize=0,
                env=os.environ | WORKER_ENVIRONMENT | {"PYTHONPATH": os.pathsep.join(sys.path)},
                start_new_session=True,  # Ctrl-C is for the driver alone
            )
        self._processes[str(process.pid)] = process
        assert process.stdin is not None
        with suppress(BrokenPipeError), process.stdin:  # `states` reports one that has died
            process.stdin.write(pickle.dumps(self._orders | {"name": name}))
        return str(process.pid)

    def states(self, jobs: Collection[str]) -> dict[str, JobState]:
        return {job: _state(self._processes[job]) for job in jobs}

    def unavailable_nodes(self) -> list[str]:
        return []

    def cancel(self, jobs: Collection[str]) -> None:
        for job in jobs:
            self._processes[job].kill()
        for job in jobs:
            self._processes.pop(job).wait()

    def close(self) -> None:
        self.cancel(list(self._processes))


def _state(process: Process) -> JobState:
    if (status := process.poll()) is not None:
        return JobState(Phase.ENDED, f"exit status {status}")
    with suppress(psutil.NoSuchProcess):
        if psutil.Process(process.pid).status() == psutil.STATUS_STOPPED:
            return JobState(Phase.SUSPENDED, "it was suspended")
    return JobState(Phase.RUNNING)
