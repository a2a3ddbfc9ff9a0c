"""Small synthetic files, written as users' programs write them."""

import numpy as np
import pytest
import rasterio
import tomli_w
from rasterio.transform import Affine

from rovedist.errors import InputError
from rovedist.model.grid import BLOCK
from rovedist.study.load import load_study


class Folder:
    """A study's folder. Its rasters have their corner at (left, top) in UTM zone 33."""

    left, top, crs = 500_000, 5_000_000, "EPSG:32633"

    def __init__(self, path):
        self.path = path

    def write(self, text, name="tracks.csv"):
        (self.path / name).write_text(text, encoding="utf-8")
        return name

    def walk(self, cells, animal="a", hours=None, name="tracks.csv", cell=10):
        """A track through the centres of (row, column) cells, by default every 6 hours."""
        hours = np.arange(len(cells)) * 6 if hours is None else np.array(hours)
        times = np.datetime64("2020-01-13") + np.round(hours * 3600).astype("timedelta64[s]")
        animals = [animal] * len(cells) if isinstance(animal, str) else animal
        lines = [
            f"{who},{time},{self.left + (col + 0.5) * cell},{self.top - (row + 0.5) * cell}"
            for who, time, (row, col) in zip(animals, times, cells, strict=True)
        ]
        return self.write("\n".join(["animal,time,x,y", *lines]), name)

    def raster(self, name, values, cell=10, **profile):
        values = np.asarray(values)
        values = values[None] if values.ndim == 2 else values
        count, height, width = values.shape
        profile = {
            "driver": "GTiff",
            "crs": self.crs,
            "transform": Affine(cell, 0, self.left, 0, -cell, self.top),
            "dtype": values.dtype,
        } | profile
        with rasterio.open(
            self.path / name, "w", width=width, height=height, count=count, **profile
        ) as file:
            file.write(values)
        return name

    def study(self, tracks=None, **tables):
        """Write study.toml. A key of [tracks] that is None is left out."""
        keys = {"files": ["tracks.csv"], "interval": "6h", "crs": self.crs} | (tracks or {})
        keys = {key: value for key, value in keys.items() if value is not None}
        if "layers" not in tables:
            tables.setdefault("grid", {"cell": 10})
        return self.path / self.write(tomli_w.dumps({"tracks": keys, **tables}), "study.toml")

    def load(self, tracks=None, **tables):
        return load_study(self.study(tracks, **tables))

    def refusal(self, tracks=None, **tables):
        with pytest.raises(InputError) as caught:
            self.load(tracks, **tables)
        return str(caught.value)

    def cells(self, study, index=0):
        """A track's cells as counted from the corner; None for a missed fix."""
        track = study.tracks[index]
        x, y = study.grid.centres(track.rows, track.cols)
        rows, cols = (self.top - y) // study.grid.cell, (x - self.left) // study.grid.cell
        return [
            (r, c) if seen else None for r, c, seen in zip(rows, cols, track.observed, strict=True)
        ]

    def at(self, study, row, col, blocks=None):
        """The bands in a cell as counted from the corner."""
        cell = study.grid.cell
        r, c = study.grid.cells(self.left + (col + 0.5) * cell, self.top - (row + 0.5) * cell)
        return (blocks or study.blocks)[r // BLOCK, c // BLOCK][:, r % BLOCK, c % BLOCK]

    @staticmethod
    def times(study, index=0):
        track = study.tracks[index]
        return [str(time) for time in track.times[track.observed]]


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)


@pytest.fixture
def noise():
    return np.random.default_rng(1).normal(size=(60, 60)).astype("float32")
