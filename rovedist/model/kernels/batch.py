"""Up to 64 steps that go through the map together, tile by tile.

Each step has a lane. A tile is scored once for all of them, and one vector operation tells which of
them it can matter to. Both the sum of habitat and the sum of memory work this way.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rovedist.model.grid import BLOCK, MISSING, Floats, Ints
from rovedist.model.kernels.cache import Steady, make_room, steady_block, tile_in_block
from rovedist.model.kernels.habitat import (
    Landscape,
    Place,
    add_terms,
    place_of,
    score_range,
    score_values,
    term_values,
)
from rovedist.model.kernels.jit import inline_kernel, kernel
from rovedist.model.kernels.memory import TILES
from rovedist.model.kernels.movement import (
    LOG_RATE,
    LOG_SCALE,
    PERSISTENCE,
    SHAPE,
    Movements,
    turn_cosines,
)
from rovedist.model.kernels.radial import radial_tile
from rovedist.model.kernels.vector import (
    LANES,
    ROUGHNESS,
    Lanes,
    Vector,
    aligned,
    convert,
    double_line,
    double_tile,
    exp,
    exp_above,
    fold,
    lanes_above,
    largest,
    load,
    log_below,
    maximum,
    single_line,
    single_tile,
    store,
    total,
    where,
)

NO_LANES, ONE = np.uint64(0), np.uint64(1)
BY_RATE, BY_SHAPE, BY_PERSISTENCE, WEIGHT, BY_TERMS = range(5)
"""The columns of derivatives. WEIGHT is the sum that they were taken over. The terms are followed
by three columns for each memory."""
EPSILON = float(np.finfo(np.float32).eps)
WIDEST_SPAN = 25.0
"""The largest size of a score, or of a level, at which k and Q are multiplied as they are. Beyond
it they could leave the range of single precision, and their logarithms are added instead."""
SHARE_AT_ONCE = 1 / 8
"""Of what is left of a step's allowance, the most that one square may take for its error."""
NOWHERE = 1e9
"""The row and column of a lane without a fix."""

ROW, COL, LEVEL, HEADING, FORMULA, MODE, UNIT, BASELINE, COVARIATES = 0, 1, 2, 3, 5, 9, 10, 11, 12
"""The rows of `Batch.numbers`. HEADING has two, and FORMULA those of `Movements.formulas`."""
STEP, GROUP, KERNEL, ORIGIN = range(2, 6)
"""After ROW and COL, the rows of `Batch.integers`. ORIGIN is the flat index that cell (0, 0) would
have in the kernel's weights around the step."""
STRATUM, DATE, MEMBERS, START = range(4)
"""The rows of `Batch.groups`. START is that of the block in hand among the steady ones."""


class Steps(NamedTuple):
    """An animal's steps, at one point of the parameter space.

    `track` is (row or column, time). `strata` is -1 where no step is to be scored, and `dates`
    indexes the dated maps. `headings` and `covariates` have a row for each time.

    `coefficients` is (stratum, part, term): a step's score is that of part 0, plus each covariate
    times that of its own part. Part 0 is the sum of `steady` and `dated`, and `keys` name each
    stratum's steady coefficients. `kernels` is (stratum, state), and indexes the Movements. A step
    in a state has the number `time * states + state`.
    """

    track: Ints
    strata: Ints
    dates: Ints
    headings: Floats
    covariates: Floats
    coefficients: Floats
    steady: Floats
    dated: Floats
    keys: Ints
    kernels: Ints
    baselines: Floats


class Batch(NamedTuple):
    """Room for the work on 64 steps. `numbers`, `singles` and `integers` have a column for each.

    A step's sums are in units of exp(LEVEL), and UNIT turns `quality` into those. MODE is the
    squared distance beyond which its kernel only falls. `singles` is `numbers` in single precision.

    Steps of one stratum and date form a group. For the tile in hand, each group has its `terms`,
    and the parts of its score: in `scores`, or where single precision serves in `quality`, which
    has Q in place of the first part. `sums` and `gradients` are the steps' running sums.
    """

    steady: Steady
    numbers: Floats
    singles: NDArray[np.float32]
    integers: Ints
    groups: Ints
    scores: Floats
    quality: NDArray[np.float32]
    terms: NDArray[np.float32]
    sums: Floats
    gradients: NDArray[np.float32]

    @classmethod
    def empty(cls, steady: Steady, parts: int, terms: int, columns: int) -> "Batch":
        """For scores of so many parts and terms, and so many columns of derivatives, if any."""
        rows = COVARIATES + parts - 1
        numbers, singles = aligned((rows, LANES)), aligned((rows, LANES), np.float32)
        numbers[:] = 1
        return cls(
            steady,
            numbers,
            singles,
            np.zeros((6, LANES), np.int64),
            np.zeros((4, LANES + 1), np.int64),
            aligned((LANES, parts, LANES)),
            aligned((LANES, parts, LANES), np.float32),
            aligned((LANES, terms * bool(columns), LANES), np.float32),
            aligned((LANES, 8)),
            aligned((LANES, columns, 16), np.float32),
        )


@inline_kernel
def lane_set(lane: int) -> Lanes:
    return ONE << np.uint64(lane)


@kernel
def fill_batch(
    batch: Batch, steps: Steps, movements: Movements, levels: Floats, count: int
) -> np.uint64:
    """Take in the first `count` steps of `batch.integers[STEP]`, with their sums at 0.

    `levels` goes by step. Returns the lanes of those that are to be scored.
    """
    numbers = batch.numbers
    integers = batch.integers
    groups = batch.groups
    found = 0
    scored = NO_LANES
    shift = steps.kernels.shape[1] - 1  # there are one or two states
    for lane in range(LANES):
        numbers[ROW, lane] = numbers[COL, lane] = NOWHERE
        if lane >= count:
            continue
        time, state = integers[STEP, lane] >> shift, integers[STEP, lane] & shift
        for axis in range(0 if steps.track[0, time] == MISSING else 2):
            numbers[ROW + axis, lane] = integers[ROW + axis, lane] = steps.track[axis, time]
            numbers[HEADING + axis, lane] = steps.headings[time, axis]
        stratum, date, group = steps.strata[time], steps.dates[time], 0
        if stratum < 0:
            continue
        numbers[LEVEL, lane] = levels[integers[STEP, lane]]
        while group < found and (groups[STRATUM, group], groups[DATE, group]) != (stratum, date):
            group += 1
        if group == found:
            groups[STRATUM, group], groups[DATE, group], groups[MEMBERS, group] = stratum, date, 0
            found += 1
        groups[MEMBERS, group] |= 1 << lane
        integers[GROUP, lane], integers[KERNEL, lane] = group, steps.kernels[stratum, state]
        table, (_, height, width) = integers[KERNEL, lane], movements.weights.shape
        row = table * height + (height >> 1) - integers[ROW, lane]
        integers[ORIGIN, lane] = row * width + (width >> 1) - integers[COL, lane]
        numbers[BASELINE, lane] = steps.baselines[stratum, state]
        formula, scored = movements.formulas[table], scored | lane_set(lane)
        for column in range(len(formula)):
            numbers[FORMULA + column, lane] = formula[column]
        numbers[MODE, lane] = 1.0
        if formula[SHAPE] > 2:
            log_mode = math.log(1 - 2 / formula[SHAPE]) / formula[SHAPE] - formula[LOG_RATE]
            numbers[MODE, lane] = math.exp(2 * min(max(log_mode, 0.0), 20.0))
        for covariate in range(steps.covariates.shape[1]):
            numbers[COVARIATES + covariate, lane] = steps.covariates[time, covariate]
        store(batch.sums, (lane, 0), double_line())
        for column in range(batch.gradients.shape[1]):
            store(batch.gradients, (lane, column, 0), single_line())
    groups[MEMBERS, found] = 0
    for row in range(len(numbers)):
        store(batch.singles, (row, 0), load(numbers, (row, 0), double_tile()))
    return scored


@inline_kernel
def squared_gaps(singles: NDArray[np.float32], top: int, left: int, side: int) -> Vector:
    """The squared distance from each step's cell to the nearest cell of a square."""
    rows, cols = load(singles, (ROW, 0), single_tile()), load(singles, (COL, 0), single_tile())
    down = maximum(maximum(top - rows, rows - (top + side - 1)), 0.0)
    across = maximum(maximum(left - cols, cols - (left + side - 1)), 0.0)
    return down * down + across * across


@inline_kernel
def within(squares: Vector, distance: float) -> np.uint64:
    """The lanes whose squared distances, which are whole numbers, are within a distance."""
    return ~lanes_above(squares, math.floor(distance * distance + 1e-6) + 0.5)


@inline_kernel
def log_kernel_bounds(singles: NDArray[np.float32], squares: Vector) -> Vector:
    """For each step, the most that log k and turning give at these squared distances or beyond."""
    log_d = 0.5 * log_below(maximum(squares, load(singles, (MODE, 0), squares)))
    shape = load(singles, (FORMULA + SHAPE, 0), squares)
    persistence = load(singles, (FORMULA + PERSISTENCE, 0), squares)
    power = exp_above(shape * (log_d + load(singles, (FORMULA + LOG_RATE, 0), squares)) - ROUGHNESS)
    logs = (shape - 2.0) * log_d + load(singles, (FORMULA + LOG_SCALE, 0), squares)
    logs = where(lanes_above(squares, 0.0), logs + ROUGHNESS / 2 * shape - power, single_tile())
    return logs + maximum(persistence, 0.0 - persistence)


@inline_kernel
def leave_out(allowances: NDArray[np.float32], row: int, logs: Vector, lanes: Lanes) -> np.uint64:
    """Drop the lanes for which exp(logs) is a small share of what is left of their allowance, and
    take it from that. Returns the lanes that are kept."""
    allowed, bounds = load(allowances, (row, 0), logs), exp_above(logs)
    dropped = lanes & lanes_above(allowed * SHARE_AT_ONCE, bounds)
    store(allowances, (row, 0), where(dropped, allowed - bounds, allowed))
    return lanes & ~dropped


@inline_kernel
def bounding_box(batch: Batch, lanes: Lanes) -> tuple[int, int, int, int]:
    """The first and last row, and the first and last column, of these lanes' cells."""
    rows = load(batch.singles, (ROW, 0), single_tile())
    cols = load(batch.singles, (COL, 0), single_tile())
    none = single_tile() - NOWHERE
    return (
        -int(largest(where(lanes, 0.0 - rows, none))),
        int(largest(where(lanes, rows, none))),
        -int(largest(where(lanes, 0.0 - cols, none))),
        int(largest(where(lanes, cols, none))),
    )


@inline_kernel
def blocks_in_reach(box: tuple[int, int, int, int], reach: float) -> tuple[int, int, int, int]:
    """The first block's row and column, and the number of rows and of columns of blocks."""
    top, left = (box[0] - int(reach)) // BLOCK, (box[2] - int(reach)) // BLOCK
    bottom, right = (box[1] + int(reach)) // BLOCK, (box[3] + int(reach)) // BLOCK
    return top, left, bottom - top + 1, right - left + 1


@kernel
def enter_block(
    batch: Batch, steps: Steps, land: Landscape, cell: tuple[int, int], lanes: Lanes,
    rounding: float, out: NDArray[np.float32],
) -> np.uint64:  # fmt: skip
    """Make the block that holds a cell the one in hand for these lanes, and bound their scores
    there, less their levels.

    Returns the lanes whose weights there are within `rounding` in single precision.
    """
    zero, group, single, cache = double_tile(), 0, NO_LANES, batch.steady.cache
    bounds = units = zero
    make_room(cache, LANES * TILES)
    while batch.groups[MEMBERS, group]:
        members, stratum = np.uint64(batch.groups[MEMBERS, group]), batch.groups[STRATUM, group]
        if members & lanes:
            place = place_of(land, batch.groups[DATE, group], cell[0], cell[1])
            batch.groups[START, group] = start = steady_block(
                batch.steady, land, steps.steady[stratum], steps.keys[stratum], cell[0], cell[1]
            )
            steady = cache.logs[start] - load(batch.numbers, (LEVEL, 0), zero)
            persistence = load(batch.numbers, (FORMULA + PERSISTENCE, 0), zero)
            own, sizes = steady, maximum(persistence, 0.0 - persistence)
            for part in range(steps.coefficients.shape[1]):
                coefficients = steps.coefficients[stratum, part] if part else steps.dated[stratum]
                low, high, size = score_range(land, coefficients, place)
                factor = load(batch.numbers, (COVARIATES + part - 1, 0), zero) if part else zero + 1
                own += maximum(factor * low, factor * high)
                sizes += size * maximum(factor, 0.0 - factor)
            bounds = where(members, own + EPSILON * sizes, bounds)
            units = where(members, steady, units)
            most = min(rounding / EPSILON - 4, WIDEST_SPAN)
            if not members & (lanes_above(steady, WIDEST_SPAN) | lanes_above(sizes, most)):
                single |= members
        group += 1
    store(out, (0,), bounds)
    store(batch.numbers, (UNIT, 0), exp(units))
    store(batch.singles, (UNIT, 0), units)
    return single


@inline_kernel
def _score_covariates(
    batch: Batch, land: Landscape, parts: Floats, place: Place, out: NDArray[Any], zero: Vector
) -> Vector:
    """Store the covariates' parts of a tile's score, and return the most that they add by step."""
    bounds = zero
    for part in range(1, len(parts)):
        scores = add_terms(land, parts[part], place, zero)
        factor = load(batch.numbers, (COVARIATES + part - 1, 0), zero)
        bounds += maximum(factor * largest(scores), factor * -largest(0.0 - scores))
        store(out, (part, 0), scores)
    return bounds


@inline_kernel
def score_tile(
    batch: Batch, steps: Steps, land: Landscape, top: int, left: int, lanes: Lanes, single: Lanes
) -> Vector:
    """Make a tile of the block in hand the one in hand for these lanes, of which some take
    `single` precision. Returns a bound on each one's scores there, less its level."""
    bounds, zero, group = single_tile(), single_tile(), 0
    while batch.groups[MEMBERS, group]:
        members, stratum = np.uint64(batch.groups[MEMBERS, group]), batch.groups[STRATUM, group]
        if members & lanes:
            place = place_of(land, batch.groups[DATE, group], top, left)
            parts = steps.coefficients[stratum]
            if members & single:
                tile = batch.groups[START, group] + tile_in_block(top, left)
                quality = load(batch.steady.cache.tiles, (tile, 0), zero)
                if len(land.dated.slots):
                    quality *= exp(add_terms(land, steps.dated[stratum], place, zero))
                store(batch.quality, (group, 0, 0), quality)
                own = _score_covariates(batch, land, parts, place, batch.quality[group], zero)
                own += log_below(zero + largest(quality)) + load(batch.singles, (UNIT, 0), zero)
            else:
                scores = score_values(land, parts[0], place, double_tile())
                store(batch.scores, (group, 0, 0), scores)
                most = _score_covariates(
                    batch, land, parts, place, batch.scores[group], double_tile()
                )
                own = convert(most + largest(scores) - load(batch.numbers, (LEVEL, 0), most), zero)
            for term in range(batch.terms.shape[1]):
                store(batch.terms, (group, term, 0), term_values(land, term, place, zero))
            bounds = where(members, own, bounds)
        group += 1
    return bounds + ROUGHNESS


@inline_kernel
def tile_weights(
    batch: Batch, movements: Movements, lane: int, down: int, across: int, single: Lanes
) -> tuple[Vector, float]:
    """One step's k Q, with turning, in the tile in hand; and a factor to multiply that by.

    The tile starts `down` and `across` from the step.
    """
    singles, group, table = batch.singles, batch.integers[GROUP, lane], batch.integers[KERNEL, lane]
    if not single & lane_set(lane):
        logs = tile_log_weights(batch, movements, lane, down, across)
        return convert(exp(logs), single_tile()), 1.0
    weights = radial_tile(movements.weights, table, down, across, single_tile())
    weights *= load(batch.quality, (group, 0, 0), weights)
    persistence = singles[FORMULA + PERSISTENCE, lane]
    if persistence or batch.quality.shape[1] > 1:
        own = single_tile()
        if persistence:
            heading = persistence * singles[HEADING, lane], persistence * singles[HEADING + 1, lane]
            own = turn_cosines(movements.single_inverses, heading, down, across, own)
        for part in range(1, batch.quality.shape[1]):
            own += singles[COVARIATES + part - 1, lane] * load(batch.quality, (group, part, 0), own)
        weights *= exp(own)
    return weights, batch.numbers[UNIT, lane]


@inline_kernel
def tile_log_weights(
    batch: Batch, movements: Movements, lane: int, down: int, across: int
) -> Vector:
    """The logs of those weights, in double precision."""
    numbers, group, table = batch.numbers, batch.integers[GROUP, lane], batch.integers[KERNEL, lane]
    logs = load(batch.scores, (group, 0, 0), double_tile()) - numbers[LEVEL, lane]
    for part in range(1, batch.scores.shape[1]):
        logs += numbers[COVARIATES + part - 1, lane] * load(batch.scores, (group, part, 0), logs)
    persistence = numbers[FORMULA + PERSISTENCE, lane]
    if persistence:
        heading = persistence * numbers[HEADING, lane], persistence * numbers[HEADING + 1, lane]
        logs += turn_cosines(movements.inverses, heading, down, across, logs)
    return logs + radial_tile(movements.logs, table, down, across, logs)


@inline_kernel
def add_sum(sums: Floats, lane: int, factor: float, values: Vector) -> None:
    """Add a tile's values, times a factor, to a step's running sum."""
    line = double_line()
    store(sums, (lane, 0), load(sums, (lane, 0), line) + factor * fold(values, line))


@inline_kernel
def add_gradient(gradients: NDArray[np.float32], lane: int, column: int, values: Vector) -> None:
    """Add a tile's values to one of a step's running derivatives."""
    index, line = (lane, column, 0), single_line()
    store(gradients, index, load(gradients, index, line) + fold(values, line))


@inline_kernel
def add_tile_gradients(
    batch: Batch, movements: Movements, lane: int, down: int, across: int, turning: bool,
    weights: Vector,
) -> None:  # fmt: skip
    """Add a tile's weights, in single precision, times the derivatives of their logs."""
    sums, group, table = batch.gradients, batch.integers[GROUP, lane], batch.integers[KERNEL, lane]
    add_gradient(sums, lane, WEIGHT, weights)
    for column in range(2):
        slopes = radial_tile(movements.gradients, 2 * table + column, down, across, weights)
        add_gradient(sums, lane, BY_RATE + column, weights * slopes)
    if turning:
        heading = batch.numbers[HEADING, lane], batch.numbers[HEADING + 1, lane]
        cosines = turn_cosines(movements.single_inverses, heading, down, across, weights)
        add_gradient(sums, lane, BY_PERSISTENCE, weights * cosines)
    for term in range(batch.terms.shape[1]):
        values = load(batch.terms, (group, term, 0), weights)
        add_gradient(sums, lane, BY_TERMS + term, weights * values)


@inline_kernel
def take_gradients(gradients: NDArray[np.float32], lane: int, out: Floats) -> None:
    """Total a step's running derivatives."""
    for column in range(gradients.shape[1]):
        out[column] = total(load(gradients, (lane, column, 0), single_line()))
