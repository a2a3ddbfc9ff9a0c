"""A step's whole normaliser, summed tile by tile, where no two steps share their weights.

Each tile in reach gets an upper bound, 64 tiles at a time. The tiles with the least bounds are left
out, as many as the tolerance allows. Memory is stored without the habitat here.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rovedist.model.grid import BLOCK, MISSING, Ints
from rovedist.model.kernels.habitat import Cells, look_up, slot_of, term_at, term_in
from rovedist.model.kernels.inputs import (
    BASELINE,
    REFERENCE,
    TERMS,
    TOLERANCE,
    WORKING,
    KernelInputs,
)
from rovedist.model.kernels.jit import kernel, part
from rovedist.model.kernels.learning import learn
from rovedist.model.kernels.memory import (
    CELLS,
    TILE,
    TILES,
    UNKNOWN,
    Memory,
    TileHabitat,
    aligned,
    fade,
    tile_at,
)
from rovedist.model.kernels.normaliser_memory import MemorySums, weigh_chosen
from rovedist.model.kernels.step_weights import (
    Field,
    Heading,
    cosine_at,
    cosines_in,
    heading_at,
    log_weights_in,
    place_in,
)
from rovedist.model.kernels.tile_search import lowest_bit
from rovedist.model.kernels.tile_sums import Step
from rovedist.model.kernels.vector import (
    Vector,
    above,
    blank,
    convert,
    exp,
    known,
    larger,
    largest,
    load_cells,
    load_flat,
    peek,
    store,
    total,
    up_to,
)

GROUP = TILE * TILE
"""The side, in cells, of the square of tiles whose bounds are one vector."""
LEFT_OUT_SHARE, LEFT_OUT_SHARE_OF_GRADIENT = 0.4, 0.05
"""Of the tolerance. That error has one sign, and would set a gradient against its value."""
SINGLE_RANGE = 25.0
"""Single precision rounds a sum by under 0.4 of TOLERANCE if its logarithms stay within this."""
DOUBLE_RANGE = 150.0
"""If the animal's own tile is further below the bound than this, the true peak is looked for."""


class Scratch(NamedTuple):
    """Each group's `bounds` and first cell, and the running sums of the derivatives by lane."""

    bounds: NDArray[Any]
    corners: Ints
    sums: NDArray[Any]

    @classmethod
    def of(cls, reach: int, columns: int, precision: Any) -> "Scratch":
        groups = (2 * reach // GROUP + 2) ** 2
        bounds, sums = (aligned((rows, CELLS), precision) for rows in (groups, columns))
        return cls(bounds, np.empty((groups, 2), np.int64), sums)


class Animal(NamedTuple):
    """Its memory maps, made with `inputs`, whose habitat has no terms."""

    inputs: KernelInputs
    tile_habitat: TileHabitat
    memories: tuple[Memory, Memory]
    track: Ints


@part
def _add(sums: NDArray[Any], column: int, value: Vector) -> None:
    store(sums, (column, 0), load_flat(sums, (column, 0), value) + value)


@part
def _page_of(field: Field, row: int, col: int) -> int:
    return look_up(
        field.scored.pages, row // BLOCK - field.maps.top, col // BLOCK - field.maps.left
    )


@part
def _tile_mass(
    field: Field,
    animal: Animal,
    now: Heading,
    top: int,
    left: int,
    level: float,
    sums: NDArray[Any],
) -> Vector:
    """Weights times (1 + memory / baseline). `sums` takes the derivatives, if it has rows."""
    like, inputs = blank(sums), animal.inputs
    cells = Cells(slot_of(field.maps, top, left), top, left, like)
    plain = weights = exp(log_weights_in(field, now, _page_of(field, top, left), cells, level))
    tile = tile_at(field.maps, animal.tile_habitat, top, left)
    if tile >= 0 and peek(animal.memories[0].stamps, (tile,)) != UNKNOWN:
        recalled = wide = blank(animal.memories[0].values)
        for which in range(2):
            memory, rule = animal.memories[which], (inputs.reference, inputs.working)[which]
            if peek(memory.stamps, (tile,)) == UNKNOWN:
                continue
            (kept, slope), scale = (
                fade(memory, rule, tile, now.time),
                (1 - 2 * which) / inputs.baseline,
            )
            if kept or slope:
                stored = load_flat(memory.values, (tile, 0, 0), wide)
                recalled += (scale * kept) * stored
                for trait in range(3 if len(sums) else 0):
                    change = (scale * kept) * load_flat(memory.values, (tile, 1 + trait, 0), wide)
                    if trait == 1:
                        change += (scale * slope) * stored
                    _add(sums, (REFERENCE, WORKING)[which] + trait, plain * convert(change, like))
        weights = plain + plain * larger(convert(recalled, like), like)
    if len(sums):
        down, across = place_in(field.kernel, now, cells)
        for column in range(2):
            _add(
                sums,
                column,
                weights * load_cells(field.kernel.gradient, (column, down, across), like),
            )
        _add(sums, BASELINE, plain)
        count = len(field.habitat.counts)
        for term in range(count):
            if peek(field.multipliers, (now.time, term)):
                value = term_in(field.maps, field.dated, field.habitat, term, cells)
                _add(sums, TERMS + term, weights * value)
        if len(sums) > TERMS + count:
            _add(sums, TERMS + count, weights * cosines_in(field.kernel, now, cells))
    return weights


@part
def _bound_tiles(field: Field, animal: Animal, now: Heading, level: float, out: Scratch) -> int:
    """Bound each tile's mass, and return the number of groups. `level` is for the scored part."""
    like, reach, count = blank(out.bounds), animal.inputs.movement.reach, 0
    memory, middle = animal.memories[0], len(field.kernel.by_tile) // 2
    for top in range((now.row - reach) // GROUP * GROUP, now.row + reach + 1, GROUP):
        for left in range((now.col - reach) // GROUP * GROUP, now.col + reach + 1, GROUP):
            page = _page_of(field, top, left)
            if page < 0:
                continue
            i, j = top % BLOCK // TILE, left % BLOCK // TILE
            away = middle + top // TILE - now.row // TILE, middle + left // TILE - now.col // TILE
            logs = load_cells(field.kernel.by_tile, away, like)
            logs += load_cells(field.scored.peaks, (page, i, j), like)
            logs += peek(field.scored.best, (page,)) - level
            pull = like + float(CELLS)
            own = tile_at(field.maps, animal.tile_habitat, top, left) // TILES
            if own >= 0 and peek(memory.counts, (own,)):
                age = now.time - peek(memory.page_stamps, (own,))
                kept = peek(animal.inputs.reference.limits, (age,)) / animal.inputs.baseline
                pull += kept * known(load_cells(memory.loads, (own, i, j), like), 0.0)
            store(out.bounds, (count, 0), exp(0.0 - larger(0.0 - logs, like - 600.0)) * pull)
            out.corners[count, 0], out.corners[count, 1] = top, left
            count += 1
    return count


@part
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


@part
def _peak(field: Field, now: Heading, reach: int, like: Vector) -> float:
    peak = like - np.inf
    for top in range((now.row - reach) // TILE * TILE, now.row + reach + 1, TILE):
        for left in range((now.col - reach) // TILE * TILE, now.col + reach + 1, TILE):
            page, cells = (
                _page_of(field, top, left),
                Cells(slot_of(field.maps, top, left), top, left, like),
            )
            if page >= 0:
                peak = larger(log_weights_in(field, now, page, cells, 0.0), peak)
    return largest(peak)


@part
def _normaliser(
    field: Field, animal: Animal, now: Heading, scratch: Scratch, single: bool
) -> tuple[float, float]:
    """The log of a unit, and the sum over the baseline in it; NaN if the precision falls short."""
    like, inputs, reach = blank(scratch.sums), animal.inputs, animal.inputs.movement.reach
    own_part, best = field.ceilings[now.time] + abs(field.persistence), -np.inf
    for top in range((now.row - reach) // BLOCK * BLOCK, now.row + reach + 1, BLOCK):
        for left in range((now.col - reach) // BLOCK * BLOCK, now.col + reach + 1, BLOCK):
            if _page_of(field, top, left) >= 0:
                best = max(best, field.scored.best[_page_of(field, top, left)])
    level, top, left = best + own_part, now.row // TILE * TILE, now.col // TILE * TILE
    cells = Cells(slot_of(field.maps, top, left), top, left, like)
    below = -largest(log_weights_in(field, now, _page_of(field, top, left), cells, level))
    size = below + field.sizes[now.time] + abs(field.persistence)
    if single and not (below < SINGLE_RANGE and size < SINGLE_RANGE * inputs.tolerance / TOLERANCE):
        return np.nan, np.nan
    least_mass = 0.0
    if not single and below > DOUBLE_RANGE:
        level, least_mass = _peak(field, now, reach, like), 1.0
    own = total(_tile_mass(field, animal, now, top, left, level, scratch.sums[:0]))
    share = LEFT_OUT_SHARE_OF_GRADIENT if len(scratch.sums) else LEFT_OUT_SHARE
    count = _bound_tiles(field, animal, now, level - own_part, scratch)
    least = _least_bound(scratch.bounds, count, share * inputs.tolerance * max(own, least_mass))
    for column in range(len(scratch.sums)):
        store(scratch.sums, (column, 0), like)
    mass = 0.0
    for group in range(count):
        chosen, some = above(load_flat(scratch.bounds, (group, 0), like), least), like
        while chosen:
            index = np.int64(lowest_bit(chosen))
            top = peek(scratch.corners, (group, 0)) + index // TILE * TILE
            left = peek(scratch.corners, (group, 1)) + index % TILE * TILE
            some += _tile_mass(field, animal, now, top, left, level, scratch.sums)
            chosen &= chosen - np.uint64(1)
        mass += total(some)
    return level, mass


@part
def _follow(
    field: Field,
    animal: Animal,
    scored: Ints,
    span: tuple[int, int],
    scratch: Scratch,
    out: MemorySums,
    single: bool,
) -> None:
    (inputs, tile_habitat, memories, track), maps = animal, field.maps
    count, gradient = len(field.habitat.counts), out.chosen_gradient
    for time in range(span[0], span[1]):
        row, col, index = track[0, time], track[1, time], scored[time]
        if row == MISSING:
            continue
        for which in range(2):
            rule = (inputs.reference, inputs.working)[which]
            learn(maps, inputs.habitat, tile_habitat, memories[which], rule, row, col, time)
        if index < 0:
            continue
        now, to = heading_at(track, time), (track[0, time + 1], track[1, time + 1])
        weigh_chosen(
            maps, inputs, tile_habitat, memories, Step(row, col, time, np.nan), to, out, index
        )
        cosine = cosine_at(now, to[0], to[1])
        level, mass = _normaliser(field, animal, now, scratch, single)
        out.log_chosen[index] += (
            field.persistence * cosine - level - math.log(inputs.baseline * mass)
        )
        for term in range(count):
            value = term_at(maps, field.dated, field.habitat, term, to[0], to[1])
            out.log_chosen[index] += (
                field.habitat.coefficients[term] * field.multipliers[time, term] * value
            )
            if gradient.shape[1]:
                gradient[index, TERMS + term] = value
        if gradient.shape[1] > TERMS + count:
            gradient[index, TERMS + count] = cosine
        for column in range(gradient.shape[1]):
            gradient[index, column] -= (
                total(load_flat(scratch.sums, (column, 0), blank(scratch.sums))) / mass
            )
            if TERMS <= column < TERMS + count:
                gradient[index, column] *= field.multipliers[time, column - TERMS]


@kernel
def follow_single(
    field: Field,
    animal: Animal,
    scored: Ints,
    span: tuple[int, int],
    scratch: Scratch,
    out: MemorySums,
) -> None:
    """Go through a span of times. A scored step's `log_chosen` becomes its log-likelihood, and its
    `chosen_gradient` that one's derivatives, with the one by persistence last if there is room."""
    _follow(field, animal, scored, span, scratch, out, True)


@kernel
def follow_double(
    field: Field,
    animal: Animal,
    scored: Ints,
    span: tuple[int, int],
    scratch: Scratch,
    out: MemorySums,
) -> None:
    _follow(field, animal, scored, span, scratch, out, False)
