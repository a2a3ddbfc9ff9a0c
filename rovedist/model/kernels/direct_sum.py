"""The sum of k(u - x) Q(u) cell by cell, where an FFT would not be accurate enough."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rovedist.model.grid import Floats, Ints
from rovedist.model.kernels.habitat import HabitatBlocks, slot_of, term_run
from rovedist.model.kernels.inputs import KernelInputs
from rovedist.model.kernels.jit import kernel
from rovedist.model.kernels.vector import LANES, exp, largest, load, splat, store, total
from rovedist.model.kernels.window import Window

TAIL_SHARE = 0.002
"""The share of the tolerance for the kernel's tail. It is small since that error has one sign."""


class HabitatSums(NamedTuple):
    """By cell: the log of the sum, and its derivatives by the kernel's two and by each term."""

    logs: Floats
    gradient: NDArray[np.float32]


@kernel
def sum_directly(
    maps: HabitatBlocks,
    inputs: KernelInputs,
    window: Window,
    cells: Ints,
    highest: Floats,
    sums: Floats,
    out: HabitatSums,
) -> None:
    """Sum in logarithms at each (row, column, index in `out`), skipping what cannot matter."""
    movement, scores = inputs.movement, window.scores
    negligible = math.log(TAIL_SHARE * inputs.tolerance / (2 * movement.reach + 1) ** 2)
    for cell in range(cells.shape[1]):
        row, col = cells[0, cell] - window.top, cells[1, cell] - window.left
        peak, radius = movement.logs[0, movement.middle] + scores[row, col], 0
        while highest[radius + 1] + window.best - peak > negligible:
            radius += 1
        mass = splat(0.0)
        for column in range(len(sums)):
            store(sums, (column, 0), mass)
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
                    for column in range(len(sums)):
                        store(sums, (column, 0), load(sums, (column, 0)) * shrink)
                weights = exp(logs - peak)
                mass += weights
                for column in range(len(sums)):
                    if column < 2:
                        value = load(movement.gradient, (column, down, across))
                    else:
                        r, c = i + window.top, j + window.left
                        value = term_run(
                            maps, inputs.habitat, column - 2, slot_of(maps, r, c), r, c
                        )
                    store(sums, (column, 0), load(sums, (column, 0)) + weights * value)
        out.logs[cells[2, cell]] = peak + math.log(total(mass))
        for column in range(len(sums)):
            out.gradient[cells[2, cell], column] = total(load(sums, (column, 0))) / total(mass)
