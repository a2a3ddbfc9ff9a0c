"""The tiles of memory that matter to a step, or to a segment of steps."""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from rovedist.model.grid import BLOCK
from rovedist.model.kernels.habitat import HabitatBlocks
from rovedist.model.kernels.jit import inline_kernel
from rovedist.model.kernels.memory import (
    ACROSS,
    TILE,
    TILES,
    LearningRule,
    Memory,
    TileHabitat,
)
from rovedist.model.kernels.movement import Movement
from rovedist.model.kernels.vector import above, load, peek

TileList = NDArray[np.int64]
"""A row per tile: its number, and the rows and columns from the animal to its first cell."""
WORD = 64
lowest_bit: Any = trailing_zeros


def empty_tile_list(tile_habitat: TileHabitat) -> TileList:
    return np.empty((len(tile_habitat.ready), 3), np.int64)


@inline_kernel
def place_of(listed: TileList, index: int) -> tuple[int, int, int]:
    return peek(listed, (index, 0)), peek(listed, (index, 1)), peek(listed, (index, 2))


@inline_kernel
def _list_page(
    by_tile: NDArray[np.float64],
    memory: Memory,
    page: int,
    corner: tuple[int, int],
    out: TileList,
    listed: int,
) -> int:
    """Add the tiles whose load times k is above 0; the page starts `corner` cells away."""
    top, left = corner
    rows_away, start = -(-top // TILE), by_tile.shape[1] // 2 - (-left // TILE)
    count = np.uint64(listed)
    for first in range(0, TILES, WORD):
        chosen = np.uint64(0)
        for bit in range(0, WORD, TILE):
            i, j = first // ACROSS + bit // ACROSS, bit % ACROSS
            bounds = load(memory.loads, (page, i, j))
            bounds *= load(by_tile, (abs(rows_away + i), start + j))
            chosen |= above(bounds, 0.0) << np.uint64(bit)
        while chosen:
            local = first + np.int64(lowest_bit(chosen))
            out[count, 0] = page * TILES + local
            out[count, 1], out[count, 2] = (
                top + local // ACROSS * TILE,
                left + local % ACROSS * TILE,
            )
            chosen &= chosen - np.uint64(1)
            count += np.uint64(1)
    return int(np.int64(count))


@inline_kernel
def list_tiles(
    maps: HabitatBlocks,
    movement: Movement,
    tile_habitat: TileHabitat,
    memory: Memory,
    rule: LearningRule,
    now: tuple[int, int, int],
    out: TileList,
) -> int:
    """List the tiles with memory in reach of (row, column, time), and return their number."""
    (row, col, time), reach, pages = now, movement.reach, tile_habitat.pages
    first_i, first_j = (row - reach) // BLOCK - maps.top, (col - reach) // BLOCK - maps.left
    last_i, last_j = (row + reach) // BLOCK - maps.top, (col + reach) // BLOCK - maps.left
    count = 0
    for i in range(max(first_i, 0), min(last_i + 1, pages.shape[0])):
        for j in range(max(first_j, 0), min(last_j + 1, pages.shape[1])):
            page = peek(pages, (i, j))
            if page < 0 or peek(memory.counts, (page,)) == 0:
                continue
            if peek(rule.limits, (time - peek(memory.page_stamps, (page,)),)) > 0:
                corner = (i + maps.top) * BLOCK - row, (j + maps.left) * BLOCK - col
                count = _list_page(movement.by_tile, memory, page, corner, out, count)
    return count


@inline_kernel
def list_around(
    maps: HabitatBlocks,
    movement: Movement,
    tile_habitat: TileHabitat,
    memory: Memory,
    rule: LearningRule,
    box: tuple[int, int, int, int],
    time: int,
    least: float,
    out: TileList,
    count: int,
) -> int:
    """Add the tiles whose load times k may exceed `least` from some cell of a box, at `time` or
    later. The box has its first and last row and column. Each tile gets its own row and column."""
    (top, bottom, left, right), reach, pages = box, movement.reach, tile_habitat.pages
    middle = movement.by_tile.shape[1] // 2
    for i in range(
        max((top - reach) // BLOCK - maps.top, 0),
        min((bottom + reach) // BLOCK - maps.top + 1, pages.shape[0]),
    ):
        for j in range(
            max((left - reach) // BLOCK - maps.left, 0),
            min((right + reach) // BLOCK - maps.left + 1, pages.shape[1]),
        ):
            page = peek(pages, (i, j))
            if page < 0 or peek(memory.counts, (page,)) == 0:
                continue
            kept = peek(rule.limits, (max(time - peek(memory.page_stamps, (page,)), 0),))
            for local in range(TILES if kept else 0):
                held = kept * peek(memory.loads, (page, 0, local))
                if held > least:
                    row = (i + maps.top) * ACROSS + local // ACROSS
                    col = (j + maps.left) * ACROSS + local % ACROSS
                    down = max(top // TILE - row, row - bottom // TILE, 0)
                    across = max(left // TILE - col, col - right // TILE, 0)
                    out[count, 0], out[count, 1], out[count, 2] = (
                        page * TILES + local,
                        row * TILE,
                        col * TILE,
                    )
                    count += held * peek(movement.by_tile, (down, middle + across)) > least
    return count
