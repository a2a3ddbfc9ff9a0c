"""Tables of functions of the distance, laid out so that any tile of them is quick to load."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rovedist.model.kernels.jit import inline_kernel
from rovedist.model.kernels.vector import LINE, Vector, aligned, load_tile

Radial = NDArray[Any]
"""(table, row, column), with the distance 0 in the middle row and the column of that number."""
NO_RADIAL: Radial = np.empty((0, 0, 0), np.float32)


def radial(quadrants: Sequence[NDArray[Any]], precision: Any = np.float32) -> Radial:
    """A row has an odd number of cache lines, so that a tile's rows do not displace each other."""
    middle, per_line = len(quadrants[0]) - 1, LINE // np.dtype(precision).itemsize
    side = 2 * middle + 1
    tables = aligned((len(quadrants), side, (-(-side // per_line) | 1) * per_line), precision)
    for table, quadrant in zip(tables, quadrants, strict=True):
        table[middle:, middle:side], table[middle:, :middle] = quadrant, quadrant[:, :0:-1]
        table[:middle] = table[:middle:-1]
    return tables


@inline_kernel
def shift_of(tables: Radial, offset: tuple[int, int]) -> int:
    """What a move by so many rows and columns adds to an index."""
    return offset[0] * tables.shape[2] + offset[1]


@inline_kernel
def index_of(tables: Radial, offset: tuple[int, int]) -> int:
    """Of the tile that starts so far from the middle."""
    return shift_of(tables, offset) + tables.shape[1] // 2 * (tables.shape[2] + 1)


@inline_kernel
def tile_of(tables: Radial, table: int, index: int, like: Vector) -> Vector:
    return load_tile(tables, (table, 0, index), like)
