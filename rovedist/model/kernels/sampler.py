"""Exact draws of the next cell, without visiting every cell in reach.

A step's weight `k Q (baseline + reference - working)` lies under an envelope that is easy to draw
from: `baseline * k * (the best Q in reach)`, plus, for each tile, `Q * reference * (the largest k
in the tile)`. A draw from the envelope is accepted in proportion to the true weight. After too
many refusals the cells are enumerated instead, which is just as exact. Q here is the part of the
habitat that never changes; what does, and turning, has a bound and one more chance of refusal.
"""

import math
from typing import NamedTuple

import numpy as np

from rovedist.model.grid import MISSING, Floats
from rovedist.model.kernels.habitat import Habitat, HabitatBlocks, score_at, term_at
from rovedist.model.kernels.inputs import KernelInputs
from rovedist.model.kernels.jit import inline_kernel
from rovedist.model.kernels.memory import (
    HIGHEST,
    TILE,
    Memory,
    TileHabitat,
    fade,
    gap,
    recall,
    tile_at,
)
from rovedist.model.kernels.movement import Movement, largest_beyond
from rovedist.model.kernels.step_weights import Heading, cosine_at
from rovedist.model.kernels.tile_search import TileList, list_tiles, place_of

NEGLIGIBLE = -90.0
"""Cells whose log of k Q is this far below the animal's own cell's are not enumerated."""


class Offsets(NamedTuple):
    """The kernel in the forms that drawing needs.

    `running` is the running sum of its table, `falls` how far log k has fallen beyond each radius,
    and `beyond[i, j]` the largest weight at least i rows and j columns away.
    """

    running: Floats
    falls: Floats
    beyond: Floats

    @classmethod
    def of(cls, movement: Movement) -> "Offsets":
        both_sides = 2 * movement.weights
        both_sides[0] /= 2
        beyond = largest_beyond(movement.weights[:, movement.middle :])
        return cls(np.cumsum(both_sides), -movement.highest_outside()[1:], beyond)


class Changing(NamedTuple):
    """The habitat terms that change with time: their (time, term) `coefficients`, and the most that
    they add to a score at each time."""

    dated: HabitatBlocks
    habitat: Habitat
    coefficients: Floats
    ceilings: Floats


class Situation(NamedTuple):
    """An animal in its cell at `time`; `ceiling` is at least the best score in reach."""

    maps: HabitatBlocks
    inputs: KernelInputs
    tile_habitat: TileHabitat
    memories: tuple[Memory, Memory]
    row: int
    col: int
    time: int
    ceiling: float
    changing: Changing
    heading: Heading
    persistence: float


@inline_kernel
def _own_part(now: Situation, row: int, col: int) -> float:
    """What this step adds to the log weight of a cell with data, less the most that it can."""
    dated, habitat, coefficients, ceilings = now.changing
    log = now.persistence * cosine_at(now.heading, row, col) - abs(now.persistence)
    for term in range(coefficients.shape[1]):
        log += coefficients[now.time, term] * term_at(now.maps, dated, habitat, term, row, col)
    return log - ceilings[now.time]


@inline_kernel
def _first_above(running: Floats, count: int, value: float) -> int:
    low, high = 0, count - 1
    while low < high:
        middle = (low + high) // 2
        if running[middle] > value:
            high = middle
        else:
            low = middle + 1
    return low


@inline_kernel
def _memories_at(now: Situation, row: int, col: int) -> tuple[float, float]:
    tile = tile_at(now.maps, now.tile_habitat, row, col)
    reference = recall(
        now.tile_habitat, now.memories[0], now.inputs.reference, tile, row, col, now.time
    )
    return reference, recall(
        now.tile_habitat, now.memories[1], now.inputs.working, tile, row, col, now.time
    )


@inline_kernel
def _try_anywhere(now: Situation, offsets: Offsets, rng: np.random.Generator) -> tuple[int, int]:
    movement, running = now.inputs.movement, offsets.running
    index = _first_above(running, len(running), rng.random() * running[-1])
    down, across = divmod(index, movement.weights.shape[1])
    row, col = now.row + (down if rng.random() < 0.5 else -down), now.col + across - movement.middle
    chance = math.exp(score_at(now.maps, now.inputs.habitat, row, col) - now.ceiling)
    return (row, col) if rng.random() < chance else (MISSING, MISSING)


@inline_kernel
def _try_tile(
    now: Situation, offsets: Offsets, listed: TileList, index: int, rng: np.random.Generator
) -> tuple[int, int]:
    memory, movement = now.memories[0], now.inputs.movement
    tile, down, right = place_of(listed, index)
    left = rng.random() * memory.masses[tile]
    for cell in range(TILE * TILE):
        i, j = divmod(cell, TILE)
        left -= memory.values[tile, cell]
        if left < 0:
            nearest = offsets.beyond[gap(down), gap(right)]
            weight = movement.weights[abs(down + i), movement.middle + right + j]
            row, col = now.row + down + i, now.col + right + j
            reference, working = _memories_at(now, row, col)
            if rng.random() * nearest * reference < weight * (reference - working):
                return row, col
            break
    return MISSING, MISSING


@inline_kernel
def _enumerate(now: Situation, radius: int, rng: np.random.Generator) -> tuple[int, int]:
    """One pass in logarithms: each cell takes over with its share of the weight so far."""
    movement = now.inputs.movement
    chosen, peak, mass = (now.row, now.col), -np.inf, 0.0
    for row in range(now.row - radius, now.row + radius + 1):
        for col in range(now.col - radius, now.col + radius + 1):
            log = movement.logs[abs(row - now.row), movement.middle + col - now.col]
            log += score_at(now.maps, now.inputs.habitat, row, col)
            if log <= peak + NEGLIGIBLE:
                continue
            log += _own_part(now, row, col)
            if log > peak:
                mass, peak = mass * math.exp(peak - log), log
            reference, working = _memories_at(now, row, col)
            weight = math.exp(log - peak) * (now.inputs.baseline + max(reference - working, 0.0))
            mass += weight
            if rng.random() * mass < weight:
                chosen = row, col
    return chosen


@inline_kernel
def draw(
    now: Situation, offsets: Offsets, listed: TileList, running: Floats, rng: np.random.Generator
) -> tuple[int, int]:
    """The next cell, once the maps have learnt from this one. The two arrays are scratch."""
    maps, inputs, tile_habitat, memories, row, col, time, ceiling = now[:8]
    changes = now.persistence != 0 or now.changing.coefficients.shape[1] > 0
    movement = inputs.movement
    own = movement.logs[0, movement.middle] + score_at(maps, inputs.habitat, row, col)
    own += _own_part(now, row, col)
    radius = _first_above(offsets.falls, movement.reach + 1, ceiling - own - NEGLIGIBLE)

    count, level = 0, ceiling
    if inputs.reference.learning > 0:
        level, rule = tile_habitat.level[0], inputs.reference
        count = list_tiles(
            maps, movement, tile_habitat, memories[0], rule, (row, col, time), listed
        )
    if abs(ceiling - level) <= HIGHEST and tile_habitat.level[1] <= level + HIGHEST:
        anywhere = whole = inputs.baseline * offsets.running[-1] * math.exp(ceiling - level)
        for index in range(count):
            tile, down, right = place_of(listed, index)
            mass = memories[0].masses[tile] * fade(memories[0], inputs.reference, tile, time)[0]
            whole += mass * offsets.beyond[gap(down), gap(right)]
            running[index] = whole
        for _ in range((2 * radius + 1) ** 2):
            choice = rng.random() * whole
            if choice < anywhere or count == 0:
                cell = _try_anywhere(now, offsets, rng)
            else:
                cell = _try_tile(now, offsets, listed, _first_above(running, count, choice), rng)
            if cell[0] != MISSING and (
                not changes or rng.random() < math.exp(_own_part(now, cell[0], cell[1]))
            ):
                return cell
    return _enumerate(now, radius, rng)
