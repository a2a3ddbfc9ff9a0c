"""The movement kernel k(d) = f(d) / d, where f is the Weibull density of step lengths.

Distances are in cells here, and k is scaled so that it sums to 1 over the cells in reach.
"""

import math
from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rovedist.model.grid import MISSING, Floats, Ints
from rovedist.model.kernels.jit import inline_kernel
from rovedist.model.kernels.radial import Radial, lower_half, radial_tile, rings
from rovedist.model.kernels.vector import Vector, column_numbers, row_numbers

LEAST_LOG_WEIGHT = -80.0
"""Below this, k is 0 in single precision."""
LOG_RATE, SHAPE, LOG_SCALE, PERSISTENCE = range(4)
"""The columns of `Movements.formulas`."""


class Movements(NamedTuple):
    """The kernels that one animal moves by, each with a Radial table.

    `logs` has log k, which is minus infinity beyond the distance `reach`, and `weights` has k in
    single precision. `gradients` has two tables for each kernel if they were asked for: the
    derivatives of log k by log step_rate and by log step_shape. `formulas` has each kernel's
    constants, with LOG_SCALE added to log k. `inverses` has 1 / d, and 0 in the middle.
    """

    reach: float
    logs: Radial
    weights: Radial
    gradients: Radial
    formulas: Floats
    inverses: Radial
    single_inverses: Radial

    @classmethod
    def of(
        cls,
        kernels: Sequence[tuple[float, float, float]],
        max_step: float,
        cell: float,
        gradient: bool = False,
    ) -> "Movements":
        """From each kernel's step_rate per metre, step_shape and persistence."""
        layout, (log_distances, counts, inverses) = rings(max_step, cell), _geometry(max_step, cell)
        logs, formulas = np.empty((len(kernels), len(counts))), np.empty((len(kernels), 4))
        gradients = np.empty((len(kernels) * gradient, 2, len(counts)))
        for index, (rate, shape, persistence) in enumerate(kernels):
            log_rate, log_d = math.log(rate * cell) if rate else -1e6, log_distances.copy()
            log_d[0], stay_gradient = log_stay_distance(log_rate, shape, gradient)
            log_density, power = _log_density(log_rate, shape, log_d)
            own = log_density - log_d
            peak = own.max()
            log_sum = math.log((counts * _exponential(own - peak)).sum())
            logs[index] = own - peak - log_sum
            formulas[index] = log_rate, shape, -peak - log_sum, persistence
            if gradient:
                gradients[index] = _log_density_gradient(log_rate, shape, log_d, power)
                gradients[index, :, 0] += (shape - 2 - shape * power[0]) * stay_gradient
        weights = _exponential(logs) * (logs > LEAST_LOG_WEIGHT)
        return cls(
            float(layout.distances[-1]),
            layout.tabulate(logs, -np.inf, np.float64),
            layout.tabulate(weights, 0, np.float32),
            layout.tabulate(gradients.reshape(-1, len(counts)).clip(-1e30, 1e30), 0, np.float32),
            formulas,
            *inverses,
        )


class Movement(NamedTuple):
    """One kernel as a plain table: `weights[abs(rows away), columns away + middle]`."""

    middle: int
    weights: Floats

    def mass_outside(self) -> Floats:
        """The sum of the weights at least n rows or columns away, for n from 0."""
        down, across = np.indices(self.weights.shape)
        away, both_halves = np.maximum(down, abs(across - self.middle)), 1 + (down > 0)
        by_ring = np.bincount(away.ravel(), (both_halves * self.weights).ravel())
        return np.cumsum(by_ring[::-1], dtype=float)[::-1]


def movement(rate: float, shape: float, max_step: float, cell: float, gradient: bool) -> Movement:
    """`rate` is per metre, and `max_step` and `cell` are in metres."""
    (logs,) = Movements.of([(rate, shape, 0.0)], max_step, cell, gradient).logs
    return Movement(logs.shape[1] // 2, np.exp(lower_half(logs)))


@lru_cache(maxsize=4)
def _geometry(max_step: float, cell: float) -> tuple[Floats, Floats, list[Radial]]:
    """The log of each ring's distance, its number of cells, and tables of inverse distances."""
    layout = rings(max_step, cell)
    half, size = layout.by_cell, len(layout.distances) + 1
    counts = 2 * np.bincount(half.ravel()) - np.bincount(half[0], minlength=size)
    distances = layout.distances.clip(1)
    inverses = [
        layout.tabulate((layout.distances / distances**2)[None], 0, it) for it in ("f8", "f4")
    ]
    return np.log(distances), counts[:-1].astype(float), inverses


def lagrange(nodes: NDArray[Any], points: NDArray[Any]) -> Floats:
    """(node, point): the weights by which a polynomial through the nodes gives its values."""
    weights = np.ones((len(nodes), len(points)))
    for i, j in permutations(range(len(nodes)), 2):
        weights[i] *= (points - nodes[j]) / (nodes[i] - nodes[j])
    return weights


@cache
def _points_in_cell() -> tuple[Floats, Floats, Floats]:
    """Radii in cells, their logs and their weights, which stand for the points that define a stay.

    Those have 80,000 distinct radii. Where they lie close, they are shared out among a few nodes
    in each narrow ring, which changes no distance by over 1e-8.
    """
    odd = (2 * np.arange(-500, 501) + 1) ** 2
    counts = np.bincount((odd[:, None] + odd).ravel())
    squares = np.flatnonzero(counts)
    logs, counts, exact, width = np.log(squares / 2000**2) / 2, counts[squares], 500, 0.02
    ring, within = np.divmod((logs[exact:] - logs[exact]) / width, 1)
    nodes = (1 + np.polynomial.chebyshev.chebpts1(8)) / 2
    weights = [np.bincount(ring.astype(int), it * counts[exact:]) for it in lagrange(nodes, within)]
    logs = np.append(logs[:exact], logs[exact] + width * (nodes[:, None] + range(len(weights[0]))))
    return np.exp(logs), logs, np.append(counts[:exact], weights)


def _exponential(logs: Floats) -> Floats:
    """`np.exp`, without its slow path for results that underflow."""
    return np.exp(np.maximum(logs, -700))


def _log_density(log_rate: float, shape: float, log_d: Floats) -> tuple[Floats, Floats]:
    """log f, and (rate * d) ** shape."""
    power = _exponential(shape * (log_rate + log_d))
    return (shape - 1) * log_d - power, power


def _log_density_gradient(log_rate: float, shape: float, log_d: Floats, power: Floats) -> Floats:
    """The derivatives of log f by log rate and by log shape."""
    return np.stack([-shape * power, shape * (log_d - power * (log_rate + log_d))])


def log_stay_distance(log_rate: float, shape: float, gradient: bool) -> tuple[float, Floats]:
    """The log of the distance that stands for staying in the cell, and its two derivatives."""
    radii, log_d, counts = _points_in_cell()
    log_density, power = _log_density(log_rate, shape, log_d)
    density = counts * _exponential(log_density - log_density.max())
    inverse, derivatives = density / radii, np.zeros(2)
    if gradient:
        shift = density / density.sum() - inverse / inverse.sum()
        derivatives = (_log_density_gradient(log_rate, shape, log_d, power) * shift).sum(axis=1)
    return np.log(density.sum() / inverse.sum()), derivatives


def headings_of(track: Ints) -> Floats:
    """(time, row or column): the direction of the step that ends at each time, or else zeros."""
    seen = track[0] != MISSING
    moves = np.diff(track, prepend=track[:, :1]) * (seen & np.roll(seen, 1))
    return np.ascontiguousarray((moves / np.hypot(*moves).clip(1)).T)


def kernel_values(formula: Floats, log_d: Floats, gradient: bool) -> Floats:
    """k at these log distances, then any derivatives by log step_rate and log step_shape."""
    log_density, power = _log_density(formula[LOG_RATE], formula[SHAPE], log_d)
    values = _exponential(log_density - log_d + formula[LOG_SCALE])[None]
    if not gradient:
        return values
    slopes = _log_density_gradient(formula[LOG_RATE], formula[SHAPE], log_d, power)
    return np.concatenate([values, values * slopes])


@inline_kernel
def turn_cosines(
    inverses: Radial, heading: tuple[float, float], down: int, across: int, template: Vector
) -> Vector:
    """The cosine of the turn to each cell of a tile that starts so far away; 0 for staying."""
    ahead = heading[0] * row_numbers(template) + heading[1] * column_numbers(template)
    ahead += heading[0] * down + heading[1] * across
    return ahead * radial_tile(inverses, 0, down, across, template)
