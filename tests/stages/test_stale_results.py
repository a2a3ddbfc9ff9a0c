"""Edits of a study's files, and of its fit, after which no earlier result may come back."""

import shutil
from dataclasses import replace

import pandas as pd
import pytest
import rasterio

from rovedist import api
from rovedist.cluster.pool import InProcess
from rovedist.report import writing
from rovedist.stages import table
from rovedist.stages.stage import Stage
from rovedist.store.run import Run
from tests.runs import Idle, drop, replace_fit
from tests.stages.world import GRID, LAST_USED, Stopping, World

pytestmark = pytest.mark.slow

HERE = {"compute": InProcess()}


@pytest.fixture
def world(tmp_path, no_figures):
    made = World(tmp_path / "study")
    api.fit(made.study, made.run, **HERE)
    return made


def fresh(world):
    api.fit(world.study, world.folder.with_name("fresh") / "run", **HERE)
    return world.folder.with_name("fresh") / "run"


def test_a_stopped_forecast_takes_nothing_over_once_its_plan_has_other_attributes(world, tmp_path):
    world.write_slope(cols=200)
    sites, plan = world.write_sites(), world.write_land(name="plan.shp")

    def forecast(out, pool):
        return api.forecast(
            world.run, out, 60, sites, runs=8, layers={"land": plan}, compute=pool
        ).sites

    old = forecast(tmp_path / "old", InProcess())
    with pytest.raises(InterruptedError):
        forecast(tmp_path / "plan", Stopping(2, "forecast"))
    shapes = plan.read_bytes(), plan.stat().st_mtime_ns
    shutil.copy(
        world.write_land(far="wood", name="edited.shp").with_suffix(".dbf"),
        plan.with_suffix(".dbf"),
    )
    assert shapes == (plan.read_bytes(), plan.stat().st_mtime_ns)
    new = forecast(tmp_path / "plan", InProcess())
    assert all(
        one["habitat_score"] != other["habitat_score"] for one, other in zip(new, old, strict=True)
    )
    assert new == forecast(tmp_path / "new", InProcess())


def test_a_wider_raster_gives_new_simulations(tmp_path, no_figures):
    """It gains cells in the block that the run holds, too, which no step can reach."""
    world = World(tmp_path / "study", cols=LAST_USED + 1)
    api.fit(world.study, world.run, **HERE)
    narrow = api.simulate(world.run, 20, **HERE)
    world.write_slope(cols=200)
    assert api.open_run(world.run).simulations is None
    api.fit(
        api.load_study(world.study, pd.read_csv(world.folder / "tracks.csv")),
        world.run,
        compute=Idle(),
    )
    wide = api.simulate(world.run, 20, **HERE)
    assert wide.edge_share["resource_only"] < narrow.edge_share["resource_only"]
    api.simulate(other := fresh(world), 20, **HERE)
    tracks = [api.open_run(it).simulations for it in (world.run, other)]
    assert (tracks[0].x == tracks[1].x).mean() > 0.9  # the fits differ in their last digits
    assert tracks[0].x.max() > GRID.left + 128 * GRID.cell


def test_a_raster_that_is_widened_to_the_west_leaves_the_fit_as_it_is(world):
    world.write_slope(west=37)
    world.write_tracks(world.fixes, sep=";")
    assert api.load_study(world.study).grid.left != Run(world.run).study.grid.left
    api.fit(world.study, world.run, compute=Idle())


def test_a_code_on_the_new_land_of_a_wider_raster_is_no_data(world):
    world.write_slope(cols=200, far=-999.9)
    api.simulate(world.run, 20, **HERE)
    assert api.open_run(world.run).simulations.x.max() < GRID.left + 128 * GRID.cell


def test_statistics_that_a_gis_writes_beside_a_raster_change_nothing(world):
    api.simulate(world.run, 2, **HERE)
    with rasterio.open(world.folder / "slope.tif") as file:
        file.stats()
    assert (world.folder / "slope.tif.aux.xml").exists()
    api.simulate(world.run, 2, compute=Idle())


def test_results_come_back_when_a_change_is_undone_and_no_file_is_lost(world):
    outdated, own = world.run / "outdated", world.run / "states.csv"
    own.write_text("the user's")
    api.simulate(world.run, 2, **HERE)
    world.write_slope(cols=200)
    land = (world.folder / "land.shp").rename(world.folder / "away")
    api.report(world.run)
    assert [it.name for it in world.run.rglob("patterns.json")] == ["patterns.json"]
    assert (outdated / "patterns.json").exists()
    land.rename(world.folder / "land.shp")
    for cols in (128, 140, 128):
        world.write_slope(cols)
        api.fit(world.study, world.run, compute=Idle())
        assert (world.run / "patterns.json").exists() == (cols == 128)
    assert (outdated / "patterns-2.json").exists() and own.exists()


def test_a_stopped_fit_keeps_its_work_when_a_map_is_added(tmp_path, no_figures):
    world = World(tmp_path / "study")
    with pytest.raises(InterruptedError):
        api.fit(world.study, world.run, compute=Stopping(0, "intervals"))
    drop(world.run, "models/full/swarm")
    world.write_food(4)
    api.fit(world.study, world.run, compute=Stopping(0, "swarm"))


def test_an_open_run_does_not_show_later_simulations_as_its_own(world):
    api.simulate(world.run, 2, **HERE)
    opened = api.open_run(world.run)
    api.simulate(world.run, 2, seed=7, **HERE)
    with pytest.raises(api.RovedistError, match="Open the run again"):
        len(opened.simulations)


@pytest.mark.parametrize("month", [-1, 4])
def test_a_map_that_no_step_uses_changes_only_forecasts(world, month, tmp_path):
    sites = world.write_sites()

    def forecast(run):
        release = {"release_dates": "2024-02-01", "runs": 4}
        return api.forecast(run, tmp_path / "plan", 170, sites, **release, **HERE).sites

    api.simulate(world.run, 2, **HERE)
    before = forecast(world.run)
    world.write_food(month)
    assert forecast(world.run) == forecast(other := fresh(world)) != before
    api.fit(world.study, world.run, compute=Idle())
    api.simulate(world.run, 2, compute=Idle())
    assert api.simulate(world.run, 3, **HERE) == api.simulate(other, 3, **HERE)
    assert forecast(world.run) == forecast(other)


def test_a_map_that_steps_would_use_is_named(world):
    shutil.copy(world.food(1), world.food(1).with_name("food_2024-04-12.tif"))
    with pytest.raises(api.InputError, match="Layer food has gained .*food_2024-04-12.tif"):
        api.fit(world.study, world.run, **HERE)


def test_a_study_that_has_moved_keeps_its_results(world, tmp_path):
    api.simulate(world.run, 2, **HERE)
    moved = world.folder.rename(tmp_path / "moved")
    api.simulate(moved / "run", 2, compute=Idle())
    with pytest.raises(api.InputError, match="slope.tif does not exist"):
        api.simulate(moved / "run", 3, **HERE)
    api.fit(moved / "study.toml", moved / "run", compute=Idle())
    api.simulate(moved / "run", 2, compute=Idle())
    assert api.simulate(moved / "run", 3, **HERE).runs == 3


def test_the_check_of_scale_goes_when_the_fit_improves(world):
    good = Run(world.run).fit()
    shape = replace(good.estimates["step_shape"], estimate=6.0)
    replace_fit(
        world.run,
        replace(good, estimates={**good.estimates, "step_shape": shape}, loglik=good.loglik - 500),
    )
    api.scale(world.study, world.run, **HERE)
    assert (world.run / "scale.csv").exists()
    found = api.compare(world.study, world.run, models=["no-habitat"], **HERE)
    assert found.rows[0].loglik == pytest.approx(good.loglik, abs=0.02)
    assert not (world.run / "scale.csv").exists() and (world.run / "outdated/scale.csv").exists()


def test_a_report_that_began_during_a_fit_does_not_replace_the_finished_one(world, monkeypatch):
    drop(world.run, "first_fit")
    plain = writing.page

    def overtaken(*arguments):
        monkeypatch.setattr(writing, "page", plain)
        api.fit(world.study, world.run, **HERE)
        return plain(*arguments)

    monkeypatch.setattr(writing, "page", overtaken)
    page = api.report(world.run).read_text()
    assert writing.page is plain and "Main findings" in page and "has not finished" not in page


def test_a_new_stage_needs_only_its_function_and_its_row(world, monkeypatch):
    def count_steps(work):
        return {"steps": work.run.study.n_steps}

    def write(run, folder):
        (folder / "steps.csv").write_text(f"steps\n{run.attributes('steps')['steps']}\n")

    row = Stage("steps", ("models/full",), count_steps, files=("steps.csv",), write=write)
    monkeypatch.setattr(table, "STAGES", (*table.STAGES, row))
    api.fit(world.study, world.run, compute=Idle())
    assert pd.read_csv(world.run / "steps.csv").steps[0] == 3 * 89
    replace_fit(world.run, replace(Run(world.run).fit(), loglik=-1.0))
    assert "steps" not in Run(world.run).results
