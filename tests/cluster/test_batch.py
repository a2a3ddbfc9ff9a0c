"""Worker jobs on the real SLURM of scripts/with-slurm, with toy tasks."""

import shutil
import signal

import pytest

import rovedist
from rovedist.cluster.batch.jobs import cancel_leftovers
from rovedist.cluster.compute import Compute
from rovedist.cluster.connect import connect
from rovedist.errors import InputError, RovedistError
from tests.cluster import safety, toys
from tests.cluster.toys import ROOT, results, wait_for

TOY_DRIVER = ROOT / "tests/cluster/toy_driver.py"
HOLD = {"slurm": "--hold", "pbs": "-h"}


def failure(slurm, run, cluster_file):
    with (
        pytest.raises(RovedistError) as raised,
        connect(Compute(cluster=cluster_file), run, print) as pool,
    ):
        results(pool, toys.square, [1])
    wait_for(lambda: not slurm.jobs())
    assert not safety.key_files(run)
    return raised.value


def test_work_starts_with_the_first_job_and_uses_later_ones(slurm, run, tmp_path):
    said = []
    cluster_file = slurm.cluster_file(cores=2, directives=["--hold"])
    with connect(Compute(cluster=cluster_file), run, said.append) as pool:
        wait_for(lambda: any("waiting in the queue (JobHeldUser)" in line for line in said))
        first, second = slurm.jobs()
        slurm.call("scontrol", "release", first)
        assert results(pool, toys.threads, [None]) == [(1, "1")]
        slurm.call("scontrol", "release", second)
        pids = results(pool, toys.meet, [(tmp_path, 4)] * 4)
        wait_for(lambda: pool.cores() == 4)
        assert safety.listening_hosts(pids) == {"127.0.0.1"}
        safety.assert_strangers_are_refused(pool)
        [key] = safety.key_files(run)
        assert (key.stat().st_mode & 0o777, key.parent.stat().st_mode & 0o777) == (0o600, 0o700)
    wait_for(lambda: not slurm.jobs())
    assert not safety.key_files(run)


def test_a_refused_submission(slurm, system, run):
    error = failure(slurm, run, slurm.cluster_file(system, queue="nowhere"))
    assert isinstance(error, InputError)
    assert "invalid partition" in str(error)
    assert str(run / "cluster/logs/worker.sh") in str(error)


def test_a_request_that_would_wait_for_ever(slurm, run):
    error = failure(slurm, run, slurm.cluster_file(walltime="30 days"))
    assert "never start" in str(error)
    assert "PartitionTimeLimit" in str(error)


def test_jobs_that_die_at_start(slurm, system, run):
    error = failure(slurm, run, slurm.cluster_file(system, jobs=1, setup=["modul load x || exit"]))
    assert "modul: command not found" in str(error)
    assert str(run / "cluster/logs/worker-1.log") in str(error)


def test_a_worker_with_other_code(slurm, run, tmp_path):
    other = shutil.copytree(rovedist.__path__[0], tmp_path / "other/rovedist")
    with (other / "errors.py").open("a") as file:
        file.write("# a later commit\n")
    setup = [f"export PYTHONPATH={other.parent}:$PYTHONPATH"]
    error = failure(slurm, run, slurm.cluster_file(jobs=1, setup=setup))
    assert "but the driver has" in str(error)
    assert str(run / "cluster/logs") in str(error)


def test_a_signal_while_jobs_wait_cancels_them(slurm, run, spawn):
    driver = spawn(TOY_DRIVER, run, 1, slurm.cluster_file(directives=["--hold"]))
    wait_for(lambda: len(slurm.jobs()) == 2)
    driver.send_signal(signal.SIGINT)
    assert "Stopped by Ctrl-C" in driver.communicate()[0]
    assert driver.returncode == 130
    assert not slurm.jobs()
    assert not safety.key_files(run)


def test_a_resumed_driver_clears_what_a_killed_one_left_and_only_that(
    slurm, system, run, spawn, tmp_path
):
    driver = spawn(TOY_DRIVER, run, 1, slurm.cluster_file(system, directives=[HOLD[system]]))
    assert any("2 of 2 worker jobs are waiting" in line for line in driver.stdout)
    driver.kill()
    driver.wait()
    left = slurm.jobs()
    assert len(left) == 2
    assert safety.key_files(run)

    # Another job, under an id that the record holds, as when a site's ids have come round again.
    bystander = left[0]
    slurm.call("scontrol", "update", f"JobId={bystander}", "JobName=rovedist-other")
    cancel_leftovers(shutil.copytree(run, tmp_path / "copy") / "cluster", print)
    assert sorted(slurm.jobs()) == sorted(left)

    with connect(Compute(workers=1), run, print):
        assert slurm.jobs() == [bystander]
        assert not safety.key_files(run)
