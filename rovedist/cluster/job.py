"""What the job scripts in deploy/ run: a rovedist command that outlasts the wall time.

    python -m rovedist.cluster.job slurm COMMAND...
    python -m rovedist.cluster.job pbs SCRIPT SECONDS_USED [COMMAND...]

The command is a child process, so a warning that comes while it reads the study or writes the
report, when it has no handler and simply dies, also leads to another turn in the queue.
"""

import os
import shlex
import shutil
import signal
import stat
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import FrameType

from rovedist.cluster.batch.queues import call, environment_without, pbs_attributes
from rovedist.cluster.launcher import QueueError
from rovedist.cluster.stopping import OUT_OF_TIME

MAX_RESTARTS = 20
_MARGIN = 180
"""Seconds before a PBS job's wall time at which the command is stopped; a quarter at most."""
_WARNED = (OUT_OF_TIME, 128 + signal.SIGUSR1)
_TERMINATED = 128 + signal.SIGTERM


def under_slurm(command: list[str]) -> int:
    """Run the command in a SLURM job, and requeue the job if it is stopped before it is done.

    SLURM sends the wall time's warning, as the script's --signal asks, and keeps the job's id.
    """
    status = _run(command)
    if status not in (*_WARNED, _TERMINATED):
        return status
    job = os.environ["SLURM_JOB_ID"]
    # That variable sends the workers to another cluster, but this job is on this one.
    scontrol = partial(call, env=environment_without("SLURM_CLUSTERS"))
    # SIGTERM also comes from scancel, and when SLURM requeues the job itself.
    if "JobState=RUNNING" not in scontrol(["scontrol", "show", "job", job]).split():
        return status
    restarts = int(os.environ.get("SLURM_RESTART_COUNT", 0))
    return _resubmit(restarts, lambda: scontrol(["scontrol", "requeue", job]))


def under_pbs(script: Path, seconds_used: int, command: list[str]) -> int:
    """Run the command in a PBS job, and submit `script` again if the wall time runs out.

    PBS gives no warning, and its SIGTERM may be a qdel, so the time is kept here.
    """
    job = os.environ.get("PBS_JOBID") or os.environ["SLURM_JOB_ID"]  # the latter with SLURM's qsub
    try:
        attributes = pbs_attributes([job]).get(job, {})
    except QueueError as error:
        attributes = {}
        _say(f"qstat failed: {error}")
    walltime = attributes.get("Resource_List.walltime", "")
    seconds = sum(int(n) * 60**i for i, n in enumerate(walltime.split(":")[::-1]) if n.isdigit())
    if not seconds:
        _say("This job's wall time is unknown. If it runs out, submit the script again.")
    status = _run(command, seconds and max(1, seconds - min(_MARGIN, seconds // 4) - seconds_used))
    if status not in _WARNED:
        return status
    # What was given on qsub's command line is not in the script.
    carried = {
        "-q": os.environ.get("PBS_O_QUEUE"),
        "-A": attributes.get("Account_Name"),
        "-l": seconds and f"walltime={walltime}",
    }
    options = [str(word) for pair in carried.items() if pair[1] for word in pair]
    restarts = int(os.environ.get("ROVEDIST_RESTARTS", 0))
    environment = {
        "ROVEDIST_LOGIN_NODE": os.environ.get("PBS_O_HOST", ""),
        **os.environ,
        "ROVEDIST_COMMAND": shlex.join(command),
        "ROVEDIST_RESTARTS": str(restarts + 1),
    }
    with tempfile.TemporaryDirectory() as folder:
        copy = str(shutil.copy(script, Path(folder) / "rovedist"))
        return _resubmit(restarts, lambda: call(["qsub", "-V", *options, copy], env=environment))


def _run(command: list[str], warn_after: int = 0) -> int:
    """Run the command, passing signals on, and return its status as a shell would give it.

    Unless `warn_after` is 0, the command gets the wall time's warning after that many seconds.
    """
    child = subprocess.Popen([sys.executable, "-u", "-P", "-m", "rovedist", *command])

    def forward(number: int, frame: FrameType | None) -> None:
        child.send_signal(signal.SIGUSR1 if number == signal.SIGALRM else number)

    for number in (signal.SIGUSR1, signal.SIGALRM, signal.SIGTERM, signal.SIGINT):
        signal.signal(number, forward)
    signal.alarm(warn_after)
    status = child.wait()
    return 128 - status if status < 0 else status


def _resubmit(restarts: int, submit: Callable[[], str]) -> int:
    """Put the job back in the queue, unless it has restarted too often. Returns an exit status."""
    if restarts >= MAX_RESTARTS:
        _say(
            f"Not finished after {restarts} restarts. Ask for a longer wall time and submit again."
        )
        return 1
    _say(f"Going back into the queue (restart {restarts + 1} of at most {MAX_RESTARTS}).")
    if job := submit().strip():
        _say(f"The run goes on in job {job}.")
    return 0


def _say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def main(system: str, *words: str) -> int:
    if stat.S_ISREG(os.fstat(1).st_mode):  # the job's log names animals, and can quote their fixes
        with suppress(OSError):
            os.fchmod(1, 0o600)
    try:
        if system == "slurm":
            return under_slurm(list(words))
        script, seconds_used, *command = words
        command = command or shlex.split(os.environ.get("ROVEDIST_COMMAND", ""))
        return under_pbs(Path(script), int(seconds_used), command)
    except QueueError as error:
        _say(f"Error: could not go back into the queue: {error}\nSubmit the script again to go on.")
        if system == "pbs":
            _say(
                "If jobs cannot submit jobs here, queue further turns beforehand, each with "
                "qsub -W depend=afternotok:JOB and the id of the turn before it."
            )
        return 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
