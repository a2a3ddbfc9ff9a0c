"""Sums of movement kernel times habitat times memory, tile by tile, and their derivatives."""

from typing import NamedTuple

import numpy as np

from rovedist.model.grid import Floats
from rovedist.model.kernels.inputs import REFERENCE, TERMS, KernelInputs
from rovedist.model.kernels.jit import part
from rovedist.model.kernels.memory import TILE, UNKNOWN, LearningRule, Memory, TileHabitat, fade
from rovedist.model.kernels.tile_search import TileList, place_of
from rovedist.model.kernels.vector import Vector, exp, larger, largest, load, splat, store, total


class Step(NamedTuple):
    """`peak` is NaN if the scaled inputs serve, or else the log weight to scale by afresh."""

    row: int
    col: int
    time: int
    peak: float


class Scratch(NamedTuple):
    """Running sums for the derivatives, lane by lane, and one tile of weighted memory."""

    sums: Floats
    weighted: Floats
    listed: TileList


@part
def _weights(
    inputs: KernelInputs,
    tile_habitat: TileHabitat,
    step: Step,
    tile: int,
    i: int,
    down: int,
    right: int,
) -> Vector:
    """What turns row i of a tile's values into weights; the tile starts `down` and `right`."""
    at = (abs(down + i), inputs.movement.middle + right)
    if np.isnan(step.peak):
        return load(inputs.movement.weights, at)
    logs = load(inputs.movement.logs, at) + load(tile_habitat.scores, (tile, TILE * i))
    return exp(logs - step.peak) / load(tile_habitat.quality, (tile, TILE * i))


@part
def _add(sums: Floats, index: int, value: Vector) -> None:
    store(sums, (index, 0), load(sums, (index, 0)) + value)


@part
def _tile_sum(
    inputs: KernelInputs,
    tile_habitat: TileHabitat,
    memory: Memory,
    step: Step,
    tile: int,
    down: int,
    right: int,
) -> Vector:
    """k times Q times the stored memory, summed down each column of a tile."""
    even = odd = splat(0.0)
    for i in range(0, TILE, 2):
        weights = _weights(inputs, tile_habitat, step, tile, i, down, right)
        even += weights * load(memory.values, (tile, 0, TILE * i))
        weights = _weights(inputs, tile_habitat, step, tile, i + 1, down, right)
        odd += weights * load(memory.values, (tile, 0, TILE * (i + 1)))
    return even + odd


@part
def _tile_gradient(
    inputs: KernelInputs,
    tile_habitat: TileHabitat,
    memory: Memory,
    step: Step,
    place: tuple[int, int, int],
    factors: tuple[float, float],
    first: int,
    scratch: Scratch,
) -> Vector:
    """As `_tile_sum`, and adds the derivatives. The memory's own start at index `first`."""
    (tile, down, right), (left, left_derivative), (sums, weighted, _) = place, factors, scratch
    gradient, start = inputs.movement.gradient, inputs.movement.middle + right
    mass = by_rate = by_shape = by_learning = by_decay = by_falloff = splat(0.0)
    for i in range(TILE):
        weights = _weights(inputs, tile_habitat, step, tile, i, down, right)
        product = weights * load(memory.values, (tile, 0, TILE * i))
        store(weighted, (TILE * i,), product)
        mass += product
        by_learning += weights * load(memory.values, (tile, 1, TILE * i))
        by_decay += weights * load(memory.values, (tile, 2, TILE * i))
        by_falloff += weights * load(memory.values, (tile, 3, TILE * i))
        by_rate += product * load(gradient, (0, abs(down + i), start))
        by_shape += product * load(gradient, (1, abs(down + i), start))
    _add(sums, 0, left * by_rate)
    _add(sums, 1, left * by_shape)
    _add(sums, first, left * by_learning)
    _add(sums, first + 1, left * by_decay + left_derivative * mass)
    _add(sums, first + 2, left * by_falloff)
    for term in range(tile_habitat.terms.shape[1]):
        by_term = splat(0.0)
        for i in range(TILE):
            by_term += load(weighted, (TILE * i,)) * load(
                tile_habitat.terms, (tile, term, TILE * i)
            )
        _add(sums, TERMS + term, left * by_term)
    return mass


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
    inputs: KernelInputs,
    tile_habitat: TileHabitat,
    memories: tuple[Memory, Memory],
    step: Step,
    tile: int,
) -> tuple[float, float]:
    """The sums of k Q and of k Q M over the animal's own tile: lower bounds for the whole."""
    plain = known = splat(0.0)
    for i in range(TILE):
        weights = _weights(
            inputs, tile_habitat, step, tile, i, -(step.row % TILE), -(step.col % TILE)
        )
        memory = load(memories[0].values, (tile, 0, TILE * i))
        if memories[1].stamps[tile] != UNKNOWN:
            memory -= load(memories[1].values, (tile, 0, TILE * i))
        plain += weights * load(tile_habitat.quality, (tile, TILE * i))
        known += weights * memory
    return total(plain), total(known)


@part
def sum_tiles(
    inputs: KernelInputs,
    tile_habitat: TileHabitat,
    memory: Memory,
    rule: LearningRule,
    first: int,
    step: Step,
    count: int,
    scratch: Scratch,
) -> float:
    """One memory's signed mass in the listed tiles."""
    mass, sign = splat(0.0), 1.0 if first == REFERENCE else -1.0
    for index in range(count):
        place = tile, down, right = place_of(scratch.listed, index)
        left, left_derivative = fade(memory, rule, tile, step.time)
        if len(scratch.sums):
            factors = sign * left, sign * left_derivative
            sums = _tile_gradient(
                inputs, tile_habitat, memory, step, place, factors, first, scratch
            )
        elif np.isnan(step.peak):  # said here, so that the compiler drops the other case
            sums = _tile_sum(inputs, tile_habitat, memory, Step(0, 0, 0, np.nan), tile, down, right)
        else:
            sums = _tile_sum(inputs, tile_habitat, memory, step, tile, down, right)
        mass += left * sums
    return sign * total(mass)
