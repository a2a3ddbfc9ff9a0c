"""Exact draws of the next cell, without visiting every cell in reach.

A step's weight `k Q (baseline + memory)` lies under an envelope that is easy to draw from:
`baseline * k * (the best Q in reach)`, plus, for each tile of each memory that attracts, a bound on
its sum of `k * memory` times its best Q. A draw from the envelope is accepted in proportion to the
true weight. After too many refusals the tiles are enumerated instead, which is just as exact.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rovedist.model.grid import MISSING, Floats, Ints
from rovedist.model.kernels.batch import ONE, Steps
from rovedist.model.kernels.habitat import Landscape, place_of
from rovedist.model.kernels.jit import inline_kernel
from rovedist.model.kernels.memory import LOG_KEPT, SIGN, LearningRules, Memory, recall, tile_at
from rovedist.model.kernels.memory_sums import FORGOTTEN
from rovedist.model.kernels.movement import (
    LOG_RATE,
    PERSISTENCE,
    SHAPE,
    Movements,
    kernel_values,
    turn_cosines,
)
from rovedist.model.kernels.radial import Radial, lower_half, radial_tile
from rovedist.model.kernels.step_ends import step_scores
from rovedist.model.kernels.vector import (
    LANES,
    TILE,
    Vector,
    convert,
    double_tile,
    exp,
    exp_above,
    first_lane,
    lanes_above,
    largest,
    load,
    load_tile,
    maximum,
    one_cell,
    single_tile,
    store,
    total,
    where,
)

NEGLIGIBLE = -70.0
"""Tiles whose log of k Q stays this far below the animal's own cell's are not enumerated."""
FIRST_TRIALS = 64
"""After these, a step gets as many more as would take the time of an enumeration."""
MEMORY, ROW, COL, SHEET = range(4)
"""The columns of `Envelope.quadrants`."""


class Offsets(NamedTuple):
    """The kernels in the forms that drawing needs.

    `running` has the running sum of the lower half of each one's table. `by_tile` bounds log k
    between tiles so many tiles apart, and is 0 for neighbours.
    """

    running: Floats
    by_tile: Radial

    @classmethod
    def of(cls, movements: Movements) -> "Offsets":
        halves = np.array([lower_half(it) for it in movements.weights], float)
        halves[:, 1:] *= 2
        size = int(movements.reach) // TILE + 5 * TILE
        gaps = (TILE * abs(np.arange(-size, size + 1)) - TILE + 1).clip(0)
        gaps, by_tile = np.hypot(gaps[:, None], gaps), []
        for formula in movements.formulas:
            shape, log_d = formula[SHAPE], np.log(gaps.clip(1))
            if shape > 2:  # k rises up to its mode
                mode = math.log(1 - 2 / shape) / shape - formula[LOG_RATE]
                log_d = log_d.clip(min(mode, math.log(movements.reach + 1)))
            by_tile.append(np.log(kernel_values(formula, log_d, False)[0]) * (gaps > 2))
        in_reach = np.where(gaps > movements.reach, -np.inf, by_tile).astype(np.float32)
        return cls(halves.reshape(len(halves), -1).cumsum(axis=1), in_reach)


class Envelope(NamedTuple):
    """Room for the quadrants, of 8 by 8 tiles, that are in reach of the animal's block.

    Each of `quadrants` has its memory, first row and column, and sheet. `bests` has each tile's
    best Q over the best in reach, `weights` its part of the envelope, and `running` the running sum
    of those by quadrant. `cells` is room for one tile.
    """

    quadrants: Ints
    bests: NDArray[np.float32]
    weights: NDArray[np.float32]
    running: Floats
    cells: Floats


class Situation(NamedTuple):
    """An animal in its cell at `time`, which moves by this `kernel` and `baseline`.

    `ceiling` is at least the best score in reach, with turning.
    """

    row: int
    col: int
    time: int
    kernel: int
    baseline: float
    heading: tuple[float, float]
    ceiling: float


class World(NamedTuple):
    """All that a draw looks up."""

    land: Landscape
    steps: Steps
    movements: Movements
    offsets: Offsets
    memory: Memory
    rules: LearningRules


@inline_kernel
def _first_above(running: Floats, count: int, value: float) -> int:
    low, high = 0, count - 1
    while low < high:
        middle = (low + high) >> 1
        low, high = (low, middle) if running[middle] > value else (middle + 1, high)
    return low


@inline_kernel
def _pick(weights: NDArray[np.floating], value: float) -> int:
    """The lane of a tile in which the running sum passes a value; -1 if rounding leaves none."""
    for lane in range(LANES):
        value -= weights[lane]
        if value < 0:
            return lane
    return -1


@inline_kernel
def _remembered(world: World, now: Situation, which: int, top: int, left: int) -> Vector:
    """k times one memory, in a tile."""
    down, across = top - now.row, left - now.col
    if max(down, across, -TILE + 1 - min(down, across)) > world.movements.reach:
        return double_tile()
    values = recall(
        world.memory, world.rules, which, tile_at(world.memory, which, top, left), now.time
    )
    return values * radial_tile(world.movements.weights, now.kernel, down, across, values)


@inline_kernel
def _log_preferences(world: World, now: Situation, row: int, col: int, template: Vector) -> Vector:
    """The score of a tile or a cell, with turning, less the ceiling."""
    if place_of(world.land, 0, row, col)[0] < 0:
        return template - np.inf
    logs = step_scores(world.land, world.steps, now.time, row, col, template) - now.ceiling
    persistence = world.movements.formulas[now.kernel, PERSISTENCE]
    if persistence:
        down, across = row - now.row, col - now.col
        logs += persistence * turn_cosines(
            world.movements.inverses, now.heading, down, across, logs
        )
    return logs


@inline_kernel
def _memories(world: World, now: Situation, top: int, left: int) -> tuple[Vector, Vector]:
    """In a tile, the sum of the memories that attract, and that less those that repel."""
    attracting = net = double_tile()
    for which in range(world.memory.memories):
        tile, sign = tile_at(world.memory, which, top, left), world.rules.rates[which, SIGN]
        values = recall(world.memory, world.rules, which, tile, now.time)
        attracting, net = attracting + max(sign, 0.0) * values, net + sign * values
    return attracting, maximum(net, 0.0)


@inline_kernel
def _fill_envelope(world: World, now: Situation, envelope: Envelope, count: int) -> float:
    """Weigh the tiles of so many quadrants, and return their sum."""
    whole, zero, quadrants = 0.0, single_tile(), envelope.quadrants
    for index in range(count):
        which, top, left = quadrants[index, MEMORY], quadrants[index, ROW], quadrants[index, COL]
        at = quadrants[index, SHEET], top // TILE % (2 * TILE), left // TILE % (2 * TILE)
        log_masses = load_tile(world.memory.log_masses, at, double_tile())
        faded = now.time * world.rules.rates[which, LOG_KEPT]
        if lanes_above(log_masses, FORGOTTEN - faded):
            down, across = top // TILE - now.row // TILE, left // TILE - now.col // TILE
            logs = radial_tile(world.offsets.by_tile, now.kernel, down, across, zero)
            bests = load(envelope.bests, (index, 0), zero)
            weights = exp_above(logs + convert(log_masses + faded, zero)) * bests
            store(envelope.weights, (index, 0), weights)
            near, nearest = lanes_above(logs, -1e-30), 0.0
            others = total(where(near, zero, weights))
            while near:  # where k varies too much for its bound to be of use
                lane, near = first_lane(near), near & (near - ONE)
                values = _remembered(
                    world, now, which, top + lane // TILE * TILE, left + lane % TILE * TILE
                )
                envelope.weights[index, lane] = total(values) * envelope.bests[index, lane]
                nearest += envelope.weights[index, lane]
            whole += others + nearest
        envelope.running[index] = whole
    return whole


@inline_kernel
def _propose(
    world: World,
    now: Situation,
    envelope: Envelope,
    count: int,
    choice: float,
    rng: np.random.Generator,
) -> tuple[int, int, float]:
    """The cell that a choice under the envelope leads to, and its chance of being kept over Q."""
    if choice < now.baseline or not count:
        running, width = world.offsets.running[now.kernel], world.movements.weights.shape[2]
        down, across = divmod(
            _first_above(running, len(running), rng.random() * running[-1]), width
        )
        return now.row + (down if rng.random() < 0.5 else -down), now.col + across - width // 2, 1.0
    choice -= now.baseline
    index = _first_above(envelope.running, count, choice)
    before = envelope.running[index - 1] if index else 0.0
    lane = _pick(envelope.weights[index], choice - before)
    if lane < 0 or envelope.running[index] == before:
        return MISSING, MISSING, 0.0
    top = envelope.quadrants[index, ROW] + lane // TILE * TILE
    left = envelope.quadrants[index, COL] + lane % TILE * TILE
    values = _remembered(world, now, envelope.quadrants[index, MEMORY], top, left)
    best = envelope.bests[index, lane]
    share = rng.random() * envelope.weights[index, lane] / best
    if share >= total(values):
        return MISSING, MISSING, 0.0
    store(envelope.cells, (0,), values)
    cell = _pick(envelope.cells, share)
    attracting, net = _memories(world, now, top, left)
    store(envelope.cells, (0,), net / attracting)
    return top + cell // TILE, left + cell % TILE, envelope.cells[cell] / best if cell >= 0 else 0.0


@inline_kernel
def _enumerate(
    world: World, now: Situation, least: float, cells: Floats, rng: np.random.Generator, dry: bool
) -> tuple[int, int]:
    """Go through the tiles whose log k may exceed `least`. Each takes over with its share of the
    weight so far. A `dry` run returns their number instead."""
    by_tile, reach = world.offsets.by_tile[now.kernel], int(world.movements.reach)
    chosen, peak, mass, count, middle = (now.row, now.col), -np.inf, 0.0, 0, len(by_tile) // 2
    for i in range((now.row - reach) // TILE, (now.row + reach) // TILE + 1):
        for j in range((now.col - reach) // TILE, (now.col + reach) // TILE + 1):
            if by_tile[middle + i - now.row // TILE, middle + j - now.col // TILE] <= least:
                continue
            count, top, left = count + 1, i * TILE, j * TILE
            if dry:
                continue
            logs = _log_preferences(world, now, top, left, double_tile())
            logs += radial_tile(
                world.movements.logs, now.kernel, top - now.row, left - now.col, logs
            )
            highest = largest(logs)
            if highest > peak:
                mass, peak = mass * math.exp(peak - highest), highest
            if highest > peak + NEGLIGIBLE:
                weights = exp(logs - peak) * (now.baseline + _memories(world, now, top, left)[1])
                mass += total(weights)
                share = rng.random() * mass
                if share < total(weights):
                    store(cells, (0,), weights)
                    cell = _pick(cells, share)
                    chosen = (top + cell // TILE, left + cell % TILE) if cell >= 0 else chosen
    return (count, 0) if dry else chosen


@inline_kernel
def draw(
    world: World, now: Situation, envelope: Envelope, count: int, rng: np.random.Generator
) -> tuple[int, int]:
    """The next cell, once the maps have learnt from this one, from so many quadrants."""
    whole = now.baseline + _fill_envelope(world, now, envelope, count)
    trials = FIRST_TRIALS
    least = 0.0
    for attempt in range(2):
        for _ in range(trials):
            row, col, chance = _propose(world, now, envelope, count, rng.random() * whole, rng)
            if chance:
                log = total(_log_preferences(world, now, row, col, one_cell()))
                if rng.random() < chance * math.exp(log):
                    return row, col
        if not attempt:
            own = _log_preferences(world, now, now.row, now.col, one_cell())
            own += radial_tile(world.movements.logs, now.kernel, 0, 0, own)
            least = total(own) + NEGLIGIBLE
        trials, col = _enumerate(world, now, least, envelope.cells, rng, attempt == 0)
    return trials, col
