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

from rovedist.store.files import replacing

PROFILE = {"driver": "GTiff", "count": 1, "dtype": "float32", "tiled": True}
CACHE_BYTES = 16 * 2**20
"""For one pass over a map. GDAL would otherwise keep up to 5% of the machine's memory."""


class _NotingErrors(io.FileIO):
    """GDAL only logs a write that fails, so the error is noted for the caller to raise."""

    def __init__(self, errors: list[OSError], path: str, mode: str = "r") -> None:
        self._errors = errors
        try:
            super().__init__(path, mode)
        except OSError as error:
            if "w" in mode:  # it also looks for files that need not exist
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
    """GDAL would swallow a Ctrl-C that is raised in one of its calls to a Python file."""
    if threading.current_thread() is not threading.main_thread():  # which alone gets signals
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
    """One band of float32. Its tiles go to the disk as they are written."""
    errors: list[OSError] = []
    profile |= PROFILE
    with replacing(path) as new, _deferring_interrupts(), rasterio.Env(GDAL_CACHEMAX=CACHE_BYTES):
        try:
            with rasterio.open(new, "w", opener=partial(_NotingErrors, errors), **profile) as file:
                yield file
        finally:
            if errors:
                raise errors[0]
