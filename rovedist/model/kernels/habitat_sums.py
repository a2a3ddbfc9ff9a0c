"""The part of a step's normaliser that has no memory: the sum of k Q over all cells in reach.

A batch of steps goes down a quadtree over each block. For each step, a square is left out, or
summed as a box, if the bound on that error fits what is left of the step's allowance. Otherwise
it is quartered, down to tiles, which are summed cell by cell.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rovedist.model.grid import BLOCK, Floats, Ints
from rovedist.model.kernels.batch import (
    BY_PERSISTENCE,
    BY_RATE,
    BY_TERMS,
    COL,
    COVARIATES,
    DATE,
    EPSILON,
    FORMULA,
    HEADING,
    KERNEL,
    LEVEL,
    ONE,
    ROW,
    SHARE_AT_ONCE,
    START,
    STEP,
    STRATUM,
    WEIGHT,
    WIDEST_SPAN,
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
    tile_log_weights,
    tile_weights,
    within,
)
from rovedist.model.kernels.box_kernels import HOPELESS, BoxKernels, distances_to, polynomial_at
from rovedist.model.kernels.boxes import (
    MOST_MONOMIALS,
    SIDES,
    Boxes,
    Nodes,
    Series,
    make_box,
    plane_of,
    with_gradients,
)
from rovedist.model.kernels.cache import find_run, make_room
from rovedist.model.kernels.habitat import Landscape, place_of, score_range
from rovedist.model.kernels.inputs import ErrorBudget
from rovedist.model.kernels.jit import inline_kernel, kernel
from rovedist.model.kernels.movement import PERSISTENCE, Movements
from rovedist.model.kernels.vector import (
    LANES,
    TILE,
    Lanes,
    Vector,
    aligned,
    double_line,
    double_tile,
    exp,
    exp_above,
    first_lane,
    lanes_above,
    largest,
    load,
    maximum,
    single_tile,
    sqrt,
    store,
    total,
    where,
)

LOG_SIDES = tuple(math.log(side) for side in (TILE, *SIDES))
EDGE_SHARE = 1 / 48
"""The most of an allowance that a box may take for its cells beyond max_step: there are many."""
GUESS = 0.7
"""A step's allowance is for a sum of this many times exp(its level), until that proves too high."""
OMITTED, INTERPOLATED, CEILING, SPREAD, GAP, ERROR, EDGE = range(7)
"""The rows of `Tree.singles`: what is left of the two allowances, the bounds on the score and on
the exponent of the series in the block, the gap and error of the box in hand, and the bound on
log k beyond the reach."""


class Plan(NamedTuple):
    """The steps to be summed, in `order`, and the run of one stratum and date that each is in.

    Runs with the same `keys` share their boxes. Their series in the covariates is about `centres`.
    """

    order: Ints
    runs: Ints
    keys: Ints
    centres: Floats


class Tree(NamedTuple):
    """The boxes, the `kernels` at their nodes, and room for one batch's way through them.

    `parts` and `offsets` are as for `make_box`. `monomials` has each step's weights for a box's
    planes, and `factors` its unit for them, as a logarithm and as it is, and then the
    highest log weight that was seen above WIDEST_SPAN. `geometry` has each step's scaled distances
    to the nodes, and its cosines.
    """

    boxes: Boxes
    nodes: Nodes
    series: Series
    kernels: BoxKernels
    singles: NDArray[np.float32]
    parts: Floats
    offsets: Floats
    monomials: NDArray[np.float32]
    factors: Floats
    geometry: NDArray[np.float32]
    stack: Ints

    @staticmethod
    def room(parts: int, terms: int) -> tuple[Any, ...]:
        """The fields from `singles` on."""
        return (
            aligned((7, LANES), np.float32),
            np.empty((parts, terms)),
            np.empty(parts),
            aligned((MOST_MONOMIALS, LANES), np.float32),
            aligned((3, LANES)),
            aligned((LANES, 2, LANES), np.float32),
            np.empty((4 * len(SIDES), 4), np.int64),
        )


@inline_kernel
def _prepare_boxes(
    batch: Batch, tree: Tree, land: Landscape, centre: Floats, top: int, left: int
) -> float:
    """Set the offsets, factors and spreads for a block's boxes; return their rounding error."""
    place, size = place_of(land, batch.groups[DATE, 0], top, left), 0.0
    steady = batch.steady.cache.logs[batch.groups[START, 0]]
    logs, spreads = steady - load(batch.numbers, (LEVEL, 0), double_tile()), double_tile()
    for part in range(len(tree.parts)):
        low, high, own_size = score_range(land, tree.parts[part], place)
        tree.offsets[part] = offset = np.float32((low + high) / 2 if part else high)
        if part:
            shifts = load(batch.numbers, (COVARIATES + part - 1, 0), logs) - centre[part - 1]
            spreads += maximum(shifts, 0.0 - shifts) * ((high - low) / 2 + EPSILON * own_size)
            logs += shifts * offset
        else:
            logs, size = logs + offset, own_size
    store(tree.factors, (0, 0), logs)
    store(tree.factors, (1, 0), exp(logs))
    store(tree.singles, (SPREAD, 0), spreads)
    return EPSILON * (4 + size)


@inline_kernel
def _add_box(
    batch: Batch, tree: Tree, square: tuple[int, int, int], planes: tuple[int, int], turning: bool,
    lanes: Lanes,
) -> None:  # fmt: skip
    """Add a box to the sums of these lanes. `planes` are its start and number of monomials."""
    (top, left, level), (start, monomials), zero = square, planes, single_tile()
    singles, values, terms = batch.singles, tree.boxes.cache.tiles, batch.terms.shape[1]
    polynomials = tree.kernels.polynomials[batch.integers[KERNEL, 0], level]
    side, persistence = SIDES[level], singles[FORMULA + PERSISTENCE, 0]
    rows = (side - 1) * load(tree.nodes.places, (0, 0), zero)
    cols = (side - 1) * load(tree.nodes.places, (1, 0), zero)
    rest = lanes
    while rest:  # two short loops keep the processor busier than one long one
        lane, rest = first_lane(rest), rest & (rest - ONE)
        downs, acrosses = rows + (top - singles[ROW, lane]), cols + (left - singles[COL, lane])
        distances, scaled = distances_to(downs, acrosses, side, np.uint32(tree.singles[GAP, lane]))
        store(tree.geometry, (lane, 0, 0), scaled)
        if turning:
            ahead = singles[HEADING, lane] * downs + singles[HEADING + 1, lane] * acrosses
            store(tree.geometry, (lane, 1, 0), ahead / distances)
    while lanes:
        lane, lanes = first_lane(lanes), lanes & (lanes - ONE)
        gap, factor = np.uint32(tree.singles[GAP, lane]), tree.factors[1, lane]
        scaled = load(tree.geometry, (lane, 0, 0), zero)
        quality, cosines, turns = load(values, (start, 0), zero), zero, zero + 1.0
        for monomial in range(1, monomials):
            plane = start + plane_of(tree.series, monomial, terms)
            quality += tree.monomials[monomial, lane] * load(values, (plane, 0), zero)
        weights = polynomial_at(polynomials, gap, 0, scaled)
        if turning:
            cosines = load(tree.geometry, (lane, 1, 0), zero)
            turns = exp(persistence * cosines)
            weights *= turns
        add_sum(batch.sums, lane, factor, weights * quality)
        if batch.gradients.shape[1]:
            sums, weights, turns = batch.gradients, factor * weights, factor * turns * quality
            add_gradient(sums, lane, WEIGHT, weights * quality)
            for column in range(2):
                slopes = polynomial_at(polynomials, gap, 1 + column, scaled)
                add_gradient(sums, lane, BY_RATE + column, slopes * turns)
            if turning:
                add_gradient(sums, lane, BY_PERSISTENCE, weights * quality * cosines)
            for term in range(terms):
                own = load(values, (start + 1 + term, 0), zero)
                for monomial in range(1, min(monomials, with_gradients(tree.series))):
                    plane = start + monomial * (1 + terms) + 1 + term
                    own += tree.monomials[monomial, lane] * load(values, (plane, 0), zero)
                add_gradient(sums, lane, BY_TERMS + term, weights * own)


@inline_kernel
def _try_box(
    batch: Batch,
    tree: Tree,
    land: Landscape,
    movements: Movements,
    box: tuple[int, int, int, int],
    bounds: tuple[Vector, Vector, float],
    turning: bool,
    lanes: Lanes,
) -> np.uint64:
    """Leave out or sum a box for those of the lanes that allow it, and return the others.

    `box` is its level, first row and column, and key. `bounds` are the squared gaps to it, the
    bounds on log k, and the rounding error that has no allowance of its own.
    """
    (level, top, left, key), (squares, log_bounds, rounding) = box, bounds
    side, singles, series, zero = SIDES[level], tree.singles, tree.series, single_tile()
    allowed = load(singles, (INTERPOLATED, 0), zero)
    spreads, limits = load(singles, (SPREAD, 0), zero), allowed * SHARE_AT_ONCE

    # A box that lies across the edge at max_step counts its cells beyond that too.
    farthest = squared_gaps(batch.singles, top + side - 1, left + side - 1, 2 - side)
    across = lanes_above(farthest, movements.reach**2 - 0.5)
    log_edges = load(singles, (EDGE, 0), zero) + LOG_SIDES[level + 1]
    roughly = exp_above(log_edges + load(singles, (CEILING, 0), zero)) * (side / HOPELESS)
    hopeless = lanes & across & lanes_above(roughly, allowed * EDGE_SHARE)
    if hopeless == lanes:
        return lanes

    orders, remainders = 1, spreads  # of the series, relative to its largest value
    if len(series.counts) > 2:  # by a guess at the box's weight, which is checked below
        most = exp_above(log_bounds + load(singles, (CEILING, 0), zero)) * (2 * side * side)
        while orders + 1 < len(series.counts) and lanes & lanes_above(most * remainders, limits):
            orders += 1
            remainders *= spreads * (1 / orders)
    monomials, terms = series.counts[orders], batch.terms.shape[1]
    # A box that is made gets a spare order, since making it again costs more than that.
    made = series.counts[min(orders + 1, len(series.counts) - 1)]
    planes = plane_of(series, made, terms)
    name = key * 4 + level, top >> 4 + level, left >> 4 + level
    make_room(tree.boxes.cache, planes)
    start, is_new = find_run(tree.boxes.cache, name, plane_of(series, monomials, terms), planes)
    if is_new:
        score = tree.parts, tree.offsets
        corner, shape = place_of(land, batch.groups[DATE, 0], top, left), (side, made, terms)
        weights = tree.nodes.to_nodes[level]
        steady = batch.steady.cache.tiles[batch.groups[START, 0] :]
        make_box(tree.boxes, start, shape, corner, land, steady, score, series, weights)

    log_norms = load(tree.factors, (0, 0), zero) + spreads + tree.boxes.cache.logs[start]
    most = log_bounds + log_norms + LOG_SIDES[level + 1]
    lanes = leave_out(singles, OMITTED, most, lanes)

    rest = lanes
    store(singles, (GAP, 0), sqrt(squares))
    errors = tree.kernels.errors[batch.integers[KERNEL, 0], level]
    while rest:
        lane, rest = first_lane(rest), rest & (rest - ONE)
        singles[ERROR, lane] = errors[np.uint32(singles[GAP, lane])]
    error = load(singles, (ERROR, 0), zero) * exp_above(log_norms)
    error += exp_above(most) * (remainders + EPSILON * spreads + rounding)
    beyond = where(across, exp_above(log_edges + log_norms), zero)
    summed = lanes & ~hopeless & lanes_above(limits, error)
    summed &= lanes_above(allowed * EDGE_SHARE, beyond)
    store(singles, (INTERPOLATED, 0), where(summed, allowed - error - beyond, allowed))
    _add_box(batch, tree, (top, left, level), (start, monomials), turning, summed)
    return lanes & ~summed


@inline_kernel
def _add_tile(
    batch: Batch, movements: Movements, top: int, left: int, turning: bool, lanes: Lanes,
    single: Lanes, peaks: Floats,
) -> None:  # fmt: skip
    """Add the tile in hand to the sums of these lanes, and note any weight that is too large."""
    while lanes:
        lane, lanes = first_lane(lanes), lanes & (lanes - ONE)
        down, across = top - batch.integers[ROW, lane], left - batch.integers[COL, lane]
        weights, unit = tile_weights(batch, movements, lane, down, across, single)
        if not single & lane_set(lane) and lanes_above(weights, math.exp(WIDEST_SPAN)):
            peak = largest(tile_log_weights(batch, movements, lane, down, across))
            peaks[lane] = max(peaks[lane], peak)
        add_sum(batch.sums, lane, unit, weights)
        if batch.gradients.shape[1]:
            add_tile_gradients(batch, movements, lane, down, across, turning, unit * weights)


@inline_kernel
def _sum_batch(
    batch: Batch,
    tree: Tree,
    steps: Steps,
    land: Landscape,
    movements: Movements,
    boxes_of: tuple[int, Floats],
    options: tuple[float, bool],
    everyone: Lanes,
    peaks: Floats,
) -> None:
    """`boxes_of` has the batch's key and centre. `options` are the allowance for rounding, and
    whether the model has turning."""
    (key, centre), (free_rounding, turning), stack = boxes_of, options, tree.stack
    least_gaps, ceilings = tree.kernels.least_gaps[batch.integers[KERNEL, 0]], tree.singles[CEILING]
    edges = log_kernel_bounds(batch.singles, single_tile() + max(movements.reach**2, 1.0))
    store(tree.singles, (EDGE, 0), edges)
    # Boxes that last for one date serve too few steps to pay for the largest level, or for the
    # smallest if it needs the planes of a series.
    is_dated = len(land.dated.slots) > 0
    lowest, highest = int(is_dated and len(tree.parts) > 1), len(SIDES) - 1 - is_dated
    around = bounding_box(batch, everyone)
    first_i, first_j, height, width = blocks_in_reach(around, movements.reach)
    for block in range(height * width):
        top, left = (first_i + block // width) * BLOCK, (first_j + block % width) * BLOCK
        lanes = everyone & within(squared_gaps(batch.singles, top, left, BLOCK), movements.reach)
        if not lanes or place_of(land, batch.groups[DATE, 0], top, left)[0] < 0:
            continue
        single = enter_block(batch, steps, land, (top, left), lanes, free_rounding, ceilings)
        rounding = max(_prepare_boxes(batch, tree, land, centre, top, left) - free_rounding, 0.0)
        stack[0, 0], stack[0, 1], stack[0, 2], stack[0, 3], depth = 3, top, left, lanes, 1
        while depth:
            depth -= 1
            level, top, left = stack[depth, 0], stack[depth, 1], stack[depth, 2]
            side, lanes = TILE << level + 1, np.uint64(stack[depth, 3])
            squares = squared_gaps(batch.singles, top, left, side)
            lanes &= within(squares, movements.reach)
            log_bounds = log_kernel_bounds(batch.singles, squares)
            log_cells = 2 * LOG_SIDES[level + 1]
            most = log_bounds + load(tree.singles, (CEILING, 0), squares) + log_cells
            lanes = leave_out(tree.singles, OMITTED, most, lanes)
            if not lanes:
                continue
            if level < 0:
                most = log_bounds + score_tile(batch, steps, land, top, left, lanes, single)
                lanes = leave_out(tree.singles, OMITTED, most + log_cells, lanes)
                _add_tile(batch, movements, top, left, turning, lanes, single, peaks)
                continue
            far = lanes & lanes_above(squares, least_gaps[level] ** 2 - 0.5)
            if far and lowest <= level <= highest:
                box, bounds = (level, top, left, key), (squares, log_bounds, rounding)
                rest = _try_box(batch, tree, land, movements, box, bounds, turning, far)
                lanes = lanes & ~far | rest
            for quarter in range(4 if lanes else 0):
                stack[depth, 0], stack[depth, 3] = level - 1, lanes
                stack[depth, 1] = top + quarter // 2 * (side // 2)
                stack[depth, 2] = left + quarter % 2 * (side // 2)
                depth += 1


@kernel
def sum_habitat(
    batch: Batch,
    tree: Tree,
    steps: Steps,
    land: Landscape,
    movements: Movements,
    plan: Plan,
    budget: ErrorBudget,
    turning: bool,
    levels: Floats,
    gradients: Floats,
) -> None:
    """Replace the planned steps' `levels`, which are guesses, by the logs of their sums.

    Their rows of `gradients` get the sums that go with that, in any unit. A step whose guess was
    too far off for the bound to hold is summed again with a better one.
    """
    first, states, peaks, series = 0, steps.kernels.shape[1], tree.factors[2], tree.series
    while first < len(plan.order):
        count, run, state = 0, plan.runs[first], plan.order[first] % states
        key, centre = plan.keys[run], plan.centres[run]
        while count < LANES and first < len(plan.order):
            if plan.runs[first] != run or plan.order[first] % states != state:
                break
            batch.integers[STEP, count], count, first = plan.order[first], count + 1, first + 1
        guess = GUESS
        while count:
            lanes = fill_batch(batch, steps, movements, levels, count)
            parts = steps.coefficients[batch.groups[STRATUM, 0]]
            for term in range(parts.shape[1]):
                tree.parts[0, term] = steps.dated[batch.groups[STRATUM, 0], term]
                for part in range(1, len(parts)):
                    tree.parts[0, term] += centre[part - 1] * parts[part, term]
                    tree.parts[part, term] = parts[part, term]
            store(tree.monomials, (0, 0), single_tile() + 1.0)
            for monomial in range(1, len(series.parents)):
                variable, parent = series.variables[monomial], series.parents[monomial]
                own = load(batch.numbers, (COVARIATES + variable, 0), double_tile())
                own = (own - centre[variable]) * load(tree.monomials, (parent, 0), own)
                store(tree.monomials, (monomial, 0), own / series.divisors[monomial])
            store(tree.singles, (OMITTED, 0), single_tile() + guess * budget.habitat_omitted)
            store(tree.singles, (INTERPOLATED, 0), single_tile() + guess * budget.interpolation)
            store(peaks, (0,), double_tile())
            options = budget.rounding, turning
            _sum_batch(batch, tree, steps, land, movements, (key, centre), options, lanes, peaks)

            allowed, again = budget.habitat_omitted + budget.interpolation, 0
            for lane in range(count):
                step = batch.integers[STEP, lane]
                found = total(load(batch.sums, (lane, 0), double_line()))
                spent = guess * allowed - tree.singles[OMITTED, lane]
                spent -= tree.singles[INTERPOLATED, lane]
                is_too_low = peaks[lane] > 0
                levels[step] += peaks[lane] if is_too_low else math.log(max(found, 1e-20))
                if is_too_low or not 1e-3 < found < 1e12 or spent > allowed * (found - spent):
                    batch.integers[STEP, again], again = step, again + 1
                else:
                    take_gradients(batch.gradients, lane, gradients[step])
            count, guess = again if guess > 1e-9 else 0, guess * 0.7
