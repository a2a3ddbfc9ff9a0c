"""The weights of a tile's cells, where each step has its own habitat or direction.

A weight is `k Q exp(persistence * cosine)`. The log of Q is a part that the steps share, which has
been scored already, plus the terms that vary.
"""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rovedist.model.grid import BLOCK, MISSING, Floats, Ints
from rovedist.model.kernels.habitat import Cells, Habitat, HabitatBlocks, term_in
from rovedist.model.kernels.jit import part
from rovedist.model.kernels.memory import ACROSS, TILE
from rovedist.model.kernels.movement import Movement, largest_by_tile, mirrored
from rovedist.model.kernels.scored_blocks import ScoredBlocks
from rovedist.model.kernels.vector import Vector, columns_of, load_cells, load_flat, peek, rows_of


class Kernel(NamedTuple):
    """A Movement's tables over the whole plane, with the animal at their middle.

    `inverse` is 1 over the distance in cells, and 0 in the middle. `by_tile` is in logarithms.
    """

    logs: NDArray[Any]
    gradient: NDArray[Any]
    inverse: NDArray[Any]
    by_tile: NDArray[Any]

    @classmethod
    def of(cls, movement: Movement, precision: Any) -> "Kernel":
        def whole(half: Floats) -> NDArray[Any]:
            return np.concatenate([half[..., :0:-1, :], half], axis=-2, dtype=precision)

        tiles = largest_by_tile(movement.logs[:, movement.middle :], movement.reach)
        by_tile = mirrored(np.pad(tiles, (0, ACROSS), constant_values=-np.inf))
        with np.errstate(over="ignore"):
            logs, gradient = whole(movement.logs), whole(movement.gradient.clip(-1e30, 1e30))
            return cls(logs, gradient, _inverse(movement.middle, precision), whole(by_tile))


@lru_cache(maxsize=2)
def _inverse(middle: int, precision: Any) -> NDArray[Any]:
    offsets = np.arange(-middle, middle + 1)
    distances = np.hypot(offsets[:, None], offsets)
    return np.divide(1, distances, where=distances > 0, out=np.zeros(distances.shape, precision))


class Field(NamedTuple):
    """All that the weights follow from, for the steps of one stratum and one set of dated maps.

    `habitat` has every term, and `varying` lists those that `scored` lacks. At a time, a term is
    multiplied by `multipliers[time, term]`; the varying ones then add at most `ceilings[time]` to
    the score, and their sizes add up to at most `sizes[time]`.
    """

    maps: HabitatBlocks
    dated: HabitatBlocks
    scored: ScoredBlocks
    kernel: Kernel
    habitat: Habitat
    varying: Ints
    multipliers: Floats
    ceilings: Floats
    sizes: Floats
    persistence: float


class Heading(NamedTuple):
    """An animal's cell at a time, and the unit vector of its last step, or 0 if there is none."""

    row: int
    col: int
    time: int
    down: float
    right: float


@part
def heading_at(track: Ints, time: int) -> Heading:
    row, col, down, right = track[0, time], track[1, time], 0.0, 0.0
    if time > 0 and track[0, time - 1] != MISSING:
        down, right = float(row - track[0, time - 1]), float(col - track[1, time - 1])
    length = max(math.hypot(down, right), 1.0)
    return Heading(row, col, time, down / length, right / length)


@part
def cosine_at(now: Heading, row: int, col: int) -> float:
    down, right = float(row - now.row), float(col - now.col)
    return (down * now.down + right * now.right) / max(math.hypot(down, right), 1.0)


@part
def place_in(kernel: Kernel, now: Heading, cells: Cells) -> tuple[int, int]:
    middle = len(kernel.logs) // 2
    return middle + cells.row - now.row, middle + cells.col - now.col


@part
def cosines_in(kernel: Kernel, now: Heading, cells: Cells) -> Vector:
    corner = (cells.row - now.row) * now.down + (cells.col - now.col) * now.right
    within = rows_of(cells.like) * now.down + columns_of(cells.like) * now.right
    return (within + corner) * load_cells(kernel.inverse, place_in(kernel, now, cells), cells.like)


@part
def log_weights_in(field: Field, now: Heading, page: int, cells: Cells, level: float) -> Vector:
    """Of a tile in the scored `page`, less `level`."""
    tile = cells.row % BLOCK // TILE * ACROSS + cells.col % BLOCK // TILE
    logs = load_flat(field.scored.scores, (page, tile, 0), cells.like)
    logs += peek(field.scored.best, (page,)) - level
    for index in range(len(field.varying)):
        term = peek(field.varying, (index,))
        factor = peek(field.habitat.coefficients, (term,)) * peek(
            field.multipliers, (now.time, term)
        )
        logs += factor * term_in(field.maps, field.dated, field.habitat, term, cells)
    if field.persistence:
        logs += field.persistence * cosines_in(field.kernel, now, cells)
    return logs + load_cells(field.kernel.logs, place_in(field.kernel, now, cells), cells.like)
