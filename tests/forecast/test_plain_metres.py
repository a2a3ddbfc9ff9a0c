"""A study with neither layers nor a reference system."""

import csv

import pytest
import rasterio
import shapely

from rovedist.cluster.pool import InProcess
from rovedist.commands.fit import fit
from rovedist.commands.forecast import forecast
from rovedist.errors import InputError
from rovedist.report.forecast import forecast_text

STUDY = """
[tracks]
files = ['{tracks}']
interval = "6h"
[grid]
cell = 25
[model]
max_step = 1200
max_learning_distance = 100
memories = []
"""


def test_flat_map_has_no_end_no_ranking_and_no_geojson(small_study, sites_file, tmp_path):
    study, run, out = tmp_path / "study.toml", tmp_path / "run", tmp_path / "out"
    study.write_text(STUDY.format(tracks=small_study.with_name("tracks.csv")))
    fit(study, run, compute=InProcess())
    sites = sites_file(("origin", 10, 10), ("far", -9e6, 5e6))
    found = forecast(run, out, 5, sites, runs=10, compute=InProcess())

    origin, far = found.sites
    assert origin["rank"] is None and "habitat" not in forecast_text(found)
    assert origin["reached_end_of_data"] == 0 and origin["distance_m"] == far["distance_m"] > 0
    assert not list(out.glob("*.geojson"))
    with (out / "far.wkt.csv").open() as file:
        widest = shapely.from_wkt(next(csv.DictReader(file))["WKT"])
    assert widest.contains(shapely.Point(-9e6, 5e6))
    assert widest.area / 1e6 == far["range_95_km2"]
    with rasterio.open(out / "far.tif") as file:
        assert file.crs is None and file.read(1).sum() == pytest.approx(1, abs=1e-5)

    with pytest.raises(InputError, match="no reference system"):
        forecast(run, out, 5, sites_file(("gps", 15.9, 38.2), header="site,lon,lat"))
