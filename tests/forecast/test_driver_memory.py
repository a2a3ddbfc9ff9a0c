"""The driver's memory does not grow with the area of a forecast's maps."""

import shutil
import tracemalloc

import rasterio

from rovedist.cluster.pool import InProcess
from rovedist.commands.forecast import forecast
from rovedist.forecast.forecaster import Forecaster
from rovedist.forecast.utilisation import Visits
from rovedist.store.run import Run
from tests.runs import edit


def test_a_large_map_is_never_whole_in_ram_and_is_the_same(run, sites_file, tmp_path, monkeypatch):
    """At an open edge, with the visits spread out as if the animals had gone far."""
    folder = shutil.copytree(run, tmp_path / "run")
    edit(folder, "study", settings=Run(folder).attributes("study")["settings"] | {"edge": "open"})
    mapped, peaks = Forecaster._map, []

    def traced(self, start, visits, *rest):
        factor = 1200 // max(abs(visits.rows).max(), abs(visits.cols).max())
        far = Visits(visits.rows * factor, visits.cols * factor, visits.counts)
        tracemalloc.start()
        try:
            found = mapped(self, start, far, *rest)
            peaks.append(tracemalloc.get_traced_memory()[1])
        finally:
            tracemalloc.stop()
        return found

    def files(out):
        sites = sites_file(("a", 4_303_210, 2_996_790))
        forecast(folder, out, 20, sites, runs=4, compute=InProcess())
        return [(out / name).read_bytes() for name in ("a.tif", "a.geojson", "sites.csv")]

    monkeypatch.setattr(Forecaster, "_map", traced)
    in_ram = files(tmp_path / "in-ram")
    monkeypatch.setattr("rovedist.forecast.spooled_blocks.IN_RAM", 1)
    monkeypatch.setattr("rovedist.forecast.habitat_scores.BATCH", 16)
    assert files(tmp_path / "on-disk") == in_ram
    with rasterio.open(tmp_path / "on-disk/a.tif") as file:
        size = 4 * int((file.read(1) > 0).sum())
    assert peaks[1] < size < peaks[0]
