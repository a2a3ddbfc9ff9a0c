"""One layer's file, read on the cells of a grid."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyproj
import rasterio
from numpy.typing import NDArray
from rasterio.enums import Resampling
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.transform import Affine
from rasterio.vrt import WarpedVRT
from rasterio.windows import Window

from rovedist.errors import InputError
from rovedist.model.grid import Floats, Grid
from rovedist.study.projection import same_crs, transform

CACHE_BYTES = 128 * 2**20
"""GDAL would otherwise keep up to 5% of the machine's memory in every process."""

PIECE = 2048
"""The side, in the file's cells, of the most that is warped at once, since GDAL holds all of it."""

FILLERS = (-9999, -99999, -32767, -32768)
"""What programs write for missing data. A file may have lost the note that says so."""

_ANY_METRES = "EPSG:3857"
"""Given to both sides of a warp that changes cells but not the reference system."""


@dataclass(frozen=True)
class Source:
    """Where a layer's values are. `crs` overrides the file's own; `assumed_crs` fills in for it."""

    layer: str
    file: str
    band: int | None = None
    variable: str | None = None
    crs: str | None = None
    assumed_crs: str | None = None


@dataclass(frozen=True)
class Footprint:
    """A raster's cells and where they lie."""

    crs: str | None
    affine: Affine
    rows: int
    cols: int

    @property
    def square_cell(self) -> float | None:
        """The side of the cells, if they are squares with north up."""
        a = self.affine
        square = a.b == a.d == 0 and a.a > 0 and math.isclose(a.a, -a.e, rel_tol=1e-9)
        return a.a if square else None

    def pixels(self, x: Floats, y: Floats, crs: str | None) -> tuple[Floats, Floats]:
        """Fractional rows and columns of points given in `crs`."""
        x, y = transform(x, y, crs, self.crs)
        a = ~self.affine
        return a.d * x + a.e * y + a.f, a.a * x + a.b * y + a.c

    def holds(self, x: Floats, y: Floats, crs: str | None) -> NDArray[np.bool_]:
        rows, cols = self.pixels(x, y, crs)
        return (rows >= 0) & (rows < self.rows) & (cols >= 0) & (cols < self.cols)

    def resolution(self, x: float, y: float, crs: str | None) -> float:
        """The side of a square as large as the raster's cells are at this point of `crs`."""
        rows, cols = self.pixels(x + np.array([0.0, 1, 0]), y + np.array([0.0, 0, 1]), crs)
        down, across = rows[1:] - rows[0], cols[1:] - cols[0]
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


class Raster:
    """An open layer file."""

    def __init__(self, source: Source, dataset: rasterio.DatasetReader) -> None:
        where = f"layers.{source.layer}: {source.file}"
        colours = [each.name for each in dataset.colorinterp]
        if source.band is None and len(colours) - colours.count("alpha") > 1:
            raise InputError(f"{where} has {dataset.count} bands; choose one, as in band = 1")
        self.band = source.band or 1
        if self.band > dataset.count:
            raise InputError(f"{where} has no band {self.band}, only {dataset.count}")
        if dataset.transform.is_identity or dataset.transform.is_degenerate:
            raise InputError(f"{where} does not say where it lies; export it as a GeoTIFF")
        own = pyproj.CRS(dataset.crs.to_wkt()) if dataset.crs else None
        named = own.to_wkt() if own and (own.is_projected or own.is_geographic) else None
        crs = source.crs or named or source.assumed_crs
        self.dataset, self.where = dataset, where
        self.footprint = Footprint(crs, dataset.transform, dataset.height, dataset.width)

    def read(self, grid: Grid, row: int, col: int, side: int, resampling: str) -> Floats:
        """The square of cells that starts at (row, col) of the grid; NaN where there is no data."""
        offset = self.footprint.offset(grid)
        if offset:
            values = self._copy(row + offset[0], col + offset[1], side)
        else:
            values = self._warp_in_pieces(grid, row, col, side, resampling)
        # Some programs mark missing data with the largest float without declaring it.
        values[~(np.abs(values) < 1e38)] = np.nan
        lowest = np.fmin.reduce(values, axis=None)
        if np.isclose(lowest, FILLERS, rtol=1e-9).any():
            raise InputError(
                f"{self.where} holds {lowest:.0f}, which usually means no data, but the file does "
                "not say so. Make those cells NA, or set its NoData value, and save it again."
            )
        return values * self.dataset.scales[self.band - 1] + self.dataset.offsets[self.band - 1]

    def _copy(self, row: int, col: int, side: int) -> Floats:
        values = np.full((side, side), np.nan)
        top, bottom = max(row, 0), min(row + side, self.footprint.rows)
        left, right = max(col, 0), min(col + side, self.footprint.cols)
        if top < bottom and left < right:
            window = Window(left, top, right - left, bottom - top)
            part = self.dataset.read(self.band, window=window, masked=True, out_dtype="float64")
            values[top - row : bottom - row, left - col : right - col] = part.filled(np.nan)
        return values

    def resolution(self, grid: Grid, row: int, col: int) -> float:
        """The raster's cell size in metres, at a cell of the grid."""
        x, y = grid.centres(row, col)
        return self.footprint.resolution(float(x), float(y), grid.crs)

    def _warp_in_pieces(self, grid: Grid, row: int, col: int, side: int, resampling: str) -> Floats:
        pixels = side * grid.cell / self.resolution(grid, row, col)
        count = min(max(1, math.ceil(pixels / PIECE)), side)
        piece = math.ceil(side / count)
        starts = range(0, side, piece)
        pieces = [
            [self._warp(grid, row + i, col + j, piece, resampling) for j in starts] for i in starts
        ]
        return np.block(pieces)[:side, :side]

    def _warp(self, grid: Grid, row: int, col: int, side: int, resampling: str) -> Floats:
        left, top = grid.left + col * grid.cell, grid.top - row * grid.cell
        same = same_crs(self.footprint.crs, grid.crs) or not (self.footprint.crs and grid.crs)
        with WarpedVRT(
            self.dataset,
            src_crs=_ANY_METRES if same else self.footprint.crs,
            crs=_ANY_METRES if same else grid.crs,
            transform=Affine(grid.cell, 0, left, 0, -grid.cell, top),
            width=side,
            height=side,
            resampling=Resampling[resampling],
            nodata=np.nan,
            dtype="float64",
            tolerance=0.001,
        ) as warped:
            return warped.read(self.band)


@contextmanager
def open_raster(source: Source) -> Iterator[Raster]:
    """Failures to open or read become an InputError that names the layer and its file."""
    where = f"layers.{source.layer}: {source.file}"
    if not Path(source.file).exists():
        raise InputError(f"{where} does not exist")
    try:
        with rasterio.Env(GDAL_CACHEMAX=CACHE_BYTES), _open(source, where) as dataset:
            yield Raster(source, dataset)
    except RasterioError as error:
        raise InputError(
            f"{where} cannot be read as a raster ({error.__cause__ or error})"
        ) from None


def _open(source: Source, where: str) -> rasterio.DatasetReader:
    with warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
        dataset = rasterio.open(Path(source.file))
        if dataset.count and not (source.variable and dataset.subdatasets):
            return dataset
        with dataset:
            variables = {name.rpartition(":")[2].strip("/"): name for name in dataset.subdatasets}
        if source.variable not in variables:
            raise InputError(f"{where} holds several maps; set variable to one of {[*variables]}")
        return rasterio.open(variables[source.variable])


def footprint(source: Source) -> Footprint:
    with open_raster(source) as raster:
        return raster.footprint
