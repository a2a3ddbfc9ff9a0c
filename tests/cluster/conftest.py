import os
import shutil
import signal
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import tomli_w

from tests.cluster.gate import Gate
from tests.cluster.toys import ROOT, wait_for


class Sandbox:
    """The throw-away SLURM of scripts/with-slurm."""

    def __init__(self, folder):
        self.folder = folder

    def call(self, *command, **options):
        done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()

    def jobs(self, *selection):
        return self.call("squeue", "--noheader", "--format=%i", *selection).split()

    def cluster_file(self, system="slurm", **changes):
        table = tomllib.loads((ROOT / f"deploy/sandbox-{system}.toml").read_text())
        path = self.folder / f"{system}.toml"
        path.write_text(tomli_w.dumps(table | changes))
        return path


@pytest.fixture(autouse=True)
def no_hang():
    """Fail a test that would otherwise wait for ever."""
    previous = signal.signal(signal.SIGALRM, lambda *_: pytest.fail("the test hangs"))
    signal.alarm(600)
    yield
    signal.alarm(0)
    signal.signal(signal.SIGALRM, previous)


@pytest.fixture
def importable(monkeypatch):
    """Child processes find this Python first, and the tests' task functions."""
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)


@pytest.fixture
def slurm(tmp_path, importable):
    sandbox = os.environ.get("ROVEDIST_SANDBOX")
    if not sandbox or os.environ.get("SLURM_CONF") != f"{sandbox}/slurm.conf":
        pytest.skip("needs a throw-away SLURM: run scripts/with-slurm scripts/test")
    queue = Sandbox(tmp_path)
    yield queue
    if jobs := queue.jobs():
        queue.call("scancel", "--quiet", *jobs)
        wait_for(lambda: not queue.jobs())


@pytest.fixture(params=["slurm", "pbs"])
def system(request, slurm):
    if request.param == "pbs":
        qsub = shutil.which("qsub")
        if not qsub or b"use Slurm" not in Path(qsub).read_bytes():  # a real one leaves the sandbox
            pytest.skip("needs the qsub of slurm-wlm-torque")
    return request.param


@pytest.fixture
def run(tmp_path, request):
    """A run folder whose name means something to a shell and to sbatch."""
    through_qsub = "system" in request.fixturenames and request.getfixturevalue("system") == "pbs"
    # SLURM's qsub would take a % for one of sbatch's patterns.
    folder = tmp_path / ("Ré's $(run)" if through_qsub else "Ré's $(run) 100%j")
    folder.mkdir(mode=0o700)
    return folder


@pytest.fixture
def gate(tmp_path, monkeypatch, importable):
    (tmp_path / "gate").mkdir()
    gate = Gate(tmp_path / "gate")
    for name, value in gate.environment().items():
        monkeypatch.setenv(name, value)
    yield gate
    gate.open()


@pytest.fixture
def spawn(importable):
    """Start Python with these arguments; whatever still runs at the end is killed."""
    processes = []

    def start(*arguments):
        command = [sys.executable, *map(str, arguments)]
        processes.append(
            subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        )
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.wait()
        process.stdout.close()
