"""A tiny synthetic study whose files can be edited in the ways that users edit theirs.

The animals keep to one block of the grid, whose eastern side is just beyond their reach. Simulated
ones roam further, so the land there matters to simulations and not to the fit.
"""

import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pyogrio.raw
import shapely
from scipy.ndimage import gaussian_filter

from rovedist.cluster.pool import InProcess
from rovedist.model.grid import BLOCK, Grid
from rovedist.simulation.synthetic import CRS, START, write_layer

GRID = Grid(4_300_000.0, 3_000_000.0, 25.0, 128, 200, CRS)
REACH = 8
"""Cells."""
LAST_USED = BLOCK - 4
"""The last column that a step can reach."""
STUDY = f"""
[tracks]
files = ["tracks.csv"]
crs = "{CRS}"
interval = "1d"

[layers]
slope = "slope.tif"
food = {{ files = "food/*.tif" }}
land = {{ file = "land.shp", field = "cover", classes = ["wood"] }}

[model]
memories = []
edge = "barrier"
max_step = {REACH * GRID.cell}
max_learning_distance = {REACH * GRID.cell}

[optimiser]
particles = 4
generations = 2
"""
FIXES, MONTHS = 90, range(4)
"""The tracks use the maps of those months."""


def _noise(seed):
    values = gaussian_filter(np.random.default_rng(seed).normal(size=(GRID.rows, GRID.cols)), 3)
    return values / values.std()


class World:
    def __init__(self, folder, cols=BLOCK):
        """`cols` is the width of the map of slope."""
        self.folder, self.study, self.run = folder, folder / "study.toml", folder / "run"
        (folder / "food").mkdir(parents=True)
        self.study.write_text(STUDY)
        rng, tracks = np.random.default_rng(1), []
        for animal in "abc":
            cells = [np.array([64, 60])]
            for _ in range(FIXES - 1):
                step = rng.normal(0.1 * (cells[0] - cells[-1]), 2.5).round().clip(-5, 5)
                cells.append(cells[-1] + step.astype(int))
            x, y = GRID.centres(*np.transpose(cells))
            times = START + np.arange(FIXES) * np.timedelta64(1, "D")
            tracks.append(pd.DataFrame({"animal": animal, "time": times, "x": x, "y": y}))
        self.fixes = pd.concat(tracks)
        self.fixes["x"] += GRID.centres(0, LAST_USED - REACH)[0] - self.fixes.x.max()
        self.write_tracks(self.fixes)
        self.write_slope(cols)
        self.write_land()
        for month in MONTHS:
            self.write_food(month)

    def write_tracks(self, fixes, **options):
        fixes.to_csv(self.folder / "tracks.csv", index=False, **options)

    def write_slope(self, cols=BLOCK, west=0, far=None):
        """With so many more columns to the `west`, and one value in those `far` to the east."""
        values = np.pad(_noise(0)[:, :cols], [(0, 0), (west, 0)], "reflect")
        if far is not None:
            values[:, west + BLOCK :] = far
        grid = replace(GRID, left=GRID.left - west * GRID.cell, cols=cols + west)
        write_layer(self.folder / "slope.tif", grid, values)

    def food(self, month):
        return self.folder / f"food/food_{START.astype('datetime64[D]') + 30 * month}.tif"

    def write_food(self, month):
        write_layer(self.food(month), GRID, _noise(100 + month))

    def write_land(self, near="wood", far="moor", name="land.shp"):
        """Two polygons: one among the tracks, and one beyond their reach."""
        east = GRID.left + (BLOCK) * GRID.cell
        boxes = [
            shapely.box(GRID.left, GRID.top - 64 * GRID.cell, east, GRID.top),
            shapely.box(east, GRID.top - GRID.rows * GRID.cell, east + 3000, GRID.top),
        ]
        covers = [np.array([near, far], object)]
        options = {"geometry_type": "Polygon", "crs": CRS}
        pyogrio.raw.write(self.folder / name, shapely.to_wkb(boxes), covers, ["cover"], **options)
        return self.folder / name

    def write_sites(self):
        x, y = GRID.centres(np.array([30, 64, 100]), np.full(3, LAST_USED - 2))
        pd.DataFrame({"site": [*"ABC"], "x": x, "y": y}).to_csv(
            self.folder / "sites.csv", index=False
        )
        return self.folder / "sites.csv"


class Stopping(InProcess):
    """Stops the command after so many tasks."""

    def __init__(self, tasks, only=None):
        self._tasks, self._only = tasks, only

    def map(self, label, function, jobs):
        for index, job in enumerate(jobs):
            if self._only in (None, label):
                if self._tasks == 0:
                    raise InterruptedError
                self._tasks -= 1
            yield index, function(job)


def files_of(folder):
    """The files that users see, without the date and the place of the run."""
    found = {}
    for path in (it for it in folder.iterdir() if it.is_file() and not it.name.startswith(".")):
        found[path.name] = content = path.read_bytes()
        if path.name == "report.html":
            found[path.name] = re.sub(r"Run started \S+", "", content.decode()).splitlines()
        elif path.name == "forecast.json":
            found[path.name] = json.loads(content) | {"run": None}
    return found
