"""Ranges of the utilisation distribution, as polygons."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import rasterio.features
import shapely
from numpy.typing import NDArray
from shapely.geometry import shape

from rovedist.model.grid import BLOCK, Block, Grid
from rovedist.store.rasters import block_transform


def range_of(
    utilisation: Mapping[Block, NDArray[Any]], level: float, grid: Grid
) -> shapely.MultiPolygon:
    """The outline of the cells whose utilisation is at least `level`, in the grid's system."""
    within = [block for block, values in utilisation.items() if (values >= level).any()]
    (top, left), (bottom, right) = np.min(within, axis=0), np.max(within, axis=0)
    blocks = np.zeros((bottom - top + 1, BLOCK, right - left + 1, BLOCK), np.uint8)
    for i, j in within:
        blocks[i - top, :, j - left] = utilisation[i, j] >= level
    image = blocks.reshape(len(blocks) * BLOCK, -1)
    corner = block_transform(grid, top, left)
    outlines = rasterio.features.shapes(image, image, connectivity=4, transform=corner)
    return shapely.MultiPolygon([shape(outline) for outline, _ in outlines])
