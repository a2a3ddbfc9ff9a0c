"""The commands of SLURM and PBS, and what their answers mean."""

import os
import re
import subprocess
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from rovedist.cluster.launcher import JobState, Phase, QueueError

_TIMEOUT = 120


def call(command: Sequence[str], accept: Collection[int] = (0,), **options: Any) -> str:
    """The output of a command. It has its own session, so that Ctrl-C cannot cut it short."""
    try:
        done = subprocess.run(
            command,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_TIMEOUT,
            start_new_session=True,
            umask=0o077,  # SLURM passes it on to the job, and to its log
            **options,
        )
    except FileNotFoundError:
        raise QueueError(f"there is no {command[0]} command on this machine.") from None
    except subprocess.TimeoutExpired:
        raise QueueError(f"{command[0]} did not answer within {_TIMEOUT} s.") from None
    if done.returncode not in accept:
        said = (done.stderr + done.stdout).strip()
        raise QueueError(said or f"{command[0]} ended with status {done.returncode}.")
    return done.stdout


def _job_id(pattern: str, answer: str) -> str:
    """Sites add their own lines to the answer to a submission."""
    if not (found := re.findall(pattern, answer, re.MULTILINE)):
        raise QueueError(f"there is no job id in its answer, {answer!r}.")
    return found[-1]


class Slurm:
    """Jobs are found by their name, which is unique to a driver; ids are used again in time."""

    status_command = "squeue"

    def submit(self, script: Path, name: str, log: Path) -> str:
        pattern = str(log).replace("%", "%%")
        output = [f"--output={pattern}", f"--error={pattern}", "--open-mode=append"]
        command = ["sbatch", "--parsable", f"--job-name={name}", *output, str(script)]
        return _job_id(r"^(\d+)(?:;\S+)?$", call(command))

    def states(self, name: str, jobs: Collection[str]) -> dict[str, JobState]:
        # The user's defaults for squeue, such as SQUEUE_PARTITION, would hide jobs.
        environment = {k: v for k, v in os.environ.items() if not k.startswith("SQUEUE_")}
        selection = ["--all", "--states=all", f"--user={os.getuid()}", f"--name={name}"]
        answer = call(["squeue", "--noheader", "--format=%i|%T|%P|%r", *selection], env=environment)
        rows = re.findall(r"^(\d+)\|(\w+)\|(\S*)\|(.*)$", answer, re.MULTILINE)
        return {job: _slurm_state(*fields) for job, *fields in rows}

    def cancel(self, jobs: Collection[str]) -> None:
        environment = {k: v for k, v in os.environ.items() if not k.startswith("SCANCEL_")}
        call(["scancel", "--quiet", *jobs], env=environment)


def _slurm_state(state: str, partitions: str, reason: str) -> JobState:
    if state in ("CANCELLED", "PREEMPTED"):
        return JobState(Phase.WITHDRAWN, state)
    if state in _SLURM_ENDED:
        return JobState(Phase.ENDED, state)
    if state in ("RUNNING", "COMPLETING"):
        return JobState(Phase.RUNNING)
    over_limit = re.fullmatch(r"PartitionTimeLimit|(QOS|Assoc)Max\w+PerJob(Limit)?", reason)
    if over_limit and "," not in partitions:  # of several partitions, another may take it
        return JobState(Phase.STUCK, reason)
    return JobState(Phase.WAITING, state if reason == "None" else reason)


_SLURM_ENDED = {
    "COMPLETED",
    "FAILED",
    "TIMEOUT",
    "OUT_OF_MEMORY",
    "NODE_FAIL",
    "BOOT_FAIL",
    "DEADLINE",
}


class Pbs:
    """Uses only what PBS Pro, OpenPBS and Torque have in common."""

    status_command = "qstat"

    def submit(self, script: Path, name: str, log: Path) -> str:
        command = ["qsub", "-N", name, "-j", "oe", "-o", log.name]
        # SLURM's qsub hands its arguments to a shell, so both files go by their plain names.
        answer = call([*command, os.path.relpath(script, log.parent)], cwd=log.parent)
        return _job_id(r"^(\d+(?:\.\S+)?)$", answer)

    def states(self, name: str, jobs: Collection[str]) -> dict[str, JobState]:
        return {
            job: _pbs_state(attributes)
            for job, attributes in pbs_attributes(jobs).items()
            if attributes.get("Job_Name") == name
        }

    def cancel(self, jobs: Collection[str]) -> None:
        call(["qdel", *jobs])


def pbs_attributes(jobs: Collection[str]) -> dict[str, dict[str, str]]:
    """What `qstat -f` says of those of `jobs` that it still knows."""
    # qstat ends with 153 if one of the jobs is unknown, and with 35 if one has finished.
    return parse_qstat(call(["qstat", "-f", *jobs], accept=(0, 35, 153)), jobs) if jobs else {}


def parse_qstat(answer: str, jobs: Collection[str]) -> dict[str, dict[str, str]]:
    """Jobs are matched by number, since qsub and qstat may spell the server's name differently."""
    numbers = {job.partition(".")[0]: job for job in jobs}
    blocks = re.split(r"^Job Id:\s*(\d+).*$", answer, flags=re.MULTILINE)
    return {
        numbers[number]: dict(re.findall(r"^\s+([\w.]+) = (.*)$", block, re.MULTILINE))
        for number, block in zip(blocks[1::2], blocks[2::2], strict=True)
        if number in numbers
    }


def _pbs_state(attributes: dict[str, str]) -> JobState:
    letter, comment = attributes.get("job_state"), attributes.get("comment", "")
    if letter in ("C", "F"):
        return JobState(Phase.ENDED)
    if letter in ("R", "E"):
        return JobState(Phase.RUNNING)
    return JobState(Phase.WAITING, comment or ("held" if letter == "H" else "queued"))


QUEUES: dict[str, Slurm | Pbs] = {"slurm": Slurm(), "pbs": Pbs()}
