"""What happens in each tile during a segment of a track. Sets of the segment's times are bits."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rovedist.model.grid import BLOCK, MISSING, Floats, Ints
from rovedist.model.kernels.chosen import Animal
from rovedist.model.kernels.habitat import HabitatBlocks, score_at, slot_of
from rovedist.model.kernels.jit import inline_kernel
from rovedist.model.kernels.learning import score_tile
from rovedist.model.kernels.memory import CELLS, SEGMENT, TILE, tile_at
from rovedist.model.kernels.movement import Movement
from rovedist.model.kernels.tile_search import TileList, lowest_bit, place_of
from rovedist.model.kernels.vector import (
    Vector,
    above,
    aligned,
    blank,
    larger,
    load_flat,
    peek,
    prefetch,
)

Times = np.uint64
Place = tuple[int, int, int]
"""A tile's number, and its first row and column."""
LANES = CELLS // 4
"""Of a running sum."""
SLOTS = SEGMENT + 1
CHOSEN, SEEN = 2, 3
"""After the two memories: the other columns of `Segment.events`."""
NEAR_A_FIX, UNDER_A_FIX = 1, 2


class Segment(NamedTuple):
    """Room for the work on one segment. The arrays down to `sums` go by time.

    `cells` are the animal's, and `origins` the index of cell (0, 0) in the movement kernel's
    tables. `plain` is a step's weight without memory. Weights are in the unit of the tiles'
    quality, unless `levels` is not NaN: then that is the log of their unit. `faintest` is for
    derivatives. `masses` are the
    running sums of the two memories, which go into `totals` now and then. `sums` are those of each
    derivative, and then of the mass that these belong to.

    `history` has the planes of the tile in hand, and `stamps` their times. Each memory has SLOTS of
    them: first as the segment finds it, and then after each fix that it learns from.

    `events` has, for each tile, the Times at which each memory learns in it and at which steps end
    in it. It holds zeros between segments, as do the running sums.
    """

    cells: NDArray[np.float32]
    origins: Ints
    plain: Floats
    levels: Floats
    faintest: Floats
    totals: Floats
    masses: NDArray[Any]
    sums: NDArray[Any]
    weights: NDArray[Any]
    history: NDArray[Any]
    stamps: Ints
    events: NDArray[np.uint64]
    listed: TileList

    @classmethod
    def of(cls, tiles: int, derivatives: int, precision: Any) -> "Segment":
        masses = aligned((2, SEGMENT * LANES), precision)
        sums = aligned((SEGMENT, (derivatives + bool(derivatives)) * LANES), precision)
        masses[:] = sums[:] = 0
        by_time = np.empty((2, SEGMENT), "f4"), np.empty(SEGMENT, np.int64), *np.empty((3, SEGMENT))
        by_tile = np.zeros((tiles, SEEN + 1), np.uint64), np.empty((2 * tiles + 1, 3), np.int64)
        history = aligned((2 * SLOTS, 4 if derivatives else 1, CELLS), precision)
        in_hand = np.empty(CELLS, precision), history, np.empty(2 * SLOTS, np.int64)
        return cls(*by_time, np.empty((2, SEGMENT)), masses, sums, *in_hand, *by_tile)  # type: ignore[call-arg]


@inline_kernel
def first_of(times: Times) -> int:
    return int(np.int64(lowest_bit(times)))


@inline_kernel
def squared_gaps(segment: Segment, place: Place) -> Vector:
    """In cells, from the animal to a tile at each time."""
    like = squares = blank(segment.cells)
    for axis in range(2):
        past = load_flat(segment.cells, (axis, 0), like) - np.float64(place[1 + axis])
        away = larger(larger(past - (TILE - 1.0), 0.0 - past), like)
        squares += away * away
    return squares


@inline_kernel
def within(movement: Movement, squares: Vector, ratio: float) -> Times:
    """The times at which the movement kernel may be above `ratio` at such distances or beyond."""
    halvings = last = len(movement.radii) - 1
    if ratio > 0:
        halvings = int(min(max(1 - math.log2(ratio), 0), last))
    return above(peek(movement.radii, (halvings,)) ** 2 - squares, 0.0)


@inline_kernel
def _list_square(
    maps: HabitatBlocks,
    animal: Animal,
    segment: Segment,
    cell: tuple[int, int],
    reach: int,
    count: int,
) -> int:
    """Add the tiles that are not listed yet, up to `reach` tiles from a cell's."""
    row, col = cell[0] // TILE, cell[1] // TILE
    for top in range((row - reach) * TILE, (row + reach + 1) * TILE, TILE):
        for left in range((col - reach) * TILE, (col + reach + 1) * TILE, TILE):
            tile = tile_at(maps, animal.tile_habitat, top, left)
            if tile >= 0 and not peek(segment.events, (tile, SEEN)):
                segment.events[tile, SEEN] = NEAR_A_FIX
                segment.listed[count, 0], segment.listed[count, 1], segment.listed[count, 2] = (
                    tile,
                    top,
                    left,
                )
                count += 1
    return count


@inline_kernel
def list_events(
    maps: HabitatBlocks, animal: Animal, start: int, stop: int, rows: Ints, segment: Segment
) -> int:
    """List the tiles with events, and score those that learn for the first time.

    A step is scored at the times whose `rows` are not negative.
    """
    (inputs, tile_habitat, _, track), events, listed = animal, segment.events, segment.listed
    rules, count, kept = (inputs.reference, inputs.working), 0, 0
    for at in range(SEGMENT):
        row, col = MISSING, MISSING
        if start + at < stop and rules[0].learning:
            row, col = track[0, start + at], track[1, start + at]
        segment.cells[0, at], segment.cells[1, at] = row, col
        if row == MISSING:
            continue
        if np.isnan(tile_habitat.level[0]):
            tile_habitat.level[0] = score_at(maps, inputs.habitat, row, col)
        for ends in range(1 + (rows[start + at] >= 0)):
            cell = track[0, start + at + ends], track[1, start + at + ends]
            tile, reach = (
                tile_at(maps, tile_habitat, cell[0], cell[1]),
                -(-int(rules[0].radius) // TILE),
            )
            if ends or tile < 0 or events[tile, SEEN] != UNDER_A_FIX:
                count = _list_square(maps, animal, segment, cell, 0 if ends else reach, count)
            if tile >= 0 and ends:
                events[tile, CHOSEN] |= np.uint64(1) << np.uint64(at)
            elif tile >= 0:
                events[tile, SEEN] = UNDER_A_FIX
    for index in range(count):
        place = tile, top, left = place_of(listed, index)
        squares, events[tile, SEEN] = squared_gaps(segment, place), 0
        for which in range(1 + (rules[1].learning > 0)):
            events[tile, which] = above(math.floor(rules[which].radius ** 2) + 0.5 - squares, 0.0)
        listed[kept, 0], listed[kept, 1], listed[kept, 2] = place
        kept += (events[tile, 0] | events[tile, CHOSEN]) != 0
        for band in range(
            maps.values.shape[1] if events[tile, 0] and not tile_habitat.ready[tile] else 0
        ):
            for i in range(TILE):
                prefetch(
                    maps.values, (slot_of(maps, top, left), band, top % BLOCK + i, left % BLOCK)
                )
    for index in range(kept):
        tile, top, left = place_of(listed, index)
        if events[tile, 0] and not tile_habitat.ready[tile]:
            score_tile(maps, inputs.habitat, tile_habitat, tile, top, left)
    return kept
