import json
import os
import shutil
import stat
import threading
from dataclasses import replace

import numpy as np
import pytest
import xarray

from rovedist import api
from rovedist.errors import InputError
from rovedist.store import lock
from rovedist.store.fingerprint import fingerprint
from rovedist.store.opening import create_or_open
from rovedist.store.run import Run
from rovedist.store.writing import write_attributes
from rovedist.study.load import load_study


@pytest.fixture(scope="module")
def study(small_study):
    return load_study(small_study)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_stored_study_is_the_study(study, tmp_path):
    settings = replace(study.model, fixed={"working_falloff": np.inf})
    study = replace(study, model=settings)
    with create_or_open(tmp_path / "run", study, None):
        stored = Run(tmp_path / "run").study
    assert fingerprint(stored) == fingerprint(study)
    assert (stored.model, stored.bands, stored.grid) == (settings, study.bands, study.grid)


def test_xarray_opens_a_finished_run(small_run):
    tree = xarray.open_datatree(small_run / "run.zarr", engine="zarr", consolidated=False)
    result = json.loads((small_run / "result.json").read_text())
    optimum, swarm = tree["optimum"], tree["models/full/swarm"]
    assert tree.attrs["format_version"] == 4 and "numba" in tree.attrs["provenance"]["versions"]
    assert float(optimum.step_loglik.sum()) == pytest.approx(result["loglik"], abs=1e-6)
    assert float(optimum.animal_loglik.sum()) == pytest.approx(result["loglik"], abs=1e-6)
    assert int(optimum.step_loglik.count()) == result["n_steps"]
    assert np.isfinite(swarm.points).all() and len(swarm.attrs["random_states"]) == 10
    assert str(tree["study"].time.values[1]).startswith("2024-03-01T06:00")

    study, learning = Run(small_run).study, result["parameters"]["reference_learning"]["estimate"]
    x, y = study.grid.centres(study.tracks[2].rows[-1], study.tracks[2].cols[-1])
    last = optimum.reference.isel(animal=2, snapshot=-1)
    assert float(last.sel(x=x, y=y)) >= learning * (1 - 1e-6)
    assert (last >= optimum.working.isel(animal=2, snapshot=-1) - 1e-6).all()


def test_a_run_is_private_and_has_few_files(small_run):
    private = [small_run, small_run / "run.zarr", small_run / "report.html"]
    assert [stat.S_IMODE(path.stat().st_mode) & 0o077 for path in private] == [0, 0, 0]
    assert len(contents(small_run / "run.zarr")) < 60


@pytest.mark.parametrize(
    ("part", "named"),
    [
        ("tracks", r"tracks \(synthetic-1\)"),
        ("places", r"tracks \(synthetic-1\)"),
        ("layers", "layers"),
        ("settings", r"settings \(learning\)"),
        ("seed", "seed"),
    ],
)
def test_changed_inputs_are_refused_and_the_run_left_intact(
    part, named, study, small_run, tmp_path
):
    folder = shutil.copytree(small_run, tmp_path / "run")
    before = contents(folder)
    within_its_cell = replace(study.tracks[0], positions=study.tracks[0].positions + 2)
    changes = {
        "places": {"tracks": (within_its_cell, *study.tracks[1:])},
        "tracks": {"tracks": study.tracks[1:]},
        "layers": {"blocks": {block: values + 1 for block, values in study.blocks.items()}},
        "settings": {"model": replace(study.model, learning="linear")},
    }
    changed = replace(study, **changes.get(part, {}))
    with pytest.raises(InputError, match=f"in its {named}"):
        create_or_open(folder, changed, 7 if part == "seed" else None).__enter__()
    assert contents(folder) == before


def test_a_users_own_files_are_not_overwritten(study, tmp_path):
    (tmp_path / "params.toml").write_text("mine")
    with pytest.raises(InputError, match="params.toml would be overwritten"):
        api.fit(study, tmp_path)


def test_a_later_format_is_refused(small_run, tmp_path):
    folder = shutil.copytree(small_run, tmp_path / "run")
    write_attributes(folder / "run.zarr", Run(folder).root | {"format_version": 99})
    with pytest.raises(InputError, match="format version 99"):
        Run(folder)


def test_a_driver_on_another_machine_holds_the_run_until_it_falls_silent(tmp_path, monkeypatch):
    monkeypatch.setattr(lock, "HEARTBEAT", 0.1)
    monkeypatch.setattr(lock, "SILENCE", 3.0)
    marker, done = tmp_path / ".driver", threading.Event()
    marker.write_text(json.dumps({"host": "another-node", "pid": 1, "started": 0}))

    def beat():
        while not done.wait(0.05):
            os.utime(marker)

    threading.Thread(target=beat).start()
    try:
        with pytest.raises(InputError, match="on another-node"):
            lock.exclusive(tmp_path).__enter__()
    finally:
        done.set()
    with lock.exclusive(tmp_path):
        assert lock.live_driver(tmp_path)["pid"] == os.getpid()
    assert lock.live_driver(tmp_path) is None
