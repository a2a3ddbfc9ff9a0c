"""One tile's part in the remembered mass of a segment's steps, and in its derivatives.

The sums have the precision of the memories' planes. Sets of the segment's times are bits.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rovedist.model.grid import Floats, Ints
from rovedist.model.kernels.chosen import Animal
from rovedist.model.kernels.inputs import REFERENCE, TERMS, WORKING
from rovedist.model.kernels.jit import part
from rovedist.model.kernels.memory import TILE, UNKNOWN, fade
from rovedist.model.kernels.movement import Movement, tile_of
from rovedist.model.kernels.tile_search import lowest_bit
from rovedist.model.kernels.vector import (
    Vector,
    above,
    blank,
    convert,
    exp,
    folded,
    larger,
    load,
    load_flat,
    peek,
    store,
)

Times = np.uint64
Place = tuple[int, int, int]
"""A tile's number, and its first row and column."""
FAINT = 1e-6
"""Derivatives leave out a tile in which no lane has this share of the step's weight so far."""


class Segment(NamedTuple):
    """For each of its times: the animal's `cells`, the weight that the step has without memory,
    and running sums, lane by lane.

    `masses` are those of the two memories. `sums` has each derivative's, and then the mass that
    these belong to. Weights are in the unit of the tiles' quality, unless `levels` is not NaN: then
    that is the log of their unit. `weights` is room for one tile's.
    """

    cells: NDArray[np.float32]
    plain: Floats
    levels: Floats
    masses: Floats
    sums: NDArray[Any]
    weights: NDArray[Any]


@part
def first_of(times: Times) -> int:
    return int(np.int64(lowest_bit(times)))


@part
def within(segment: Segment, movement: Movement, place: Place, ratio: float) -> Times:
    """The times at which the movement kernel may be above `ratio` somewhere in a tile."""
    like, last = blank(segment.cells), len(movement.radii) - 1
    halvings = (
        min(max(int(1 - math.log2(ratio)), 0), last) if 0 < ratio < 1 else last * (not ratio >= 1)
    )
    room = like + peek(movement.radii, (halvings,)) ** 2
    for axis in range(2):
        past = load_flat(segment.cells, (axis, 0), like) - np.float64(place[1 + axis])
        away = larger(larger(past - (TILE - 1.0), 0.0 - past), like)
        room -= away * away
    return above(room, 0.0)


@part
def _weights(
    animal: Animal,
    segment: Segment,
    place: Place,
    offsets: tuple[int, int],
    at: int,
    double: bool | None,
) -> Vector:
    """What turns a tile's values into weights. It starts `offsets` from the animal."""
    (down, right), movement, out = offsets, animal.inputs.movement, segment.weights
    if double is None:
        return tile_of(movement.single, 0, down, right, blank(out))
    for i in range(TILE):
        cell, own = (abs(down + i), movement.middle + right), (place[0], TILE * i)
        weights = load(movement.weights, cell)
        if not np.isnan(segment.levels[at]):
            logs = load(movement.logs, cell) + load(animal.tile_habitat.scores, own)
            weights = exp(logs - segment.levels[at]) / load(animal.tile_habitat.quality, own)
        store(out, (TILE * i,), weights)
    return load_flat(out, (0,), blank(out))


@part
def _offsets(track: Ints, place: Place, time: int) -> tuple[int, int]:
    return place[1] - peek(track, (0, time)), place[2] - peek(track, (1, time))


@part
def _add(sums: NDArray[Any], at: int, row: int, factor: float, values: Vector) -> None:
    change = folded(values)
    store(sums, (at, row, 0), load_flat(sums, (at, row, 0), change) + factor * change)


@part
def _add_derivatives(
    animal: Animal, segment: Segment, place: Place, start: int, at: int, double: bool | None
) -> None:
    (inputs, tile_habitat, memories, track), sums, tile = animal, segment.sums, place[0]
    down, right = offsets = _offsets(track, place, start + at)
    weights = _weights(animal, segment, place, offsets, at, double)
    weighted = blank(sums)
    for which in range(2):
        memory, rule = memories[which], (inputs.reference, inputs.working)[which]
        if peek(memory.stamps, (tile,)) != UNKNOWN:
            left, left_derivative = fade(memory, rule, tile, start + at)
            if left or left_derivative:
                first, sign = (REFERENCE, WORKING)[which], 1 - 2 * which
                stored = weights * load_flat(memory.planes, (tile, 0, 0), weights)
                for trait in range(3):
                    change = weights * load_flat(memory.planes, (tile, 1 + trait, 0), weights)
                    _add(sums, at, first + trait, sign * left, change)
                _add(sums, at, first + 1, sign * left_derivative, stored)
                weighted += (sign * left) * stored
    for row in range(2):
        slopes = tile_of(inputs.movement.single, 1 + row, down, right, weighted)
        _add(sums, at, row, 1.0, weighted * slopes)
    for term in range(tile_habitat.terms.shape[1]):
        values = load_flat(tile_habitat.terms, (tile, term, 0), weighted)
        _add(sums, at, TERMS + term, 1.0, weighted * values)
    _add(sums, at, sums.shape[1] - 1, 1.0, weighted)


@part
def add_tile(
    animal: Animal, segment: Segment, place: Place, start: int, times: Times, double: bool | None
) -> None:
    """For some times of the segment that begins at `start`, between which the tile learns
    nothing."""
    (inputs, _, (reference, working), track), tile = animal, place[0]
    like, masses, one = blank(segment.weights), segment.masses, np.uint64(1)
    wide, drawing = folded(blank(masses)), load_flat(reference.planes, (tile, 0, 0), like)
    since, working_since = peek(reference.stamps, (tile,)), peek(working.stamps, (tile,))
    repels = (
        working_since != UNKNOWN
        and fade(working, inputs.working, tile, start + first_of(times))[0] > 0
    )
    repelling, counting = (
        load_flat(working.planes, (tile, 0, 0), like) if repels else like,
        np.uint64(0),
    )
    while times:
        at = first_of(times)
        weights = _weights(animal, segment, place, _offsets(track, place, start + at), at, double)
        stored = convert(folded(weights * drawing), wide)
        drawn = load_flat(masses, (at, 0, 0), wide)
        store(
            masses, (at, 0, 0), drawn + peek(inputs.reference.fades, (start + at - since,)) * stored
        )
        if repels:
            left = peek(inputs.working.fades, (start + at - working_since,))
            repelled = left * convert(folded(weights * repelling), wide)
            store(masses, (at, 1, 0), load_flat(masses, (at, 1, 0), wide) + repelled)
        if segment.sums.shape[1]:
            left, left_derivative = fade(reference, inputs.reference, tile, start + at)
            drawn -= load_flat(masses, (at, 1, 0), wide)
            excess = stored * (left - left_derivative) - (FAINT * 16) * drawn
            counts = above(excess, FAINT * peek(segment.plain, (at,))) != 0
            counting |= np.uint64(counts) << np.uint64(at)
        times &= times - one
    while counting:
        _add_derivatives(animal, segment, place, start, first_of(counting), double)
        counting &= counting - one
