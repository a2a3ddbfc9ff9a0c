"""Maps as GeoTIFF files on the study's lattice."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rasterio.io import DatasetWriter, MemoryFile
from rasterio.windows import Window

from rovedist.model.grid import BLOCK, Block, Grid
from rovedist.store.rasters import PROFILE, block_transform, new_geotiff

Tiles = Mapping[Block, NDArray[Any]]


def write_geotiff(path: Path, grid: Grid, blocks: Tiles, nodata: float | None) -> None:
    """Write one band of float32 over the bounding box of one or more (BLOCK, BLOCK) blocks.

    A block is a tile of the file. Other tiles take no room, and read as `nodata`, or as 0 if that
    is None.
    """
    _write(partial(new_geotiff, path), grid, blocks, nodata)


def geotiff_of(grid: Grid, blocks: Tiles, nodata: float | None) -> bytes:
    """The file that `write_geotiff` would write."""
    with MemoryFile() as memory:
        _write(partial(memory.open, **PROFILE), grid, blocks, nodata)
        return memory.read()


def _write(
    new: Callable[..., AbstractContextManager[DatasetWriter]],
    grid: Grid,
    blocks: Tiles,
    nodata: float | None,
) -> None:
    (top, left), (bottom, right) = np.min([*blocks], axis=0), np.max([*blocks], axis=0)
    with new(
        width=int(right - left + 1) * BLOCK,
        height=int(bottom - top + 1) * BLOCK,
        nodata=nodata,
        crs=grid.crs,
        transform=block_transform(grid, top, left),
        blockxsize=BLOCK,
        blockysize=BLOCK,
        compress="deflate",
        zlevel=1,
        sparse_ok=True,
    ) as file:
        for i, j in sorted(blocks):
            window = Window((j - left) * BLOCK, (i - top) * BLOCK, BLOCK, BLOCK)
            file.write(np.asarray(blocks[i, j], np.float32), 1, window=window)
