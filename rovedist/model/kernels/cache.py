"""Tiles that kernels have made and will want again, and the habitat that never changes."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rovedist.model.grid import BLOCK, Floats, Ints
from rovedist.model.kernels.habitat import Landscape, score_block
from rovedist.model.kernels.jit import inline_kernel, kernel
from rovedist.model.kernels.memory import ACROSS, TILES
from rovedist.model.kernels.vector import LANES, TILE, aligned, double_tile, exp, load, store

STEADY_BLOCKS = 1024
"""The most whose Q is kept."""


class TileCache(NamedTuple):
    """Runs of `tiles` in single precision, found by a hash table.

    Each of the `entries` has a key, the start of its run, its size, and the generation it is of.
    `logs[start]` is a number that goes with a run. `used` counts the tiles and the entries, and
    has the present generation. Entries of any other are free.
    """

    entries: Ints
    tiles: NDArray[np.float32]
    logs: Floats
    used: Ints

    @classmethod
    def empty(cls, entries: int, tiles: int) -> "TileCache":
        """The number of `entries` is a power of 2."""
        values = aligned((tiles, LANES), np.float32)
        return cls(np.zeros((entries, 4), np.int64), values, np.empty(tiles), np.array([0, 0, 1]))

    def clear(self) -> None:
        self.used[:] = 0, 0, self.used[2] + 1


@inline_kernel
def make_room(cache: TileCache, tiles: int) -> None:
    """Start afresh, unless so many more tiles fit and the table is under half full."""
    if cache.used[0] + tiles > len(cache.tiles) or 2 * cache.used[1] > len(cache.entries):
        cache.used[0], cache.used[1], cache.used[2] = 0, 0, cache.used[2] + 1


@inline_kernel
def find_run(
    cache: TileCache, name: tuple[int, int, int], least: int, tiles: int
) -> tuple[int, bool]:
    """Where a run of at `least` so many tiles starts, and whether it is a new one of `tiles`.

    It is named by a number below 2 ** 23, and a row and a column of squares.
    """
    (entries, _, _, used), last = cache, len(cache.entries) - 1
    key = name[0] << 40 | name[1] % 2**20 << 20 | name[2] % 2**20
    # Squares in a row get entries in a row, which the processor then has at hand.
    entry = ((key >> 20) * 0x1E3779B97F4A7C15 >> 40) + name[2] & last
    while entries[entry, 3] == used[2] and entries[entry, 0] != key:
        entry = entry + 1 & last
    is_new = entries[entry, 3] != used[2] or entries[entry, 2] < least
    if is_new:
        entries[entry, 0], entries[entry, 1], entries[entry, 2] = key, used[0], tiles
        entries[entry, 3] = used[2]
        used[0], used[1] = used[0] + tiles, used[1] + 1
    return entries[entry, 1], is_new


class Steady(NamedTuple):
    """Blocks of Q from the terms that are neither dated nor crossed with a covariate.

    A block's run has its tiles row by row, over the largest Q, and the log of that. `scores` is
    room for one block.
    """

    cache: TileCache
    scores: Floats

    @classmethod
    def empty(cls) -> "Steady":
        cache = TileCache.empty(4 * STEADY_BLOCKS, STEADY_BLOCKS * TILES)
        return cls(cache, aligned((ACROSS, ACROSS, LANES)))


@kernel
def steady_block(
    steady: Steady, land: Landscape, coefficients: Floats, key: int, row: int, col: int
) -> int:
    """The start of the run for the block that holds a cell. `key` names the coefficients."""
    cache, i, j = steady.cache, row // BLOCK, col // BLOCK
    start, is_new = find_run(cache, (key, i, j), TILES, TILES)
    if is_new:
        best = max(score_block(land, coefficients, i * BLOCK, j * BLOCK, steady.scores), -1e300)
        cache.logs[start] = best
        for tile in range(TILES):
            scores = load(steady.scores, (tile // ACROSS, tile % ACROSS, 0), double_tile())
            store(cache.tiles, (start + tile, 0), exp(scores - best))
    return start


@inline_kernel
def tile_in_block(row: int, col: int) -> int:
    """The place in its block's run of the tile that holds a cell."""
    return row % BLOCK // TILE * ACROSS + col % BLOCK // TILE
