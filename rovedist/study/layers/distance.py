"""The exact distance from cell centres to the nearest of some line segments."""

import math

from rovedist.model.grid import Floats, Ints
from rovedist.model.kernels.jit import inline_kernel, kernel

PATCH = 16


@inline_kernel
def _distance(segments: Floats, index: int, row: float, col: float) -> float:
    down, right = segments[index, 2] - segments[index, 0], segments[index, 3] - segments[index, 1]
    row, col = row - segments[index, 0], col - segments[index, 1]
    along = min(max((row * down + col * right) / max(down**2 + right**2, 1e-300), 0.0), 1.0)
    return math.sqrt((row - along * down) ** 2 + (col - along * right) ** 2)


@kernel
def distances_to(segments: Floats, close: Ints, out: Floats) -> None:
    """Fill `out` with each cell's distance to the nearest segment, in cells.

    `segments` have the row and column of both ends, from the centre of `out[0, 0]`.
    `close` is scratch, for those that can be the nearest to some cell of a patch.
    """
    for top in range(0, out.shape[0], PATCH):
        for left in range(0, out.shape[1], PATCH):
            row, col, least, count = top + PATCH / 2, left + PATCH / 2, math.inf, 0
            for index in range(len(segments)):
                least = min(least, _distance(segments, index, row, col))
            for index in range(len(segments)):
                if _distance(segments, index, row, col) <= least + 1.5 * PATCH:
                    close[count], count = index, count + 1
            for i in range(top, min(top + PATCH, out.shape[0])):
                for j in range(left, min(left + PATCH, out.shape[1])):
                    least = math.inf
                    for index in close[:count]:
                        least = min(least, _distance(segments, index, float(i), float(j)))
                    out[i, j] = least
