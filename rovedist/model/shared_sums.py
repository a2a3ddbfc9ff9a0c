"""The sums of k Q for a whole region at once, where many steps have the same k and the same Q.

They are a convolution. Its error is relative to the largest Q anywhere in the region, so each
cell's result is held against that. The cells that fail, like all those of a region with too few
steps to pay for it, are left NaN for the sums by boxes.
"""

import math
from typing import NamedTuple

import numpy as np

from rovedist.model.convolution import (
    COARSEST,
    FFT_ROUNDING,
    NEAR,
    SINGLE,
    SPLITS,
    Convolution,
    SplitKernel,
    convolve_every_cell,
)
from rovedist.model.grid import BLOCK, Block, Floats, Ints
from rovedist.model.kernels.batch import BY_RATE, BY_TERMS, WEIGHT
from rovedist.model.kernels.cache import Steady
from rovedist.model.kernels.habitat import Landscape, look_up
from rovedist.model.kernels.inputs import ErrorBudget
from rovedist.model.kernels.movement import Movements
from rovedist.model.kernels.radial import lower_half
from rovedist.model.kernels.two_grids import HIGHEST, Window, fill_field, highest_score, times_term
from rovedist.model.kernels.vector import LANES, TILE, aligned
from rovedist.model.regions import Region

CELLS_PER_STEP = 1000
"""A convolution takes about as long over so many cells as one step's sum by boxes."""
EVERY_CELL_COST = 3
"""So many times as long if its kernel cannot be split."""
GRADIENT_ERROR = 0.1
"""The bound for the sums that derivatives are made of. It is a worst case, which takes a landscape
that follows the grid of nodes; on others they are off by a hundredth of that."""


class Habitat(NamedTuple):
    """A score that does not change: its `coefficients`, and their `key` among the steady blocks."""

    land: Landscape
    steady: Steady
    coefficients: Floats
    key: int


def even_sums(movements: Movements, kernel: int, cells: int) -> tuple[Floats, Floats]:
    """As `shared_sums`, where Q is 1 everywhere."""
    gradients = np.zeros(BY_TERMS * (len(movements.gradients) > 0))
    for column, slopes in enumerate(movements.gradients[2 * kernel :][:2]):
        gradients[BY_RATE + column] = (slopes * movements.weights[kernel]).sum()
        gradients[WEIGHT] = 1
    return np.zeros(cells), np.broadcast_to(gradients, (cells, len(gradients)))


def shared_sums(
    habitat: Habitat,
    usual: float,
    movements: Movements,
    kernel: int,
    region: Region,
    blocks: list[Block],
    budget: ErrorBudget,
    share: float,
) -> tuple[Floats, Floats]:
    """By cell of a region: the log of its sum, and any derivatives, in the columns of a batch.

    `usual` is a guess at its scores, and `blocks` are those in its reach.
    About the `share` of its cells will be asked for.
    """
    (land, steady, coefficients, key), gradient = habitat, len(movements.gradients) > 0
    cells, columns = np.array([region.rows, region.cols]), (BY_TERMS + len(coefficients)) * gradient
    logs, gradients = np.full(cells.shape[1], np.nan), np.zeros((cells.shape[1], columns))
    ceiling = math.exp(min(highest_score(land, coefficients, np.array(blocks)) - usual, 300))
    # The kernel's weight at least so many rows or columns away, and what has underflowed.
    tails = 4 * np.cumsum(lower_half(movements.weights[kernel]).sum(axis=1)[::-1])[::-1] + 1e-28
    tail = min(budget.interpolation / 12 / max(ceiling, 0.5), 1e-5 if gradient else 1)
    radius = min(int(np.count_nonzero(tails[1:] > max(tail, 1e-16))), int(movements.reach))
    window, shape = _window(land, cells, radius, blocks, usual)
    least = math.prod(shape) / CELLS_PER_STEP / share
    if len(logs) < least:
        return logs, gradients
    field = aligned(shape, np.float32)
    most = fill_field(steady, land, coefficients, key, window, field)
    if not 1e-6 < most < math.exp(HIGHEST - 1):
        return logs, gradients

    square = np.s_[: radius + 1, movements.logs.shape[2] // 2 :]
    weights = np.exp(lower_half(movements.logs[kernel])[square][:, : radius + 1].clip(-200))
    cells -= [[window.top], [window.left]]
    left, beyond = np.arange(len(logs)), float(tails[radius + 1]) * ceiling + 1e-30 * max(most, 1)
    allowed = budget.interpolation + budget.rounding + budget.habitat_omitted - SINGLE
    expected = math.exp(np.log(field[*cells[:, ::8]].clip(1e-30)).mean()) / 1.5
    for split in SPLITS:
        own = SplitKernel(weights, split)
        if (error := own.error() * most + beyond) < allowed * expected:
            (sums,) = Convolution([own], shape, np.float64, cells.take(left, axis=1))(field)
            good = (sums - error) * allowed >= error
            logs[left[good]], left = np.log(sums[good]) + usual, left[~good]
            expected = float(np.median(sums[~good])) if len(left) else 0.0
        if len(left) < least / 8:  # a few cells here and there need as many boxes as all
            break
    if len(left) > EVERY_CELL_COST * least:
        sums, error = (
            convolve_every_cell(weights, field, cells[:, left]),
            FFT_ROUNDING * most + beyond,
        )
        good = (sums - error) * allowed >= error
        logs[left[good]], left = np.log(sums[good]) + usual, left[~good]
    if gradient and len(left) < len(logs):
        slopes = [
            lower_half(it)[square][:, : radius + 1] for it in movements.gradients[2 * kernel :][:2]
        ]
        quadrants = [weights, *(weights * it for it in slopes)]
        poorest = np.nanquantile(logs, 0.005)
        for split in (COARSEST, *SPLITS):
            error = (SplitKernel(weights, split).error() + 1e-6) * most + beyond
            if error < GRADIENT_ERROR * math.exp(poorest - usual):
                break
        convolve = Convolution(
            [SplitKernel(it, split) for it in quadrants], shape, np.float32, cells
        )
        gradients[:, [WEIGHT, BY_RATE, BY_RATE + 1]] = convolve(field, 3).T
        product = aligned(shape, np.float32)
        for term in range(len(coefficients)):
            times_term(land, term, window, field, product)
            gradients[:, BY_TERMS + term] = convolve(product)[0]
        logs[GRADIENT_ERROR * gradients[:, WEIGHT] < error] = np.nan
    return logs, gradients


def _window(
    land: Landscape, cells: Ints, radius: int, blocks: list[Block], level: float
) -> tuple[Window, tuple[int, int]]:
    """The window around some cells, out to `radius` where the maps go, and its shape.

    A row has an odd number of vectors, so that rows do not displace each other from the cache.
    """
    maps, ends = land.maps, []
    for along, first, count in zip(cells, (maps.top, maps.left), maps.slots.shape, strict=True):
        low, high = int(along.min()), int(along.max()) + 1
        start = min(max(low - radius, first * BLOCK), low - NEAR) // TILE * TILE
        ends.append((start, max(min(high + radius, (first + count) * BLOCK), high + NEAR) - start))
    (top, height), (left, width) = ends
    shape = -(-height // TILE) * TILE, -(-width // LANES) * LANES | LANES
    # Only the region's own blocks, so that rounding does not depend on what else is in RAM.
    allowed = np.zeros((shape[0] // BLOCK + 2, shape[1] // BLOCK + 2), bool)
    for i, j in blocks:
        at = i - top // BLOCK, j - left // BLOCK
        if 0 <= at[0] < allowed.shape[0] and 0 <= at[1] < allowed.shape[1]:
            allowed[at] = look_up.py_func(maps.slots, i - maps.top, j - maps.left) >= 0  # type: ignore[attr-defined]
    return Window(top, left, level, allowed), shape
