"""An animal's memory maps, as kernels see them.

A map has one page for each block near the track, which is also its chunk in the store. A page is
cut into tiles of 8 by 8 cells. Only tiles near the fix are updated; the others fade by a factor
that is looked up when they are read.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rovedist.model.grid import BLOCK, ROUNDING, Floats
from rovedist.model.kernels.habitat import HabitatBlocks, look_up
from rovedist.model.kernels.jit import inline_kernel
from rovedist.model.kernels.movement import distances
from rovedist.model.kernels.radial import NO_RADIAL, Radial, radial
from rovedist.model.kernels.vector import LANES, peek
from rovedist.model.parameters import Parameters

TILE = LANES
CELLS = TILE * TILE
ACROSS = BLOCK // TILE
TILES = ACROSS * ACROSS
SEGMENT = 64
"""The times that the likelihood takes together, each of which is a bit of a word."""
LOWEST, HIGHEST = -250.0, 100.0
"""The scores, relative to the track's level, beyond which `TileHabitat.quality` is clipped."""
LEAST_LOG_NEARNESS = -57.0
"""The log of a nearness from which it counts as 0."""
SINGLE_FLOOR = 1e-18
"""Added to nearness, so that derivatives in single precision never fade into slow subnormals."""
UNKNOWN = -(2**30)
"""The stamp of a tile that has learnt nothing yet."""


class LearningRule(NamedTuple):
    """How one memory learns and fades; absent if `learning` is 0.

    Learning is left out of tiles beyond `radius` cells, and `falloff` is per cell. `gains`
    tabulates `a * learning`, and `single` has `a` and its derivative by log
    falloff. `fades[age]` is (1 - decay) ** age, but 0 once that no longer matters. `limits[age]`
    is at least as large, and also covers the derivative of a tile that has just faded to nothing.
    `saturation` is `learning`, or 0 if linear, and `relief` is `(decay - saturation) / learning`.
    """

    learning: float
    decay: float
    falloff: float
    saturation: float
    relief: float
    radius: float
    gains: Radial
    single: Radial
    fades: Floats
    limits: Floats


class TileHabitat(NamedTuple):
    """The habitat under the maps, filled in tile by tile as the animal comes near.

    `pages` is laid out like the habitat blocks' slots. `quality` is `exp(score - level[0])`,
    clipped so that it can always be divided by; `level[1]` is the highest score so far. `terms` is
    kept only for derivatives.
    """

    pages: NDArray[np.int32]
    level: Floats
    ready: NDArray[np.bool_]
    scores: Floats
    quality: Floats
    terms: NDArray[np.float32]


class Memory(NamedTuple):
    """One memory map. `values[tile]` was quality times memory at time `stamps[tile]`.

    `planes[tile]` are there for the likelihood's sums, in their precision: a copy of the values,
    and then any derivatives by log learning, decay and log falloff. `masses` are the values' sums.
    `loads[page]` are upper bounds for the masses at time `page_stamps[page]`, NaN for tiles that
    hold nothing yet; `counts[page]` tiles do, and `opened[0]` on all pages.
    """

    values: Floats
    planes: NDArray[Any]
    stamps: NDArray[np.int32]
    masses: Floats
    loads: Floats
    page_stamps: NDArray[np.int32]
    counts: NDArray[np.int32]
    opened: NDArray[np.int32]


def rule(
    parameters: Parameters,
    memory: str,
    limit: float,
    cell: float,
    length: int,
    tolerance: float,
    gradient: bool = False,
) -> LearningRule:
    """The rule for tracks of up to `length` intervals, with learning up to `limit` metres.

    The radius and the age of forgetting together lower no cell by over `tolerance` of its weight.
    Leaving out `a <= cut` errs by at most `cut * (learning + decay * m)` an interval, in cells
    that fade at the same time, so the errors add up over at most 1 / decay intervals. The
    second term is also a share of m, which is enough if no working memory is taken from that.
    """
    learning, decay, falloff = map(float, parameters.memory(memory))
    saturation = learning if parameters.learning == "saturating" else 0.0
    allowed = 0.9 * tolerance * parameters.baseline
    most = max(min(learning * length, 1.0 if saturation else math.inf), allowed)
    intervals = length / max(1, decay * length)
    spared = most  # so that working memory's radius is within reference memory's
    if not parameters.working_learning and decay < 1:
        spared = decay * min(most * intervals, parameters.baseline * length / (1 - decay))
    cut = allowed / max(learning * intervals + spared, allowed)
    radius = min(limit * ROUNDING, -math.log(cut) / falloff if falloff else math.inf) / cell

    size = int(radius) + TILE + 1
    metres = distances(limit, cell)[:size, :size]
    exponent = np.maximum(-min(falloff, 1e100) * metres, LEAST_LOG_NEARNESS)
    nearness = np.where(
        (metres <= limit * ROUNDING) & (exponent > LEAST_LOG_NEARNESS), np.exp(exponent), 0.0
    )
    gains, floored = radial([learning * nearness], float), nearness + SINGLE_FLOOR
    single = radial([floored, floored * exponent]) if gradient else NO_RADIAL

    lifetime = math.log(allowed / 9 / most) / math.log1p(-decay) if 0 < decay < 1 else 0.0
    lifetime = lifetime + 2 if decay else length  # one more, for the derivative
    fades, limits = np.zeros((2, length + 1))
    ages = np.arange(int(min(lifetime, length)) + 1.0)
    fades[: len(ages)], limits[: len(ages)] = (1 - decay) ** ages, max(1 - decay, 0.02) ** ages
    rates = learning, decay, min(falloff * cell, 1e30), saturation
    relief = (decay - saturation) / learning if learning else 0.0
    return LearningRule(*rates, relief, radius, gains, single, fades, limits)


@inline_kernel
def gap(offset: int) -> int:
    """Cells from a fix to the nearest row (or column) of a tile that starts `offset` from it."""
    return max(offset, 1 - TILE - offset, 0)


@inline_kernel
def tile_at(maps: HabitatBlocks, tile_habitat: TileHabitat, row: int, col: int) -> int:
    """The tile that holds a cell, or -1 if its block has no page."""
    page = look_up(tile_habitat.pages, row // BLOCK - maps.top, col // BLOCK - maps.left)
    return page * TILES + row % BLOCK // TILE * ACROSS + col % BLOCK // TILE if page >= 0 else -1


@inline_kernel
def cell_of(row: int, col: int) -> int:
    """A cell's place in its tile."""
    return row % TILE * TILE + col % TILE


@inline_kernel
def fade_over(rule: LearningRule, age: int) -> tuple[float, float]:
    """What is left of memory at this age, and its derivative by decay."""
    return peek(rule.fades, (age,)), -age * peek(rule.fades, (max(age - 1, 0),))


@inline_kernel
def fade(memory: Memory, rule: LearningRule, tile: int, time: int) -> tuple[float, float]:
    """`fade_over` the age at `time` of a tile's stored values."""
    return fade_over(rule, time - peek(memory.stamps, (tile,)))


@inline_kernel
def recall(
    tile_habitat: TileHabitat,
    memory: Memory,
    rule: LearningRule,
    tile: int,
    row: int,
    col: int,
    time: int,
) -> float:
    """The memory of one cell."""
    if tile < 0 or memory.stamps[tile] == UNKNOWN:
        return 0.0
    cell = cell_of(row, col)
    stored = peek(memory.values, (tile, cell)) / peek(tile_habitat.quality, (tile, cell))
    return fade(memory, rule, tile, time)[0] * stored
