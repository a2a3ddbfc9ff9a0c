"""How a fix changes a memory map.

    m <- m + a * learning * (1 - m) - (1 - a) * decay * m     (saturating)
    m <- m + a * learning           - (1 - a) * decay * m     (linear)

where `a = exp(-falloff * distance to the fix)`.
"""

import math

import numpy as np

from rovedist.model.grid import BLOCK, Floats
from rovedist.model.kernels.habitat import (
    Habitat,
    HabitatBlocks,
    score_at,
    score_run,
    slot_of,
    term_run,
)
from rovedist.model.kernels.inputs import KernelInputs
from rovedist.model.kernels.jit import kernel, part
from rovedist.model.kernels.memory import (
    ACROSS,
    HIGHEST,
    LOWEST,
    TILE,
    TILES,
    UNKNOWN,
    LearningRule,
    Memory,
    TileHabitat,
    fade,
    gap,
    tile_at,
)
from rovedist.model.kernels.vector import (
    Vector,
    exp,
    larger,
    largest,
    load,
    peek,
    splat,
    store,
    total,
)


@part
def score_tile(
    maps: HabitatBlocks, habitat: Habitat, tile_habitat: TileHabitat, tile: int, top: int, left: int
) -> None:
    """Fill in the habitat of the tile whose first cell is (top, left)."""
    slot = slot_of(maps, top, left)
    best = splat(tile_habitat.level[1])
    for i in range(TILE):
        score = score_run(maps, habitat, slot, top + i, left)
        best = larger(score, best)
        store(tile_habitat.scores, (tile, TILE * i), score)
        shortfall = larger(
            0.0 - larger(score - tile_habitat.level[0], splat(LOWEST)), splat(-HIGHEST)
        )
        store(tile_habitat.quality, (tile, TILE * i), exp(0.0 - shortfall))
        for term in range(tile_habitat.terms.shape[1]):
            value = term_run(maps, habitat, term, slot, top + i, left)
            store(tile_habitat.terms, (tile, term, TILE * i), value)
    tile_habitat.level[1] = largest(best)
    tile_habitat.ready[tile] = True


@part
def open_tile(memory: Memory, tile: int, time: int) -> None:
    """Start a tile's memory at 0."""
    memory.counts[tile // TILES] += 1
    memory.opened[0] += 1
    memory.stamps[tile] = time
    for plane in range(memory.values.shape[1]):
        for i in range(TILE):
            store(memory.values, (tile, plane, TILE * i), splat(0.0))


@part
def record_mass(memory: Memory, rule: LearningRule, tile: int, mass: float, time: int) -> None:
    page = tile // TILES
    age = time - peek(memory.page_stamps, (page,))
    if age:
        left, floor = peek(rule.limits, (age,)), splat(1e-150)  # far from slow subnormals
        for first in range(0, TILES, TILE):
            faded = left * load(memory.loads, (page, 0, first))
            store(memory.loads, (page, 0, first), larger(floor, faded))
        memory.page_stamps[page] = time
    memory.masses[tile] = memory.loads[page, tile % TILES // ACROSS, tile % ACROSS] = mass
    memory.stamps[tile] = time


@part
def learnt(
    rule: LearningRule, stored: Vector, near: Vector, quality: Vector, left: float
) -> Vector:
    """The rule, for memory that is stored times `quality` and has faded to the share `left`."""
    keep = left * (1.0 - rule.decay) + near * (left * (rule.decay - rule.saturation))
    return stored * keep + near * (rule.learning * quality)


@part
def _learn_tile(
    tile_habitat: TileHabitat,
    memory: Memory,
    rule: LearningRule,
    tile: int,
    down: int,
    right: int,
    time: int,
) -> None:
    values, start = memory.values, rule.middle + right
    left, left_derivative = fade(memory, rule, tile, time - 1)
    relief = rule.decay - rule.saturation
    if values.shape[1] > 1:
        for i in range(TILE):
            near = load(rule.nearness, (0, abs(down + i), start))
            near_derivative = load(rule.nearness, (1, abs(down + i), start))
            gain = rule.learning * load(tile_habitat.quality, (tile, TILE * i))
            keep = (1.0 - rule.decay) + near * relief
            stored = load(values, (tile, 0, TILE * i))
            old = left * stored
            by_learning = left * load(values, (tile, 1, TILE * i))
            by_decay = left * load(values, (tile, 2, TILE * i)) + left_derivative * stored
            by_falloff = left * load(values, (tile, 3, TILE * i))
            by_learning = by_learning * keep + near * (gain - rule.saturation * old)
            by_falloff = by_falloff * keep + near_derivative * (gain + relief * old)
            store(values, (tile, 1, TILE * i), by_learning)
            store(values, (tile, 2, TILE * i), by_decay * keep - (1.0 - near) * old)
            store(values, (tile, 3, TILE * i), by_falloff)
    mass = splat(0.0)
    for i in range(TILE):
        near = load(rule.nearness, (0, abs(down + i), start))
        quality = load(tile_habitat.quality, (tile, TILE * i))
        new = learnt(rule, load(values, (tile, 0, TILE * i)), near, quality, left)
        store(values, (tile, 0, TILE * i), new)
        mass += new
    record_mass(memory, rule, tile, total(mass), time)


@part
def learn(
    maps: HabitatBlocks,
    habitat: Habitat,
    tile_habitat: TileHabitat,
    memory: Memory,
    rule: LearningRule,
    row: int,
    col: int,
    time: int,
) -> None:
    """Update a memory with the fix at `time`. A missed fix needs no call."""
    if rule.learning == 0:
        return
    if np.isnan(tile_habitat.level[0]):
        tile_habitat.level[0] = score_at(maps, habitat, row, col)
    reach = int(rule.radius)
    for top in range((row - reach) // TILE * TILE, row + reach + 1, TILE):
        width = int(math.sqrt(rule.radius**2 - gap(top - row) ** 2) + 1e-9)
        for left in range((col - width) // TILE * TILE, col + width + 1, TILE):
            tile = tile_at(maps, tile_habitat, top, left)
            if tile < 0:
                continue
            if memory.stamps[tile] == UNKNOWN:
                if not tile_habitat.ready[tile]:
                    score_tile(maps, habitat, tile_habitat, tile, top, left)
                open_tile(memory, tile, time - 1)
            _learn_tile(tile_habitat, memory, rule, tile, top - row, left - col, time)


@kernel
def restore(
    maps: HabitatBlocks,
    inputs: KernelInputs,
    tile_habitat: TileHabitat,
    memories: tuple[Memory, Memory],
    block_row: int,
    block_col: int,
    chunk: Floats,
    time: int,
) -> None:
    """Fill a page of both maps, as of `time`."""
    for top in range(0, BLOCK, TILE):
        for left in range(0, BLOCK, TILE):
            row, col = block_row * BLOCK + top, block_col * BLOCK + left
            tile = tile_at(maps, tile_habitat, row, col)
            score_tile(maps, inputs.habitat, tile_habitat, tile, row, col)
            for which in range(2):
                memory, mass, most = memories[which], 0.0, 0.0
                for cell in range(TILE * TILE):
                    most = max(most, chunk[which, top + cell // TILE, left + cell % TILE])
                if most > 0:
                    open_tile(memory, tile, time)
                    for cell in range(TILE * TILE):
                        i, j = divmod(cell, TILE)
                        value = chunk[which, top + i, left + j] * tile_habitat.quality[tile, cell]
                        memory.values[tile, 0, cell] = value
                        mass += value
                    record_mass(memory, (inputs.reference, inputs.working)[which], tile, mass, time)
