"""The loops of a convolution on two grids, in single precision. See `convolution.py`."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rovedist.model.grid import BLOCK, Floats, Ints
from rovedist.model.kernels.cache import Steady, make_room, steady_block, tile_in_block
from rovedist.model.kernels.habitat import Landscape, place_of, score_range, term_values
from rovedist.model.kernels.jit import kernel
from rovedist.model.kernels.memory import TILES
from rovedist.model.kernels.vector import (
    LANES,
    TILE,
    load,
    load_tile,
    single_line,
    single_tile,
    store,
    store_tile,
    total,
)

Singles = NDArray[np.float32]
NODES = TILE
"""A cell is interpolated from this many nodes along each axis: in all, one tile of them."""
HIGHEST = 40.0
"""The log of the largest value that a field can hold."""


class Window(NamedTuple):
    """A rectangle of whole tiles from cell (top, left) on, with Q in units of exp(level).

    It has zeros but in the `allowed` blocks, of which the first holds that cell.
    """

    top: int
    left: int
    level: float
    allowed: NDArray[np.bool_]


class Interpolation(NamedTuple):
    """Cell `spacing * n + phase` lies among the nodes from n on, which have `weights[phase,
    phase]`.

    `taps` are one node's weights in the cells along an axis, which end with cell
    `spacing * (n + 1) - 1`.
    """

    spacing: int
    weights: Singles
    taps: Singles


@kernel
def spread(field: Singles, by: Interpolation, line: Singles, nodes: Singles) -> None:
    """Share out each cell's value among its nodes. `line` holds zeros, with LANES to each side."""
    (spacing, _, taps), zero = by, single_tile()
    for n in range(nodes.shape[0]):
        first = spacing * (n + 1) - len(taps)
        for j in range(0, field.shape[1], LANES):
            column = zero
            for i in range(max(first, 0), min(first + len(taps), len(field))):
                column += taps[np.uint64(i - first)] * load(field, (i, j), zero)
            store(line, (LANES + j,), column)
        for m in range(nodes.shape[1]):
            start, row = LANES + spacing * (m + 1) - len(taps), single_line()
            for k in range(0, len(taps), LANES // 4):
                row += load(taps, (k,), row) * load(line, (start + k,), row)
            nodes[n, m] = total(row)


@kernel
def add_near(field: Singles, near: Singles, cells: Ints, out: Floats) -> None:
    """`near` is the lower half of a kernel, with its first row halved, and a column less to the
    right of its middle than to the left."""
    zero, width = single_line(), near.shape[1]
    for cell in range(len(out)):
        row, col, whole = cells[0, cell], cells[1, cell] - width // 2, 0.0
        for j in range(0, width, LANES // 2):
            first = second = zero
            for i in range(len(near) - 1, -1, -1):
                up, down, at = row - i, row + i, col + j
                both = load(field, (up, at), zero) + load(field, (down, at), zero)
                first += both * load(near, (i, j), zero)
                both = load(field, (up, at + 16), zero) + load(field, (down, at + 16), zero)
                second += both * load(near, (i, j + 16), zero)
            whole += total(first + second)
        out[cell] += whole


@kernel
def add_far(nodes: Singles, by: Interpolation, cells: Ints, out: Floats) -> None:
    zero = single_tile()
    for cell in range(len(out)):
        n, down = divmod(cells[0, cell], by.spacing)
        m, across = divmod(cells[1, cell], by.spacing)
        weights = load(by.weights, (down, across, 0), zero)
        out[cell] += total(weights * load_tile(nodes, (n, m), zero))


@kernel
def highest_score(land: Landscape, coefficients: Floats, blocks: Ints) -> float:
    """A bound on the score in these (block, row or column) blocks."""
    highest = -np.inf
    for block in range(len(blocks)):
        place = place_of(land, 0, blocks[block, 0] * BLOCK, blocks[block, 1] * BLOCK)
        if place[0] >= 0:
            highest = max(highest, score_range(land, coefficients, place)[1])
    return highest


@kernel
def fill_field(
    steady: Steady, land: Landscape, coefficients: Floats, key: int, window: Window, out: Singles
) -> float:
    """Fill in Q over exp(level) in a window, and return a bound on it."""
    top, left, level, allowed = window
    most, cache = 0.0, steady.cache
    for first_row in range(top // BLOCK * BLOCK, top + out.shape[0], BLOCK):
        for first_col in range(left // BLOCK * BLOCK, left + out.shape[1], BLOCK):
            start, factor = 0, 0.0
            if allowed[first_row // BLOCK - top // BLOCK, first_col // BLOCK - left // BLOCK]:
                make_room(cache, TILES)
                start = steady_block(steady, land, coefficients, key, first_row, first_col)
                factor = math.exp(min(cache.logs[start] - level, HIGHEST))
                most = max(most, factor)
            for row in range(max(first_row, top), min(first_row + BLOCK, top + len(out)), TILE):
                for col in range(
                    max(first_col, left), min(first_col + BLOCK, left + out.shape[1]), TILE
                ):
                    tile = single_tile()
                    if factor:
                        tile = factor * load(
                            cache.tiles, (start + tile_in_block(row, col), 0), tile
                        )
                    store_tile(out, (row - top, col - left), tile)
    return most


@kernel
def times_term(land: Landscape, term: int, window: Window, field: Singles, out: Singles) -> None:
    """Multiply a window's field by a habitat term."""
    for row in range(0, len(field), TILE):
        for col in range(0, field.shape[1], TILE):
            place = place_of(land, 0, window.top + row, window.left + col)
            tile = load_tile(field, (row, col), single_tile())
            if place[0] >= 0:
                tile *= term_values(land, term, place, tile)
            store_tile(out, (row, col), tile)
