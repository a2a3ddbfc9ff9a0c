"""Symmetric tables, laid out so that any tile of them is quick to load."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rovedist.model.grid import Floats
from rovedist.model.kernels.jit import part
from rovedist.model.kernels.vector import LANES, STRIP, Vector, aligned, load_strip


class Strips(NamedTuple):
    """Each of the `planes` is a whole table of `side` rows, cut into strips of STRIP columns that
    overlap by half. In single precision a strip's row is one cache line."""

    planes: NDArray[Any]
    side: int

    @classmethod
    def of(cls, quadrants: Sequence[Floats], precision: Any = np.float32) -> "Strips":
        side = 2 * len(quadrants[0]) - 1
        count, middle = side // LANES + 1, side // 2
        planes = aligned((len(quadrants), count, side, STRIP), precision)
        half = np.zeros((middle + 1, (count + 1) * LANES), precision)
        windows = np.lib.stride_tricks.sliding_window_view(half, STRIP, axis=1)[:, ::LANES]
        row = np.dtype((np.void, STRIP * half.itemsize))  # copied as one item, which is faster
        for plane, quadrant in zip(planes.view(row)[..., 0], quadrants, strict=True):
            half[:, middle:side], half[:, :middle] = quadrant, quadrant[:, :0:-1]
            plane[:, middle:] = windows.view(row)[..., 0].T
            plane[:, :middle] = plane[:, :middle:-1]
        return cls(planes.reshape(len(planes), -1), side)


NO_STRIPS = Strips(np.empty((0, 0), np.float32), 0)


@part
def index_of(strips: Strips, down: int, right: int) -> int:
    """Of the tile that starts so far from the middle."""
    across = strips.side // 2 + right
    return (across // LANES * strips.side + strips.side // 2 + down) * STRIP + across % LANES


@part
def shift_of(strips: Strips, down: int, right: int) -> int:
    """What such a move adds to an index, if `right` is whole tiles."""
    return (right // LANES * strips.side + down) * STRIP


@part
def tile_of(strips: Strips, plane: int, index: int, like: Vector) -> Vector:
    return load_strip(strips.planes, (plane, index), like)
