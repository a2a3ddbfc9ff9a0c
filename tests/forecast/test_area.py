"""Releases on a lattice over an area."""

import json

import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from click.testing import CliRunner

from rovedist.cli.main import main
from rovedist.cluster.pool import InProcess
from rovedist.commands.fit import fit
from rovedist.commands.forecast import forecast
from rovedist.errors import InputError
from rovedist.forecast.area import _every
from tests.forecast.test_forecast import cells_of, projected
from tests.report.studies import tiny_study
from tests.stages.world import Stopping

PARK = shapely.box(4_302_000, 2_995_500, 4_304_400, 2_997_300)


@pytest.fixture
def park(tmp_path):
    def write(shape=PARK, crs=3035, name="park.geojson"):
        (tmp_path / name).write_text(shapely.to_geojson(projected(shape, crs, 4326)))
        return tmp_path / name

    return write


def test_each_point_has_the_figures_that_it_has_as_a_site(quick, park, sites_file, tmp_path):
    corner = shapely.box(4_303_800, 2_996_700, 4_305_000, 2_998_000)
    area = park(PARK - corner)
    found, out = quick(area=area, spacing=600, runs=12), tmp_path / "out"
    table = pd.read_csv(out / "sites.csv")
    assert len(table) == 11 and shapely.contains_xy(PARK - corner, table.x, table.y).all()
    assert np.diff(np.unique(table.x)) == pytest.approx([600] * 3)
    for name in ("habitat_score", "distance_m", "stays_inside", "tied_with_best"):
        with rasterio.open(out / f"{name}.tif") as file:
            assert (file.shape, file.res, file.crs.to_epsg()) == ((3, 4), (600, 600), 3035)
            values = np.ravel([*file.sample(table[["x", "y"]].to_numpy())])
            assert np.isnan(file.read(1)).sum() == 1
        np.testing.assert_allclose(values, table[name], rtol=1e-5)
    use, x, y = cells_of(out / "use.tif")
    assert use.sum() == pytest.approx(1, abs=1e-5) and np.diff(x[0, :2]) == 25
    assert use[shapely.contains_xy(PARK.buffer(300), x, y)].sum() > 0.7

    sites = sites_file(*((it["site"], it["x"], it["y"]) for it in found.sites))
    alone = quick(sites=sites, boundary=area, runs=12, out=tmp_path / "sites")
    for point, site in zip(found.sites, alone.sites, strict=True):
        assert point.keys() - site.keys() == {"x", "y"}
        assert all(point[name] == site[name] for name in point.keys() & site.keys())


def test_the_best_points_and_the_use_are_in_good_habitat(quick, park, raster, tmp_path):
    """Synthetic layers in another system, with a strip of forest, and a lake on four points."""
    place = {"left": 500_000.0, "top": 4_200_000.0, "crs": "EPSG:32633"}
    forest = np.tile(np.abs(np.arange(400) - 140) < 20, (400, 1)).astype(float)
    forest[160:240, 200:280] = np.nan
    layers = {"forest": raster("f", forest, **place), "slope": raster("s", 0 * forest, **place)}
    area = park(shapely.box(503_000, 4_193_000, 507_000, 4_197_000), 32633)
    found = quick(area=area, spacing=1000, layers=layers, runs=20)
    table = pd.DataFrame(found.sites)
    assert len(table) == 12 and "Points without data are left out: 4." in found.warnings
    assert (table.x[table["rank"] <= 4] < 504_000).all()
    use, x, y = cells_of(tmp_path / "out/use.tif")
    assert not use[(abs(x - 506_000) < 1000) & (abs(y - 4_195_000) < 1000)].any()
    assert use[abs(x - 503_500) < 500].sum() > 1 / 3


def test_it_resumes_and_is_the_same_on_two_workers(quick, run, park, tmp_path, monkeypatch):
    words = ["forecast", run, "--area", park(), "--spacing", 600, "--days", 5, "--runs", 4]
    done = CliRunner().invoke(
        main, [*map(str, [*words, "--workers", 2, "--out", tmp_path / "two"])]
    )
    assert done.exit_code == 0 and "first 10 of 12 points" in " ".join(done.stdout.split())

    class Counting(InProcess):
        def map(self, label, function, jobs):
            self.jobs = jobs
            return reversed([*super().map(label, function, jobs)])

    monkeypatch.setattr("rovedist.forecast.area.TASK_STEPS", 160)
    with pytest.raises(InterruptedError):
        quick(area=park(), spacing=600.0, days=5.0, compute=Stopping(4, "forecast"))
    quick(area=park(), spacing=600.0, days=5.0, compute=(pool := Counting()))
    assert [len(it.starts) for it in pool.jobs] == [2, 2]
    for path in (tmp_path / "two").iterdir():
        assert path.read_bytes() == (tmp_path / "out" / path.name).read_bytes(), path.name
        assert path.stat().st_mode & 0o077 == 0


def test_a_share_of_the_fixes_has_every_time_equally_often():
    times = np.broadcast_to(np.arange(121), (2, 40, 121))
    assert np.bincount(_every(8, times).rows).tolist() == [0] + [5] * 120


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"spacing": None}, "--area and --spacing"),
        ({"spacing": 0.6}, "in metres, and at least a cell's 25"),
        ({"spacing": float("nan")}, "in metres"),
        ({"spacing": 1e5}, "No point at --spacing 100000"),
        ({"animals": ["synthetic-1"]}, "either --sites"),
        ({"runs": 10_000, "days": 200}, "up to 5,000,000 steps"),
        ({"area": PARK.buffer(9000), "spacing": 100}, r"about 3\d,\d+ points.*try --spacing 19\d"),
        ({"area": PARK.buffer(5000), "spacing": 100}, r"about 12,\d+ points"),
        ({"area": shapely.box(5e6, 2e6, 5.002e6, 2.002e6)}, "no data at any of the 9 points"),
        ({"area": PARK | shapely.box(5e6, 2e6, 5.001e6, 2.001e6), "spacing": 100}, "too far apart"),
        ({"area": PARK.boundary}, "--area .* holds no polygon"),
    ],
)
def test_bad_options(quick, park, options, message, tmp_path):
    options = {"spacing": 600} | options | {"area": park(options.get("area", PARK))}
    with pytest.raises(InputError, match=message):
        quick(**options)
    assert not (tmp_path / "out").exists()


def test_residents_wait_for_no_hindcast_of_releases(park, tmp_path, no_report):
    """Nor does a model need habitat terms."""
    study = tiny_study(tmp_path, ("a", "b"), 200, memories=["reference"], burn_in="5d", habitat=[])
    fit(study, tmp_path / "run", compute=InProcess())
    fixes = pd.read_csv(tmp_path / "tracks.csv")
    area = park(shapely.Point(fixes.x.mean(), fixes.y.mean()).buffer(500))
    options = {"area": area, "spacing": 400, "runs": 3, "assume_memory": True}
    found = forecast(
        tmp_path / "run", tmp_path / "out", 3, compute=Stopping(0, "hindcast"), **options
    )
    assert "takes to be residents" in found.warnings[-1] and found.sites[0]["rank"] is None
    assert json.loads((tmp_path / "out/forecast.json").read_text())["sites"] == found.sites
