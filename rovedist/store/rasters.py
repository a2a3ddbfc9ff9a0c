"""Writing a GeoTIFF file, whole or not at all."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from rasterio.io import DatasetWriter, MemoryFile

from rovedist.store.files import write_bytes


@contextmanager
def geotiff_for(keep: Callable[[bytes], None], **profile: Any) -> Iterator[DatasetWriter]:
    """One band of float32. It is made in memory, since GDAL only logs a write that fails."""
    with MemoryFile() as memory:
        with memory.open(driver="GTiff", count=1, dtype="float32", tiled=True, **profile) as file:
            yield file
        keep(memory.read())


def new_geotiff(path: Path, **profile: Any) -> AbstractContextManager[DatasetWriter]:
    return geotiff_for(partial(write_bytes, path), **profile)
