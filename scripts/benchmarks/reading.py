"""How long `check` takes on a long series of maps that have to be resampled."""

from pathlib import Path

import numpy as np
import pandas as pd
import rasterio
from rasterio.transform import Affine
from scipy.ndimage import gaussian_filter
from scipy.signal import lfilter

from rovedist.study.projection import LONLAT, transform
from scripts.benchmarks.against import Bench
from scripts.benchmarks.measures import rovedist, row
from scripts.benchmarks.subject import Subject

WHAT = "check, 200 weekly maps of 250 m on cells of 40 m"
WEEKS, ANIMALS, MAP_CELLS = 200, 5, 400
SINUSOIDAL = "+proj=sinu +R=6371007.181 +units=m"
EAST, NORTH, UTM = 510_000.0, 5_210_000.0, "EPSG:32633"
STUDY = f"""
[tracks]
files = ["tracks.csv"]
interval = "6h"

[layers]
ndvi = {{ files = "ndvi/*.tif" }}

[grid]
cell = 40
crs = "{UTM}"
"""


def write_weekly_study(folder: Path) -> Path:
    """Synthetic NDVI with clouds, in MODIS's projection, under animals tracked all that time."""
    rng = np.random.default_rng(1)
    (folder / "ndvi").mkdir(parents=True)
    (x,), (y,) = transform(np.array([EAST]), np.array([NORTH]), UTM, SINUSOIDAL)
    corner = Affine(250, 0, x - 125 * MAP_CELLS, 0, -250, y + 125 * MAP_CELLS)
    profile = {"width": MAP_CELLS, "height": MAP_CELLS, "count": 1, "transform": corner}
    profile |= {"crs": SINUSOIDAL, "dtype": "int16", "nodata": -3000, "compress": "deflate"}
    weeks = pd.date_range("2019-01-07", periods=WEEKS, freq="7D")
    for week in weeks:
        green, cloud = (gaussian_filter(rng.normal(size=(MAP_CELLS,) * 2), it) for it in (2, 6))
        ndvi = np.where(cloud > 1.3 * cloud.std(), -3000, 5000 + 1000 * green / green.std())
        with rasterio.open(folder / f"ndvi/ndvi_{week:%Y-%m-%d}.tif", "w", **profile) as file:
            file.write(ndvi.astype("int16"), 1)
    times, tracks = pd.date_range(weeks[0], weeks[-1], freq="6h"), []
    for animal in range(ANIMALS):
        home = rng.uniform(-8000, 8000, (2, 1)) + [[EAST], [NORTH]]
        east, north = home + lfilter([1], [1, -0.97], rng.normal(0, 200, (2, len(times))))
        lon, lat = transform(east, north, UTM, LONLAT)
        tracks.append(pd.DataFrame({"animal": f"A{animal}", "time": times, "lon": lon, "lat": lat}))
    pd.concat(tracks).to_csv(folder / "tracks.csv", index=False)
    (folder / "study.toml").write_text(STUDY)
    return folder / "study.toml"


def reading(subject: Subject, folder: Path) -> None:
    row(WHAT, f"{rovedist('check', write_weekly_study(folder / 'weekly')).seconds:.1f} s")


def reading_against(bench: Bench, rounds: int = 3) -> None:
    study = write_weekly_study(bench.new_folder())
    bench.ratio(WHAT, lambda it: it.rovedist("check", study, "--json").seconds, rounds, least=3)
