"""The part of a step's normaliser that animals share: the sum of k(u - x) Q(u) over all u.

It is a convolution, found for a whole region at once. Its error is relative to the largest Q
anywhere in it, so each cell's result is held against that error. Cells that fail are done again
with more precision, and in the end summed directly, in logarithms.
"""

import math
from functools import cache, partial
from itertools import product

import numpy as np

from rovedist.model.convolution import (
    COARSEST,
    NEAR,
    PLAIN,
    SINGLE,
    SPLITS,
    Convolution,
    DirectSums,
    SplitKernel,
)
from rovedist.model.grid import Floats, Ints
from rovedist.model.kernels.direct_sum import TAIL_SHARE, HabitatSums, sum_directly
from rovedist.model.kernels.habitat import HabitatBlocks
from rovedist.model.kernels.inputs import HABITAT_SHARE, KernelInputs
from rovedist.model.kernels.movement import Movement
from rovedist.model.kernels.vector import LANES
from rovedist.model.kernels.window import RANGE, Box, Quality, score_window
from rovedist.model.regions import Region

PRECISIONS = np.float32, np.float64
ATTEMPTS = (np.float32, 1.0), (np.float32, 1e-4), (np.float64, 1e-2), (np.float64, 0.0)
"""Each with its share of the kernel's tail that the first leaves out. The second is for poor cells
that are few or lie together."""
DIRECT = 250
"""Cells that a direct sum covers in the time that an FFT spends on a node."""
DERIVATIVES = 0.1
"""The bound for the sums that derivatives are made of. It is a worst case, which takes a landscape
that follows the grid of nodes; on others they are off by a hundredth of that."""


def uniform_sums(movement: Movement) -> HabitatSums:
    """For any one cell, where Q is 1 in all its reach."""
    tables = [movement.weights, *(movement.weights * movement.gradient)]
    whole, *changes = (2 * it.sum() - it[0].sum() for it in tables)
    return HabitatSums(np.log([whole]), np.array([changes], "f4") / np.float32(whole))


def habitat_sums(
    maps: HabitatBlocks, inputs: KernelInputs, region: Region, usual: float, ceiling: float
) -> HabitatSums:
    """The sums at a region's cells, each within its share of the inputs' tolerance.

    `usual` is a guess at the cells' scores, and no score in their reach is above `ceiling`.
    """
    columns = 2 + len(inputs.habitat.bands) if inputs.with_gradient else 0
    result = HabitatSums(np.empty(len(region.rows)), np.empty((len(region.rows), columns), "f4"))
    movement, lacking = inputs.movement, np.ones((2, len(region.rows)), bool)
    lacking[1], places = bool(columns), np.array([region.rows, region.cols])
    tails = movement.mass_outside()
    tail = inputs.tolerance * min(TAIL_SHARE, math.exp(min(usual - ceiling, 0)) / 40)
    tail = min(tail, 1e-5) if columns else tail  # derivatives by the kernel are largest out there
    for precision, share in ATTEMPTS:
        least = max(tail * share, 1e-16)
        radius, single = int(np.argmax(tails[1:] <= least * tails[0])), precision == np.float32
        cells = places.compress(lacking.any(axis=0), axis=1)
        box = Box.around(maps, cells, radius if single else movement.reach, NEAR)
        # A direct sum spends about a thirtieth of an FFT's time on each cell that it covers.
        if not single and cells.shape[1] * (2 * radius + LANES) ** 2 < 30 * box.height * box.width:
            break
        quality = Quality(maps, inputs.habitat, box, usual, precision)
        outside = math.exp(min(ceiling - quality.level, 300)) if single else quality.most
        lost = math.exp(-RANGE) * tails[0] * max(quality.most, 1)
        given = movement, quality, radius, tails[radius + 1] * outside + lost
        cells = places - [[box.top], [box.left]]
        if len(left := np.flatnonzero(lacking[0])):
            own = np.log(quality.values[*cells[:, left[::8]]]).mean()
            expected, allowed = math.exp(own) * tails[0] / 1.5, HABITAT_SHARE * inputs.tolerance
            (sums,) = _convolved(*given, cells.take(left, axis=1), expected, allowed, 0)
            result.logs[left], lacking[0, left] = np.log(sums) + quality.level, np.isnan(sums)
        if len(left := np.flatnonzero(lacking[1])):
            known = np.sort(result.logs[left] - quality.level)  # NaN comes last
            expected = float(np.exp(np.fmin(known[len(known) // 200], 300)))
            sums, *changes = _convolved(
                *given, cells.take(left, axis=1), expected, DERIVATIVES, columns
            )
            result.gradient[left], lacking[1, left] = (changes / sums).T, np.isnan(sums)
        if not lacking.any():
            return result
    left = np.flatnonzero(lacking.any(axis=0))
    cells = np.array([*places[:, left], left])
    window = score_window(maps, inputs.habitat, Box.around(maps, cells[:2], movement.reach, 0))
    highest = movement.highest_outside()
    sum_directly(maps, inputs, window, cells, highest, np.empty((columns, LANES)), result)
    return result


def _convolved(
    movement: Movement,
    quality: Quality,
    radius: int,
    beyond: float,
    cells: Ints,
    expected: float,
    allowed: float,
    columns: int,
) -> Floats:
    """By cell: the sum of k Q, then the same with so many derivatives of log k and terms.

    It is NaN where the relative error may be more than `allowed`. `beyond` bounds what lies outside
    the `radius` or is too faint, and most sums are `expected` to be above that. Each cell gets the
    coarsest grid that is good enough.
    """
    square = np.s_[: radius + 1, movement.middle : movement.middle + radius + 1]
    weights, field = movement.weights[square], quality.values
    found, left = np.full((1 + columns, cells.shape[1]), np.nan), np.arange(cells.shape[1])
    quadrants = [weights, *(weights * it[square] for it in movement.gradient[:columns])]
    single = field.dtype == np.float32
    kernel = cache(partial(SplitKernel, weights))
    interpolation = cache(lambda split: kernel(split).error())
    allowed -= SINGLE * single
    convolve: Convolution | DirectSums
    splits = (COARSEST, *SPLITS) if columns else SPLITS
    for split, precision in product(splits, PRECISIONS) if single else [(PLAIN, np.float64)]:
        direct = single and len(left) * 4 * weights.size < DIRECT * field.size / split.spacing**2
        if direct:
            convolve, error = DirectSums(quadrants, cells.take(left, axis=1)), beyond
        else:
            rounding = kernel(split).rounding(precision) * quality.most
            error = interpolation(split) * quality.most + rounding + beyond
            # On a coarse grid an FFT in double costs less than doing the poorer cells again.
            if single and error + 3 * rounding * (split.spacing > 2) > allowed * expected:
                continue
            kernels = [kernel(split), *(SplitKernel(it, split) for it in quadrants[1:])]
            convolve = Convolution(kernels, field.shape, precision, cells.take(left, axis=1))
        products = (convolve(quality.times(term)) for term in range(columns - 2))
        sums = np.concatenate([convolve(field, len(quadrants)), *products])
        good = (sums[0] - error) * allowed >= error
        found[:, left] = np.where(good, sums, np.nan)
        if not len(left := left[~good]) or direct:
            break
        expected = float(np.sort(sums[0, ~good])[len(left) // 4])
    return found
