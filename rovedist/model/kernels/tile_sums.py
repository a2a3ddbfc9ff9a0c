"""One tile's part in the remembered mass of a segment's steps, and in its derivatives.

The sums have the precision of the memories' planes.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rovedist.model.kernels.chosen import Animal
from rovedist.model.kernels.inputs import REFERENCE, TERMS, WORKING
from rovedist.model.kernels.jit import part
from rovedist.model.kernels.memory import TILE, UNKNOWN, fade
from rovedist.model.kernels.segments import LANES, Place, Segment, Times, first_of
from rovedist.model.kernels.strips import shift_of, tile_of
from rovedist.model.kernels.vector import (
    Vector,
    above,
    blank,
    exp,
    folded,
    load,
    load_flat,
    peek,
    store,
    total,
)

FAINT, FAINTEST = 3e-6, 2e-7
"""Derivatives leave out a tile in which no lane has a share of the remembered mass so far. It is a
thousandth of the tolerance, within these."""
OWN_CELL = 0.01
"""About the least share of a step's plain weight that lies in the animal's cell."""


@part
def _index(animal: Animal, segment: Segment, place: Place, at: int) -> int:
    shift = shift_of(animal.inputs.movement.single, place[1], place[2])
    return shift + peek(segment.origins, (at,))


@part
def _weights(
    animal: Animal, segment: Segment, place: Place, at: int, double: bool | None
) -> Vector:
    """What turns a tile's values into weights."""
    movement, out = animal.inputs.movement, segment.weights
    if double is None:
        return tile_of(movement.single, 0, _index(animal, segment, place, at), blank(out))
    down, right = place[1] - int(segment.cells[0, at]), place[2] - int(segment.cells[1, at])
    for i in range(TILE):
        cell, own = (abs(down + i), movement.middle + right), (place[0], TILE * i)
        weights = load(movement.weights, cell)
        if not np.isnan(segment.levels[at]):
            logs = load(movement.logs, cell) + load(animal.tile_habitat.scores, own)
            weights = exp(logs - segment.levels[at]) / load(animal.tile_habitat.quality, own)
        store(out, (TILE * i,), weights)
    return load_flat(out, (0,), blank(out))


@part
def _add(sums: NDArray[Any], row: int, start: int, factor: float, values: Vector) -> None:
    change = folded(values)
    store(sums, (row, start), load_flat(sums, (row, start), change) + factor * change)


@part
def take_sum(sums: NDArray[Any], row: int, start: int) -> float:
    """Of one running sum's lanes, which go back to 0."""
    zero = folded(blank(sums))
    found = total(load_flat(sums, (row, start), zero))
    store(sums, (row, start), zero)
    return found


@part
def _add_derivatives(
    animal: Animal, segment: Segment, place: Place, start: int, at: int, double: bool | None
) -> None:
    (inputs, tile_habitat, memories, _), sums, tile = animal, segment.sums, place[0]
    weights = _weights(animal, segment, place, at, double)
    left, left_derivative = fade(memories[0], inputs.reference, tile, start + at)
    stored = weights * load_flat(memories[0].planes, (tile, 0, 0), weights)
    known = peek(segment.totals, (0, at)) - peek(segment.totals, (1, at))
    own = peek(segment.plain, (at,)) * min(
        OWN_CELL * inputs.reference.learning / inputs.baseline, 1
    )
    least = min(max(inputs.tolerance / 1000, FAINTEST), FAINT) * max(known, own)
    if not above((left - left_derivative) * folded(stored), least):
        return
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
                    _add(sums, at, LANES * (first + trait), sign * left, change)
                _add(sums, at, LANES * (first + 1), sign * left_derivative, stored)
                weighted += (sign * left) * stored
    for row in range(2):
        slopes = tile_of(
            inputs.movement.single, 1 + row, _index(animal, segment, place, at), weighted
        )
        _add(sums, at, LANES * row, 1.0, weighted * slopes)
    for term in range(tile_habitat.terms.shape[1]):
        values = load_flat(tile_habitat.terms, (tile, term, 0), weighted)
        _add(sums, at, LANES * (TERMS + term), 1.0, weighted * values)
    _add(sums, at, sums.shape[1] - LANES, 1.0, weighted)


@part
def add_tile(
    animal: Animal, segment: Segment, place: Place, start: int, times: Times, double: bool | None
) -> None:
    """For times of the segment from `start` on, between which the tile learns nothing."""
    (inputs, _, (reference, working), _), tile = animal, place[0]
    like, masses, one = blank(segment.weights), segment.masses, np.uint64(1)
    drawing = load_flat(reference.planes, (tile, 0, 0), like)
    age, since = start - peek(reference.stamps, (tile,)), peek(working.stamps, (tile,))
    working_age, fades = start - since, inputs.working.fades
    repels = since != UNKNOWN and peek(fades, (working_age + first_of(times),)) > 0
    repelling = load_flat(working.planes, (tile, 0, 0), like) if repels else like
    left = times
    while left:
        at, left = first_of(left), left & (left - one)
        weights = _weights(animal, segment, place, at, double)
        _add(masses, 0, LANES * at, peek(inputs.reference.fades, (age + at,)), weights * drawing)
        if repels:
            _add(masses, 1, LANES * at, peek(fades, (working_age + at,)), weights * repelling)
    while times and segment.sums.shape[1]:
        _add_derivatives(animal, segment, place, start, first_of(times), double)
        times &= times - one
