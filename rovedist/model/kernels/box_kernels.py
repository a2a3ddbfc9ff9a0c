"""The movement kernel at a box's nodes, and the error of interpolating between them."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import chebyshev
from numpy.typing import NDArray

from rovedist.model.grid import Floats, Ints
from rovedist.model.kernels.boxes import SIDES, Nodes, mix_rows, nodes
from rovedist.model.kernels.jit import inline_kernel, kernel
from rovedist.model.kernels.movement import PERSISTENCE, SHAPE, Movements, kernel_values
from rovedist.model.kernels.vector import (
    LANES,
    TILE,
    Vector,
    exp,
    load,
    single_tile,
    sqrt,
    store,
    total,
    transpose,
)

COEFFICIENTS = 10
DIAGONAL = 1.44
"""The distances to a box's cells span less than this many of its sides."""
SAFETY = 1.5
"""The bound on a box's error is this times the largest that its tests have found."""
LEAST_ERROR = 1e-18
"""Covers what underflows in single precision."""
HOPELESS = 10.0
"""A box is not tried where, on even habitat, it would take this many times a step's allowance."""


class BoxKernels(NamedTuple):
    """By kernel, a box's level, and the whole cells of the gap between it and the step.

    `polynomials` give k, and then any derivatives, from the scaled distance of `distances_to`.
    `errors` bound the root of the sum of squared errors in k, with turning, over the cells of a box
    at that gap or beyond. Boxes nearer than `least_gaps` are not worth trying.
    """

    polynomials: NDArray[np.float32]
    errors: NDArray[np.float32]
    least_gaps: Ints

    @classmethod
    def of(cls, movements: Movements, allowance: float) -> "BoxKernels":
        formulas, gradient = movements.formulas, len(movements.gradients) > 0
        log_distances, to_series, to_powers = _fitting(int(movements.reach) + 1)
        values = np.array([kernel_values(it, log_distances, gradient) for it in formulas])
        series = np.moveaxis(values, 1, 3) @ to_series
        polynomials = (series[..., :COEFFICIENTS] @ to_powers).clip(-1e30, 1e30).astype(np.float32)
        errors = np.full(polynomials.shape[:3], np.inf, np.float32)
        _test_boxes(formulas, polynomials, nodes(), np.empty(LANES, np.float32), errors)
        # What the polynomial leaves out is about its next two terms, and the nodes may double it.
        tails = 2 * SAFETY * abs(series[..., 0, COEFFICIENTS:]).sum(-1)
        sides, turning = np.array(SIDES)[:, None], np.exp(abs(formulas[:, PERSISTENCE, None, None]))
        errors += (sides * turning * tails).clip(max=1e30)
        return cls(polynomials, errors, (errors > HOPELESS * allowance / sides).sum(axis=2))


@lru_cache(maxsize=4)
def _fitting(gaps: int) -> tuple[Floats, Floats, Floats]:
    """The (level, gap, point) log distances at which k is fitted, and the matrices that take its
    values there to a Chebyshev series, and that to powers."""
    points = chebyshev.chebpts1(COEFFICIENTS + 2)
    spans = np.multiply.outer(SIDES, DIAGONAL * (points + 1) / 2)
    to_series = np.linalg.inv(chebyshev.chebvander(points, len(points) - 1)).T.astype(float)
    to_powers = np.zeros((COEFFICIENTS, COEFFICIENTS))
    for degree, unit in enumerate(np.eye(COEFFICIENTS)):
        to_powers[degree, : degree + 1] = chebyshev.cheb2poly(unit)
    return np.log(spans[:, None] + np.arange(gaps)[:, None]), to_series, to_powers


@inline_kernel
def polynomial_at(polynomials: NDArray[np.float32], gap: Any, row: int, x: Vector) -> Vector:
    """One of a gap's polynomials, with its even and odd powers side by side for speed."""
    own, square = polynomials[gap, row], x * x
    even, odd = own[8] * square + own[6], own[9] * square + own[7]
    for power in range(4, -1, -2):
        even, odd = even * square + own[power], odd * square + own[power + 1]
    return odd * x + even


@inline_kernel
def distances_to(downs: Vector, acrosses: Vector, side: int, gap: Any) -> tuple[Vector, Vector]:
    """The distances to points of a box, and the same from -1 to 1, as its polynomials take them."""
    distances, scale = sqrt(downs * downs + acrosses * acrosses), 2 / (DIAGONAL * side)
    return distances, distances * scale - (gap * scale + 1)


@kernel
def _test_boxes(
    formulas: Floats,
    polynomials: NDArray[np.float32],
    nodes: Nodes,
    room: NDArray[np.float32],
    errors: NDArray[np.float32],
) -> None:
    """Try boxes at many gaps, in four directions, and with turning for many headings.

    None is tried so near that the kernel could have a feature between the points of the test.
    """
    zero, places = single_tile(), nodes.places
    for table in range(len(formulas) * len(SIDES)):
        index, level = divmod(table, len(SIDES))
        shape = formulas[index, SHAPE]
        persistence = formulas[index, PERSISTENCE]
        side = SIDES[level]
        width, worst, previous, own = side - 1, 0.0, errors.shape[2], polynomials[index, level]
        headings = 8 + 4 * int(math.sqrt(abs(persistence))) if persistence else 0
        least = math.ceil(side * max(0.25, shape / 6, math.sqrt(abs(persistence)) / 3))
        while previous > least:
            gap = max(previous - max(min(previous // 20, side // 2), 1), least)
            for turn in range(headings + 1):
                angle, size = 2 * math.pi * turn / max(headings, 1), persistence * (turn > 0)
                ahead = size * math.sin(angle), size * math.cos(angle)
                for direction in range(4):
                    down = (-width / 2, -width / 4, 0.0, 0.707 * gap)[direction]
                    across, error = gap * (1.0, 1.0, 1.0, 0.708)[direction], zero
                    for points in range(0, 4, 2):  # the nodes, then the tests
                        downs = down + width * load(places, (points, 0), zero)
                        acrosses = across + width * load(places, (points + 1, 0), zero)
                        distances, scaled = distances_to(downs, acrosses, side, gap)
                        values = polynomial_at(own, gap, 0, scaled)
                        if turn:
                            values *= exp((ahead[0] * downs + ahead[1] * acrosses) / distances)
                        for _ in range(0 if points else 2):  # by rows, then by columns
                            store(room, (0,), values)
                            values = transpose(mix_rows(nodes.to_tests, 0, room, TILE))
                        error = values - error
                    worst = max(worst, total(error * error * load(places, (4, 0), zero)))
            for each in range(gap, previous):
                errors[index, level, each] = side * (SAFETY * math.sqrt(worst) + LEAST_ERROR)
            previous = gap
