"""Workers as processes on this machine."""

import os
import pickle
import shutil
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import psutil
from dask.system import cpu_count
from distributed import Security
from distributed.system import memory_limit

from rovedist.cluster.launcher import JobState, Phase
from rovedist.cluster.processes import LOGIN_NODE_WORKERS, Process, end_processes, start_process

_WORKER_MEMORY = 10**9
_ALLOCATIONS = ("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE", "NCPUS", "PBS_NUM_PPN")
"""The cores of a job on its node, as SLURM, PBS Pro and Torque give them."""


def default_workers() -> int:
    """The cores that this process may use and has memory for; only a few on a login node."""
    limits = [cpu_count(), memory_limit() // _WORKER_MEMORY]
    if "SLURM_JOB_ID" in os.environ or "PBS_JOBID" in os.environ:
        limits += [int(os.environ[name]) for name in _ALLOCATIONS if name in os.environ][:1]
    elif shutil.which("sbatch") or shutil.which("qsub"):
        limits.append(LOGIN_NODE_WORKERS)
    return max(1, min(limits))


class LocalProcesses:
    """A Launcher whose jobs are single-threaded child processes. It uses up `standby` first."""

    noun = "worker process"
    longest_pause = 1.0
    cores = 1
    advice = "If the log gives no cause, the machine may be out of memory: try fewer --workers."

    def __init__(
        self, address: str, security: Security, logs: Path, scratch: Path, standby: list[Process]
    ) -> None:
        self.logs, self._standby = logs, standby
        self._orders = {"scheduler_ip": address, "security": security, "local_directory": scratch}
        self._processes: dict[str, Process] = {}

    def submit(self, name: str, log: Path) -> str:
        log.touch(mode=0o600)
        with log.open("ab") as output:
            process = self._standby.pop(0) if self._standby else start_process(output)
        self._processes[str(process.pid)] = process
        assert process.stdin is not None
        with suppress(BrokenPipeError), process.stdin:  # `states` reports one that has died
            process.stdin.write(pickle.dumps(self._orders | {"name": name, "log": str(log)}))
        return str(process.pid)

    def states(self, jobs: Collection[str]) -> dict[str, JobState]:
        return {job: _state(self._processes[job]) for job in jobs}

    def unavailable_nodes(self) -> list[str]:
        return []

    def cancel(self, jobs: Collection[str]) -> None:
        end_processes([self._processes.pop(job) for job in jobs])

    def close(self) -> None:
        self.cancel(list(self._processes))


def _state(process: Process) -> JobState:
    if (status := process.poll()) is not None:
        return JobState(Phase.ENDED, f"exit status {status}")
    with suppress(psutil.NoSuchProcess):
        if psutil.Process(process.pid).status() == psutil.STATUS_STOPPED:
            return JobState(Phase.SUSPENDED, "it was suspended")
    return JobState(Phase.RUNNING)
