"""Sums of movement kernel times habitat times memory, tile by tile, and their derivatives."""

from typing import NamedTuple

import numpy as np

from rovedist.model.grid import Floats
from rovedist.model.jit import part
from rovedist.model.memory import TILE, UNKNOWN, Ground, Memory, Rule, fade
from rovedist.model.nearby import Nearby, place_of
from rovedist.model.tables import REFERENCE, TERMS, Tables
from rovedist.model.vector import Vector, exp, larger, largest, load, splat, store, total


class Step(NamedTuple):
    """`peak` is NaN if the scaled tables serve, or else the log weight to scale by afresh."""

    row: int
    col: int
    time: int
    peak: float


class Scratch(NamedTuple):
    """Running sums for the derivatives, lane by lane, and one tile of weighted memory."""

    sums: Floats
    weighted: Floats
    nearby: Nearby


@part
def _weights(
    tables: Tables, ground: Ground, step: Step, tile: int, i: int, down: int, right: int
) -> Vector:
    """What turns row i of a tile's values into weights; the tile starts `down` and `right`."""
    at = (abs(down + i), tables.movement.middle + right)
    if np.isnan(step.peak):
        return load(tables.movement.weights, at)
    logs = load(tables.movement.logs, at) + load(ground.scores, (tile, TILE * i))
    return exp(logs - step.peak) / load(ground.quality, (tile, TILE * i))


@part
def _add(sums: Floats, index: int, value: Vector) -> None:
    store(sums, (index, 0), load(sums, (index, 0)) + value)


@part
def _tile_sum(
    tables: Tables, ground: Ground, memory: Memory, step: Step, tile: int, down: int, right: int
) -> Vector:
    """k times Q times the stored memory, summed down each column of a tile."""
    even = odd = splat(0.0)
    for i in range(0, TILE, 2):
        weights = _weights(tables, ground, step, tile, i, down, right)
        even += weights * load(memory.values, (tile, 0, TILE * i))
        weights = _weights(tables, ground, step, tile, i + 1, down, right)
        odd += weights * load(memory.values, (tile, 0, TILE * (i + 1)))
    return even + odd


@part
def _tile_slopes(
    tables: Tables,
    ground: Ground,
    memory: Memory,
    step: Step,
    place: tuple[int, int, int],
    factors: tuple[float, float],
    first: int,
    scratch: Scratch,
) -> Vector:
    """As `_tile_sum`, and adds the derivatives. The memory's own start at index `first`."""
    (tile, down, right), (left, left_slope), (sums, weighted, _) = place, factors, scratch
    slopes, start = tables.movement.slopes, tables.movement.middle + right
    mass = by_rate = by_shape = by_learning = by_decay = by_falloff = splat(0.0)
    for i in range(TILE):
        weights = _weights(tables, ground, step, tile, i, down, right)
        product = weights * load(memory.values, (tile, 0, TILE * i))
        store(weighted, (TILE * i,), product)
        mass += product
        by_learning += weights * load(memory.values, (tile, 1, TILE * i))
        by_decay += weights * load(memory.values, (tile, 2, TILE * i))
        by_falloff += weights * load(memory.values, (tile, 3, TILE * i))
        by_rate += product * load(slopes, (0, abs(down + i), start))
        by_shape += product * load(slopes, (1, abs(down + i), start))
    _add(sums, 0, left * by_rate)
    _add(sums, 1, left * by_shape)
    _add(sums, first, left * by_learning)
    _add(sums, first + 1, left * by_decay + left_slope * mass)
    _add(sums, first + 2, left * by_falloff)
    for term in range(ground.terms.shape[1]):
        by_term = splat(0.0)
        for i in range(TILE):
            by_term += load(weighted, (TILE * i,)) * load(ground.terms, (tile, term, TILE * i))
        _add(sums, TERMS + term, left * by_term)
    return mass


@part
def peak_weight(tables: Tables, ground: Ground, nearby: Nearby, count: int) -> float:
    """The largest log weight in the listed tiles."""
    peak = splat(-np.inf)
    for index in range(count):
        tile, down, right = place_of(nearby, index)
        for i in range(TILE):
            logs = load(tables.movement.logs, (abs(down + i), tables.movement.middle + right))
            peak = larger(logs + load(ground.scores, (tile, TILE * i)), peak)
    return largest(peak)


@part
def own_tile(
    tables: Tables, ground: Ground, memories: tuple[Memory, Memory], step: Step, tile: int
) -> tuple[float, float]:
    """The sums of k Q and of k Q M over the animal's own tile: lower bounds for the whole."""
    plain = known = splat(0.0)
    for i in range(TILE):
        weights = _weights(tables, ground, step, tile, i, -(step.row % TILE), -(step.col % TILE))
        memory = load(memories[0].values, (tile, 0, TILE * i))
        if memories[1].stamps[tile] != UNKNOWN:
            memory -= load(memories[1].values, (tile, 0, TILE * i))
        plain += weights * load(ground.quality, (tile, TILE * i))
        known += weights * memory
    return total(plain), total(known)


@part
def weigh(
    tables: Tables,
    ground: Ground,
    memory: Memory,
    rule: Rule,
    first: int,
    step: Step,
    count: int,
    scratch: Scratch,
) -> float:
    """One memory's signed mass in the listed tiles."""
    mass, sign = splat(0.0), 1.0 if first == REFERENCE else -1.0
    for index in range(count):
        place = tile, down, right = place_of(scratch.nearby, index)
        left, left_slope = fade(memory, rule, tile, step.time)
        if len(scratch.sums):
            factors = sign * left, sign * left_slope
            sums = _tile_slopes(tables, ground, memory, step, place, factors, first, scratch)
        elif np.isnan(step.peak):  # said here, so that the compiler drops the other case
            sums = _tile_sum(tables, ground, memory, Step(0, 0, 0, np.nan), tile, down, right)
        else:
            sums = _tile_sum(tables, ground, memory, step, tile, down, right)
        mass += left * sums
    return sign * total(mass)
