"""The habitat score on a rectangle of the map."""

from typing import Any, NamedTuple

import numpy as np

from rovedist.model.grid import BLOCK, Block, Floats, Ints
from rovedist.model.kernels.habitat import (
    Habitat,
    HabitatBlocks,
    score_row,
    slot_of,
    term_run,
)
from rovedist.model.kernels.jit import kernel, part
from rovedist.model.kernels.vector import LANES, exp, larger, largest, load, splat, store

Box = tuple[int, int, int, int]
"""Top, left, height and width, all divisible by eight."""


class Window(NamedTuple):
    """Scores from cell (top, left) on, minus infinity where there is no data, and the best."""

    top: int
    left: int
    scores: Floats
    best: float


def score_window(
    maps: HabitatBlocks, habitat: Habitat, rows: Ints, cols: Ints, reach: int
) -> Window:
    """The scores within `reach` of the cells' bounding box, as far as the maps go."""

    def span(cells: Ints, first_block: int, blocks: int) -> tuple[int, int]:
        first = max(int(cells.min()) - reach, first_block * BLOCK) // LANES * LANES
        stop = min(int(cells.max()) + reach + 1, (first_block + blocks) * BLOCK)
        return first, -((first - stop) // LANES) * LANES

    top, height = span(rows, maps.top, maps.slots.shape[0])
    left, width = span(cols, maps.left, maps.slots.shape[1])
    scores = np.empty((height, width))
    return Window(top, left, scores, _score(maps, habitat, top, left, scores))


def block_scores(maps: HabitatBlocks, habitat: Habitat, block: Block) -> Window:
    top, left, scores = block[0] * BLOCK, block[1] * BLOCK, np.empty((BLOCK, BLOCK))
    return Window(top, left, scores, _score(maps, habitat, top, left, scores))


@kernel
def _score(maps: HabitatBlocks, habitat: Habitat, top: int, left: int, scores: Floats) -> float:
    """Block by block, which reads the maps in the order that they lie in RAM."""
    best, (height, width) = splat(-np.inf), scores.shape
    for down in range(-(top % BLOCK), height, BLOCK):
        for across in range(-(left % BLOCK), width, BLOCK):
            slot = slot_of(maps, top + down, left + across)
            first, stop = max(across, 0), min(across + BLOCK, width)
            for i in range(max(down, 0), min(down + BLOCK, height)):
                if slot >= 0:
                    at = slot, top + i, left + first
                    best = larger(
                        score_row(maps, habitat, at, stop - first, scores, i, first), best
                    )
                else:
                    for j in range(first, stop, LANES):
                        store(scores, (i, j), splat(-np.inf))
    return largest(best)


def quality_field(
    maps: HabitatBlocks, habitat: Habitat, window: Window, term: int, box: Box, field: Any
) -> None:
    """Write Q over its best into the corner of `field`, times a term unless that is -1."""
    (_single if field.dtype == np.float32 else _double)(maps, habitat, window, term, box, field)


@part
def _fill(
    maps: HabitatBlocks, habitat: Habitat, window: Window, term: int, box: Box, field: Any
) -> None:
    top, left, height, width = box
    for i in range(height):
        for j in range(0, width, LANES):
            row, col = top + i, left + j
            logs = load(window.scores, (row - window.top, col - window.left)) - window.best
            # What is this far below the best is lost in an FFT's rounding, and would be slow.
            value = exp(larger(logs, splat(-60.0)))
            slot = slot_of(maps, row, col)
            if term >= 0:
                value *= term_run(maps, habitat, term, slot, row, col) if slot >= 0 else splat(0.0)
            store(field, (i, j), value)


@kernel
def _single(
    maps: HabitatBlocks, habitat: Habitat, window: Window, term: int, box: Box, field: Any
) -> None:
    _fill(maps, habitat, window, term, box, field)


@kernel
def _double(
    maps: HabitatBlocks, habitat: Habitat, window: Window, term: int, box: Box, field: Any
) -> None:
    _fill(maps, habitat, window, term, box, field)
