"""Clusters that the user started: --scheduler, and a Client in the Python API."""

import json
import os
import re
import signal
import threading

import pytest
from distributed import Client, LocalCluster, Security

from rovedist.cluster import watchdog
from rovedist.cluster.compute import Compute
from rovedist.cluster.connect import connect
from rovedist.cluster.keys import CERTIFICATE, KEY, write_keys
from rovedist.errors import InputError, RovedistError
from tests.cluster import safety, toys
from tests.cluster.toys import TOY_DRIVER, results, wait_for

pytestmark = pytest.mark.slow


def users_cluster(workers):
    return LocalCluster(
        n_workers=workers,
        threads_per_worker=2,
        host="127.0.0.1",
        security=True,
        dashboard_address="127.0.0.1:0",
        worker_dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
    )


def with_files(cluster, security, folder):
    write_keys(security, folder)
    return Compute(
        scheduler=cluster.scheduler_address,
        tls_ca_file=folder / CERTIFICATE,
        tls_cert=folder / CERTIFICATE,
        tls_key=folder / KEY,
    )


@pytest.fixture(scope="module")
def cluster():
    with users_cluster(1) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with Client(cluster, set_as_default=False) as client:
        yield client


def test_a_scheduler_with_its_tls_files(cluster, run, tmp_path):
    with connect(with_files(cluster, cluster.security, tmp_path), run, print) as pool:
        assert results(pool, toys.square, range(50)) == [n * n for n in range(50)]
        assert pool.cores() == 2
        assert json.loads(safety.read_page(pool, "/fit.json"))["tasks_done"] == 50
    assert len(cluster.scheduler.workers) == 1


def test_a_scheduler_without_the_right_files(cluster, run, tmp_path):
    wrong = with_files(cluster, Security.temporary(), tmp_path)
    not_keys = Compute(scheduler=wrong.scheduler, tls_ca_file=__file__, tls_cert=__file__)
    for compute in (wrong, not_keys, Compute(scheduler=wrong.scheduler)):
        with pytest.raises(InputError, match="--tls-ca-file"), connect(compute, run, print):
            pass


def test_a_client_is_used_and_left_open(client, run):
    with connect(Compute(client=client), run, print) as pool, pytest.raises(InputError, match="no"):
        results(pool, toys.refuse, ["on"])
    assert client.submit(abs, -2).result() == 2


def test_workers_do_not_keep_what_earlier_runs_cached(client, run):
    for _ in range(4):
        with connect(Compute(client=client), run, print) as pool:
            assert results(pool, toys.cache_a_cycle, [None])[0] <= 2


def test_a_signal_prints_no_traceback(cluster, run, tmp_path, spawn):
    files = with_files(cluster, cluster.security, tmp_path)
    driver = spawn(TOY_DRIVER, run, 2, files.scheduler, files.tls_cert, files.tls_key)
    wait_for(lambda: list(run.glob("*.met")))
    driver.terminate()
    output = driver.communicate()[0]
    (run / "second.met").touch()
    assert driver.returncode == 143
    assert "Traceback" not in output


def test_a_hung_workers_task_runs_elsewhere(run, monkeypatch):
    monkeypatch.setattr(watchdog, "SILENCE", 4)
    said = []
    with (
        users_cluster(2) as cluster,
        Client(cluster, set_as_default=False) as client,
        connect(Compute(client=client), run, said.append) as pool,
    ):
        [pid] = results(pool, toys.freeze_once, [run / "flag"])
        os.kill(hung := int((run / "flag").read_text()), signal.SIGCONT)
    assert pid != hung
    assert "Their tasks run elsewhere" in said[-1]


def test_a_worker_that_cannot_see_the_run_folder(client, run):
    with connect(Compute(client=client), run, print) as pool:
        run.rename(run.with_name("out of sight"))
        with pytest.raises(RovedistError, match=re.escape(f"cannot see the run folder {run} ")):
            results(pool, toys.square, [1])


def test_a_worker_without_rovedist(client, run):
    def hide(name):
        import sys

        sys.modules[name] = None

    client.run(hide, "rovedist.cluster.tasks")
    try:
        with (
            pytest.raises(RovedistError, match="no rovedist, or another version"),
            connect(Compute(client=client), run, print) as pool,
        ):
            results(pool, toys.square, [1])
    finally:
        client.run(lambda: __import__("sys").modules.pop("rovedist.cluster.tasks"))


def test_an_empty_cluster_is_reported_and_a_lost_one_is_no_hang(run, tmp_path):
    said = []
    with users_cluster(0) as cluster:

        def close_when_waiting():
            wait_for(lambda: cluster.scheduler.tasks)
            cluster.close()

        closer = threading.Thread(target=close_when_waiting)
        closer.start()
        with (
            pytest.raises(RovedistError, match="same command goes on"),
            connect(with_files(cluster, cluster.security, tmp_path), run, said.append) as pool,
        ):
            results(pool, toys.square, [1])
        closer.join()
    assert any("has no workers" in line for line in said)
