"""The commands of SLURM and PBS, and what their answers mean."""

import os
import re
import subprocess
from collections.abc import Collection, Sequence
from contextlib import suppress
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


def environment_without(prefix: str) -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not name.startswith(prefix)}


def _job_id(pattern: str, answer: str) -> str:
    """The job's id in the answer to a submission, to which sites add lines of their own."""
    if not (found := re.findall(pattern, answer, re.MULTILINE)):
        raise QueueError(f"there is no job id in its answer, {answer!r}.")
    return found[-1]


class Slurm:
    """SLURM's commands.

    Jobs are found by their name, which is unique to a driver; ids are used again in time.
    """

    status_command = "squeue"

    def submit(self, script: Path, name: str, log: Path) -> str:
        pattern = str(log).replace("%", "%%")
        output = [f"--output={pattern}", f"--error={pattern}", "--open-mode=append"]
        command = ["sbatch", "--parsable", f"--job-name={name}", *output, str(script)]
        answer = call(command, env=_sbatch_environment(script.read_text()))
        return _job_id(r"^(\d+)(?:;\S+)?$", answer)

    def states(self, name: str, jobs: Collection[str]) -> dict[str, JobState]:
        # The user's defaults for squeue, such as SQUEUE_PARTITION, would hide jobs.
        environment = environment_without("SQUEUE_")
        selection = ["--all", "--states=all", f"--user={os.getuid()}", f"--name={name}"]
        answer = call(["squeue", "--noheader", "--format=%i|%T|%P|%r", *selection], env=environment)
        rows = re.findall(r"^(\d+)\|(\w+)\|(\S*)\|(.*)$", answer, re.MULTILINE)
        return {job: slurm_state(*fields) for job, *fields in rows}

    def unavailable_nodes(self) -> list[str]:
        command = ["sinfo", "--noheader", "--list-reasons", "--format=%N is %T (%E)"]
        return re.findall(r"^\S+ is .*", call(command), re.MULTILINE)

    def cancel(self, jobs: Collection[str]) -> None:
        call(["scancel", "--quiet", *jobs], env=environment_without("SCANCEL_"))

    abandon = cancel


_SBATCH_DEFAULTS = {
    "SBATCH_ACCOUNT": "-A|--account",
    "SBATCH_PARTITION": "-p|--partition",
    "SBATCH_QOS": "-q|--qos",
    "SBATCH_CONSTRAINT": "-C|--constraint",
    "SBATCH_RESERVATION": "--reservation",
    "SBATCH_WCKEY": "--wckey",
}


def _sbatch_environment(script: str) -> dict[str, str]:
    """The environment for sbatch, whose SBATCH_ variables would override the script's lines.

    Only those are kept that say where to run, and only if the script does not.
    """
    return environment_without("SBATCH_") | {
        name: os.environ[name]
        for name, option in _SBATCH_DEFAULTS.items()
        if name in os.environ and not re.search(rf"^#SBATCH.*\s({option})", script, re.MULTILINE)
    }


def slurm_state(state: str, partitions: str, reason: str) -> JobState:
    """A job's state, from squeue's columns for its state, partitions and reason."""
    if state in ("RUNNING", "COMPLETING"):
        return JobState(Phase.RUNNING)
    if state in _SLURM_PHASES:
        return JobState(_SLURM_PHASES[state], state)
    if "held" in reason.lower() or state in ("REQUEUE_HOLD", "RESV_DEL_HOLD", "SPECIAL_EXIT"):
        return JobState(Phase.HELD, reason)
    # Of several partitions, another may take it.
    if re.fullmatch(_SLURM_NEVER, reason) and "," not in partitions:
        return JobState(Phase.STUCK, f"{reason}, in partition {partitions}")
    if reason in _SLURM_MAY_PASS and "," not in partitions:
        return JobState(Phase.BLOCKED, f"{reason}, in partition {partitions}")
    return JobState(Phase.WAITING, state if reason == "None" else reason)


_SLURM_PHASES = {
    **dict.fromkeys(["SUSPENDED", "STOPPED"], Phase.SUSPENDED),
    **dict.fromkeys(["CANCELLED", "PREEMPTED", "NODE_FAIL"], Phase.WITHDRAWN),
    "TIMEOUT": Phase.TIMED_OUT,
    **dict.fromkeys(["COMPLETED", "FAILED", "OUT_OF_MEMORY", "BOOT_FAIL", "DEADLINE"], Phase.ENDED),
}
_SLURM_NEVER = (
    r"Partition(TimeLimit|Config)|(QOS|Assoc)Max\w+Per(Job|Node)(Limit)?|QOSMin\w+"
    r"|BadConstraints|MaxMemPerLimit|(Account|QOS)NotAllowed|DependencyNeverSatisfied"
)
_SLURM_MAY_PASS = ("PartitionNodeLimit", "InvalidAccount", "InvalidQOS")
"""The first also stands for nodes that are down or drained. sbatch refuses an unknown account or
QOS outright, so the other two mean that the site's records changed while the job waited."""


class Pbs:
    """OpenPBS and PBS Professional."""

    status_command = "qstat"

    def submit(self, script: Path, name: str, log: Path) -> str:
        command = ["qsub", "-N", name, "-j", "oe", "-o", log.name]
        # SLURM's qsub hands its arguments to a shell, so both files go by their plain names.
        answer = call([*command, os.path.relpath(script, log.parent)], cwd=log.parent)
        return _job_id(r"^(\d+(?:\.\S+)?)$", answer)

    def states(self, name: str, jobs: Collection[str]) -> dict[str, JobState]:
        found = pbs_attributes(jobs)
        with suppress(QueueError):  # the server may keep no history
            found |= pbs_attributes([job for job in jobs if job not in found], "-x")
        return {job: pbs_state(own) for job, own in found.items() if own.get("Job_Name") == name}

    def unavailable_nodes(self) -> list[str]:
        rows = re.findall(
            r"^(\S+) +([\w,-]*(?:down|offline)\S*) *(.*)", call(["pbsnodes", "-l"]), re.M
        )
        return [f"{node} is {state}" + (f" ({why})" if why else "") for node, state, why in rows]

    def cancel(self, jobs: Collection[str]) -> None:
        call(["qdel", *jobs])

    def abandon(self, jobs: Collection[str]) -> None:
        """Delete jobs by force. A plain qdel waits for minutes if the job's node is lost."""
        call(["qdel", "-W", "force", *jobs])


def pbs_attributes(jobs: Collection[str], *options: str) -> dict[str, dict[str, str]]:
    """What `qstat -f` says of those of `jobs` that it still knows."""
    if not jobs:
        return {}
    # qstat ends with 153 if one of the jobs is unknown, and with 35 if one has finished.
    return parse_qstat(call(["qstat", "-f", *options, *jobs], accept=(0, 35, 153)), jobs)


def parse_qstat(answer: str, jobs: Collection[str]) -> dict[str, dict[str, str]]:
    """The attributes of each of `jobs` in the output of `qstat -f`.

    Jobs are matched by number, since qsub and qstat may spell the server's name differently.
    """
    numbers = {job.partition(".")[0]: job for job in jobs}
    # A long value goes on after a tab, even in mid-word. SLURM's qstat starts all lines with one.
    unwrapped = answer.replace("\n\t", "") if "\n    " in answer else answer
    blocks = re.split(r"^Job Id:\s*(\d+).*$", unwrapped, flags=re.MULTILINE)
    return {
        numbers[number]: dict(re.findall(r"^\s+([\w.]+) = (.*)$", block, re.MULTILINE))
        for number, block in zip(blocks[1::2], blocks[2::2], strict=True)
        if number in numbers
    }


def pbs_state(attributes: dict[str, str]) -> JobState:
    """A job's state, from its attributes in `qstat -f`."""
    letter, comment = attributes.get("job_state"), attributes.get("comment", "")
    if letter in ("R", "E"):
        return JobState(Phase.RUNNING)
    if letter in ("S", "U"):
        return JobState(Phase.SUSPENDED, "it was suspended")
    if letter == "H":
        return JobState(Phase.HELD, comment if "held" in comment else "held")
    if letter in ("C", "F"):
        return _pbs_end(attributes)
    if comment.startswith("Can Never Run"):
        return JobState(Phase.STUCK, comment)
    # A job that is queued again keeps the comment of its last start.
    return JobState(Phase.WAITING, comment if comment.startswith("Not Running") else "queued")


def _pbs_end(attributes: dict[str, str]) -> JobState:
    """How a job ended, by JOB_SUBSTATE_TERMINATED and the JOB_EXEC_ codes of OpenPBS's job.h."""
    status = attributes.get("Exit_status")
    if status == "-29":
        return JobState(Phase.TIMED_OUT, "out of time")
    if status in ("-26", "-27"):
        return JobState(Phase.ENDED, "out of memory")
    if attributes.get("substate") == "91":
        return JobState(Phase.WITHDRAWN, "deleted")
    return JobState(Phase.ENDED, f"exit status {status}" if status else "")


QUEUES: dict[str, Slurm | Pbs] = {"slurm": Slurm(), "pbs": Pbs()}
