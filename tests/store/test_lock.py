"""The lock of a run, against holders that are lost, suspended or on a machine with another time."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

import pytest

from rovedist.errors import InputError
from rovedist.store import lock

fcntl = pytest.importorskip("fcntl")


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(lock, "HEARTBEAT", 0.05)
    monkeypatch.setattr(lock, "SILENCE", 0.5)


@contextmanager
def held_from_another_node(folder, record=True):
    """The operating system's lock, held with no heartbeat, as an NFS server keeps it."""
    if record:
        (folder / ".driver").write_text(json.dumps({"host": "node7", "pid": 1, "started": 0}))
    with (folder / ".lock").open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


@pytest.mark.parametrize("record", [True, False])
def test_the_lock_of_a_lost_node_is_replaced_by_one_that_holds(tmp_path, record):
    with held_from_another_node(tmp_path, record):
        with lock.exclusive(tmp_path), (tmp_path / ".lock").open() as file:
            assert lock.live_driver(tmp_path)["pid"] == os.getpid()
            with pytest.raises(BlockingIOError):
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        with pytest.MonkeyPatch.context() as patch:
            patch.delattr(time, "sleep")  # the next command does not wait again
            with lock.exclusive(tmp_path):
                pass


@pytest.mark.parametrize("skew", [-3600, 0, 3600])
def test_a_holder_with_a_heartbeat_keeps_the_run_whatever_its_clock_says(
    tmp_path, monkeypatch, skew
):
    monkeypatch.setattr(lock, "SILENCE", 30.0)
    done = threading.Event()

    def beat():
        while not done.wait(0.02):
            os.utime(tmp_path / ".driver", (time.time() + skew,) * 2)

    with held_from_another_node(tmp_path):
        os.utime(tmp_path / ".driver", (time.time() + skew,) * 2)
        threading.Thread(target=beat).start()
        try:
            with pytest.raises(InputError, match="process 1 on node7"), lock.exclusive(tmp_path):
                pass
        finally:
            done.set()


@contextmanager
def suspended_driver(folder, host=None):
    code = f"""
import pathlib, socket, sys, time
from rovedist.store import lock
lock.HEARTBEAT = 0.05
if {host!r}:
    socket.gethostname = lambda: {host!r}
with lock.exclusive(pathlib.Path(sys.argv[1])):
    print("holding", flush=True)
    time.sleep(60)
"""
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen([sys.executable, "-c", code, folder], **output) as driver:
        try:
            assert driver.stdout.readline() == "holding\n"
            driver.send_signal(signal.SIGSTOP)
            os.waitpid(driver.pid, os.WUNTRACED)
            yield driver
        finally:
            driver.kill()


def test_a_suspended_driver_on_this_machine_keeps_the_run(tmp_path):
    with (
        suspended_driver(tmp_path) as driver,
        pytest.raises(InputError, match=f"process {driver.pid} on"),
        lock.exclusive(tmp_path),
    ):
        pass


def test_a_driver_that_comes_back_after_its_run_was_taken_over_ends(tmp_path):
    with suspended_driver(tmp_path, "node7") as driver, lock.exclusive(tmp_path):
        driver.send_signal(signal.SIGCONT)
        assert f"process {os.getpid()} on" in driver.communicate(timeout=30)[0]
        assert driver.returncode == 1
        assert lock.live_driver(tmp_path)["pid"] == os.getpid()
