"""Exact draws of the next cell, without visiting every cell in reach.

A step's weight `k Q (baseline + reference - working)` lies under an envelope that is easy to draw
from: `baseline * k * (the best Q in reach)`, plus, for each tile, `Q * reference * (the largest k
in the tile)`. A draw from the envelope is accepted in proportion to the true weight. After too
many refusals the cells are enumerated instead, which is just as exact.
"""

import math
from typing import NamedTuple

import numpy as np

from rovedist.model.atlas import Maps, score_at
from rovedist.model.grid import MISSING, Floats
from rovedist.model.jit import part
from rovedist.model.memory import HIGHEST, TILE, Ground, Memory, gap, recall, tile_at
from rovedist.model.movement import Movement
from rovedist.model.nearby import Nearby, list_nearby
from rovedist.model.tables import Tables

NEGLIGIBLE = -90.0
"""Cells whose log of k Q is this far below the animal's own cell's are not enumerated."""


class Offsets(NamedTuple):
    """The running sum of the kernel's table, and how far log k has fallen beyond each radius."""

    running: Floats
    falls: Floats

    @classmethod
    def of(cls, movement: Movement) -> "Offsets":
        both_sides = 2 * movement.weights
        both_sides[0] /= 2
        return cls(np.cumsum(both_sides), -movement.highest_outside()[1:])


class Situation(NamedTuple):
    """An animal in its cell at `time`; `ceiling` is at least the best score in reach."""

    maps: Maps
    tables: Tables
    ground: Ground
    memories: tuple[Memory, Memory]
    row: int
    col: int
    time: int
    ceiling: float


@part
def _first_above(running: Floats, count: int, value: float) -> int:
    low, high = 0, count - 1
    while low < high:
        middle = (low + high) // 2
        if running[middle] > value:
            high = middle
        else:
            low = middle + 1
    return low


@part
def _memories_at(now: Situation, row: int, col: int) -> tuple[float, float]:
    tile = tile_at(now.maps, now.ground, row, col)
    reference = recall(now.memories[0], now.tables.reference, tile, row, col, now.time)
    return reference, recall(now.memories[1], now.tables.working, tile, row, col, now.time)


@part
def _try_anywhere(now: Situation, offsets: Offsets, rng: np.random.Generator) -> tuple[int, int]:
    movement, running = now.tables.movement, offsets.running
    index = _first_above(running, len(running), rng.random() * running[-1])
    down, across = divmod(index, movement.weights.shape[1])
    row, col = now.row + (down if rng.random() < 0.5 else -down), now.col + across - movement.middle
    chance = math.exp(score_at(now.maps, now.tables.habitat, row, col) - now.ceiling)
    return (row, col) if rng.random() < chance else (MISSING, MISSING)


@part
def _try_tile(
    now: Situation, nearby: Nearby, index: int, rng: np.random.Generator
) -> tuple[int, int]:
    memory, movement, tile = now.memories[0], now.tables.movement, nearby.tiles[index]
    left = rng.random() * memory.masses[tile]
    for cell in range(TILE * TILE):
        i, j = divmod(cell, TILE)
        left -= memory.values[tile, 0, i, j] * now.ground.quality[tile, i, j]
        if left < 0:
            down, right = nearby.downs[index], nearby.rights[index]
            nearest = movement.beyond[gap(down), gap(right)]
            weight = movement.weights[abs(down + i), movement.middle + right + j]
            row, col = now.row + down + i, now.col + right + j
            reference, working = _memories_at(now, row, col)
            if rng.random() * nearest * reference < weight * (reference - working):
                return row, col
            break
    return MISSING, MISSING


@part
def _enumerate(now: Situation, radius: int, rng: np.random.Generator) -> tuple[int, int]:
    """One pass in logarithms: each cell takes over with its share of the weight so far."""
    movement = now.tables.movement
    chosen, peak, mass = (now.row, now.col), -np.inf, 0.0
    for row in range(now.row - radius, now.row + radius + 1):
        for col in range(now.col - radius, now.col + radius + 1):
            log = movement.logs[abs(row - now.row), movement.middle + col - now.col]
            log += score_at(now.maps, now.tables.habitat, row, col)
            if log <= peak + NEGLIGIBLE:
                continue
            if log > peak:
                mass, peak = mass * math.exp(peak - log), log
            reference, working = _memories_at(now, row, col)
            weight = math.exp(log - peak) * (now.tables.baseline + max(reference - working, 0.0))
            mass += weight
            if rng.random() * mass < weight:
                chosen = row, col
    return chosen


@part
def draw(
    now: Situation, offsets: Offsets, nearby: Nearby, rng: np.random.Generator
) -> tuple[int, int]:
    """The next cell. The memory maps must have learnt from the present fix."""
    maps, tables, ground, memories, row, col, time, ceiling = now
    movement = tables.movement
    own = movement.logs[0, movement.middle] + score_at(maps, tables.habitat, row, col)
    radius = _first_above(offsets.falls, movement.reach + 1, ceiling - own - NEGLIGIBLE)

    count, level = 0, ceiling
    if tables.reference.learning > 0:
        level, rule = ground.level[0], tables.reference
        count = list_nearby(maps, movement, ground, memories[0], rule, row, col, time, nearby)
    if abs(ceiling - level) <= HIGHEST and ground.level[1] <= level + HIGHEST:
        anywhere = whole = tables.baseline * offsets.running[-1] * math.exp(ceiling - level)
        for index in range(count):
            whole += nearby.bounds[index]
            nearby.bounds[index] = whole
        for _ in range((2 * radius + 1) ** 2):
            choice = rng.random() * whole
            if choice < anywhere or count == 0:
                cell = _try_anywhere(now, offsets, rng)
            else:
                cell = _try_tile(now, nearby, _first_above(nearby.bounds, count, choice), rng)
            if cell[0] != MISSING:
                return cell
    return _enumerate(now, radius, rng)
