"""The part of a step's normaliser that animals share: the sum of k(u - x) Q(u) over all u.

It is a convolution, found for a whole region by FFT. An FFT's error is relative to the largest Q
anywhere in it, so each cell's result is held against that error. Cells that fail are done again
with more precision, and in the end summed directly, in logarithms.
"""

import math
from typing import Any

import numpy as np
from scipy import fft

from rovedist.model.grid import Floats, Ints
from rovedist.model.kernels.direct_sum import TAIL_SHARE, HabitatSums, sum_directly
from rovedist.model.kernels.habitat import HabitatBlocks
from rovedist.model.kernels.inputs import FFT_SHARE, KernelInputs
from rovedist.model.kernels.vector import LANES
from rovedist.model.kernels.window import Window, quality_field, score_window
from rovedist.model.regions import Region

ROUNDING = 4.0
"""An FFT convolution errs by less than this many machine epsilons of `sum(k) * max(Q)`."""


def habitat_sums(maps: HabitatBlocks, inputs: KernelInputs, region: Region) -> HabitatSums:
    """The sums at a region's cells, each within its share of the inputs' tolerance."""
    window = score_window(maps, inputs.habitat, region.rows, region.cols, inputs.movement.reach)
    columns = 2 + len(inputs.habitat.bands) if inputs.with_gradient else 0
    result = HabitatSums(np.empty(len(region.rows)), np.empty((len(region.rows), columns), "f4"))
    tails = inputs.movement.mass_outside()

    allowed, left = FFT_SHARE * inputs.tolerance, np.arange(len(region.rows))
    # A guess at the sums of the poorer cells, over sum(k) * max(Q), chooses the first attempt.
    usual = window.scores[region.rows - window.top, region.cols - window.left].mean()
    poor = math.exp(usual - window.best) / 2
    single = ROUNDING * float(np.finfo(np.float32).eps) < allowed * poor
    tail = inputs.tolerance * min(TAIL_SHARE, poor / 20)
    attempts = [(np.float32 if single else np.float64, max(tail, 1e-16))]
    attempts += [(np.float64, 1e-16)] * (single or tail > 1e-16)
    for precision, tail in attempts:
        radius = int(np.argmax(tails[1:] <= tail * tails[0]))
        # A direct sum spends about a thirtieth of an FFT's time on each cell that it covers.
        if len(left) * (2 * radius + LANES) ** 2 < 30 * window.scores.size:
            break
        rows, cols = region.rows[left], region.cols[left]
        sums = _convolve(maps, inputs, window, rows, cols, radius, precision)
        error = tails[radius + 1] + ROUNDING * np.finfo(precision).eps * tails[0]
        good = (sums[:, 0] - error) * allowed >= error
        result.logs[left[good]] = np.log(sums[good, 0]) + window.best
        result.gradient[left[good]] = sums[good, 1:] / sums[good, :1]
        left = left[~good]
    if len(left):
        cells = np.stack([region.rows[left], region.cols[left], left])
        highest = inputs.movement.highest_outside()
        sum_directly(maps, inputs, window, cells, highest, np.empty((columns, LANES)), result)
    return result


def _extent(cells: Ints, start: int, size: int, radius: int) -> tuple[int, int, int]:
    """Along one axis: where the map that matters starts, its size, and the FFT's length."""
    first = max(start, (int(cells.min()) - radius) // LANES * LANES)
    stop = min(start + size, -(-(int(cells.max()) + radius + 1) // LANES) * LANES)
    unwrapped = radius + max(stop - int(cells.min()), int(cells.max()) - first + 1)
    needed = max(unwrapped, stop - first, 2 * radius + 2)
    return first, stop - first, 2 * fft.next_fast_len(-(-needed // 2), real=True)


def _convolve(
    maps: HabitatBlocks,
    inputs: KernelInputs,
    window: Window,
    rows: Ints,
    cols: Ints,
    radius: int,
    precision: Any,
) -> Floats:
    """By cell: the sum of k Q, then the same with each derivative of log k and each term."""
    top, height, down = _extent(rows, window.top, window.scores.shape[0], radius)
    left, width, across = _extent(cols, window.left, window.scores.shape[1], radius)
    wanted, position = np.unique(rows - top, return_inverse=True)
    movement, half = inputs.movement, down // 2 + 1
    square = np.s_[: radius + 1, movement.middle : movement.middle + radius + 1]
    field = np.empty((down, across), precision)
    field[height:] = field[:, width:] = 0

    def spectrum(term: int) -> Any:
        quality_field(maps, inputs.habitat, window, term, (top, left, height, width), field)
        return fft.fft(fft.rfft(field), axis=0, overwrite_x=True)

    def response(quadrant: Floats) -> Any:
        """The spectrum of an even kernel is its cosine transform."""
        columns = fft.dct(quadrant.astype(precision), 1, half, axis=0)
        return fft.dct(columns, 1, across // 2 + 1)

    def at_cells(transformed: Any, kernel_spectrum: Any) -> Any:
        transformed[:half] *= kernel_spectrum
        transformed[half:] *= kernel_spectrum[-2:0:-1]
        lines = fft.ifft(transformed, axis=0, overwrite_x=True)[wanted]
        return fft.irfft(lines, across)[position, cols - left]

    plain, weights = spectrum(-1), response(movement.weights[square])
    gradient = []
    if inputs.with_gradient:
        kernels = (
            response(movement.weights[square] * column[square]) for column in movement.gradient
        )
        gradient += [at_cells(plain.copy(), sloped) for sloped in kernels]
        gradient += [at_cells(spectrum(term), weights) for term in range(len(inputs.habitat.bands))]
    return np.stack([at_cells(plain, weights), *gradient], axis=1, dtype=np.float64)
