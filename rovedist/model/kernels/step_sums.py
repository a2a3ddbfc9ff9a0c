"""A step's whole normaliser, summed cell by cell, where no two steps share their weights.

Each tile in reach gets an upper bound, 64 tiles at a time. The tiles with the least bounds are left
out, as many as the tolerance allows. Memory is stored without the habitat here: the
Animal's inputs have no terms.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros
from numpy.typing import NDArray

from rovedist.model.grid import BLOCK, Floats, Ints
from rovedist.model.kernels.chosen import Animal
from rovedist.model.kernels.habitat import term_along
from rovedist.model.kernels.inputs import (
    BASELINE,
    REFERENCE,
    TERMS,
    TOLERANCE,
    WORKING,
)
from rovedist.model.kernels.jit import inline_kernel
from rovedist.model.kernels.memory import (
    ACROSS,
    CELLS,
    TILE,
    TILES,
    UNKNOWN,
    fade,
    tile_at,
)
from rovedist.model.kernels.scored_blocks import GROUP
from rovedist.model.kernels.step_weights import (
    Field,
    Heading,
    Rows,
    cosines_along,
    page_of,
    place_in,
    term_in,
    weigh,
)
from rovedist.model.kernels.tile_search import lowest_bit
from rovedist.model.kernels.vector import (
    Vector,
    above,
    aligned,
    blank,
    convert,
    exp,
    known,
    larger,
    load_flat,
    load_tile,
    peek,
    store,
    store_tile,
    total,
    up_to,
)

highest_zeros: Any = leading_zeros
LEFT_OUT_SHARE = 0.5
MOST_LEFT_OUT_OF_GRADIENT = 2e-4
"""That error has one sign, and any more would set a gradient against the values."""
SINGLE_RANGE = 20.0
"""Single precision rounds a sum by under 0.3 of TOLERANCE if its logarithms stay within this."""
DOUBLE_RANGE = 150.0
"""If the animal's own group is further below the bound than this, the true peak is looked for."""


class Scratch(NamedTuple):
    """Each group's `bounds` and first cell, one group's `weights`, and the derivatives' `sums`."""

    bounds: NDArray[Any]
    corners: Ints
    weights: NDArray[Any]
    sums: Floats

    @classmethod
    def of(cls, reach: int, columns: int, precision: Any) -> "Scratch":
        groups = (2 * reach // GROUP + 2) ** 2
        bounds, weights = (aligned((rows, CELLS), precision) for rows in (2 * groups, GROUP))
        return cls(bounds, np.empty((groups, 2), np.int64), weights, np.empty(columns))


@inline_kernel
def _rows(field: Field, top: int, left: int, tiles: np.uint64) -> Rows:
    """Those of a group that hold these tiles, which are bits, row by row."""
    first, last = int(np.int64(lowest_bit(tiles))), CELLS - 1 - int(np.int64(highest_zeros(tiles)))
    return Rows(
        top, left, page_of(field, top, left), first // TILE * TILE, last // TILE * TILE + TILE
    )


@inline_kernel
def _remembered(
    field: Field, animal: Animal, time: int, rows: Rows, tiles: np.uint64, scratch: Scratch
) -> float:
    """Return what memory over the baseline adds in these tiles. For derivatives, add it to the
    weights too."""
    (inputs, tile_habitat, memories, _), (_, _, weights, sums) = animal, scratch
    corner = tile_at(field.maps, tile_habitat, rows.top, rows.left)
    if corner < 0 or not peek(memories[0].counts, (corner // TILES,)):
        return 0.0
    like, wide, mass = blank(weights), blank(memories[0].values), blank(weights)
    at = corner // TILES, rows.top % BLOCK // TILE, rows.left % BLOCK // TILE
    tiles &= above(load_tile(memories[0].loads, at, wide), -1.0)
    while tiles:
        i, j = divmod(int(np.int64(lowest_bit(tiles))), TILE)
        tile = corner + i * ACROSS + j
        plain = load_tile(weights, (i * TILE, j * TILE), like)
        recalled = wide
        for which in range(2):
            memory, rule = memories[which], (inputs.reference, inputs.working)[which]
            if peek(memory.stamps, (tile,)) == UNKNOWN:
                continue
            (kept, slope), scale = fade(memory, rule, tile, time), (1 - 2 * which) / inputs.baseline
            if kept or slope:
                stored = load_flat(memory.values, (tile, 0), wide)
                recalled += (scale * kept) * stored
                for trait in range(3 if len(sums) else 0):
                    change = (scale * kept) * load_flat(memory.planes, (tile, 1 + trait, 0), like)
                    if trait == 1:
                        change += (scale * slope) * convert(stored, like)
                    sums[(REFERENCE, WORKING)[which] + trait] += total(plain * change)
        added = plain * larger(convert(recalled, like), like)
        if len(sums):
            store_tile(weights, (i * TILE, j * TILE), plain + added)
        mass += added
        tiles &= tiles - np.uint64(1)
    return total(mass)


@inline_kernel
def _add_derivatives(field: Field, now: Heading, rows: Rows, scratch: Scratch) -> None:
    """Those by the kernel's two parameters, by each term and, if there is room, by persistence."""
    (_, _, weights, sums), kernel, like = scratch, field.kernel, blank(scratch.weights)
    terms = len(field.habitat.powers)
    for column in range(2):
        change = like
        for i in range(rows.first, rows.stop):
            down, right = place_in(kernel, now, rows, i)
            slopes = load_flat(kernel.gradient, (column, down, right), like)
            change += load_flat(weights, (i, 0), like) * slopes
        sums[column] += total(change)
    for term in range(terms):
        change, own = like, term_in(field, term, rows)
        for i in range(rows.first, rows.stop if field.multipliers[now.time, term] else 0):
            change += load_flat(weights, (i, 0), like) * term_along(
                own, rows.top + i, rows.left, like
            )
        sums[TERMS + term] += total(change)
    if len(sums) > TERMS + terms:
        change = like
        for i in range(rows.first, rows.stop):
            change += load_flat(weights, (i, 0), like) * cosines_along(kernel, now, rows, i, like)
        sums[-1] += total(change)


@inline_kernel
def _kernel_bounds(field: Field, now: Heading, top: int, left: int, like: Vector) -> Vector:
    """The largest log k in each tile of a group."""
    middle = len(field.kernel.by_tile) // 2
    away = middle + top // TILE - now.row // TILE, middle + left // TILE - now.col // TILE
    return load_tile(field.kernel.by_tile, away, like)


@inline_kernel
def _bound_tiles(field: Field, animal: Animal, now: Heading, level: float, out: Scratch) -> int:
    """Bound each tile's weights, and in the next row what memory adds to them. Returns the number
    of groups. `level` is for the scored part."""
    like, reach, count = blank(out.bounds), animal.inputs.movement.reach, 0
    memory = animal.memories[0]
    for top in range((now.row - reach) // GROUP * GROUP, now.row + reach + 1, GROUP):
        for left in range((now.col - reach) // GROUP * GROUP, now.col + reach + 1, GROUP):
            page = page_of(field, top, left)
            if page < 0:
                continue
            i, j = top % BLOCK // TILE, left % BLOCK // TILE
            logs = _kernel_bounds(field, now, top, left, like)
            logs += load_tile(field.scored.peaks, (page, i, j), like)
            logs += peek(field.scored.best, (page,)) - level
            most, pull = exp(0.0 - larger(0.0 - logs, like - 600.0)), like
            own = tile_at(field.maps, animal.tile_habitat, top, left) // TILES
            if own >= 0 and peek(memory.counts, (own,)):
                age = now.time - peek(memory.page_stamps, (own,))
                kept = peek(animal.inputs.reference.limits, (age,)) / animal.inputs.baseline
                pull = kept * known(load_tile(memory.loads, (own, i, j), like), 0.0)
            store(out.bounds, (2 * count, 0), most * float(CELLS))
            store(out.bounds, (2 * count + 1, 0), most * pull)
            out.corners[count, 0], out.corners[count, 1] = top, left
            count += 1
    return count


@inline_kernel
def _least_bound(bounds: NDArray[Any], count: int, allowed: float) -> float:
    """A bound such that those up to it add up to at most `allowed`."""
    least = allowed / 16
    while True:
        left_out = blank(bounds)
        for group in range(count):
            left_out += up_to(load_flat(bounds, (group, 0), left_out), least)
        if not total(left_out) > allowed:
            return least
        least *= 0.8 * allowed / total(left_out)


@inline_kernel
def _in_reach(field: Field, now: Heading, top: int, left: int, like: Vector) -> np.uint64:
    """A group's tiles."""
    return above(_kernel_bounds(field, now, top, left, like), -np.inf)


@inline_kernel
def _peak(field: Field, now: Heading, scratch: Scratch, count: int) -> float:
    """The largest log weight in the groups."""
    peak = -np.inf
    for index in range(count):
        top, left = scratch.corners[index, 0], scratch.corners[index, 1]
        tiles = _in_reach(field, now, top, left, blank(scratch.weights))
        if tiles:
            rows = _rows(field, top, left, tiles)
            peak = max(peak, weigh(field, now, rows, 0.0, scratch.weights, True))
    return peak


@inline_kernel
def _sum_group(
    field: Field,
    animal: Animal,
    now: Heading,
    corner: tuple[int, int],
    tiles: tuple[np.uint64, np.uint64],
    level: float,
    scratch: Scratch,
) -> tuple[float, float]:
    """The sum of the weights in the first `tiles`, and what memory adds in the second."""
    rows = _rows(field, corner[0], corner[1], tiles[0])
    plain = weigh(field, now, rows, level, scratch.weights, False)
    added = _remembered(field, animal, now.time, rows, tiles[1], scratch)
    if len(scratch.sums):
        scratch.sums[BASELINE] += plain
        _add_derivatives(field, now, rows, scratch)
    return plain, added


@inline_kernel
def normaliser(
    field: Field, animal: Animal, now: Heading, scratch: Scratch, single: bool
) -> tuple[float, float]:
    """The log of a unit, and the sum over the baseline in it; NaN if the precision falls short.

    The animal's own group comes first, and gives a lower bound for the whole.
    """
    like, inputs, reach = blank(scratch.weights), animal.inputs, animal.inputs.movement.reach
    own_part, best = field.ceilings[now.time] + abs(field.persistence), -np.inf
    for top in range((now.row - reach) // BLOCK * BLOCK, now.row + reach + 1, BLOCK):
        for left in range((now.col - reach) // BLOCK * BLOCK, now.col + reach + 1, BLOCK):
            if page_of(field, top, left) >= 0:
                best = max(best, field.scored.best[page_of(field, top, left)])
    own, level = (now.row // GROUP * GROUP, now.col // GROUP * GROUP), best + own_part
    for column in range(len(scratch.sums)):
        scratch.sums[column] = 0.0
    tiles = _in_reach(field, now, own[0], own[1], like)
    plain, added = _sum_group(field, animal, now, own, (tiles, tiles), level, scratch)
    below, mass = -math.log(plain + 1e-300), plain + added
    size = max(below, 0.0) + field.sizes[now.time] + abs(field.persistence)
    if single and not (below < SINGLE_RANGE and size < SINGLE_RANGE * inputs.tolerance / TOLERANCE):
        return np.nan, np.nan
    count = _bound_tiles(field, animal, now, best, scratch)
    afresh = not single and below > DOUBLE_RANGE
    if afresh:
        level, mass = _peak(field, now, scratch, count), 0.0
        _bound_tiles(field, animal, now, level - own_part, scratch)
        for column in range(len(scratch.sums)):
            scratch.sums[column] = 0.0
    share = LEFT_OUT_SHARE * inputs.tolerance
    if len(scratch.sums):
        share = min(share, MOST_LEFT_OUT_OF_GRADIENT)
    least = _least_bound(scratch.bounds, 2 * count, share * (1.0 if afresh else mass))
    for index in range(count):
        remembered = above(load_flat(scratch.bounds, (2 * index + 1, 0), like), least)
        tiles = above(load_flat(scratch.bounds, (2 * index, 0), like), least) | remembered
        corner = scratch.corners[index, 0], scratch.corners[index, 1]
        if tiles and (afresh or corner != own):
            plain, added = _sum_group(
                field, animal, now, corner, (tiles, remembered), level, scratch
            )
            mass += plain + added
    return level, mass
