"""The loops of a convolution on two grids, in single precision. See `convolution.py`."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rovedist.model.grid import Floats, Ints
from rovedist.model.kernels.jit import kernel
from rovedist.model.kernels.memory import CELLS, TILE
from rovedist.model.kernels.vector import (
    blank,
    folded,
    halved,
    load_flat,
    load_tile,
    peek,
    store,
    total,
)

Singles = NDArray[np.float32]
NODES = TILE
"""A cell is interpolated from this many nodes along each axis: in all, one tile of them."""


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
    """Share out each cell's value among its nodes. `line` holds zeros, with CELLS to each side."""
    (spacing, _, taps), like = by, blank(field)
    for n in range(nodes.shape[0]):
        first = spacing * (n + 1) - len(taps)
        for j in range(0, field.shape[1], CELLS):
            column = like
            for i in range(max(first, 0), min(first + len(taps), len(field))):
                column += np.float64(peek(taps, (i - first,))) * load_flat(field, (i, j), like)
            store(line, (CELLS + j,), column)
        for m in range(nodes.shape[1]):
            start, row = CELLS + spacing * (m + 1) - len(taps), folded(like)
            for k in range(0, len(taps), CELLS // 4):
                row += load_flat(taps, (k,), row) * load_flat(line, (start + k,), row)
            nodes[n, m] = total(row)


@kernel
def add_near(field: Singles, near: Singles, cells: Ints, out: Floats) -> None:
    """`near` is the lower half of a kernel, with its first row halved, and a column less to the
    right of its middle than to the left."""
    like, width = halved(blank(field)), near.shape[1]
    for cell in range(len(out)):
        row, col, whole = cells[0, cell], cells[1, cell] - width // 2, like
        for j in range(0, width, CELLS // 2):
            found = like
            for i in range(len(near) - 1, -1, -1):
                both = load_flat(field, (row - i, col + j), like)
                both += load_flat(field, (row + i, col + j), like)
                found += both * load_flat(near, (i, j), like)
            whole += found
        out[cell] += total(whole)


@kernel
def add_far(nodes: Singles, by: Interpolation, cells: Ints, out: Floats) -> None:
    like = blank(nodes)
    for cell in range(len(out)):
        (n, down), (m, across) = (
            divmod(cells[0, cell], by.spacing),
            divmod(cells[1, cell], by.spacing),
        )
        weights = load_flat(by.weights, (down, across, 0), like)
        out[cell] += total(weights * load_tile(nodes, (n, m), like))


@kernel
def add_whole(field: Singles, table: Singles, cells: Ints, out: Floats) -> None:
    """Cell by cell. `table` is the lower half of a kernel, with CELLS zeros to each side."""
    like, radius, middle = blank(field), len(table) - 1, table.shape[1] // 2
    for cell in range(len(out)):
        row, col = cells[0, cell], cells[1, cell]
        first, stop = max(col - radius, 0) // CELLS * CELLS, min(col + radius + 1, field.shape[1])
        for i in range(max(row - radius, 0), min(row + radius + 1, len(field))):
            found = like
            for j in range(first, stop, CELLS):
                weights = load_flat(table, (abs(i - row), middle + j - col), like)
                found += weights * load_flat(field, (i, j), like)
            out[cell] += total(found)
