"""Tables of functions of the distance from a cell, laid out so that any tile is quick to load."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rovedist.model.grid import ROUNDING, Floats, Ints, reach_of
from rovedist.model.kernels.jit import inline_kernel
from rovedist.model.kernels.vector import TILE, Vector, aligned, load_tile

Radial = NDArray[Any]
"""(table, row, column), with the distance 0 in the middle."""


class Rings(NamedTuple):
    """The distinct `distances` in cells up to a limit, and each cell's index among them.

    `by_cell` is laid out as a Radial table from its middle row down. Cells beyond the limit have
    the index after the last.
    """

    distances: Floats
    by_cell: Ints

    def tabulate(self, values: NDArray[Any], beyond: float, precision: Any) -> Radial:
        """From (table, distance) values, and the value `beyond` the limit."""
        padded = np.full((len(values), len(self.distances) + 1), beyond, precision)
        padded[:, :-1] = values
        middle, width = len(self.by_cell) - 1, self.by_cell.shape[1]
        tables = aligned((len(values), 2 * middle + 1, width), precision)
        for table, own in zip(tables, padded, strict=True):
            table[:middle] = own.take(self.by_cell, out=table[middle:], mode="clip")[:0:-1]
        return tables


@lru_cache(maxsize=16)
def rings(limit: float, cell: float) -> Rings:
    """Up to `limit` metres, with room for any tile that has a cell within that."""
    reach = reach_of(limit, cell)
    # An odd number of cache lines in a row keeps a tile's rows from displacing each other.
    width = 16 * ((reach + TILE) // 8 + 1 | 1)
    down, across = np.ogrid[: reach + TILE + 1, -width // 2 : width // 2]
    squares = down**2 + across**2
    inside = np.sqrt(squares) * cell <= limit * ROUNDING
    distinct = np.flatnonzero(np.bincount(squares[inside]))
    by_cell = np.where(inside, np.searchsorted(distinct, squares), len(distinct))
    return Rings(np.sqrt(distinct), by_cell)


@inline_kernel
def radial_tile(tables: Radial, table: int, down: int, across: int, template: Vector) -> Vector:
    """The values in a tile whose first cell is so many rows and columns away."""
    index = table, down + (tables.shape[1] >> 1), across + (tables.shape[2] >> 1)
    return load_tile(tables, index, template)


def lower_half(table: NDArray[Any]) -> NDArray[Any]:
    """One table from its middle row down."""
    return table[len(table) // 2 :]
