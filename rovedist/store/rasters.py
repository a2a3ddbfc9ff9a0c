"""Writing a GeoTIFF file, whole or not at all."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rasterio.io import DatasetWriter, MemoryFile

from rovedist.store.files import write_bytes


@contextmanager
def new_geotiff(path: Path, **profile: Any) -> Iterator[DatasetWriter]:
    """One band of float32. It is made in memory, since GDAL only logs a write that fails."""
    with MemoryFile() as memory:
        with memory.open(driver="GTiff", count=1, dtype="float32", tiled=True, **profile) as file:
            yield file
        write_bytes(path, memory.read())
