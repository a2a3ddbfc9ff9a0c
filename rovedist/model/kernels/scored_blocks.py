"""The part of the habitat score that many steps share, block by block."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rovedist.model.grid import BLOCK, Block, Floats, Ints
from rovedist.model.kernels.habitat import Habitat, HabitatBlocks
from rovedist.model.kernels.jit import inline_kernel, kernel
from rovedist.model.kernels.memory import ACROSS, TILE
from rovedist.model.kernels.vector import (
    aligned,
    blank,
    largest,
    load,
    load_tile,
    store,
)
from rovedist.model.kernels.window import score_into

GROUP = TILE * TILE
"""The side, in cells, of a group of tiles. One of its rows is a vector, and so are its tiles."""
ROOM = 256
"""The blocks that are kept for other animals, unless one animal needs more."""


class ScoredBlocks(NamedTuple):
    """`pages` is laid out like the habitat blocks' slots, and indexes the other arrays.

    `scores` (page, row, column) and each tile's `peaks` are relative to the page's `best`.
    `with_dated` is room for the scores with the dated terms, and `dated_rows` (page, row of tiles,
    column of groups) says which of those it has for the present maps.
    """

    pages: NDArray[np.int32]
    best: Floats
    peaks: NDArray[Any]
    scores: NDArray[Any]
    with_dated: NDArray[Any]
    dated_rows: NDArray[np.bool_]


class ScoreCache:
    """Scores blocks as they are needed, in one precision."""

    def __init__(self, habitat: Habitat, precision: Any) -> None:
        self._habitat, self._precision = habitat, precision
        self._held: ScoredBlocks | None = None
        self._count = 0

    def require(self, maps: HabitatBlocks, blocks: Sequence[Block]) -> ScoredBlocks:
        """The blocks must be within the maps' extent."""
        at = np.array(blocks).T - [[maps.top], [maps.left]]
        at = at[:, maps.slots[*at] >= 0]
        held = self._held
        if held is None or self._count + np.sum(held.pages[*at] < 0) > len(held.best):
            size, self._count = max(len(blocks), ROOM), 0
            held = self._held = ScoredBlocks(
                np.full(maps.slots.shape, -1, np.int32),
                np.empty(size),
                aligned((size, ACROSS, ACROSS), self._precision),
                aligned((size, BLOCK, BLOCK), self._precision),
                aligned((size, BLOCK, BLOCK), self._precision),
                np.zeros((size, ACROSS, BLOCK // GROUP), np.bool_),
            )
        at = np.ascontiguousarray(at[:, held.pages[*at] < 0])
        held.pages[*at] = self._count + np.arange(at.shape[1])
        self._count += at.shape[1]
        score = _single if self._precision == np.float32 else _double
        score(maps, self._habitat, at, np.empty((BLOCK, BLOCK)), held)
        return held


@inline_kernel
def _score(maps: HabitatBlocks, habitat: Habitat, at: Ints, own: Floats, out: ScoredBlocks) -> None:
    for block in range(at.shape[1]):
        top, left = (at[0, block] + maps.top) * BLOCK, (at[1, block] + maps.left) * BLOCK
        page = out.pages[at[0, block], at[1, block]]
        best = max(score_into(maps, habitat, top, left, own), -1e300)
        for i in range(0, BLOCK, TILE):
            for j in range(0, BLOCK, TILE):
                out.peaks[page, i // TILE, j // TILE] = (
                    largest(load_tile(own, (i, j), blank(own))) - best
                )
        for i in range(BLOCK):
            for j in range(0, BLOCK, TILE):
                store(out.scores, (page, i, j), load(own, (i, j)) - best)
        out.best[page] = best


@kernel
def _single(
    maps: HabitatBlocks, habitat: Habitat, at: Ints, own: Floats, out: ScoredBlocks
) -> None:
    _score(maps, habitat, at, own, out)


@kernel
def _double(
    maps: HabitatBlocks, habitat: Habitat, at: Ints, own: Floats, out: ScoredBlocks
) -> None:
    _score(maps, habitat, at, own, out)
