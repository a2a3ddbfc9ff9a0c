import os
import platform
import signal
import threading

import numpy as np
import psutil
import pytest
from dask.utils import key_split
from hypothesis import given, settings
from hypothesis import strategies as st

from rovedist.cluster import local, watchdog
from rovedist.cluster.compute import Compute
from rovedist.cluster.connect import connect
from rovedist.cluster.run_status import saved_snapshot
from rovedist.cluster.stopping import Stopped
from rovedist.errors import InputError, RovedistError
from rovedist.progress import COMPILING
from tests.cluster import safety, toys
from tests.cluster.toys import TOY_DRIVER, results, wait_for

pytestmark = pytest.mark.slow


@pytest.fixture(scope="class")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("run")


@pytest.fixture(scope="class")
def pool(folder):
    with connect(Compute(workers=2), folder, print) as pool:
        results(pool, toys.meet, [(folder, 2)] * 2)
        yield pool


class TestTwoWorkers:
    @settings(max_examples=20)
    @given(st.lists(st.none() | st.text() | st.tuples(st.just(len), st.text()), max_size=70))
    def test_each_job_gives_its_result_once(self, pool, jobs):
        assert results(pool, toys.echo, jobs) == jobs

    def test_large_and_small_results_arrive_whole(self, pool):
        jobs = [np.arange(size) for size in (0, 10, 32_000, 33_000, 600_000)]
        for job, result in zip(jobs, results(pool, toys.echo, jobs), strict=True):
            np.testing.assert_array_equal(result, job)

    @pytest.mark.parametrize("count", [4, 30])
    def test_tasks_start_in_order_and_none_waits_behind_a_slow_one(self, pool, tmp_path, count):
        log = tmp_path / "order"
        results(pool, toys.take_turn, [(log, index, count) for index in range(count)])
        assert [int(n) for n in log.read_text().split() if n != "0"] == list(range(1, count))

    def test_an_error_reaches_the_caller_and_no_log(self, pool, folder):
        with pytest.raises(InputError, match="^at 4211500$"):
            results(pool, toys.refuse, ["0051124 ta"])
        with pytest.raises(ZeroDivisionError) as raised:
            results(pool, toys.divide, [1, 0])
        assert "in divide" in raised.value.__notes__[0]
        assert results(pool, toys.square, [3]) == [9]
        logs = "".join(path.read_text() for path in folder.glob("cluster/logs/*"))
        assert "Start worker" in logs
        assert "4211500" not in logs

    def test_a_result_that_has_arrived_is_not_held_until_the_others_do(self, pool, tmp_path):
        scheduler = pool.client.cluster.scheduler
        wait_for(lambda: not scheduler.tasks)
        batch = pool.map("simulation", toys.meet, [(tmp_path, 1), (tmp_path, 3)])
        assert next(batch)[0] == 0 and wait_for(lambda: len(scheduler.tasks) == 1)
        for name in "ab":
            (tmp_path / f"{name}.met").touch()
        assert next(batch)[0] == 1

    def test_the_dashboard_shows_labels_but_no_results(self, pool, tmp_path, monkeypatch):
        monkeypatch.setattr("rovedist.cluster.dask_pool._RELEASE_SECONDS", 1e6)
        scheduler = pool.client.cluster.scheduler
        wait_for(lambda: not scheduler.tasks)
        batch = pool.map("simulation", toys.meet, [(tmp_path, 1), (tmp_path, 3)])
        assert next(batch)[0] == 0
        key = min(scheduler.tasks)
        text = safety.read_page(pool, f"/info/task/{key}.html")
        for name in "ab":
            (tmp_path / f"{name}.met").touch()
        assert next(batch)[0] == 1
        assert key_split(key) == "simulation"
        assert "memory" in text
        assert "outcome" not in text

    def test_an_abandoned_map_leaves_no_task_behind(self, pool):
        next(pool.map("likelihood", toys.square, range(200)))
        assert results(pool, toys.square, [2]) == [4]
        assert wait_for(lambda: not pool.client.cluster.scheduler.tasks)

    def test_batches_start_before_they_are_read_and_in_the_order_of_the_calls(self, pool, tmp_path):
        log = tmp_path / "order"
        turns = [(log, index, 50) for index in range(50)]
        batches = [pool.map("figure", toys.take_turn, it) for it in (turns[:45], turns[45:])]
        wait_for(lambda: log.exists() and len(log.read_text().split()) == 50)
        assert [int(n) for n in log.read_text().split() if n != "0"] == list(range(1, 50))
        assert [len(list(batch)) for batch in reversed(batches)] == [5, 45]

    def test_workers_have_one_thread(self, pool):
        assert results(pool, toys.threads, [None]) == [(1, "1")]
        assert pool.cores() == 2

    @pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="tunes glibc's malloc")
    def test_large_temporaries_are_reused(self, pool):
        assert results(pool, toys.faults_of_a_second_temporary, [30 * 10**6])[0] < 10

    def test_only_loopback_is_open_and_only_to_us(self, pool, folder, tmp_path):
        pids = results(pool, toys.meet, [(tmp_path, 2)] * 2)
        assert safety.listening_hosts(pids) == {"127.0.0.1"}
        safety.assert_strangers_are_refused(pool)
        assert not safety.key_files(folder)

    def test_no_page_opens_without_the_token(self, pool, tmp_path):
        pids = results(pool, toys.meet, [(tmp_path, 2)] * 2)
        safety.assert_pages_need_the_token(pool, pids)

    def test_a_killed_worker_is_replaced_and_its_task_done_again(self, pool, tmp_path):
        assert results(pool, toys.die_once, [tmp_path / "flag"]) == ["survived"]
        assert len(set(results(pool, toys.meet, [(tmp_path, 2)] * 2))) == 2


def test_a_task_that_kills_every_worker_ends_in_a_message(run):
    with (
        pytest.raises(RovedistError, match=r"(?s)memory.*logs|log.*memory"),
        connect(Compute(workers=2), run, print) as pool,
    ):
        results(pool, toys.die, [None])


def test_a_hung_worker_is_reported_and_replaced(run, monkeypatch):
    monkeypatch.setattr(watchdog, "SILENCE", 4)
    monkeypatch.setattr(watchdog, "IDLE", 3)
    said = []
    with connect(Compute(workers=1), run, said.append) as pool:
        [pid] = results(pool, toys.freeze_once, [run / "flag"])
        hung = int((run / "flag").read_text())
        assert pid != hung and not psutil.pid_exists(hung)
    for text in ("have not answered", "Their tasks run elsewhere", "No task has ended for 3s"):
        assert any(text in line for line in said)
    assert said[-1] == saved_snapshot(run)["messages"][-1][1]


def test_later_workers_start_only_if_the_work_can_use_them_and_warm_up_first(run, monkeypatch):
    monkeypatch.setattr("rovedist.cluster.connect.FIRST_PROCESSES", 1)
    with connect(Compute(workers=64), run, print) as pool:
        results(pool, toys.square, [1])
        pool.warm_up_with(toys.sign, (run, "warm-up"))
        results(pool, toys.sign_and_meet, [run] * 2)
    assert len(list(run.glob("cluster/logs/worker-*"))) == 2
    assert {path.read_text() for path in run.glob("*.signed")} == {"work ", "warm-up work "}


def test_the_driver_says_once_that_workers_compile(run, tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "kernels"))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    for expected in (1, 0):
        said = []
        with connect(Compute(workers=1), run, said.append) as pool:
            assert results(pool, toys.compile_and_call, [1, 0.5]) == [-1, -0.5]
        assert said.count(COMPILING) == expected


def test_a_script_needs_no_main_guard(run, spawn):
    driver = spawn(TOY_DRIVER, run, 1)
    dashboard, ssh, end = driver.communicate()[0].splitlines()
    port = dashboard.removeprefix("Dashboard: http://127.0.0.1:").partition("/fit?token=")[0]
    assert f"ssh -N -L {port}:127.0.0.1:{port} " in ssh
    assert (end, driver.returncode) == ("finished", 0)


@pytest.mark.parametrize(
    ("name", "status"), [("SIGINT", 130), ("SIGTERM", 143), ("SIGUSR1", 75), ("SIGKILL", -9)]
)
def test_a_signal_ends_the_driver_and_its_busy_worker(run, spawn, name, status):
    driver = spawn(TOY_DRIVER, run, 2)
    worker = psutil.Process(int(wait_for(lambda: list(run.glob("*.met")))[0].stem))
    driver.send_signal(getattr(signal, name))
    output = driver.communicate()[0]
    assert driver.returncode == status
    assert ("The same command goes on" in output) == (name != "SIGKILL")
    assert "Traceback" not in output

    def gone():
        try:
            return worker.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_for(gone, 60)  # its task would go on for 120 s


def test_a_signal_after_the_last_task_is_not_lost_and_handlers_are_restored(run):
    before = signal.getsignal(signal.SIGTERM)
    with pytest.raises(Stopped), connect(Compute(workers=1), run, print):
        os.kill(os.getpid(), signal.SIGTERM)
    assert signal.getsignal(signal.SIGTERM) is before


def test_connect_works_off_the_main_thread(run):
    found = []

    def work():
        with connect(Compute(workers=1), run, print) as pool:
            found.extend(results(pool, toys.square, [5]))

    thread = threading.Thread(target=work)
    thread.start()
    thread.join()
    assert found == [25]


@pytest.mark.parametrize(
    ("environment", "queue", "gigabytes", "expected"),
    [
        ({}, False, 500, 128),
        ({}, False, 6.5, 6),
        ({}, False, 0.5, 1),
        ({}, True, 500, 4),
        ({"SLURM_JOB_ID": "1", "SLURM_CPUS_PER_TASK": "16"}, True, 500, 16),
        ({"PBS_JOBID": "1.server", "NCPUS": "12"}, True, 500, 12),
    ],
)
def test_default_workers_on_128_cores(
    monkeypatch, tmp_path, environment, queue, gigabytes, expected
):
    if queue:
        (tmp_path / "sbatch").touch(mode=0o755)
    monkeypatch.setattr(os, "environ", environment | {"PATH": str(tmp_path)})
    monkeypatch.setattr(local, "cpu_count", lambda: 128)
    monkeypatch.setattr(local, "memory_limit", lambda: int(gigabytes * 10**9))
    assert local.default_workers() == expected
