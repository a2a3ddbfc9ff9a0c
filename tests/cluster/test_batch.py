"""Worker jobs on the real SLURM of scripts/with-slurm, with toy tasks."""

import json
import re
import shutil
import signal
from functools import partial

import pytest

import rovedist
from rovedist.cluster.compute import Compute
from rovedist.cluster.connect import connect
from rovedist.cluster.leftovers import clear_leftovers
from rovedist.cluster.start import Workers
from rovedist.errors import InputError, RovedistError
from tests.cluster import safety, toys
from tests.cluster.toys import TOY_DRIVER, results, wait_for

pytestmark = pytest.mark.slow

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
    cluster_file = slurm.cluster_file(jobs=8, cores=2, directives=["--hold"])
    with connect(Compute(cluster=cluster_file), run, said.append) as pool:
        wait_for(lambda: any("1 of 1 worker jobs are waiting" in line for line in said))
        assert "(JobHeldUser)" in said[-1]
        pool.ask_for(3)
        wait_for(lambda: len(slurm.jobs()) == 2)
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


@pytest.mark.parametrize(
    ("request_", "reason"),
    # SLURM's first reason for too long a wall time is either of the two.
    [({"walltime": "30 days"}, "Partition(TimeLimit|Config)"), ({"cores": 9}, "PartitionConfig")],
)
def test_a_request_that_would_wait_for_ever(slurm, run, request_, reason):
    error = failure(slurm, run, slurm.cluster_file(**request_))
    assert re.search(f"never start job \\d+: {reason}", str(error))


def test_the_cluster_file_beats_sbatch_variables_and_may_count_memory_by_cpu(
    slurm, run, monkeypatch
):
    variables = {"PARTITION": "nowhere", "TIMELIMIT": "7", "ARRAY_INX": "1-3", "ACCOUNT": "mine"}
    for name, value in variables.items():
        monkeypatch.setenv(f"SBATCH_{name}", value)
    cluster_file = slurm.cluster_file(directives=["--hold", "--mem-per-cpu=1500"])
    with connect(Compute(cluster=cluster_file), run, print):
        [job] = wait_for(slurm.jobs)
        shown = set(slurm.call("scontrol", "show", "job", job).split())
    assert {
        "Partition=sandbox",
        "TimeLimit=00:30:00",
        "Account=mine",
        "MinMemoryCPU=1500M",
    } <= shown


def test_a_drained_node_is_named_and_cancelled_jobs_are_no_fault_of_the_task(slurm, run, spawn):
    node = f"NodeName={slurm.call('sinfo', '--noheader', '--format=%N')}"
    slurm.call("scontrol", "update", node, "State=DRAIN", "Reason=bad disk")
    try:
        driver = spawn(TOY_DRIVER, run, 5, slurm.cluster_file(jobs=1))
        assert any("is drained (bad disk)" in line for line in driver.stdout)
    finally:
        slurm.call("scontrol", "update", node, "State=RESUME")
    for count in range(1, 5):  # Dask gives a task up at the fourth
        wait_for(lambda: len(list(run.glob("*.met"))) == count)  # noqa: B023
        slurm.call("scancel", *slurm.jobs())
    assert driver.communicate()[0].endswith("finished\n")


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
    records = partial(run.glob, "cluster/rovedist-*.json")
    driver = spawn(TOY_DRIVER, run, 1, slurm.cluster_file(system, directives=[HOLD[system]]))
    wait_for(lambda: [len(json.loads(it.read_text())["jobs"]) for it in records()] == [2])
    driver.kill()
    driver.wait()
    left = slurm.jobs()
    assert len(left) == 2
    assert safety.key_files(run)

    # Another job, under an id that the record holds, as when a site's ids have come round again.
    bystander = left[0]
    slurm.call("scontrol", "update", f"JobId={bystander}", "JobName=rovedist-other")
    clear_leftovers(shutil.copytree(run, tmp_path / "copy"), print)
    assert sorted(slurm.jobs()) == sorted(left)

    with Workers(Compute(workers=1), run, print):  # a command that has no work left starts none
        assert slurm.jobs() == [bystander]
        assert not safety.key_files(run)
