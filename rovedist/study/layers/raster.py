"""One layer's file, read on the cells of a grid."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyproj
import rasterio
from rasterio.enums import MaskFlags, Resampling
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.transform import Affine
from rasterio.vrt import WarpedVRT
from rasterio.windows import Window

from rovedist.errors import InputError
from rovedist.model.grid import Floats, Grid
from rovedist.study.layers.encoding import FILLERS, encoding_of
from rovedist.study.layers.source import Footprint, Source
from rovedist.study.paths import check_exists
from rovedist.study.projection import from_0_to_360, is_degrees, same_crs, transform

CACHE_BYTES = 128 * 2**20
"""GDAL would otherwise keep up to 5% of the machine's memory in every process."""

PIECE = 2048
"""The side, in the file's cells, of the most that is warped at once, since GDAL holds all of it."""

_ANY_METRES = "EPSG:3857"
"""Given to both sides of a warp that changes cells but not the reference system."""


PAD = 4
"""The file's cells beyond a square's outline that are read with it."""

Square = tuple[int, int, int]
"""The first row and column of a square of the grid's cells, and its side."""

_HDF4 = b"\x0e\x03\x13\x01"


class Cells(NamedTuple):
    """A window of a file's own cells, NaN without data. `plain` says that GDAL reads it so too."""

    stored: Floats
    affine: Affine
    crs: str | None
    plain: bool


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
        affine = dataset.transform
        wraps = source.infer and is_degrees(crs) and affine.b == affine.d == 0 and affine.a > 0
        self.footprint = Footprint(crs, affine, dataset.height, dataset.width, wraps)
        self.encoding = encoding_of(dataset, self.band, source)
        self.has_codes = bool(source.infer or source.nodata or source.valid_range)

    def read(self, grid: Grid, row: int, col: int, side: int, resampling: str) -> Floats:
        """The square of cells that starts at (row, col) of the grid; NaN where there is no data."""
        offset = self.footprint.offset(grid)
        if offset:
            values = self._window(row + offset[0], col + offset[1], side, side)
            if self.has_codes:
                values[self.encoding.invalid(values)] = np.nan
        else:
            values = self._warp_in_pieces(grid, row, col, side, resampling)
        # Some programs mark missing data with the largest float without declaring it.
        values[~(np.abs(values) < 1e38)] = np.nan
        lowest = np.fmin.reduce(values, axis=None)
        if not self.has_codes and np.isclose(lowest, FILLERS, rtol=1e-9).any():
            raise InputError(
                f"{self.where} holds {lowest:.0f}, which usually means no data, but the file does "
                f"not say so. Give the layer nodata = {lowest:.0f}."
            )
        return values * self.encoding.scale + self.encoding.offset

    def cells_under(self, grid: Grid, square: Square, margin: int) -> Cells | None:
        """The file's cells under a square and `margin` cells around it; None if there are none."""
        (row, col, side), own = square, self.footprint
        along = np.linspace(-margin, side + margin, 9)
        x, y = np.meshgrid(col + along, row + along)
        x, y = grid.left + x.ravel() * grid.cell, grid.top - y.ravel() * grid.cell
        x, y = transform(x, y, grid.crs, own.crs)
        if not (shown := np.isfinite(x)).any():
            return None
        x, y, turn, crs = x[shown], y[shown], 0.0, own.crs
        if own.wraps:
            if np.ptp(x) > 180:  # across the 180th meridian
                x, crs = x % 360, from_0_to_360(crs)
            turn = 360.0 * round((own.affine.c + own.affine.a * own.cols / 2 - x.mean()) / 360)
        a, inverse = own.affine, ~own.affine
        rows = inverse.d * x + inverse.e * y + inverse.f
        cols = inverse.a * (x + turn) + inverse.b * y + inverse.c
        top, bottom = max(int(rows.min()) - PAD, 0), min(int(rows.max()) + PAD, own.rows)
        left, right = int(cols.min()) - PAD, int(cols.max()) + PAD
        if not own.world_cols:
            left, right = max(left, 0), min(right, own.cols)
        if top >= bottom or left >= right:
            return None
        stored = self._window(top, left, bottom - top, right - left)
        seam = left < 0 or right > own.cols
        for shift in (-own.world_cols, own.world_cols) if seam else ():
            beyond = self._window(top, left + shift, bottom - top, right - left)
            stored = np.where(np.isnan(stored), beyond, stored)
        invalid = self.encoding.invalid(stored)
        # GDAL's warper heeds a mask or a no-data value, but not both.
        declared = self.dataset.mask_flag_enums[self.band - 1] == [MaskFlags.nodata]
        hidden = invalid & ~np.isnan(stored) if declared else invalid
        stored[invalid] = np.nan
        x0, y0 = a.c + a.a * left + a.b * top - turn, a.f + a.d * left + a.e * top
        plain = not (hidden.any() or turn or seam or crs != own.crs)
        return Cells(stored, Affine(a.a, a.b, x0, a.d, a.e, y0), crs, plain)

    def _window(self, row: int, col: int, height: int, width: int) -> Floats:
        values = np.full((height, width), np.nan)
        top, bottom = max(row, 0), min(row + height, self.footprint.rows)
        left, right = max(col, 0), min(col + width, self.footprint.cols)
        if top < bottom and left < right:
            window = Window(left, top, right - left, bottom - top)
            part = values[top - row : bottom - row, left - col : right - col]
            self.dataset.read(self.band, window=window, out=part)
            part[self.dataset.read_masks(self.band, window=window) == 0] = np.nan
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
        """Codes are taken out first, or resampling would blend them into their neighbours."""
        square, margin = (row, col, side), 2 if resampling == "bilinear" else 0
        cells = self.cells_under(grid, square, margin) if self.has_codes else None
        if cells is None or cells.plain:
            return _warped(self.dataset, self.band, self.footprint.crs, grid, square, resampling)
        height, width = cells.stored.shape
        profile = {"width": width, "height": height, "count": 1, "transform": cells.affine}
        with rasterio.MemoryFile() as file, warnings.catch_warnings(action="ignore"):
            with file.open(driver="GTiff", dtype="float64", nodata=np.nan, **profile) as copy:
                copy.write(cells.stored, 1)
            with file.open() as copy:
                return _warped(copy, 1, cells.crs, grid, square, resampling)


def _warped(
    dataset: rasterio.DatasetReader,
    band: int,
    crs: str | None,
    grid: Grid,
    square: Square,
    resampling: str,
) -> Floats:
    row, col, side = square
    left, top = grid.left + col * grid.cell, grid.top - row * grid.cell
    same = same_crs(crs, grid.crs) or not (crs and grid.crs)
    with WarpedVRT(
        dataset,
        src_crs=_ANY_METRES if same else crs,
        crs=_ANY_METRES if same else grid.crs,
        transform=Affine(grid.cell, 0, left, 0, -grid.cell, top),
        width=side,
        height=side,
        resampling=Resampling[resampling],
        nodata=np.nan,
        dtype="float64",
        tolerance=0.001,
    ) as warped:
        return warped.read(band)


@contextmanager
def open_raster(source: Source) -> Iterator[Raster]:
    """Failures to open or read become an InputError that names the layer and its file."""
    where = f"layers.{source.layer}: {source.file}"
    check_exists(Path(source.file), where)
    try:
        with rasterio.Env(GDAL_CACHEMAX=CACHE_BYTES), _open(source, where) as dataset:
            yield Raster(source, dataset)
    except RasterioError as error:
        if _is_hdf4(Path(source.file)):
            raise InputError(
                f"{where} is in the HDF4 format, which cannot be read here. Convert the map that "
                "you need to GeoTIFF: open it in QGIS and export it, or list its maps with "
                "gdalinfo and run gdal_translate on one. NASA's AppEEARS serves MODIS as GeoTIFF."
            ) from None
        raise InputError(
            f"{where} cannot be read as a raster ({error.__cause__ or error})"
        ) from None


def _is_hdf4(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return file.read(len(_HDF4)) == _HDF4
    return False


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
