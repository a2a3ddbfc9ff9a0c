"""What must answer at once does so by not importing the libraries that compute."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from rovedist.store.groups import FIRST_FIT, FIT, POPULATION, SWARM
from rovedist.store.opening import open_for_writing
from rovedist.store.run import Run
from rovedist.store.writing import store_result, write_attributes
from tests.runs import drop, edit

pytestmark = pytest.mark.slow

SLOW = {"dask", "distributed", "matplotlib", "numba", "numpy", "pandas", "pydantic", "pyproj"}
SLOW |= {"rasterio", "rich", "scipy", "shapely", "xarray", "zarr"}
TRACKS = '[tracks]\nfiles = ["tracks.csv"]\ninterval = "6h"\n'


def run_python(*arguments, status=0, cwd=None):
    """What it printed, and the modules that it imported."""
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        capture_output=True,
        text=True,
        cwd=cwd,
        env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"},
    )
    lines = done.stderr.splitlines()
    imported = {it.split("|")[-1].strip() for it in lines if it.startswith("import time:")}
    errors = "\n".join(it for it in lines if not it.startswith("import time:"))
    assert done.returncode == status, errors
    assert "rovedist.errors" in imported
    return done.stdout + errors, imported


def status_of(run):
    printed, imported = run_python("-m", "rovedist", "status", run, "--json")
    assert not imported & SLOW
    return json.loads(printed)


@pytest.mark.parametrize(
    ("arguments", "word"), [(["--help"], "sample"), (["status", "--help"], "RUN")]
)
def test_help(arguments, word):
    printed, imported = run_python("-m", "rovedist", *arguments)
    assert word in printed and not imported & SLOW


def test_status_of_a_finished_run(small_run):
    printed, imported = run_python("-m", "rovedist", "status", small_run)
    assert f"{Run(small_run).fit().loglik:.2f}" in printed and not imported & SLOW


def test_status_of_a_live_and_a_stopped_run(small_run, tmp_path):
    folder = shutil.copytree(small_run, tmp_path / "run", ignore=shutil.ignore_patterns("cluster"))
    drop(folder, FIRST_FIT)
    with open_for_writing(folder) as run:
        assert status_of(folder)["driver"]["pid"] == os.getpid()
    found, swarm = status_of(folder), run.group(SWARM)["logliks"]
    assert (found["state"], found["stage"]) == ("stopped", "swarm")
    assert found["loglik"] == swarm[-1, 1].max()


def test_status_with_random_effects_waits_for_the_population_of_the_present_fit(
    small_run, tmp_path
):
    folder = shutil.copytree(small_run, tmp_path / "run")
    edit(
        folder,
        "study",
        settings=Run(folder).attributes("study")["settings"] | {"random": ["step_rate"]},
    )

    def with_population_of(digest):
        with open_for_writing(folder) as run:
            write_attributes(tmp_path / "new", {"fit": run.fit().to_json() | {"loglik": -7.0}})
            store_result(run, POPULATION, tmp_path / "new", {FIT: digest}, {}, "fit")
        return status_of(folder)

    assert with_population_of("an earlier fit")["state"] == "stopped"
    found = with_population_of(Run(folder).results[FIT].digest)
    assert (found["state"], found["loglik"]) == ("finished", -7.0)


@pytest.mark.parametrize(
    ("archive", "name", "state"),
    [
        ("format-1-with-inputs", "finished", "finished"),
        ("format-1-with-inputs", "killed-in-swarm", "stopped"),
        ("format-1-with-inputs", "killed-in-refinement", "stopped"),
        ("format-2", "run", "finished"),
        ("format-3", "run", "finished"),
    ],
)
def test_status_of_each_released_format(tmp_path, archive, name, state):
    shutil.unpack_archive(Path(__file__).parent / f"store/{archive}.tar.gz", tmp_path)
    found, fit = status_of(tmp_path / name), Run(tmp_path / name).fit()
    assert found["state"] == state and found["generation"] > 0 and found["loglik"] < 0
    if fit:
        assert (found["loglik"], found["converged"]) == (fit.loglik, fit.converged)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "study.toml: No such file"),
        ("[tracks", "is not valid TOML"),
        (TRACKS + "intervall = 1", "did you mean interval?"),
        (TRACKS + '[grid]\ncell = "25"', "must be a plain number"),
        (TRACKS + '[model]\nedge = "wall"', "'barrier' or 'open'"),
        (TRACKS + '[model]\nhabitat = ["slope"]', "'slope' is not a layer"),
        (TRACKS.replace("tracks.csv", "absent.csv"), "absent.csv does not exist"),
        (TRACKS + '[layers]\nslope = "absent.tif"', "absent.tif does not exist"),
        (TRACKS + '[layers]\nndvi = { files = "*.tif" }', "no file matches"),
    ],
)
def test_each_fault_of_a_study_file(tmp_path, content, message):
    (tmp_path / "tracks.csv").touch()
    if content:
        (tmp_path / "study.toml").write_text(content)
    command = "-m", "rovedist.fit", "study.toml", "--out", "run"
    printed, imported = run_python(*command, status=2, cwd=tmp_path)
    assert message in printed and imported & SLOW <= {"pydantic"}


@pytest.mark.parametrize(
    "command",
    [
        "fit --out run",
        "check",
        "compare --out run",
        "loglik params.toml",
        "scale --out run",
        "memory-test",
    ],
)
def test_each_command_that_takes_a_study_file(tmp_path, command):
    (tmp_path / "study.toml").write_text(TRACKS + 'crs = "EPSG:0"')
    name, *rest = command.split()
    printed, imported = run_python(
        "-m", "rovedist", name, "study.toml", *rest, status=2, cwd=tmp_path
    )
    assert "not a map reference system" in printed and imported & SLOW == {"pydantic", "pyproj"}


def test_a_worker_evaluates_without_what_reads_files_or_searches(small_run):
    code = (
        "import sys, rovedist.fitting.tasks as tasks, rovedist.store.run as store\n"
        "run = store.Run(sys.argv[1])\n"
        "likelihood = tasks.open_likelihood(tasks.Address.of(run))\n"
        "print(likelihood.at(run.fit().parameters).animal(0).steps.sum())"
    )
    printed, imported = run_python("-c", code, small_run)
    assert float(printed) < 0
    assert not imported & {"matplotlib", "pandas", "pydantic", "pyproj", "rasterio", "shapely"}
    assert not imported & {"scipy.ndimage", "scipy.optimize", "scipy.spatial", "scipy.stats"}
