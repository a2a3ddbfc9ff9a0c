"""The disk fills at a write of a command, and stays full.

A seeded sample of the writes is tried, or all of them under scripts/fill-disk.
"""

import errno
import os
import resource
import shutil
import stat
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from rovedist import api
from rovedist.cli.main import main
from rovedist.cluster.pool import InProcess
from rovedist.store.run import Run
from tests.program import rovedist
from tests.report.studies import tiny_study

pytestmark = pytest.mark.slow

EVERY_WRITE = bool(os.environ.get("ROVEDIST_EVERY_WRITE"))
COMMANDS = {
    "init": "init tracks.csv --layer slope=slope.tif --crs EPSG:3035 --out new.toml",
    "check": "check study.toml --fixes fixes.csv",
    "loglik": "loglik study.toml run/params.toml --steps steps.csv",
    "fit": "fit study.toml --out new",
    "compare": "compare study.toml --out run --model no-habitat",
    "validate": "validate run",
    "simulate": "simulate run --runs 3",
    "report": "report run",
    "forecast": "forecast run --animal a --days 9 --runs 3 --out plan --assume-memory",
}


class Disk:
    """Counts the files that are opened for writing under `folder`, and refuses all after `room`."""

    folder, room, writes = None, 0, 0

    @classmethod
    def audit(cls, event, arguments):
        if event == "open" and cls.folder and not isinstance(arguments[0], int):
            path, _, flags = arguments
            if flags & os.O_CREAT and Path(os.fsdecode(path)).absolute().is_relative_to(cls.folder):
                cls.writes += 1
                if cls.writes > cls.room:
                    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


sys.addaudithook(Disk.audit)


@pytest.fixture(scope="module")
def before(tmp_path_factory):
    folder = tmp_path_factory.mktemp("before")
    study = tiny_study(folder, ("a",), 200, memories=["reference"], bias_correction=False)
    api.fit(study, folder / "run", compute=InProcess())
    api.simulate(folder / "run", 2, compute=InProcess())
    api.forecast(
        folder / "run",
        folder / "plan",
        5,
        animals="a",
        runs=3,
        assume_memory=True,
        compute=InProcess(),
    )
    (folder / "steps.csv").write_text("earlier")
    return folder


def outputs(folder):
    """Without what a command keeps for itself."""
    files = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    own = {"run.zarr", ".lock", ".rovedist-work", ".rovedist-checkpoints"}
    return {str(path): (folder / path).read_bytes() for path in files if not own & {*path.parts}}


@pytest.mark.parametrize("name", COMMANDS)
def test_a_full_disk_is_named_and_leaves_the_earlier_outputs_whole(
    name, before, tmp_path, monkeypatch
):
    monkeypatch.setattr("rovedist.cluster.connect.connect", lambda *_: nullcontext(InProcess()))
    if name != "report" and not EVERY_WRITE:
        monkeypatch.setattr("rovedist.report.writing.start_figures", lambda *_: dict)
        monkeypatch.setattr("rovedist.report.writing.FIGURES", ())
    folder = tmp_path / "work"

    def invoke(room, afresh=True):
        if afresh:
            shutil.rmtree(folder, ignore_errors=True)
            monkeypatch.chdir(shutil.copytree(before, folder))
        Disk.folder, Disk.room, Disk.writes = folder, room, 0
        try:
            return CliRunner().invoke(main, COMMANDS[name].split(), catch_exceptions=False)
        finally:
            Disk.folder = None

    assert invoke(np.inf).exit_code == 0
    right, writes = outputs(folder), Disk.writes
    sample = np.random.default_rng(1).integers(writes, size=2).tolist() + [writes - 1]
    for room in range(writes) if EVERY_WRITE else sorted({*sample}):
        done = invoke(room)
        if done.exit_code == 0:  # progress is noted by the clock
            assert outputs(folder).keys() == right.keys() and Disk.writes <= room
            continue
        assert done.exit_code == 1 and "No space left on device" in done.stderr, room
        found = outputs(folder)
        ready = {
            key for key in found if name == "validate" and key.endswith(".csv")
        }  # each at once
        assert found == outputs(before) | {key: right[key] for key in ready}, room
        Run(folder / "run")
    assert invoke(np.inf, afresh=False).exit_code == 0
    for key, content in outputs(folder).items():
        assert content == right[key] or key.endswith(".html"), key  # which has the run's date


def test_a_limit_on_the_size_of_files_breaks_no_map(before, tmp_path):
    folder = shutil.copytree(before, tmp_path / "work")
    done = rovedist(
        "report",
        folder / "run",
        status=1,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000)),
    )
    assert "File too large" in done.stderr and outputs(folder) == outputs(before)


def test_what_a_killed_command_left_is_removed_and_logs_are_private(before, tmp_path):
    run = shutil.copytree(before / "run", tmp_path / "run")
    killed = "from rovedist.store.files import *; c = staged(Path('.')); c.__enter__(); os._exit(0)"
    subprocess.run([sys.executable, "-c", killed], cwd=run, check=True)
    (run / ".lock").unlink()
    assert list(run.glob(".partial-*"))
    rovedist("simulate", run, "--runs", 1, "--workers", 1, umask=0o022)
    assert not list(run.rglob("*partial*"))
    for path in [run / ".lock", run / "cluster", *(run / "cluster").rglob("*")]:
        assert not stat.S_IMODE(path.stat().st_mode) & 0o077, path


@pytest.mark.parametrize(
    "target", ["tracks.csv", "link.csv", "study.toml", "slope.tif", "run/params.toml"]
)
def test_no_output_replaces_an_input(target, before, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(before, tmp_path / "work"))
    Path("link.csv").symlink_to("tracks.csv")
    content = Path(target).read_bytes()
    commands = [["loglik", "study.toml", "run/params.toml", "--steps", target]]
    commands += [["check", "study.toml", "--fixes", target]] * ("run" not in target)
    for command in commands:
        done = CliRunner().invoke(main, command)
        assert done.exit_code == 2 and "is an input" in done.stderr
    assert Path(target).read_bytes() == content
