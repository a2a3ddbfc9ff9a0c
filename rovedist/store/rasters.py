"""Writing a GeoTIFF file, whole or not at all."""

import io
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import rasterio
from rasterio.io import DatasetWriter

from rovedist.model.grid import BLOCK, Grid
from rovedist.store.files import replacing

PROFILE = {"driver": "GTiff", "count": 1, "dtype": "float32", "tiled": True}
CACHE_BYTES = 16 * 2**20
"""GDAL's cache for one pass over a map. Its default is 5% of the machine's memory."""


def block_transform(grid: Grid, top: int, left: int) -> rasterio.Affine:
    """The affine transform of a raster on `grid` whose top left block is (top, left)."""
    west, north = grid.left + left * BLOCK * grid.cell, grid.top - top * BLOCK * grid.cell
    return rasterio.Affine(grid.cell, 0, west, 0, -grid.cell, north)


class _ErrorCollectingFile(io.FileIO):
    """A file that collects its write errors for the caller to raise, since GDAL only logs them."""

    def __init__(self, errors: list[OSError], path: str, mode: str = "r") -> None:
        self._errors = errors
        try:
            super().__init__(path, mode)
        except OSError as error:
            if "w" in mode:  # GDAL also looks for files that need not exist
                errors.append(error)
            raise

    def write(self, content: Any) -> int:
        rest = whole = memoryview(content).cast("B")
        try:
            while rest:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self._errors.append(error)
        return len(whole)


@contextmanager
def _deferring_interrupts() -> Iterator[None]:
    """Delay Ctrl-C until the end: GDAL would swallow it during its calls to a Python file."""
    if threading.current_thread() is not threading.main_thread():  # only that gets signals
        yield
        return
    caught: list[int] = []
    previous = signal.signal(signal.SIGINT, lambda number, _: caught.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.SIG_DFL if previous is None else previous)
        for number in caught:
            signal.raise_signal(number)


@contextmanager
def new_geotiff(path: Path, **profile: Any) -> Iterator[DatasetWriter]:
    """Open a GeoTIFF of one float32 band, whose tiles go to the disk as they are written."""
    errors: list[OSError] = []
    profile |= PROFILE
    with replacing(path) as new, _deferring_interrupts(), rasterio.Env(GDAL_CACHEMAX=CACHE_BYTES):
        try:
            with rasterio.open(
                new, "w", opener=partial(_ErrorCollectingFile, errors), **profile
            ) as file:
                yield file
        finally:
            if errors:
                raise errors[0]
