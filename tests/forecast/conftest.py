import shutil
from functools import partial

import numpy as np
import pytest
import rasterio

from rovedist.cluster.pool import InProcess
from rovedist.commands.forecast import forecast
from rovedist.store.groups import LATER_FIXES, RELEASES
from tests.runs import stages_of


@pytest.fixture(scope="package")
def run(small_run, tmp_path_factory):
    """The synthetic fit: 256 by 256 cells of 25 m from (4,300,000, 3,000,000), with a lake in
    the north-west corner. Its animals prefer forest."""
    folder = shutil.copytree(small_run, tmp_path_factory.mktemp("forecast") / "run")
    with stages_of(folder) as (_, stages):  # or each forecast would make its own
        stages.make({RELEASES: {}, LATER_FIXES: {}}, "hindcast")
    return folder


@pytest.fixture
def sites_file(tmp_path):
    def write(*rows, header="site,x,y"):
        path = tmp_path / "candidates.csv"
        lines = [header, *(",".join(map(str, row)) for row in rows)]
        path.write_text("\n".join(lines) + "\n", encoding="utf-8")
        return path

    return write


@pytest.fixture
def quick(run, tmp_path):
    """A short forecast into tmp_path/out."""
    return partial(forecast, run, out=tmp_path / "out", days=5, runs=4, compute=InProcess())


@pytest.fixture
def raster(tmp_path):
    def write(name, values, left=4_300_000.0, top=3_000_000.0, crs="EPSG:3035"):
        path, (height, width) = tmp_path / f"{name}.tif", values.shape
        place = {"crs": crs, "transform": rasterio.Affine(25, 0, left, 0, -25, top)}
        with rasterio.open(
            path, "w", "GTiff", width, height, 1, dtype="float32", nodata=np.nan, **place
        ) as file:
            file.write(values.astype(np.float32), 1)
        return path

    return write
