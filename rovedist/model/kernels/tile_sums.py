"""Sums of movement kernel times habitat times memory, tile by tile, and their derivatives.

They have the precision of the memories' planes. Working memory lies within reference memory, so
one list of tiles serves both.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rovedist.model.kernels.inputs import REFERENCE, TERMS, WORKING, KernelInputs
from rovedist.model.kernels.jit import part
from rovedist.model.kernels.memory import TILE, UNKNOWN, Memory, TileHabitat, fade
from rovedist.model.kernels.movement import tile_of
from rovedist.model.kernels.tile_search import TileList, place_of
from rovedist.model.kernels.vector import (
    Vector,
    above,
    blank,
    convert,
    exp,
    folded,
    larger,
    largest,
    load,
    load_flat,
    peek,
    splat,
    store,
    total,
)

RUN = 16
"""Tiles that are added up before the sum goes on in double precision."""
Place = tuple[int, int, int]
"""A row of a TileList."""


class Scratch(NamedTuple):
    """`sums` run lane by lane: each derivative's, then the mass that those belong to. The last two
    have a row for each tile."""

    sums: NDArray[Any]
    weights: NDArray[Any]
    listed: TileList
    masses: NDArray[Any]


@part
def _weights(
    inputs: KernelInputs, tile_habitat: TileHabitat, place: Place, peak: float | None, out: Any
) -> Vector:
    """What turns a tile's values into weights.

    In double precision there is a `peak`: NaN, or else the log weight to scale by afresh.
    """
    (tile, down, right), movement = place, inputs.movement
    if peak is None:
        return tile_of(movement.single, 0, down, right, blank(out))
    for i in range(TILE):
        at, own = (abs(down + i), movement.middle + right), (tile, TILE * i)
        weights = load(movement.weights, at)
        if not np.isnan(peak):
            logs = load(movement.logs, at) + load(tile_habitat.scores, own)
            weights = exp(logs - peak) / load(tile_habitat.quality, own)
        store(out, (TILE * i,), weights)
    return load_flat(out, (0,), blank(out))


@part
def _add(sums: NDArray[Any], row: int, factor: float, values: Vector) -> None:
    change = folded(values)
    store(sums, (row, 0), load_flat(sums, (row, 0), change) + factor * change)


@part
def _add_own(
    memory: Memory, tile: int, weights: Vector, fades: tuple[float, float], first: int, sums: Any
) -> Vector:
    """The derivatives by one memory's parameters, from row `first`. Returns its weighted values."""
    for trait in range(3):
        change = weights * load_flat(memory.planes, (tile, 1 + trait, 0), weights)
        _add(sums, first + trait, fades[0], change)
    weighted = weights * load_flat(memory.planes, (tile, 0, 0), weights)
    _add(sums, first + 1, fades[1], weighted)
    return weighted


@part
def _add_common(
    inputs: KernelInputs, tile_habitat: TileHabitat, place: Place, weighted: Vector, sums: Any
) -> None:
    """The derivatives by the movement kernel's parameters and by the terms."""
    tile, down, right = place
    for column in range(2):
        slopes = tile_of(inputs.movement.single, 1 + column, down, right, weighted)
        _add(sums, column, 1.0, weighted * slopes)
    for term in range(tile_habitat.terms.shape[1]):
        values = load_flat(tile_habitat.terms, (tile, term, 0), weighted)
        _add(sums, TERMS + term, 1.0, weighted * values)
    _add(sums, len(sums) - 1, 1.0, weighted)


@part
def peak_weight(
    inputs: KernelInputs, tile_habitat: TileHabitat, listed: TileList, count: int
) -> float:
    """The largest log weight in the listed tiles."""
    peak = splat(-np.inf)
    for index in range(count):
        tile, down, right = place_of(listed, index)
        for i in range(TILE):
            logs = load(inputs.movement.logs, (abs(down + i), inputs.movement.middle + right))
            peak = larger(logs + load(tile_habitat.scores, (tile, TILE * i)), peak)
    return largest(peak)


@part
def own_tile(
    inputs: KernelInputs, tile_habitat: TileHabitat, memories: tuple[Memory, Memory], place: Place
) -> tuple[float, float]:
    """The sums of k Q and of k Q M over the animal's own tile: lower bounds for the whole."""
    (tile, down, right), plain, known = place, splat(0.0), splat(0.0)
    for i in range(TILE):
        weights = load(inputs.movement.weights, (abs(down + i), inputs.movement.middle + right))
        memory = load(memories[0].values, (tile, TILE * i))
        if peek(memories[1].stamps, (tile,)) != UNKNOWN:
            memory -= load(memories[1].values, (tile, TILE * i))
        plain += weights * load(tile_habitat.quality, (tile, TILE * i))
        known += weights * memory
    return total(plain), total(known)


@part
def sum_tiles(
    inputs: KernelInputs,
    tile_habitat: TileHabitat,
    memories: tuple[Memory, Memory],
    time: int,
    count: int,
    peak: float | None,
    scratch: Scratch,
) -> tuple[float, float]:
    """The masses of reference and of working memory in the listed tiles."""
    (reference, working), (_, buffer, listed, masses) = memories, scratch
    drawn = repelled = wide = folded(blank(reference.values))
    for first in range(0, count, RUN):
        more = less = folded(blank(buffer))
        for index in range(first, min(first + RUN, count)):
            place = place_of(listed, index)
            tile, weights = place[0], _weights(inputs, tile_habitat, place, peak, buffer)
            mass = folded(weights * load_flat(reference.planes, (tile, 0, 0), weights))
            more += fade(reference, inputs.reference, tile, time)[0] * mass
            store(masses, (index, 0), mass)
            if peek(working.stamps, (tile,)) != UNKNOWN:
                left = fade(working, inputs.working, tile, time)[0]
                if left:
                    mass = folded(weights * load_flat(working.planes, (tile, 0, 0), weights))
                    less += left * mass
        drawn += convert(more, wide)
        repelled += convert(less, wide)
    return total(drawn), total(repelled)


@part
def add_derivatives(
    inputs: KernelInputs,
    tile_habitat: TileHabitat,
    memories: tuple[Memory, Memory],
    time: int,
    count: int,
    least: float,
    peak: float | None,
    scratch: Scratch,
) -> None:
    """After `sum_tiles`, for the tiles in which some lane's reference memory is over `least`."""
    (sums, buffer, listed, masses), kept = scratch, 0
    for index in range(count):
        tile, down, right = place_of(listed, index)
        left, left_derivative = fade(memories[0], inputs.reference, tile, time)
        mass = load_flat(masses, (index, 0), folded(blank(buffer)))
        listed[kept, 0], listed[kept, 1], listed[kept, 2] = tile, down, right
        kept += above(mass * (left - left_derivative), least) != 0
    for index in range(kept):
        place = place_of(listed, index)
        weights, weighted = _weights(inputs, tile_habitat, place, peak, buffer), blank(buffer)
        for which in range(2):
            memory, rule = memories[which], (inputs.reference, inputs.working)[which]
            if peek(memory.stamps, (place[0],)) != UNKNOWN:
                (left, left_derivative), sign = fade(memory, rule, place[0], time), 1 - 2 * which
                if left or left_derivative:
                    fades, first = (
                        (sign * left, sign * left_derivative),
                        (REFERENCE, WORKING)[which],
                    )
                    weighted += fades[0] * _add_own(memory, place[0], weights, fades, first, sums)
        _add_common(inputs, tile_habitat, place, weighted, sums)
