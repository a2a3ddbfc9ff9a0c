"""What SLURM and OpenPBS answer, in their own words, and what the job scripts find in a job."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import rovedist
from rovedist.cluster.batch.queues import QUEUES, parse_qstat, slurm_state
from rovedist.cluster.launcher import Phase
from tests.cluster.toys import ROOT

STARTED = "comment = Job run at Sat Jan 02 at 12:16 on (pbs:ncpus=1)"


def qstat(job, *lines):
    lines = ("Job_Name = ours", *lines, "Variable_List = A=1,\n\tjob_state = R")
    return f"Job Id: {job}.pbs\n" + "".join(f"    {line}\n" for line in lines) + "\n"


@pytest.fixture
def provide(tmp_path, monkeypatch):
    """Put a command of this shell code first on PATH."""
    (folder := tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)

    def provide(name, code="", prints=""):
        (folder / name).write_text(f"#!/bin/bash\n{code}\ncat <<'END'\n{prints}\nEND\n")
        (folder / name).chmod(0o700)

    return provide


@pytest.mark.parametrize(
    ("letter", "lines", "phase", "reason"),
    [
        ("Q", [], Phase.WAITING, "queued"),
        ("Q", [STARTED], Phase.WAITING, "queued"),
        ("W", [], Phase.WAITING, "queued"),
        ("T", [], Phase.WAITING, "queued"),
        (
            "Q",
            ["comment = Not Running: Insufficient amount of resource: ncpus (R: 8 A: 4 T:\n\t 8)"],
            Phase.WAITING,
            "Not Running: Insufficient amount of resource: ncpus (R: 8 A: 4 T: 8)",
        ),
        (
            "Q",
            [
                "comment = Can Never Run: Insufficient amount of resource: ncpus (R: 9 A: 8 "
                "\n\tT: 8)"
            ],
            Phase.STUCK,
            "Can Never Run: Insufficient amount of resource: ncpus (R: 9 A: 8 T: 8)",
        ),
        ("H", ["Hold_Types = u"], Phase.HELD, "held"),
        ("R", [STARTED], Phase.RUNNING, ""),
        ("E", [STARTED], Phase.RUNNING, ""),
        ("S", [STARTED], Phase.SUSPENDED, "it was suspended"),
        ("U", [STARTED], Phase.SUSPENDED, "it was suspended"),
        ("F", ["substate = 91", "Exit_status = 0"], Phase.WITHDRAWN, "deleted"),
        ("F", ["substate = 93", "Exit_status = -29"], Phase.TIMED_OUT, "out of time"),
        ("F", ["substate = 93", "Exit_status = -27"], Phase.ENDED, "out of memory"),
        ("F", ["substate = 93", "Exit_status = 1"], Phase.ENDED, "exit status 1"),
    ],
)
def test_each_state_of_a_pbs_job(provide, letter, lines, phase, reason):
    only_in_history = '[ "$2" = -x ] || exit 35' if letter == "F" else ""
    provide("qstat", only_in_history, qstat(7, f"job_state = {letter}", *lines))
    assert QUEUES["pbs"].states("ours", ["7.pbs"]) == {"7.pbs": (phase, reason)}
    assert not QUEUES["pbs"].states("another driver's", ["7.pbs"])


def test_a_pbs_without_history_has_forgotten_a_finished_job(provide):
    provide("qstat", '[ "$2" = -x ] && exit 39 || exit 153')
    assert QUEUES["pbs"].states("ours", ["7.pbs"]) == {}


def test_pbs_jobs_are_matched_by_their_whole_number():
    found = parse_qstat(qstat(71, "job_state = Q") + qstat(712), ["71.head", "70.head"])
    assert {job: own["job_state"] for job, own in found.items()} == {"71.head": "Q"}


def test_pbs_nodes_that_take_no_jobs(provide):
    provide("pbsnodes", prints="node2                offline bad disk\nnode3   state-unknown,down ")
    nodes = ["node2 is offline (bad disk)", "node3 is state-unknown,down"]
    assert QUEUES["pbs"].unavailable_nodes() == nodes


@pytest.mark.parametrize(
    ("state", "partitions", "reason", "phase"),
    [
        ("PENDING", "a", "Priority", Phase.WAITING),
        ("PENDING", "a", "QOSMaxCpuPerUserLimit", Phase.WAITING),
        ("PENDING", "a", "QOSMaxCpuPerJobLimit", Phase.STUCK),
        ("PENDING", "a", "PartitionConfig", Phase.STUCK),
        ("PENDING", "a,b", "PartitionConfig", Phase.WAITING),
        ("PENDING", "a", "PartitionNodeLimit", Phase.BLOCKED),
        ("PENDING", "a", "InvalidAccount", Phase.BLOCKED),
        ("PENDING", "a", "JobHeldAdmin", Phase.HELD),
        ("PENDING", "a", "launch failed requeued held", Phase.HELD),
        ("COMPLETING", "a", "None", Phase.RUNNING),
        ("SUSPENDED", "a", "None", Phase.SUSPENDED),
        ("PREEMPTED", "a", "None", Phase.WITHDRAWN),
        ("NODE_FAIL", "a", "NodeDown", Phase.WITHDRAWN),
        ("TIMEOUT", "a", "TimeLimit", Phase.TIMED_OUT),
        ("OUT_OF_MEMORY", "a", "OutOfMemory", Phase.ENDED),
    ],
)
def test_states_of_a_slurm_job(state, partitions, reason, phase):
    assert slurm_state(state, partitions, reason).phase is phase


def in_pbs_job(script, command, **variables):
    """A login shell has put the system's PATH in the place of qsub's."""
    environment = os.environ | {
        "PATH": os.defpath,
        "PBS_O_PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PBS_JOBID": "7.pbs",
        "ROVEDIST_COMMAND": command,
    }
    arguments = ["bash", ROOT / "deploy" / script]
    return subprocess.run(arguments, env=environment | variables, capture_output=True, text=True)


@pytest.mark.parametrize("script", ["driver.pbs", "node.pbs"])
def test_the_pbs_scripts_find_the_environment_that_qsub_had(provide, script):
    provide("qstat", prints=qstat(7, "Resource_List.walltime = 04:00:00"))
    done = in_pbs_job(script, "--version")
    assert (done.returncode, done.stderr) == (0, "")
    assert rovedist.__version__ in done.stdout


def test_a_site_that_forbids_qsub_on_its_nodes(provide, small_study, run):
    provide("qstat", prints=qstat(7, "Resource_List.walltime = 00:00:02"))
    provide("qsub", "echo 'qsub: Access from host not allowed' >&2; exit 1")
    done = in_pbs_job("node.pbs", f'fit "{small_study}" --out "{run.parent}/new" --workers 1')
    assert done.returncode == 1
    assert "Access from host not allowed" in done.stderr
    assert "qsub -W depend=afternotok:" in done.stderr
