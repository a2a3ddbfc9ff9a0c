"""Real fits through the scripts in deploy/, on the SLURM of scripts/with-slurm."""

import json
import os
import shlex
import signal

import pytest

from rovedist.cluster.job import MAX_RESTARTS
from tests.cluster import safety
from tests.cluster.toys import ROOT, wait_for

pytestmark = pytest.mark.slow

DEPLOY = ROOT / "deploy"


@pytest.fixture
def fit(small_study, run):
    return ["fit", str(small_study), "--out", str(run)]


def sbatch(slurm, script, *command, options=()):
    return slurm.call("sbatch", "--parsable", *options, script, *command, cwd=slurm.folder)


def qsub(slurm, script, *command):
    environment = os.environ | {"ROVEDIST_COMMAND": shlex.join(map(str, command))}
    return slurm.call("qsub", script, cwd=slurm.folder, env=environment)


def final_log(slurm):
    """What the drivers printed, once the queue is empty."""
    wait_for(lambda: not slurm.jobs(), 500)
    logs = [*slurm.folder.glob("rovedist-*.log"), *slurm.folder.glob("*.[oe][0-9]*")]
    return "".join(log.read_text() for log in logs)


def assert_same_fit(slurm, run, small_run):
    log = final_log(slurm)
    assert (run / "result.json").exists(), log
    ours, local = (json.loads((folder / "result.json").read_text()) for folder in (run, small_run))
    assert (ours["loglik"], ours["parameters"]) == (local["loglik"], local["parameters"])
    assert not safety.key_files(run)
    assert "Traceback" not in log
    return log


def test_sbatch_through_a_killed_worker_cancelled_jobs_and_a_requeue(
    slurm, gate, fit, run, small_run
):
    driver = sbatch(slurm, DEPLOY / "driver.slurm", *fit, "--cluster", slurm.cluster_file())

    def workers():
        return set(slurm.jobs("--states=running")) - {driver}

    os.kill(gate.hold_after(2), signal.SIGKILL)

    gate.hold_after(2)
    wait_for(lambda: len(workers()) == 2)
    cancelled = workers()
    slurm.call("scancel", *cancelled)
    wait_for(lambda: not cancelled & set(slurm.jobs()))

    gate.hold_after(6)
    slurm.call("scancel", "--batch", "--signal=USR1", driver)
    wait_for(lambda: "Restarts=1" in slurm.call("scontrol", "show", "job", driver))
    gate.open()

    log = assert_same_fit(slurm, run, small_run)
    assert log.count("ended (CANCELLED). Starting another") == 2
    assert log.count("Stopped near the wall time") == 1
    assert log.count("Dashboard: ") == 2


@pytest.mark.parametrize("system", ["pbs"], indirect=True)
def test_qsub_through_a_killed_worker_deleted_jobs_and_its_wall_time(
    slurm, system, gate, fit, run, small_run
):
    command = [*fit, "--cluster", slurm.cluster_file("pbs")]
    driver = qsub(slurm, DEPLOY / "driver.pbs", *command)

    os.kill(gate.hold_after(2), signal.SIGKILL)

    gate.hold_after(2)
    wait_for(lambda: len(slurm.jobs("--states=running")) == 3)
    deleted = set(slurm.jobs()) - {driver}
    slurm.call("qdel", *deleted)
    wait_for(lambda: not deleted & set(slurm.jobs()))

    gate.hold_after(6)
    slurm.call("scancel", "--batch", "--signal=ALRM", driver)  # as the script's own timer does
    wait_for(lambda: driver not in slurm.jobs())
    gate.open()

    log = assert_same_fit(slurm, run, small_run)
    assert log.count("Stopped near the wall time") == 1
    assert log.count("The run goes on in job") == 1


@pytest.mark.parametrize("system", ["pbs"], indirect=True)
def test_pbs_keeps_its_own_time_and_restarts_are_limited(slurm, system, fit, monkeypatch):
    """Set-up lines that use up the wall time: the command is stopped as it starts."""
    script = slurm.folder / "node.pbs"
    script.write_text(
        (DEPLOY / "node.pbs").read_text().replace("# module load python", "SECONDS=14300")
    )
    monkeypatch.setenv("ROVEDIST_RESTARTS", str(MAX_RESTARTS - 1))
    qsub(slurm, script, *fit, "--cluster", slurm.cluster_file("pbs", directives=["-h"]))
    log = final_log(slurm)
    assert log.count("The run goes on in job") == 1
    assert log.count(f"Not finished after {MAX_RESTARTS} restarts") == 1


def test_a_cancelled_driver_stays_cancelled_and_one_node_finishes_its_run(
    slurm, gate, fit, run, small_run
):
    driver = sbatch(slurm, DEPLOY / "driver.slurm", *fit, "--cluster", slurm.cluster_file())
    gate.hold_after(6)
    slurm.call("scancel", driver)
    log = final_log(slurm)
    assert "Stopped by SIGTERM" in log
    assert "back into the queue" not in log
    assert not safety.key_files(run)

    gate.open()
    sbatch(slurm, DEPLOY / "node.slurm", *fit, options=["--cpus-per-task=2"])
    assert_same_fit(slurm, run, small_run)


def test_a_driver_whose_workers_go_to_another_cluster_is_requeued_on_its_own(slurm, gate, fit):
    script = slurm.folder / "node.slurm"
    text = (DEPLOY / "node.slurm").read_text()
    script.write_text(text.replace("# module load python", "export SLURM_CLUSTERS=another"))
    driver = sbatch(slurm, script, *fit, "--workers", 1)
    gate.hold_after(0)
    slurm.call("scancel", "--batch", "--signal=USR1", driver)
    wait_for(lambda: "Restarts=1" in slurm.call("scontrol", "show", "job", driver), 60)


def test_bad_input_is_not_tried_again(slurm, run):
    job = sbatch(slurm, DEPLOY / "driver.slurm", "fit", "missing.toml", "--out", run)
    assert "missing.toml" in final_log(slurm)
    assert {"ExitCode=2:0", "Restarts=0"} <= set(slurm.call("scontrol", "show", "job", job).split())
