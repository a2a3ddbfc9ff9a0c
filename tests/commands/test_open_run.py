import shutil

import numpy as np
import pandas as pd
import pytest

from rovedist import api
from rovedist.cluster.pool import InProcess
from rovedist.store.holding import claim
from tests.program import rovedist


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
    with claim(tmp_path / "run", api.load_study(study), None):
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


def test_figures_are_matplotlib_objects_and_displays_are_short(small_run):
    run = api.open_run(small_run)
    assert all(run.figure(name).axes for name in run.figures)
    assert run.figure("estimates")._repr_png_().startswith(b"\x89PNG")
    assert max(len(repr(run)), len(repr(run.study))) < 1500 and len(run._repr_html_()) < 6000
    with pytest.raises(api.InputError, match="no figure 'steps'"):
        run.figure("steps")
