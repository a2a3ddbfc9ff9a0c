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
    block_term,
    score_at,
    slot_of,
    term_along,
    without_terms,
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
from rovedist.model.kernels.strips import index_of, tile_of
from rovedist.model.kernels.vector import (
    Vector,
    blank,
    exp,
    larger,
    largest,
    load,
    load_flat,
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
    scores, at, run = tile_habitat.scores, (slot_of(maps, top, left), top, left), splat(0.0)
    for i in range(TILE):
        store(scores, (tile, TILE * i), without_terms(maps, habitat, (at[0], top + i, left), run))
    for term in range(len(habitat.bands)):
        own, factor = block_term(maps, None, habitat, term, at), peek(habitat.coefficients, (term,))
        for i in range(TILE):
            value = term_along(own, top + i, left, run)
            store(scores, (tile, TILE * i), load(scores, (tile, TILE * i)) + factor * value)
            if tile_habitat.terms.shape[1]:
                store(tile_habitat.terms, (tile, term, TILE * i), value)
    best, level = splat(tile_habitat.level[1]), tile_habitat.level[0]
    for i in range(TILE):
        score = load(scores, (tile, TILE * i))
        best = larger(score, best)
        shortfall = larger(0.0 - larger(score - level, splat(LOWEST)), splat(-HIGHEST))
        store(tile_habitat.quality, (tile, TILE * i), exp(0.0 - shortfall))
    tile_habitat.level[1] = largest(best)
    tile_habitat.ready[tile] = True


@part
def open_tile(memory: Memory, tile: int, time: int) -> None:
    """Start a tile's memory at 0."""
    memory.counts[tile // TILES] += 1
    memory.opened[0] += 1
    memory.stamps[tile] = time
    store(memory.values, (tile, 0), blank(memory.values))
    for plane in range(memory.planes.shape[1]):
        store(memory.planes, (tile, plane, 0), blank(memory.planes))


@part
def record_mass(memory: Memory, rule: LearningRule, tile: int, time: int) -> None:
    """After a tile has changed, at `time` or before."""
    page, values = tile // TILES, load_flat(memory.values, (tile, 0), blank(memory.values))
    age = time - peek(memory.page_stamps, (page,))
    if age:
        left, floor = peek(rule.limits, (age,)), splat(1e-150)  # far from slow subnormals
        for first in range(0, TILES, TILE):
            faded = left * load(memory.loads, (page, 0, first))
            store(memory.loads, (page, 0, first), larger(floor, faded))
        memory.page_stamps[page] = time
    memory.masses[tile] = mass = total(values)
    left = peek(rule.limits, (time - peek(memory.stamps, (tile,)),))
    memory.loads[page, tile % TILES // ACROSS, tile % ACROSS] = left * mass


@part
def learnt(
    rule: LearningRule, stored: Vector, gain: Vector, quality: Vector, left: float
) -> Vector:
    """The rule, for memory that is stored times `quality` and has faded to the share `left`."""
    return stored * (left * (1.0 - rule.decay)) + gain * (quality + (left * rule.relief) * stored)


@part
def _learn_derivatives(
    tile_habitat: TileHabitat,
    memory: Memory,
    rule: LearningRule,
    tile: int,
    index: int,
    left: float,
    left_derivative: float,
) -> None:
    """From a tile's values before the fix, which have faded to the share `left`."""
    planes, like = memory.planes, blank(memory.planes)
    near, relief = tile_of(rule.single, 0, index, like), rule.decay - rule.saturation
    gain = rule.learning * load_flat(tile_habitat.quality, (tile, 0), like)
    keep, stored = (1.0 - rule.decay) + near * relief, load_flat(planes, (tile, 0, 0), like)
    old = left * stored
    by_decay = left * load_flat(planes, (tile, 2, 0), like) + left_derivative * stored
    store(planes, (tile, 2, 0), by_decay * keep - (1.0 - near) * old)
    keep *= left
    by_learning = near * (gain - rule.saturation * old)
    store(planes, (tile, 1, 0), load_flat(planes, (tile, 1, 0), like) * keep + by_learning)
    by_falloff = tile_of(rule.single, 1, index, like) * (gain + relief * old)
    store(planes, (tile, 3, 0), load_flat(planes, (tile, 3, 0), like) * keep + by_falloff)


@part
def learn_tile(
    tile_habitat: TileHabitat,
    memory: Memory,
    rule: LearningRule,
    place: tuple[int, int, int],
    time: int,
) -> None:
    """`place` is as in a TileList. The tile's mass has yet to be recorded."""
    (tile, down, right), like = place, blank(memory.values)
    if peek(memory.stamps, (tile,)) == UNKNOWN:
        open_tile(memory, tile, time - 1)
    left, left_derivative = fade(memory, rule, tile, time - 1)
    index = index_of(rule.gains, down, right)
    if memory.planes.shape[1] > 1:
        _learn_derivatives(tile_habitat, memory, rule, tile, index, left, left_derivative)
    gain = tile_of(rule.gains, 0, index, like)
    quality = load_flat(tile_habitat.quality, (tile, 0), like)
    new = learnt(rule, load_flat(memory.values, (tile, 0), like), gain, quality, left)
    store(memory.values, (tile, 0), new)
    if memory.planes.shape[1]:
        store(memory.planes, (tile, 0, 0), new)
    memory.stamps[tile] = time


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
            if tile >= 0:
                if not tile_habitat.ready[tile]:
                    score_tile(maps, habitat, tile_habitat, tile, top, left)
                learn_tile(tile_habitat, memory, rule, (tile, top - row, left - col), time)
                record_mass(memory, rule, tile, time)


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
                memory, most = memories[which], 0.0
                for cell in range(TILE * TILE):
                    most = max(most, chunk[which, top + cell // TILE, left + cell % TILE])
                if most > 0:
                    open_tile(memory, tile, time)
                    for cell in range(TILE * TILE):
                        i, j = divmod(cell, TILE)
                        value = chunk[which, top + i, left + j] * tile_habitat.quality[tile, cell]
                        memory.values[tile, cell] = value
                    record_mass(memory, (inputs.reference, inputs.working)[which], tile, time)
