"""An animal's walk through the blocks that are ready for it."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rovedist.model.grid import BLOCK, MISSING, Floats, Ints
from rovedist.model.kernels.cache import TileCache, find_run, make_room
from rovedist.model.kernels.habitat import Landscape, place_of, score_block, score_range
from rovedist.model.kernels.jit import inline_kernel, kernel
from rovedist.model.kernels.memory import ACROSS, SIGN, TILES, learn, tile_at
from rovedist.model.kernels.memory_sums import QUADRANT
from rovedist.model.kernels.movement import PERSISTENCE
from rovedist.model.kernels.sampler import COL, MEMORY, ROW, SHEET, Envelope, Situation, World, draw
from rovedist.model.kernels.vector import (
    LANES,
    TILE,
    aligned,
    double_tile,
    exp_above,
    largest,
    load,
    single_tile,
    store,
)


class Itinerary(NamedTuple):
    """Cells before `known` are given and the rest are drawn; `track` has rows, then columns.

    `options[time]` takes further draws that the animal does not follow. Fixes before
    `learn_from` are in its memory already. `states[time, draw]` is the state of each draw.
    """

    track: Ints
    known: int
    learn_from: int
    options: Ints
    states: Ints


class Ceilings(NamedTuple):
    """Bounds on the score, which is a `common` part and parts that are `changing`.

    The first has the coefficients that are the same at all times, and the others are (stratum,
    part, term). `bests` keeps each block's best common score, and by quadrant that of its tiles
    less that. `ranges` has the lowest and highest of each changing part in reach of the animal's
    block, or NaN. `scores` is room for a block.
    """

    common: Floats
    changing: Floats
    bests: TileCache
    ranges: Floats
    scores: Floats

    @classmethod
    def of(cls, common: Floats, changing: Floats) -> "Ceilings":
        bests, ranges = TileCache.empty(2**14, 2**15), np.empty((*changing.shape[:2], 2))
        return cls(common, changing, bests, ranges, aligned((ACROSS, ACROSS, LANES)))


def blocks_across(reach: float) -> int:
    """The side of the square of blocks that steps from its middle one can reach."""
    return 2 * -(-int(reach) // BLOCK) + 1


def empty_envelope(reach: float, memories: int) -> Envelope:
    """For steps of up to `reach` cells."""
    count = 4 * blocks_across(reach) ** 2 * max(memories, 1)
    bests, weights = aligned((2, count, LANES), np.float32)
    quadrants = np.empty((count, 4), np.int64)
    return Envelope(quadrants, bests, weights, np.empty(count), aligned((LANES,)))


@kernel
def _tile_bests(land: Landscape, ceilings: Ceilings, i: int, j: int) -> int:
    """The start of a block's run among the `bests`."""
    cache = ceilings.bests
    make_room(cache, 4)
    start, is_new = find_run(cache, (0, i, j), 4, 4)
    if is_new:
        best = max(
            score_block(land, ceilings.common, i * BLOCK, j * BLOCK, ceilings.scores), -1e300
        )
        cache.logs[start] = best
        for tile in range(TILES):
            row, col = divmod(tile, ACROSS)
            own = largest(load(ceilings.scores, (row, col, 0), double_tile())) - best
            cache.tiles[start + row // TILE * 2 + col // TILE, row % TILE * TILE + col % TILE] = own
    return start


@inline_kernel
def _survey(
    world: World, ceilings: Ceilings, envelope: Envelope, block: tuple[int, int]
) -> tuple[float, int]:
    """List the quadrants in reach of a block. Returns the best common score, and their number."""
    ring, memory, ceiling, count = -(-int(world.movements.reach) // BLOCK), world.memory, -np.inf, 0
    for listing in range(2):
        for near in range((2 * ring + 1) ** 2):
            i, j = block[0] - ring + near // (2 * ring + 1), block[1] - ring + near % (2 * ring + 1)
            if place_of(world.land, 0, i * BLOCK, j * BLOCK)[0] < 0:
                continue
            if listing and tile_at(memory, 0, i * BLOCK, j * BLOCK) < 0:
                continue
            start = _tile_bests(world.land, ceilings, i, j)
            ceiling = max(ceiling, ceilings.bests.logs[start])
            for entry in range(4 * memory.memories * listing):
                which, quadrant = divmod(entry, 4)
                if world.rules.rates[which, SIGN] > 0:
                    own = envelope.quadrants[count]
                    own[ROW] = i * BLOCK + quadrant // 2 * QUADRANT
                    own[COL] = j * BLOCK + quadrant % 2 * QUADRANT
                    own[MEMORY] = which
                    own[SHEET] = tile_at(memory, which, own[ROW], own[COL]) // TILES
                    logs = load(ceilings.bests.tiles, (start + quadrant, 0), single_tile())
                    store(
                        envelope.bests,
                        (count, 0),
                        exp_above(logs + (ceilings.bests.logs[start] - ceiling)),
                    )
                    count += 1
    for stratum in range(len(ceilings.ranges)):
        ceilings.ranges[stratum, 0, 0] = np.nan
    return ceiling, count


@inline_kernel
def _changing_ceiling(world: World, ceilings: Ceilings, block: tuple[int, int], time: int) -> float:
    """The most that the changing parts add to the score in reach of the block surveyed."""
    ring, stratum, most = -(-int(world.movements.reach) // BLOCK), world.steps.strata[time], 0.0
    ranges, parts = ceilings.ranges[stratum], ceilings.changing[stratum]
    is_new = np.isnan(ranges[0, 0])
    for part in range(len(ranges)):
        if is_new:
            lowest, highest = np.inf, -np.inf
            for i in range(block[0] - ring, block[0] + ring + 1):
                for j in range(block[1] - ring, block[1] + ring + 1):
                    place = place_of(world.land, 0, i * BLOCK, j * BLOCK)
                    if place[0] >= 0:
                        low, high, _ = score_range(world.land, parts[part], place)
                        lowest, highest = min(lowest, low), max(highest, high)
            ranges[part, 0], ranges[part, 1] = lowest, highest
        factor = world.steps.covariates[time, part - 1] if part else 1.0
        most += max(factor * ranges[part, 0], factor * ranges[part, 1])
    return most


@inline_kernel
def _heading(track: Ints, time: int) -> tuple[float, float]:
    """The direction of the step that ends at a time, or else zeros."""
    if time == 0 or track[0, time - 1] == MISSING:
        return 0.0, 0.0
    down, across = track[0, time] - track[0, time - 1], track[1, time] - track[1, time - 1]
    length = max(math.sqrt(down * down + across * across), 1.0)
    return down / length, across / length


@kernel
def walk(
    world: World,
    ceilings: Ceilings,
    envelope: Envelope,
    ready: NDArray[np.bool_],
    plan: Itinerary,
    span: tuple[int, int],
    rng: np.random.Generator,
) -> int:
    """Return at the end of a span of times, or on entering a block that is not `ready`."""
    track, steps, maps, length = plan.track, world.steps, world.land.maps, plan.track.shape[1]
    surveyed, common, count = (MISSING, MISSING), 0.0, 0
    for time in range(span[0], span[1]):
        row, col = track[0, time], track[1, time]
        if row == MISSING:
            continue
        block = row // BLOCK, col // BLOCK
        if not ready[block[0] - maps.top, block[1] - maps.left]:
            return time
        if time >= plan.learn_from:
            learn(world.memory, world.rules, track, time, time + 1)
        follows, stratum = plan.known <= time + 1 < length, steps.strata[time]
        for option in range(1 if follows else plan.options.shape[1]):
            if block != surveyed:
                surveyed, (common, count) = block, _survey(world, ceilings, envelope, block)
            state = plan.states[time, option]
            table, baseline = steps.kernels[stratum, state], steps.baselines[stratum, state]
            ceiling = common + _changing_ceiling(world, ceilings, block, time)
            ceiling += abs(world.movements.formulas[table, PERSISTENCE])
            now = Situation(row, col, time, table, baseline, _heading(track, time), ceiling)
            cell = draw(world, now, envelope, count, rng)
            if follows:
                track[0, time + 1], track[1, time + 1] = cell
            else:
                plan.options[time, option, 0], plan.options[time, option, 1] = cell
    return span[1]
