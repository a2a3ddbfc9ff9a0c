"""The part of the likelihood that all animals share: the sum of k(u - x) Q(u) over all u.

It is a convolution, found for a whole region by FFT. An FFT's error is relative to the largest Q
anywhere in it, so each cell's result is held against that error. Cells that fail are done again
with more precision, and in the end summed directly, in logarithms.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from rovedist.model.atlas import Maps, slot_of, term_run
from rovedist.model.grid import Floats, Ints
from rovedist.model.jit import kernel
from rovedist.model.regions import Region
from rovedist.model.tables import BACKGROUND_SHARE, Tables
from rovedist.model.vector import LANES, exp, largest, load, splat, store, total
from rovedist.model.window import Window, quality_field, survey

ROUNDING = 4.0
"""An FFT convolution errs by less than this many machine epsilons of `sum(k) * max(Q)`."""
TAIL_SHARE = 0.002
"""The share of the tolerance for the kernel's tail. It is small since that error has one sign."""


class Background(NamedTuple):
    """By cell: the log of the sum, and its derivatives by the kernel's two and by each term."""

    logs: Floats
    slopes: NDArray[np.float32]


def background(maps: Maps, tables: Tables, region: Region) -> Background:
    """The sums at a region's cells, each within its share of the tables' tolerance."""
    window = survey(maps, tables.habitat, region.rows, region.cols, tables.movement.reach)
    columns = 2 + len(tables.habitat.bands) if tables.with_slopes else 0
    result = Background(np.empty(len(region.rows)), np.empty((len(region.rows), columns), "f4"))
    tails = tables.movement.mass_outside()

    allowed, left = BACKGROUND_SHARE * tables.tolerance, np.arange(len(region.rows))
    # A guess at the sums of the poorer cells, over sum(k) * max(Q), chooses the first attempt.
    usual = window.scores[region.rows - window.top, region.cols - window.left].mean()
    poor = math.exp(usual - window.best) / 2
    single = ROUNDING * float(np.finfo(np.float32).eps) < allowed * poor
    tail = tables.tolerance * min(TAIL_SHARE, poor / 20)
    attempts = [(np.float32 if single else np.float64, max(tail, 1e-16))]
    attempts += [(np.float64, 1e-16)] * (single or tail > 1e-16)
    for precision, tail in attempts:
        radius = int(np.argmax(tails[1:] <= tail * tails[0]))
        # A direct sum spends about a thirtieth of an FFT's time on each cell that it covers.
        if len(left) * (2 * radius + LANES) ** 2 < 30 * window.scores.size:
            break
        rows, cols = region.rows[left], region.cols[left]
        sums = _convolve(maps, tables, window, rows, cols, radius, precision)
        error = tails[radius + 1] + ROUNDING * np.finfo(precision).eps * tails[0]
        good = (sums[:, 0] - error) * allowed >= error
        result.logs[left[good]] = np.log(sums[good, 0]) + window.best
        result.slopes[left[good]] = sums[good, 1:] / sums[good, :1]
        left = left[~good]
    if len(left):
        cells = np.stack([region.rows[left], region.cols[left], left])
        highest = tables.movement.highest_outside()
        _sum_directly(maps, tables, window, cells, highest, np.empty((columns, LANES)), result)
    return result


def _extent(cells: Ints, start: int, size: int, radius: int) -> tuple[int, int, int]:
    """Along one axis: where the map that matters starts, its size, and the FFT's length."""
    first = max(start, (int(cells.min()) - radius) // LANES * LANES)
    stop = min(start + size, -(-(int(cells.max()) + radius + 1) // LANES) * LANES)
    unwrapped = radius + max(stop - int(cells.min()), int(cells.max()) - first + 1)
    needed = max(unwrapped, stop - first, 2 * radius + 2)
    return first, stop - first, 2 * fft.next_fast_len(-(-needed // 2), real=True)


def _convolve(
    maps: Maps, tables: Tables, window: Window, rows: Ints, cols: Ints, radius: int, precision: Any
) -> Floats:
    """By cell: the sum of k Q, then the same with each derivative of log k and each term."""
    top, height, down = _extent(rows, window.top, window.scores.shape[0], radius)
    left, width, across = _extent(cols, window.left, window.scores.shape[1], radius)
    wanted, position = np.unique(rows - top, return_inverse=True)
    movement, half = tables.movement, down // 2 + 1
    square = np.s_[: radius + 1, movement.middle : movement.middle + radius + 1]
    field = np.empty((down, across), precision)
    field[height:] = field[:, width:] = 0

    def spectrum(term: int) -> Any:
        quality_field(maps, tables.habitat, window, term, (top, left, height, width), field)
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
    slopes = []
    if tables.with_slopes:
        kernels = (response(movement.weights[square] * slope[square]) for slope in movement.slopes)
        slopes += [at_cells(plain.copy(), sloped) for sloped in kernels]
        slopes += [at_cells(spectrum(term), weights) for term in range(len(tables.habitat.bands))]
    return np.stack([at_cells(plain, weights), *slopes], axis=1, dtype=np.float64)


@kernel
def _sum_directly(
    maps: Maps,
    tables: Tables,
    window: Window,
    cells: Ints,
    highest: Floats,
    sums: Floats,
    out: Background,
) -> None:
    """Sum in logarithms at each (row, column, index in `out`), skipping what cannot matter."""
    movement, scores = tables.movement, window.scores
    negligible = math.log(TAIL_SHARE * tables.tolerance / (2 * movement.reach + 1) ** 2)
    for cell in range(cells.shape[1]):
        row, col = cells[0, cell] - window.top, cells[1, cell] - window.left
        peak, radius = movement.logs[0, movement.middle] + scores[row, col], 0
        while highest[radius + 1] + window.best - peak > negligible:
            radius += 1
        mass = splat(0.0)
        for slope in range(len(sums)):
            store(sums, (slope, 0), mass)
        first, stop = max(col - radius, 0) // LANES * LANES, min(col + radius + 1, scores.shape[1])
        for i in range(max(row - radius, 0), min(row + radius + 1, scores.shape[0])):
            for j in range(first, stop, LANES):
                down, across = abs(i - row), movement.middle + j - col
                logs = load(movement.logs, (down, across)) + load(scores, (i, j))
                best = largest(logs)
                if best - peak < negligible:
                    continue
                if best > peak:
                    shrink, peak = math.exp(peak - best), best
                    mass *= shrink
                    for slope in range(len(sums)):
                        store(sums, (slope, 0), load(sums, (slope, 0)) * shrink)
                weights = exp(logs - peak)
                mass += weights
                for slope in range(len(sums)):
                    if slope < 2:
                        value = load(movement.slopes, (slope, down, across))
                    else:
                        r, c = i + window.top, j + window.left
                        value = term_run(maps, tables.habitat, slope - 2, slot_of(maps, r, c), r, c)
                    store(sums, (slope, 0), load(sums, (slope, 0)) + weights * value)
        out.logs[cells[2, cell]] = peak + math.log(total(mass))
        for slope in range(len(sums)):
            out.slopes[cells[2, cell], slope] = total(load(sums, (slope, 0))) / total(mass)
