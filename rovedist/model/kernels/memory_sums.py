"""The part of a step's normaliser that follows the animal: the sum of k Q M over what it remembers.

The fixes are known beforehand, so a batch of consecutive times is taken tile by tile. A tile of
one memory stays in the processor's registers while it learns from each fix near it, and is added to
each step that it can matter to. Sums are in units of the step's sum of habitat.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rovedist.model.grid import BLOCK, Floats, Ints
from rovedist.model.kernels.batch import (
    BASELINE,
    BY_TERMS,
    COL,
    GROUP,
    MEMBERS,
    NO_LANES,
    NOWHERE,
    ONE,
    ORIGIN,
    ROW,
    STEP,
    UNIT,
    Batch,
    Steps,
    add_gradient,
    add_sum,
    add_tile_gradients,
    blocks_in_reach,
    bounding_box,
    enter_block,
    fill_batch,
    lane_set,
    leave_out,
    log_kernel_bounds,
    score_tile,
    squared_gaps,
    take_gradients,
    tile_weights,
    within,
)
from rovedist.model.kernels.habitat import Landscape, look_up
from rovedist.model.kernels.inputs import ErrorBudget
from rovedist.model.kernels.jit import inline_kernel, kernel
from rovedist.model.kernels.memory import (
    ACROSS,
    DECAY,
    FALLOFF,
    LEARNING,
    LIFETIME,
    LOG_EMPHASIS,
    LOG_KEPT,
    NEVER,
    RADIUS,
    RELIEF,
    SATURATION,
    SIGN,
    TILE_GAIN,
    TILES,
    LearningRules,
    Memory,
    learnt,
    save_tile,
    tile_at,
)
from rovedist.model.kernels.movement import Movements
from rovedist.model.kernels.radial import radial_tile
from rovedist.model.kernels.vector import (
    LANES,
    TILE,
    Lanes,
    Vector,
    aligned,
    column_numbers,
    convert,
    double_line,
    double_tile,
    exp_above,
    first_lane,
    lanes_above,
    largest,
    load,
    load_flat_tile,
    load_tile,
    maximum,
    row_numbers,
    single_tile,
    sqrt,
    store,
    total,
    where,
)

QUADRANT = TILE * TILE
"""The side, in cells, of 8 by 8 tiles whose masses are looked through together."""
FORGOTTEN = -100.0
"""The log of a tile's mass that is nothing beside the least baseline."""
REPELLING_WEIGHT = 10.0
"""A memory that repels is a small part of the sum, so its derivatives may leave out less."""
OWN_CELL = 0.01
"""About the least share of the sum of habitat that lies in the animal's own cell."""
OMITTED, UNDIFFERENTIATED, CEILING = range(2, 5)
"""The rows of `Room.singles`, after the ROW and COL that each step ends in: what is left of the
allowances for the sum and for its derivatives, and the bound on the score in the block."""


class MemorySums(NamedTuple):
    """By step: the sum of k Q M over that of k Q, and M in the cell that the step ends in.

    Each has its derivatives, in the columns of a batch.
    """

    sums: Floats
    sum_gradients: Floats
    chosen: Floats
    chosen_gradients: Floats


class Room(NamedTuple):
    """Room for one batch's way through memory. `tiles` lists those that come next, each with its
    memory, row and column. `values` holds one tile."""

    singles: NDArray[np.float32]
    tiles: Ints
    values: Floats

    @classmethod
    def empty(cls, memories: int) -> "Room":
        return cls(
            aligned((5, LANES), np.float32),
            np.empty(((LANES + 1) * memories + LANES, 3), np.int64),
            aligned((LANES,)),
        )


@inline_kernel
def _learn_gradients(
    rules: LearningRules,
    which: int,
    offset: tuple[int, int],
    values: Vector,
    gradients: NDArray[np.float32],
    age: int,
) -> None:
    """Update a tile's derivatives as `learnt` does its values, which are of `age` ago."""
    own = rules.rates[which]
    learning, spared, saturation = own[LEARNING], own[DECAY] - own[SATURATION], own[SATURATION]
    kept, kept_by_decay = rules.fades[which, age], -age * rules.fades[which, max(age - 1, 0)]
    near = radial_tile(rules.gradients, 2 * which, offset[0], offset[1], values)
    near_by_falloff = radial_tile(rules.gradients, 2 * which + 1, offset[0], offset[1], values)
    old, keep = kept * values, (1.0 - own[DECAY]) + near * spared
    by_learning = load(gradients, (0, 0), values) * (kept * keep)
    store(gradients, (0, 0), by_learning + near * (learning - saturation * old))
    by_decay = kept * load(gradients, (1, 0), values) + kept_by_decay * values
    store(gradients, (1, 0), by_decay * keep - (1.0 - near) * old)
    by_falloff = load(gradients, (2, 0), values) * (kept * keep)
    store(gradients, (2, 0), by_falloff + near_by_falloff * (learning + spared * old))


@inline_kernel
def _add_run(
    batch: Batch,
    movements: Movements,
    corner: tuple[int, int],
    lanes: Lanes,
    values: Vector,
    sign: float,
    fades: Floats,
    timing: tuple[int, int],
) -> None:
    """Add a tile that only fades meanwhile to steps whose weights are just k times its Q.

    Most of the sum is made here. `timing` has its age in lane 0, and the number of states less 1.
    """
    integers, (age, shift), units = batch.integers, timing, batch.numbers[UNIT]
    origins, (top, left) = integers[ORIGIN], corner
    offset = top * movements.weights.shape[2] + left
    while lanes:
        group = integers[GROUP, first_lane(lanes)]
        own = lanes & np.uint64(batch.groups[MEMBERS, group])
        weighted, lanes = values * load(batch.quality, (group, 0, 0), values), lanes & ~own
        while own:
            lane, own = first_lane(own), own & (own - ONE)
            weights = load_flat_tile(movements.weights, origins[lane] + offset, values)
            factor = sign * units[lane] * fades[np.uint64(age + (lane >> shift))]
            add_sum(batch.sums, lane, factor, weights * weighted)


@inline_kernel
def _follow_tile(
    batch: Batch,
    room: Room,
    memory: Memory,
    rules: LearningRules,
    movements: Movements,
    tile_place: tuple[int, int, int, int],
    lanes: tuple[Lanes, Lanes, Lanes, Lanes, Lanes],
    timing: tuple[int, int, bool],
    out: MemorySums,
) -> None:
    """Take one tile of one memory through the batch's times.

    `tile_place` is the tile, its memory, row and column. `lanes` are those in which it learns, a
    step ends in it, it is summed, its derivatives are too, and single precision serves. `timing`
    has the batch's first time, the number of states less 1, and whether the model has turning.
    """
    (tile, which, top, left), (learns, ends, summed, differentiated, single) = tile_place, lanes
    (start, shift, turning), own, zero = timing, rules.rates[which], single_tile()
    decay, relief, sign, fades = own[DECAY], own[RELIEF], own[SIGN], rules.fades[which]
    with_gradients = batch.gradients.shape[1] > 0
    column = BY_TERMS + batch.terms.shape[1] + 3 * which
    values, gradients, stamp = double_tile(), memory.gradients[tile], start - 1
    if memory.times[tile] != NEVER:
        values, stamp = load(memory.values, (tile, 0), values), memory.times[tile]
    else:
        for trait in range(len(gradients)):
            store(gradients, (trait, 0), zero)
    pending = learns | ends | summed
    plain = summed & single & ~(learns | ends | differentiated)
    if turning or batch.quality.shape[1] > 1:
        plain = NO_LANES
    while pending:
        others = pending & ~plain
        run = pending & (others - ONE) & ~others  # those before the first of the others
        if run:
            ages = start - stamp, shift
            if ages[0] + (first_lane(run) >> shift) > rules.repelling_lifetime:  # nothing cancels
                _add_run(
                    batch, movements, (top, left), run, convert(values, zero), sign, fades, ages
                )
            else:
                _add_run(batch, movements, (top, left), run, values, sign, fades, ages)
        pending &= ~run
        if not pending:
            break
        lane, pending = first_lane(pending), pending & (pending - ONE)
        time, this = start + (lane >> shift), lane_set(lane)
        down, across = top - batch.integers[ROW, lane], left - batch.integers[COL, lane]
        if learns & this:
            age = time - 1 - stamp
            if with_gradients:
                before = convert(values, zero)
                _learn_gradients(rules, which, (down, across), before, gradients, age)
            gains = radial_tile(rules.gains, which, down, across, values)
            values, stamp = learnt(values, fades[np.uint64(age)], gains, decay, relief), time
        age = time - stamp
        kept = sign * fades[np.uint64(age)]
        if ends & this:
            step = batch.integers[STEP, lane]
            cell = (int(room.singles[ROW, lane]) - top) * TILE
            cell += int(room.singles[COL, lane]) - left
            store(room.values, (0,), values)
            out.chosen[step] += kept * room.values[cell]
            if with_gradients:
                for trait in range(3):
                    out.chosen_gradients[step, column + trait] = kept * gradients[trait, cell]
                kept_by_decay = -sign * age * fades[max(age - 1, 0)]
                out.chosen_gradients[step, column + 1] += kept_by_decay * room.values[cell]
        if summed & this:
            weights, unit = tile_weights(batch, movements, lane, down, across, single)
            add_sum(batch.sums, lane, unit * kept, convert(weights, values) * values)
            if differentiated & this:
                weights *= unit
                faded, whole = kept * weights, weights * convert(values, zero)
                kept_by_decay = -sign * age * fades[max(age - 1, 0)]
                by_decay = faded * load(gradients, (1, 0), zero) + kept_by_decay * whole
                add_gradient(batch.gradients, lane, column, faded * load(gradients, (0, 0), zero))
                add_gradient(batch.gradients, lane, column + 1, by_decay)
                add_gradient(
                    batch.gradients, lane, column + 2, faded * load(gradients, (2, 0), zero)
                )
                add_tile_gradients(batch, movements, lane, down, across, turning, kept * whole)
    if learns:
        save_tile(memory, tile, values, stamp, own[LOG_KEPT])


@inline_kernel
def _list_visited(batch: Batch, room: Room, memories: int) -> int:
    """List each memory's tiles that hold a fix or a step's end, and return their number."""
    count, starts, ends = 0, batch.singles, room.singles
    fixes = ~lanes_above(load(starts, (ROW, 0), single_tile()), NOWHERE / 2)
    others = ~lanes_above(load(ends, (ROW, 0), single_tile()), NOWHERE / 2)
    while fixes | others:
        cells, lane = (starts, first_lane(fixes)) if fixes else (ends, first_lane(others))
        top, left = int(cells[ROW, lane]) // TILE * TILE, int(cells[COL, lane]) // TILE * TILE
        fixes &= lanes_above(squared_gaps(starts, top, left, TILE), 0.0)
        others &= lanes_above(squared_gaps(ends, top, left, TILE), 0.0)
        for which in range(memories):
            room.tiles[count, 0], room.tiles[count, 1], room.tiles[count, 2] = which, top, left
            count += 1
    return count


@inline_kernel
def _list_quadrant(
    batch: Batch,
    room: Room,
    memory: Memory,
    rules: LearningRules,
    quadrant: tuple[int, int, int],
    around: tuple[int, int, int, int],
    so_far: tuple[int, int],
    lanes: Lanes,
) -> int:
    """List the tiles that may learn, or matter to these lanes, and return the end of the list.

    `quadrant` is a memory, a row and a column, and `around` the bounding box of the fixes.
    `so_far` has the first time, and the number of visited tiles, which head the list.
    """
    (which, top, left), (start, count), zero = quadrant, so_far, single_tile()
    rows, cols = top + TILE * row_numbers(zero), left + TILE * column_numbers(zero)
    rows = maximum(maximum(rows - around[1], (around[0] - TILE + 1) - rows), 0.0)
    cols = maximum(maximum(cols - around[3], (around[2] - TILE + 1) - cols), 0.0)
    wanted = within(rows * rows + cols * cols, rules.rates[which, RADIUS])

    index = tile_at(memory, which, top, left) // TILES, top % BLOCK // TILE, left % BLOCK // TILE
    log_masses = load_tile(memory.log_masses, index, double_tile())
    log_masses += start * rules.rates[which, LOG_KEPT] + rules.rates[which, LOG_EMPHASIS]
    if lanes and lanes_above(log_masses, FORGOTTEN):
        log_bounds = log_kernel_bounds(
            batch.singles, squared_gaps(batch.singles, top, left, QUADRANT)
        )
        most = where(lanes, exp_above(log_bounds + load(room.singles, (CEILING, 0), zero)), zero)
        allowed = load(room.singles, (OMITTED, 0), zero)
        least = 1 / (4 * LANES * largest(most / allowed))
        wanted |= lanes_above(log_masses, math.log(least) if least > 1e-20 else FORGOTTEN)
        omitted = total(where(wanted, zero, exp_above(convert(log_masses, zero))))
        store(room.singles, (OMITTED, 0), allowed - most * omitted)
    for entry in range(which, count if wanted else 0, memory.memories):
        down, across = (room.tiles[entry, 1] - top) // TILE, (room.tiles[entry, 2] - left) // TILE
        if 0 <= down < TILE and 0 <= across < TILE:
            wanted &= ~lane_set(down * TILE + across)
    while wanted:
        tile, wanted = first_lane(wanted), wanted & (wanted - ONE)
        room.tiles[count, 0], room.tiles[count, 1] = which, top + tile // TILE * TILE
        room.tiles[count, 2], count = left + tile % TILE * TILE, count + 1
    return count


@inline_kernel
def _set_allowances(
    batch: Batch, room: Room, rules: LearningRules, budget: ErrorBudget, lanes: Lanes
) -> None:
    """From each step's baseline, and from its sum so far, which the whole is at least."""
    store(room.singles, (OMITTED, 0), single_tile() + 1.0)
    while lanes:
        lane, lanes = first_lane(lanes), lanes & (lanes - ONE)
        baseline = batch.numbers[BASELINE, lane]
        known = max(total(load(batch.sums, (lane, 0), double_line())), 0.0)
        allowed = budget.memory_omitted * (baseline / 10 + known)
        if batch.gradients.shape[1]:
            faint = OWN_CELL * min(rules.rates[0, LEARNING], baseline)
            room.singles[UNDIFFERENTIATED, lane] = budget.gradient * (faint + known)
            allowed = min(allowed, budget.gradient * (faint + known))
        room.singles[OMITTED, lane] = max(allowed, 1e-30)


@inline_kernel
def _after(lanes: Lanes, count: int) -> np.uint64:
    """The lanes that are fewer than `count` after any of these, and perhaps as many more."""
    covered = 1
    while covered < min(count, LANES):
        lanes, covered = lanes | lanes << np.uint64(covered), 2 * covered
    return lanes


@kernel
def sum_memory(
    batch: Batch,
    room: Room,
    steps: Steps,
    land: Landscape,
    movements: Movements,
    memory: Memory,
    rules: LearningRules,
    budget: ErrorBudget,
    turning: bool,
    levels: Floats,
    span: tuple[int, int],
    out: MemorySums,
) -> None:
    """Learn along a span of times, and add to the zeros in `out` for the steps to be scored.

    `levels` are the logs of their sums of habitat. The tiles that the animal visits come first,
    since their sum tells how much of the rest can be left out.
    """
    states, zero, reach = steps.kernels.shape[1], single_tile(), movements.reach
    first_states = np.uint64(0x5555555555555555) if states > 1 else ~NO_LANES
    elapsed = (TILE * row_numbers(zero) + column_numbers(zero) - (states - 1)) / states
    farthest, rounding, bounds = reach, budget.rounding, room.singles[CEILING]
    for which in range(memory.memories):
        farthest = max(farthest, rules.rates[which, RADIUS])
    for start in range(span[0], span[1], LANES // states):
        count = min(LANES, (span[1] - start) * states)
        for lane in range(LANES):
            batch.integers[STEP, lane], time = start * states + lane, start + (lane >> states - 1)
            for axis in range(2):
                ends = lane < count and steps.strata[time] >= 0
                room.singles[axis, lane] = steps.track[axis, time + 1] if ends else NOWHERE
        scored = fill_batch(batch, steps, movements, levels, count)
        fixes = ~lanes_above(load(batch.singles, (ROW, 0), zero), NOWHERE / 2)
        if not fixes:
            continue
        around, timing = bounding_box(batch, fixes), (start, states - 1, turning)
        first_i, first_j, height, width = blocks_in_reach(around, farthest)
        per_block, in_hand = 4 * memory.memories, (first_i - 1, 0)
        stage, visited, stages, single = -1, 0, height * width * per_block, NO_LANES
        while stage < stages:
            if stage <= 0:
                _set_allowances(batch, room, rules, budget, scored)
            if stage < 0:
                listed = visited = _list_visited(batch, room, memory.memories)
            else:
                block, part = divmod(stage, per_block)
                i, j = first_i + block // width, first_j + block % width
                if look_up(memory.pages, i - memory.top, j - memory.left) < 0:
                    stage += per_block
                    continue
                top = i * BLOCK + part // 2 % 2 * QUADRANT
                left = j * BLOCK + part % 2 * QUADRANT
                squares = squared_gaps(batch.singles, i * BLOCK, j * BLOCK, BLOCK)
                lanes = scored & within(squares, reach)
                if lanes and (i, j) != in_hand:
                    in_hand = i, j
                    single = enter_block(batch, steps, land, (top, left), scored, rounding, bounds)
                quadrant, so_far = (part // 4, top, left), (start, visited)
                listed = _list_quadrant(batch, room, memory, rules, quadrant, around, so_far, lanes)
            for index in range(0 if stage < 0 else visited, listed):
                which, top, left = room.tiles[index, 0], room.tiles[index, 1], room.tiles[index, 2]
                tile, own = tile_at(memory, which, top, left), rules.rates[which]
                if tile < 0:
                    continue
                squares = squared_gaps(batch.singles, top, left, TILE)
                ends = NO_LANES
                if stage < 0:
                    ends = within(squared_gaps(room.singles, top, left, TILE), 0.0)
                if (top // BLOCK, left // BLOCK) != in_hand:
                    in_hand = top // BLOCK, left // BLOCK
                    single = enter_block(batch, steps, land, (top, left), scored, rounding, bounds)
                learns = first_states & within(squares, own[RADIUS])
                log_mass = memory.log_masses[tile // TILES, tile // ACROSS % ACROSS, tile % ACROSS]
                log_mass += start * own[LOG_KEPT]
                if not learns and log_mass < FORGOTTEN:
                    continue
                summed = scored & within(squares, reach)
                log_masses = log_mass + own[LOG_KEPT] * elapsed
                if learns:  # after that it may hold more, until it has faded again
                    nearness = total(where(learns, exp_above(-own[FALLOFF] * sqrt(squares)), zero))
                    log_mass = math.log(math.exp(log_mass) + own[TILE_GAIN] * nearness)
                    ages = int(own[LIFETIME]) // 2 + 1
                    later = zero + (log_mass + ages * own[LOG_KEPT])
                    log_masses = where(_after(learns, LANES), later, log_masses)
                    log_masses = where(_after(learns, ages * states), zero + log_mass, log_masses)
                log_bounds = log_kernel_bounds(batch.singles, squares) + log_masses
                log_bounds += own[LOG_EMPHASIS]
                most, differentiated = log_bounds + load(bounds, (0,), zero), NO_LANES
                summed = leave_out(room.singles, OMITTED, most, summed)
                if summed:
                    most = log_bounds + score_tile(batch, steps, land, top, left, summed, single)
                    summed = leave_out(room.singles, OMITTED, most, summed)
                    if batch.gradients.shape[1]:
                        most += math.log(REPELLING_WEIGHT) * (own[SIGN] < 0)
                        differentiated = leave_out(room.singles, UNDIFFERENTIATED, most, summed)
                if learns | ends | summed:
                    sets = learns, ends, summed, differentiated, single
                    place = tile, which, top, left
                    _follow_tile(batch, room, memory, rules, movements, place, sets, timing, out)
            stage += 1
        while scored:
            lane, scored = first_lane(scored), scored & (scored - ONE)
            step = batch.integers[STEP, lane]
            out.sums[step] = total(load(batch.sums, (lane, 0), double_line()))
            take_gradients(batch.gradients, lane, out.sum_gradients[step])
