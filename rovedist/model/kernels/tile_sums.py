"""One tile's part in the remembered mass of a segment's steps, and in its derivatives.

The sums have the precision of the memories' planes.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rovedist.model.kernels.chosen import Animal
from rovedist.model.kernels.inputs import REFERENCE, TERMS, WORKING, KernelInputs
from rovedist.model.kernels.jit import inline_kernel
from rovedist.model.kernels.learning import load_derivatives
from rovedist.model.kernels.memory import TILE, LearningRule, fade_over
from rovedist.model.kernels.radial import shift_of, tile_of
from rovedist.model.kernels.segments import LANES, SLOTS, Place, Segment, Times, first_of
from rovedist.model.kernels.tile_history import slot_after, up_to_first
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


@inline_kernel
def _index(animal: Animal, segment: Segment, place: Place, at: int) -> int:
    shift = shift_of(animal.inputs.movement.single, place[1:])
    return shift + peek(segment.origins, (at,))


@inline_kernel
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


@inline_kernel
def _add(sums: NDArray[Any], row: int, start: int, factor: float, values: Vector) -> None:
    change = folded(values)
    store(sums, (row, start), load_flat(sums, (row, start), change) + factor * change)


@inline_kernel
def take_sum(sums: NDArray[Any], row: int, start: int) -> float:
    """Of one running sum's lanes, which go back to 0."""
    zero = folded(blank(sums))
    found = total(load_flat(sums, (row, start), zero))
    store(sums, (row, start), zero)
    return found


@inline_kernel
def faintest(inputs: KernelInputs, plain: float, known: float) -> float:
    """The mass of a lane up to which derivatives leave its tile out, given the mass `known`."""
    own = plain * min(OWN_CELL * inputs.reference.learning / inputs.baseline, 1)
    return min(max(inputs.tolerance / 1000, FAINTEST), FAINT) * max(known, own)


@inline_kernel
def _recalled(segment: Segment, learns: Times, which: int, times: Times) -> tuple[int, int]:
    """The slot of a memory's planes at the first of these times, and their stamp."""
    slot = slot_after(which, learns & up_to_first(times))
    return slot, peek(segment.stamps, (slot,))


@inline_kernel
def _add_derivatives(
    animal: Animal,
    segment: Segment,
    place: Place,
    start: int,
    times: Times,
    repels: bool,
    double: bool | None,
) -> None:
    """At the first of these times."""
    (inputs, tile_habitat, _, _), sums, at = animal, segment.sums, first_of(times)
    weights, weighted = _weights(animal, segment, place, at, double), blank(sums)
    for which in range(2):
        if which and not repels:
            break
        slot, stamp = _recalled(segment, peek(segment.events, (place[0], which)), which, times)
        rule = (inputs.reference, inputs.working)[which]
        left, left_derivative = fade_over(rule, start + at - stamp)
        if left or left_derivative:
            first, sign = LANES * (REFERENCE, WORKING)[which], 1 - 2 * which
            stored = load_flat(segment.history, (slot, 0, 0), weights)
            by_learning, by_decay, by_falloff = load_derivatives(segment.history, slot)
            by_decay = left * by_decay + left_derivative * stored
            _add(sums, at, first, sign * left, weights * by_learning)
            _add(sums, at, first + LANES, sign * 1.0, weights * by_decay)
            _add(sums, at, first + 2 * LANES, sign * left, weights * by_falloff)
            weighted += (sign * left) * stored
    weighted *= weights
    index = _index(animal, segment, place, at)
    for row in range(2):
        slopes = tile_of(inputs.movement.single, 1 + row, index, weighted)
        _add(sums, at, LANES * row, 1.0, weighted * slopes)
    for term in range(tile_habitat.terms.shape[1]):
        values = load_flat(tile_habitat.terms, (place[0], term, 0), weighted)
        _add(sums, at, LANES * (TERMS + term), 1.0, weighted * values)
    _add(sums, at, sums.shape[1] - LANES, 1.0, weighted)


@inline_kernel
def _add_mass(
    rule: LearningRule, segment: Segment, which: int, at: int, age: int, weighted: Vector
) -> Times:
    """Returns this time if the mass counts for derivatives."""
    _add(segment.masses, which, LANES * at, peek(rule.fades, (age,)), weighted)
    if which or not segment.sums.shape[1]:
        return np.uint64(0)
    left, left_derivative = fade_over(rule, age)
    counts = above((left - left_derivative) * folded(weighted), peek(segment.faintest, (at,)))
    return np.uint64(counts != 0) << np.uint64(at)


@inline_kernel
def add_tile(
    animal: Animal,
    segment: Segment,
    place: Place,
    start: int,
    times: Times,
    repels: bool,
    double: bool | None,
) -> None:
    """From its history, at these times of the segment from `start` on.

    Until it first learns, which most tiles never do, its planes can stay in registers.
    """
    reference, working, history = animal.inputs.reference, animal.inputs.working, segment.history
    learns = peek(segment.events, (place[0], 0)), peek(segment.events, (place[0], 1))
    like, wanted, one = blank(history), np.uint64(0), np.uint64(1)
    drawing, repelling = (
        load_flat(history, (0, 0, 0), like),
        load_flat(history, (SLOTS, 0, 0), like),
    )
    ages = start - peek(segment.stamps, (0,)), start - peek(segment.stamps, (SLOTS,))
    before = times & ~learns[0] & up_to_first(learns[0])
    after = times & ~before
    while before:
        at, before = first_of(before), before & (before - one)
        weights = _weights(animal, segment, place, at, double)
        wanted |= _add_mass(reference, segment, 0, at, ages[0] + at, weights * drawing)
        if repels:
            _add_mass(working, segment, 1, at, ages[1] + at, weights * repelling)
    while after:
        at = first_of(after)
        weights = _weights(animal, segment, place, at, double)
        for which in range(2):
            if repels or not which:
                slot, stamp = _recalled(segment, learns[which], which, after)
                weighted, rule = (
                    weights * load_flat(history, (slot, 0, 0), like),
                    (reference, working)[which],
                )
                wanted |= _add_mass(rule, segment, which, at, start + at - stamp, weighted)
        after &= after - one
    while wanted:
        _add_derivatives(animal, segment, place, start, wanted, repels, double)
        wanted &= wanted - one
