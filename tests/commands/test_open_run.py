import shutil

import numpy as np
import pandas as pd
import pytest
import xarray

from rovedist import api
from rovedist.cluster.pool import InProcess
from rovedist.model.parameters import PAPER_MEMORIES
from rovedist.store import arrays, optimum, track_memory
from rovedist.store.opening import create_or_open
from tests.program import rovedist
from tests.runs import drop, stages_of

pytestmark = pytest.mark.slow


def test_the_tables_are_the_files(small_study, small_run, tmp_path):
    folder = shutil.copytree(small_run, tmp_path / "run")
    fitted = api.open_run(folder)
    assert fitted.comparison is fitted.simulations is fitted.posterior is fitted.held_out is None
    api.compare(small_study, folder, models=["no-memory"], compute=InProcess())
    api.simulate(folder, 2, compute=InProcess())
    run = api.open_run(folder)
    for name in ("estimates", "comparison", "model_estimates"):
        written = pd.read_csv(folder / f"{name.replace('_', '-')}.csv")
        pd.testing.assert_frame_equal(getattr(run, name), written)
    assert "habitat.forest" in set(run.model_estimates.query("model == 'no-memory'").parameter)
    simulated = run.simulations.query("model == 'memory'").drop(columns="model")
    written = pd.read_csv(folder / "simulated-memory.csv", parse_dates=["time"])
    pd.testing.assert_frame_equal(simulated, written, check_dtype=False)


def test_the_fixes_keep_their_own_coordinates(small_study, tmp_path):
    rows = pd.read_csv(small_study.with_name("tracks.csv"), parse_dates=["time"]).drop(index=5)
    rows[["x", "y"]] += np.random.default_rng(0).uniform(-9, 9, (len(rows), 2)).round(1)
    study = shutil.copytree(small_study.parent, tmp_path / "study") / "study.toml"
    rows.to_csv(study.with_name("tracks.csv"), index=False)
    rovedist("check", study, "--fixes", tmp_path / "fixes.csv")
    with create_or_open(tmp_path / "run", api.load_study(study), None):
        stored = api.open_run(tmp_path / "run").fixes
    for found in (stored, pd.read_csv(tmp_path / "fixes.csv", parse_dates=["time"])):
        pd.testing.assert_frame_equal(
            found[list(rows)], rows.reset_index(drop=True), check_dtype=False
        )
        assert found.fix[4:6].tolist() == [5, 7]


def test_memory_is_lazy_and_holds_what_the_last_fix_taught(small_run):
    run = api.open_run(small_run)
    maps, last = run.memory("synthetic-2"), run.fixes.query("animal == 'synthetic-2'").iloc[-1]
    assert maps.reference.dims == ("fix", "y", "x") and maps.reference.chunks
    learnt = maps.reference.sel(fix=last.fix, x=last.x, y=last.y)
    assert float(learnt) >= run.result.fit.parameters.reference_learning * (1 - 1e-6)
    with pytest.raises(api.InputError, match="Choose from synthetic-1"):
        run.memory("nobody")


def by_the_rule(run, animal, x, y):
    """(memory, fix, place) values, by the model's equation."""
    track, p = run.study.tracks[animal], run.result.fit.parameters
    limit = run.study.model.max_learning_distance
    learning, decay, falloff = np.array([p.memory(it) for it in PAPER_MEMORIES]).T[..., None]
    found = [np.zeros((2, len(x)))]
    for east, north in zip(*run.study.grid.centres(track.rows, track.cols), strict=True):
        metres, m = np.hypot(x - east, y - north), found[-1]
        near = np.where(metres <= limit, np.exp(-falloff * metres), 0)
        room = 1 - m if p.learning == "saturating" else 1
        found.append(m + near * learning * room - (1 - near) * decay * m)
    return np.stack(found[1:], axis=1)


@pytest.mark.parametrize("checkpoints", [False, True])
def test_memory_is_there_at_every_fix(checkpoints, small_run, tmp_path, monkeypatch):
    folder = shutil.copytree(small_run, tmp_path / "run")
    if checkpoints:
        monkeypatch.setattr(optimum, "CHECKPOINT_FIXES", 170)
        monkeypatch.setattr(arrays, "SHARD", 1)
        monkeypatch.setattr(track_memory, "SHARD", 1)
        drop(folder, "optimum")
        with stages_of(folder) as (_, stages):
            stages.complete("fit")
        stored = xarray.open_datatree(folder / "run.zarr", engine="zarr", consolidated=False)
        assert stored["optimum/checkpoints"].time[1].values.tolist() == [170, 340, 510]
    run = api.open_run(folder)
    fixes, maps = run.fixes.query("animal == 'synthetic-2'")[::40], run.memory("synthetic-2")
    x, y = fixes.x.to_numpy() + 25, fixes.y.to_numpy()
    found = maps.sel(x=xarray.DataArray(x), y=xarray.DataArray(y)).to_dataarray()
    assert maps.fix.values.tolist() == list(range(1, 601)) and found.dtype == np.float32
    np.testing.assert_allclose(found, by_the_rule(run, 1, x, y), rtol=1e-6, atol=1e-7)


def test_memory_of_a_fit_that_has_since_changed_is_refused(small_run, tmp_path):
    maps = api.open_run(folder := shutil.copytree(small_run, tmp_path / "run")).memory(
        "synthetic-1"
    )
    drop(folder, "optimum")
    with pytest.raises(api.RovedistError, match="has changed"):
        maps.isel(fix=9).load()


def test_figures_are_matplotlib_objects_and_displays_are_short(small_run):
    run = api.open_run(small_run)
    assert all(run.figure(name).axes for name in run.figures)
    assert run.figure("estimates")._repr_png_().startswith(b"\x89PNG")
    assert max(len(repr(run)), len(repr(run.study))) < 1500 and len(run._repr_html_()) < 6000
    with pytest.raises(api.InputError, match="no figure 'steps'"):
        run.figure("steps")
