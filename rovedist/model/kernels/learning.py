"""How a fix changes a memory map.

    m <- m + a * learning * (1 - m) - (1 - a) * decay * m     (saturating)
    m <- m + a * learning           - (1 - a) * decay * m     (linear)

where `a = exp(-falloff * distance to the fix)`.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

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
from rovedist.model.kernels.jit import inline_kernel, kernel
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
from rovedist.model.kernels.radial import index_of, tile_of
from rovedist.model.kernels.vector import (
    Vector,
    blank,
    convert,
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


@inline_kernel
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


@inline_kernel
def open_tile(memory: Memory, tile: int, time: int) -> None:
    """Start a tile's memory at 0."""
    memory.counts[tile // TILES] += 1
    memory.opened[0] += 1
    memory.stamps[tile], memory.masses[tile] = time, 0.0
    store(memory.values, (tile, 0), blank(memory.values))
    for plane in range(memory.planes.shape[1]):
        store(memory.planes, (tile, plane, 0), blank(memory.planes))


@inline_kernel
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


@inline_kernel
def gain_at(rule: LearningRule, offset: tuple[int, int], like: Vector) -> Vector:
    """For a tile that starts `offset` from the fix."""
    return tile_of(rule.gains, 0, index_of(rule.gains, offset), like)


@inline_kernel
def learnt(
    rule: LearningRule, stored: Vector, gain: Vector, quality: Vector, left: float
) -> Vector:
    """The rule, for memory that is stored times `quality` and has faded to the share `left`."""
    return stored * (left * (1.0 - rule.decay) + (left * rule.relief) * gain) + gain * quality


@inline_kernel
def learnt_derivatives(
    rule: LearningRule,
    offset: tuple[int, int],
    before: tuple[Vector, Vector, Vector, Vector],
    quality: Vector,
    faded: tuple[float, float],
) -> tuple[Vector, Vector, Vector]:
    """Those of `learnt`, from the planes before the fix and what `fade` makes of their age."""
    (stored, by_learning, by_decay, by_falloff), (left, left_derivative) = before, faded
    index, relief = index_of(rule.single, offset), rule.decay - rule.saturation
    near, gain, old = tile_of(rule.single, 0, index, stored), rule.learning * quality, left * stored
    keep = (1.0 - rule.decay) + near * relief
    return (
        by_learning * (left * keep) + near * (gain - rule.saturation * old),
        (left * by_decay + left_derivative * stored) * keep - (1.0 - near) * old,
        by_falloff * (left * keep) + tile_of(rule.single, 1, index, stored) * (gain + relief * old),
    )


@inline_kernel
def load_derivatives(planes: NDArray[Any], slot: int) -> tuple[Vector, Vector, Vector]:
    like = blank(planes)
    return (
        load_flat(planes, (slot, 1, 0), like),
        load_flat(planes, (slot, 2, 0), like),
        load_flat(planes, (slot, 3, 0), like),
    )


@inline_kernel
def store_derivatives(
    planes: NDArray[Any], slot: int, found: tuple[Vector, Vector, Vector]
) -> None:
    store(planes, (slot, 1, 0), found[0])
    store(planes, (slot, 2, 0), found[1])
    store(planes, (slot, 3, 0), found[2])


@inline_kernel
def _learn_tile(
    tile_habitat: TileHabitat,
    memory: Memory,
    rule: LearningRule,
    tile: int,
    offset: tuple[int, int],
    time: int,
) -> None:
    planes, like = memory.planes, blank(memory.values)
    if peek(memory.stamps, (tile,)) == UNKNOWN:
        open_tile(memory, tile, time - 1)
    faded = fade(memory, rule, tile, time - 1)
    quality = load_flat(tile_habitat.quality, (tile, 0), like)
    if planes.shape[1] > 1:
        stored = load_flat(planes, (tile, 0, 0), blank(planes))
        before, own = (stored, *load_derivatives(planes, tile)), convert(quality, stored)
        store_derivatives(planes, tile, learnt_derivatives(rule, offset, before, own, faded))
    gain = gain_at(rule, offset, like)
    new = learnt(rule, load_flat(memory.values, (tile, 0), like), gain, quality, faded[0])
    store(memory.values, (tile, 0), new)
    if planes.shape[1]:
        store(planes, (tile, 0, 0), new)
    memory.stamps[tile] = time
    record_mass(memory, rule, tile, time)


@inline_kernel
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
                _learn_tile(tile_habitat, memory, rule, tile, (top - row, left - col), time)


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
