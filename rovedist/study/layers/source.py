"""A layer's file, and where its cells lie."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from rasterio.transform import Affine

from rovedist.model.grid import Floats, Grid, Ints
from rovedist.study.projection import same_crs, transform

VERSION = 2
"""In version 1, classes that differ in case are one, a fill value is no data whatever the file
declares, gaps are filled from any map, and bilinear resampling reaches a little further near codes.
"""


@dataclass(frozen=True)
class Source:
    """Where a layer's values are, and how to read them. A run stores this as JSON.

    `crs` overrides the file's own; `assumed_crs` fills in for it. `infer`, `valid_range`, `scale`,
    `offset`, `tolerance`, `date_order` and `encoding` are the layer's keys. `nodata` has the
    layer's codes and those that its values gave away, and `measured` the fill values that proved
    to be measurements.

    A dated layer has `maps` in the order of their dates, each with a `file`, a `band`, a `date`
    and perhaps the `start` and `end` of its period. `file` is then a typical map's.

    A `vector` layer has `variable` for the layer in its file, and class n is the nth of `labels` in
    its `column`.

    `version` is that of the rules by which it is read, so that a stored run keeps its cells.
    """

    layer: str
    file: str
    band: int | None = None
    variable: str | None = None
    crs: str | None = None
    assumed_crs: str | None = None
    infer: bool = False
    nodata: list[float] = field(default_factory=list)
    valid_range: list[float] | None = None
    scale: float | None = None
    offset: float | None = None
    maps: list[dict[str, Any]] = field(default_factory=list)
    vector: Literal["distance", "classes", "values"] | None = None
    column: str | None = None
    labels: list[str] = field(default_factory=list)
    tolerance: float | None = None
    measured: list[float] = field(default_factory=list)
    date_order: str | None = None
    encoding: str | None = None
    version: int = 1

    @property
    def where(self) -> str:
        """The layer and its file, to start a message."""
        return f"layers.{self.layer}: {self.file}"

    @property
    def nearby(self) -> float:
        """The seconds within which a map holds: by default 1.5 of the usual gaps between them."""
        return self.tolerance or 1.5 * float(np.median(np.diff(self.dates)))

    @property
    def dates(self) -> Floats:
        """Each map's date, in seconds since 1970."""
        return np.array([it["date"] for it in self.maps], "datetime64[s]").astype(float)

    @property
    def periods(self) -> Floats:
        """(map, 2) seconds at which each map starts and ends: its date, unless it has bounds."""
        ends = [[it.get(end, it["date"]) for end in ("start", "end")] for it in self.maps]
        return np.array(ends, "datetime64[s]").astype(float)

    def maps_at(self, seconds: Floats) -> Ints:
        """The map whose period holds each time, or else is nearest. Of two, the earlier."""
        starts, ends = self.periods.T
        return np.searchsorted(np.maximum.accumulate((ends[:-1] + starts[1:]) / 2), seconds)

    def at(self, index: int) -> "Source":
        """One map of a dated layer, as a layer of its own."""
        return replace(self, file=self.maps[index]["file"], band=self.maps[index]["band"], maps=[])


@dataclass(frozen=True)
class Footprint:
    """A raster's cells and where they lie. If it `wraps`, x and x + 360 are one longitude."""

    crs: str | None
    affine: Affine
    rows: int
    cols: int
    wraps: bool = False

    @property
    def square_cell(self) -> float | None:
        """The side of the cells, if they are squares with north up."""
        a = self.affine
        square = a.b == a.d == 0 and a.a > 0 and math.isclose(a.a, -a.e, rel_tol=1e-9)
        return a.a if square else None

    @property
    def world_cols(self) -> int:
        """The columns in 360 degrees, if the raster goes all the way round; else 0."""
        around = 360 / self.affine.a if self.wraps else 0.0
        closed = self.cols >= round(around) and abs(around - round(around)) < 0.1
        return round(around) if closed else 0

    def pixels(self, x: Floats, y: Floats, crs: str | None) -> tuple[Floats, Floats]:
        """Fractional rows and columns of points given in `crs`."""
        x, y = transform(x, y, crs, self.crs)
        if self.wraps:
            x = x + 360 * np.round((self.affine.c + self.affine.a * self.cols / 2 - x) / 360)
        a = ~self.affine
        return a.d * x + a.e * y + a.f, a.a * x + a.b * y + a.c

    def holds(self, x: Floats, y: Floats, crs: str | None) -> NDArray[np.bool_]:
        """Whether each point lies on the raster."""
        rows, cols = self.pixels(x, y, crs)
        return (rows >= 0) & (rows < self.rows) & (cols >= 0) & (cols < self.cols)

    def resolution(self, x: float, y: float, crs: str | None) -> float:
        """The side of a square as large as the raster's cells are at this point of `crs`."""
        rows, cols = self.pixels(x + np.array([0.0, 1, 0]), y + np.array([0.0, 0, 1]), crs)
        down, across = rows[1:] - rows[0], cols[1:] - cols[0]
        if self.wraps:  # the three points may lie on both sides of the raster's seam
            across -= np.round(across * self.affine.a / 360) * 360 / self.affine.a
        density = abs(down[0] * across[1] - down[1] * across[0])
        return float(density**-0.5) if density > 0 else math.inf

    def offset(self, grid: Grid) -> tuple[int, int] | None:
        """The raster's row and column at the grid's corner, if both have the same cells."""
        cell = self.square_cell
        if cell is None or not math.isclose(cell, grid.cell, rel_tol=1e-9):
            return None
        row, col = (self.affine.f - grid.top) / cell, (grid.left - self.affine.c) / cell
        whole = abs(row - round(row)) < 1e-4 and abs(col - round(col)) < 1e-4
        return (round(row), round(col)) if whole and same_crs(self.crs, grid.crs) else None
