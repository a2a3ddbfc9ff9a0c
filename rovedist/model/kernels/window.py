"""The habitat's score and quality on a rectangle of the map."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rovedist.model.grid import BLOCK, Block, Floats, Ints
from rovedist.model.kernels.habitat import (
    Habitat,
    HabitatBlocks,
    block_term,
    score_along,
    slot_of,
    term_along,
)
from rovedist.model.kernels.jit import inline_kernel, kernel
from rovedist.model.kernels.memory import CELLS
from rovedist.model.kernels.vector import (
    aligned,
    blank,
    convert,
    exp,
    larger,
    largest,
    load_flat,
    store,
)

RANGE = 60.0
"""Quality is cut off this far from its level: what lies below is lost in rounding, and is slow."""


class Box(NamedTuple):
    """Its columns are whole vectors of CELLS."""

    top: int
    left: int
    height: int
    width: int

    @classmethod
    def around(cls, maps: HabitatBlocks, cells: Ints, reach: int, least: int) -> "Box":
        """(Row or column, cell) cells with a margin: `reach` where the maps go, or `least`.

        A row has an odd number of vectors, so that rows do not displace each other from the cache.
        """

        def span(along: Ints, first_block: int, blocks: int, unit: int) -> tuple[int, int]:
            low, high = int(along.min()), int(along.max()) + 1
            first = min(max(low - reach, first_block * BLOCK), low - least) // unit * unit
            stop = max(min(high + reach, (first_block + blocks) * BLOCK), high + least)
            return first, -((first - stop) // unit) * unit

        top, height = span(cells[0], maps.top, maps.slots.shape[0], 1)
        left, width = span(cells[1], maps.left, maps.slots.shape[1], CELLS)
        return cls(top, left, height, width | CELLS)


class Window(NamedTuple):
    """Scores from cell (top, left) on, minus infinity where there is no data, and the best."""

    top: int
    left: int
    scores: Floats
    best: float


def score_window(maps: HabitatBlocks, habitat: Habitat, box: Box) -> Window:
    scores = np.empty((box.height, box.width))
    return Window(box.top, box.left, scores, _score(maps, habitat, box.top, box.left, scores))


def block_scores(maps: HabitatBlocks, habitat: Habitat, block: Block) -> Window:
    return score_window(maps, habitat, Box(block[0] * BLOCK, block[1] * BLOCK, BLOCK, BLOCK))


@inline_kernel
def score_into(maps: HabitatBlocks, habitat: Habitat, top: int, left: int, scores: Floats) -> float:
    """Returns the best."""
    best = blank(scores) - np.inf
    for i in range(scores.shape[0]):
        for j in range(0, scores.shape[1], CELLS):
            score = score_along(maps, habitat, top + i, left + j, blank(scores))
            best = larger(score, best)
            store(scores, (i, j), score)
    return largest(best)


@kernel
def _score(maps: HabitatBlocks, habitat: Habitat, top: int, left: int, scores: Floats) -> float:
    return score_into(maps, habitat, top, left, scores)


class Quality:
    """`values` are Q over `exp(level)` in a box, and `most` is the largest of them.

    `level` is a guess at the scores, which is mended if the best is too far from it.
    """

    def __init__(self, maps: HabitatBlocks, habitat: Habitat, box: Box, level: float, dtype: Any):
        self.values: NDArray[Any] = aligned((box.height, box.width), dtype)
        self._given, self._product = (maps, habitat, box), aligned(self.values.shape, dtype)
        self._fill = _single if dtype == np.float32 else _double
        best = self._fill(*self._given, level, -1, self.values, self.values)
        if abs(best) > RANGE / 3:
            level += best
            best = self._fill(*self._given, level, -1, self.values, self.values)
        self.level, self.most = level, float(np.exp(best))

    def times(self, term: int) -> NDArray[Any]:
        """Valid until the next call."""
        self._fill(*self._given, self.level, term, self.values, self._product)
        return self._product


@inline_kernel
def _fill(
    maps: HabitatBlocks, habitat: Habitat, box: Box, level: float, term: int, given: Any, out: Any
) -> float:
    """The `given` quality times a term; or for term -1 the quality, and its largest logarithm.

    It goes block by block, which reads the maps in the order that they lie in RAM.
    """
    (top, left, height, width), like = box, blank(out)
    best = -np.inf
    for down in range(-(top % BLOCK), height, BLOCK):
        for across in range(-(left % BLOCK), width, BLOCK):
            at, highest = (
                (slot_of(maps, top + down, left + across), 0, 0),
                blank(habitat.fills) - np.inf,
            )
            for i in range(max(down, 0), min(down + BLOCK, height)):
                for j in range(max(across, 0), min(across + BLOCK, width), CELLS):
                    value = like
                    if term < 0:
                        logs = score_along(maps, habitat, top + i, left + j, blank(habitat.fills))
                        highest = larger(logs, highest)
                        value = exp(larger(convert(logs - level, like), like - RANGE))
                    elif at[0] >= 0:
                        own = block_term(maps, None, habitat, term, at)
                        value = term_along(own, top + i, left + j, like)
                        value *= load_flat(given, (i, j), like)
                    store(out, (i, j), value)
            best = max(best, largest(highest) - level)
    return best


@kernel
def _single(
    maps: HabitatBlocks, habitat: Habitat, box: Box, level: float, term: int, given: Any, out: Any
) -> float:
    return _fill(maps, habitat, box, level, term, given, out)


@kernel
def _double(
    maps: HabitatBlocks, habitat: Habitat, box: Box, level: float, term: int, given: Any, out: Any
) -> float:
    return _fill(maps, habitat, box, level, term, given, out)
