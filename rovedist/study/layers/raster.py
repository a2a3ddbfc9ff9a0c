"""Maps that share their cells, read on the cells of a grid."""

import math
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import groupby
from typing import NamedTuple

import numpy as np
import rasterio
from numpy.typing import NDArray
from rasterio.enums import Resampling
from rasterio.transform import Affine
from rasterio.vrt import WarpedVRT
from rasterio.windows import Window

from rovedist.errors import InputError
from rovedist.model.grid import BLOCK, Floats, Grid
from rovedist.study.layers.encoding import encoding_of
from rovedist.study.layers.opening import naming_failures, open_file
from rovedist.study.layers.raster_file import RasterFile
from rovedist.study.layers.source import Footprint, Source
from rovedist.study.missing_codes import FILL_VALUES
from rovedist.study.projection import from_0_to_360, is_degrees, same_crs, transform

PIECE = 2048
"""The side, in the file's cells, of the most that is warped at once, since GDAL holds all of it."""

STACK_MAPS, STACK_CELLS = 50, 2**21
"""The most maps that are open and warped together, and the most cells of theirs under a square."""

SPARE = 0.15
"""The share of its size that is added to each side of a window for bilinear resampling. GDAL widens
its kernel if it needs over 90% of what it is given, and the cells should not depend on that."""

PAD = 4
"""The file's cells beyond a square's outline that are read with it."""

_ANY_METRES = "EPSG:3857"
"""Given to both sides of a warp that changes cells but not the reference system."""

Square = tuple[int, int, int]
"""The first row and column of a square of the grid's cells, and its side."""


class Patch(NamedTuple):
    """A window of a file's own cells, with where it lies. `turned` says that it is moved by a
    turn of the Earth, or crosses the file's seam."""

    window: Window
    affine: Affine
    crs: str | None
    turned: bool


class Map:
    """One band of an open file."""

    def __init__(self, source: Source, file: RasterFile) -> None:
        if source.band is None and file.count > 1:
            raise InputError(f"{source.where} has {file.count} bands; choose one, as in band = 1")
        self.source, self.file, self.band = source, file, source.band or 1
        if self.band > file.count:
            raise InputError(f"{source.where} has no band {self.band}, only {file.count}")
        crs, affine = source.crs or file.crs or source.assumed_crs, file.affine
        wraps = source.infer and is_degrees(crs) and affine.b == affine.d == 0 and affine.a > 0
        self.footprint = Footprint(crs, affine, file.rows, file.cols, wraps)
        info = file.info(self.band)
        self.encoding, self.has_nodata = encoding_of(info, source), info.nodata is not None
        self.has_codes = bool(source.infer or source.nodata or source.valid_range)


class Raster:
    """Open maps with one footprint. Values come as (map, row, column), NaN without data."""

    def __init__(self, maps: Sequence[Map]) -> None:
        self.maps, self.footprint = maps, maps[0].footprint
        self._held: tuple[Window, Floats] | None = None

    def resolution(self, grid: Grid, row: int, col: int) -> float:
        """The raster's cell size in metres, at a cell of the grid."""
        x, y = grid.centres(row, col)
        return self.footprint.resolution(float(x), float(y), grid.crs)

    def read_ahead(self, grid: Grid, squares: Sequence[Square]) -> None:
        """Read the cells under all these squares at once, if they are few enough to hold."""
        patches = list(filter(None, (self._patch(grid, square, 2, SPARE) for square in squares)))
        if len(patches) > 1:
            window = rasterio.windows.union(*(it.window for it in patches))
            needed = sum(it.window.height * it.window.width for it in patches)
            if window.height * window.width <= min(16 * needed, 4 * STACK_CELLS / len(self.maps)):
                self._held = window, self._stored(window)

    def read(self, grid: Grid, square: Square, resampling: str) -> Floats:
        """The maps' values in a square of the grid's cells."""
        row, col, side = square
        if offset := self.footprint.offset(grid):
            values = self._masked(
                self._stored(Window(col + offset[1], row + offset[0], side, side))
            )
        else:
            values = self._warp_in_pieces(grid, square, resampling)
        for one, cells in zip(self.maps, values, strict=True):
            if not one.has_codes:
                _refuse_fill_values(one.source, cells)
            cells *= one.encoding.scale
            cells += one.encoding.offset
        return values

    def undeclared(self, grid: Grid, square: Square) -> Floats:
        """The stored numbers under a square, but for those that are declared to be no data."""
        patch = self._patch(grid, square, 0)
        return self._masked(self._stored(patch.window), True) if patch else np.empty(0)

    def _masked(self, stored: Floats, keep_fill_values: bool = False) -> Floats:
        # Some programs mark missing data with the largest float without declaring it.
        stored[np.abs(stored) >= 1e38] = np.nan
        for one, cells in zip(self.maps, stored, strict=True):
            one.encoding.mask(cells, keep_fill_values)
        return stored

    def _patch(self, grid: Grid, square: Square, margin: int, spare: float = 0) -> Patch | None:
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
        down, across = (PAD + int(spare * np.ptp(it)) for it in (rows, cols))
        top, bottom = max(int(rows.min()) - down, 0), min(int(rows.max()) + down, own.rows)
        left, right = int(cols.min()) - across, int(cols.max()) + across
        if not own.world_cols:
            left, right = max(left, 0), min(right, own.cols)
        if top >= bottom or left >= right:
            return None
        x0, y0 = a.c + a.a * left + a.b * top - turn, a.f + a.d * left + a.e * top
        window = Window(left, top, right - left, bottom - top)
        turned = bool(turn or left < 0 or right > own.cols or crs != own.crs)
        return Patch(window, Affine(a.a, a.b, x0, a.d, a.e, y0), crs, turned)

    def _stored(self, window: Window) -> Floats:
        """The stored numbers in any window. A map of the whole world goes on across its seam."""
        (top, bottom), (left, right) = window.toranges()
        if self._held:
            held, cells = self._held
            rows, cols = top - held.row_off, left - held.col_off
            if 0 <= rows <= held.height - window.height and 0 <= cols <= held.width - window.width:
                return cells[:, rows : rows + window.height, cols : cols + window.width].copy()
        own = self.footprint
        values = np.full((len(self.maps), window.height, window.width), np.nan)
        first, last = max(top, 0), min(bottom, own.rows)
        for shift in sorted({0, -own.world_cols, own.world_cols}, key=abs, reverse=True):
            west, east = max(left + shift, 0), min(right + shift, own.cols)
            if first < last and west < east:
                values[:, first - top : last - top, west - shift - left : east - shift - left] = (
                    self._from_files(Window(west, first, east - west, last - first))
                )
        return values

    def _from_files(self, window: Window) -> Floats:
        parts = []
        for file, group in groupby(self.maps, lambda it: it.file):
            maps = list(group)
            with naming_failures(maps[0].source):
                parts.append(file.read([it.band for it in maps], window))
        return np.concatenate(parts)

    def _warp_in_pieces(self, grid: Grid, square: Square, resampling: str) -> Floats:
        row, col, side = square
        pixels = side * grid.cell / self.resolution(grid, row, col)
        count = min(max(1, math.ceil(pixels / PIECE)), side)
        piece = math.ceil(side / count)
        starts = range(0, side, piece)
        pieces = [
            [self._warp(grid, (row + i, col + j, piece), resampling) for j in starts]
            for i in starts
        ]
        return np.block(pieces)[:, :side, :side]

    def _warp(self, grid: Grid, square: Square, resampling: str) -> Floats:
        if resampling != "bilinear":
            return self._resample(self._patch(grid, square, 0), grid, square, resampling)
        values = self._resample(self._patch(grid, square, 2, SPARE), grid, square, resampling)
        tight = self.maps[0].source.version == 1 and self._patch(grid, square, 2)
        if tight and (coded := self._with_codes(tight)).any():
            values[coded] = self._resample(tight, grid, square, resampling)[coded]
        return values

    def _with_codes(self, patch: Patch) -> NDArray[np.bool_]:
        """The maps that version 1 resamples from a window with nothing to spare: those that GDAL
        cannot read as they are there."""
        stored = self._stored(patch.window)
        marked, lacking = np.isnan(stored), np.isnan(self._masked(stored))
        return np.array(
            [
                one.has_codes and (patch.turned or (new & ~(old & one.has_nodata)).any())
                for one, old, new in zip(self.maps, marked, lacking, strict=True)
            ]
        )

    def _resample(self, patch: Patch | None, grid: Grid, square: Square, resampling: str) -> Floats:
        """Resample a square. Codes are taken out first, or they would blend into the values."""
        if patch is None:
            return np.full((len(self.maps), square[2], square[2]), np.nan)
        stored = self._masked(self._stored(patch.window))
        values = _warped(stored, patch, grid, square, resampling)
        # GDAL keeps a gap as it is in a single band, but interpolates into it if there are several.
        if resampling == "bilinear" and len(stored) > 1 and np.isnan(stored).any():
            values[np.isnan(_warped(stored, patch, grid, square, "nearest"))] = np.nan
        return values


def _refuse_fill_values(source: Source, cells: Floats) -> None:
    lowest = np.fmin.reduce(cells, axis=None)
    if lowest < 0 and np.isclose(lowest, FILL_VALUES, rtol=1e-9).any():
        raise InputError(
            f"{source.where} holds {lowest:.0f}, which usually means no data, but the file does "
            f"not say so. Give the layer nodata = {lowest:.0f}."
        )


def _warped(stored: Floats, patch: Patch, grid: Grid, square: Square, resampling: str) -> Floats:
    (row, col, side), (count, height, width) = square, stored.shape
    left, top = grid.left + col * grid.cell, grid.top - row * grid.cell
    same = same_crs(patch.crs, grid.crs) or not (patch.crs and grid.crs)
    cells = {"dtype": "float64", "nodata": np.nan}
    size = {"width": width, "height": height, "count": count}
    with (
        warnings.catch_warnings(action="ignore"),
        rasterio.open("", "w+", driver="MEM", transform=patch.affine, **size, **cells) as copy,
    ):
        copy.write(stored)
        with WarpedVRT(
            copy,
            src_crs=_ANY_METRES if same else patch.crs,
            crs=_ANY_METRES if same else grid.crs,
            transform=Affine(grid.cell, 0, left, 0, -grid.cell, top),
            width=side,
            height=side,
            resampling=Resampling[resampling],
            tolerance=0.001,
            UNIFIED_SRC_NODATA="NO",  # each map has gaps of its own
            **cells,
        ) as warped:
            return warped.read()


@contextmanager
def open_map(source: Source) -> Iterator[Map]:
    with open_file(source) as file:
        yield Map(source, file)


def footprint(source: Source) -> Footprint:
    with open_map(source) as one:
        return one.footprint


def rasters_of(sources: Iterable[Source], grid: Grid, square: Square) -> Iterator[Raster]:
    """These maps in their order, in stacks that fit in memory for squares like this one.

    A stack's files are closed when the next is asked for.
    """
    waiting = list(sources)
    for start in range(0, len(waiting), STACK_MAPS):
        with ExitStack() as stack:
            files: dict[str, RasterFile] = {}
            maps = []
            for source in waiting[start : start + STACK_MAPS]:
                if source.file not in files:
                    files[source.file] = stack.enter_context(open_file(source))
                maps.append(Map(source, files[source.file]))
            for _, group in groupby(maps, lambda it: it.footprint):
                alike = list(group)
                finer = grid.cell / Raster(alike).resolution(grid, *square[:2])
                size = max(1, int(STACK_CELLS / (max(square[2], BLOCK) * max(finer, 1)) ** 2))
                yield from (Raster(alike[i : i + size]) for i in range(0, len(alike), size))
