"""The movement kernel k(d) = f(d) / d, where f is the Weibull density of step lengths."""

from functools import cache, lru_cache
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rovedist.model.grid import BLOCK, ROUNDING, Floats, Ints, reach_of
from rovedist.model.kernels.jit import kernel
from rovedist.model.kernels.radial import NO_RADIAL, Radial, radial
from rovedist.model.kernels.vector import LANES, exp, load, store

HALVINGS = 400
TINY = 1e-37
"""About the least number in single precision that is not a slow subnormal."""


class Movement(NamedTuple):
    """The kernel around a cell, scaled to a peak of 1 and 0 beyond `reach` cells.

    Tables are indexed `[abs(rows away), columns away + middle]`, with a margin of two tiles.
    `gradient` are the derivatives of log k by log step_rate and log step_shape, if asked for.
    `by_tile` is laid out likewise, in tiles: it has the largest weight between any two cells of
    tiles that far apart. It is NaN out of reach, with a margin of a block. Beyond `radii[n]` cells,
    no weight is above 2 ** -n; the last is the reach. `single` is empty until `with_single`.
    """

    reach: int
    middle: int
    logs: Floats
    weights: Floats
    gradient: Floats
    by_tile: Floats
    single: Radial
    radii: Floats

    def with_single(self) -> "Movement":
        """With the weights, and then any derivatives, in single precision."""
        weights, gradient = self.weights[:, self.middle :], self.gradient[..., self.middle :]
        normal = weights.astype(np.float32)
        normal[normal < TINY] = 0
        return self._replace(single=radial([normal, *gradient.clip(-1e30, 1e30)]))

    def mass_outside(self) -> Floats:
        """The sum of the weights at least n rows or columns away, for n from 0."""
        lower = self.weights[:, self.middle :]
        rings = 8 * np.einsum("ij,ij->i", lower, _triangle(len(lower)))
        rings -= 4 * (lower[:, 0] + lower.diagonal())
        rings[0] = lower[0, 0]
        return np.cumsum(rings[::-1])[::-1]

    def highest_outside(self) -> Floats:
        """The largest log weight at least n rows or columns away, for n from 0."""
        return np.maximum.accumulate(self.logs.max(axis=1)[::-1])[::-1].copy()


_triangle = lru_cache(maxsize=4)(np.tri)


@lru_cache(maxsize=4)
def distances(limit: float, cell: float) -> Floats:
    """Metres to the cells of one quadrant, two tiles further than `limit`."""
    offsets = np.arange(reach_of(limit, cell) + 2 * LANES + 1) * cell
    return np.hypot(offsets[:, None], offsets)


def exponentials(logs: Floats) -> Floats:
    """`vector.exp` of an array, which is several times as fast as numpy's without AVX-512."""
    padded = np.zeros(logs.size + LANES)
    padded[: logs.size] = logs.ravel()
    _exponentiate(padded)
    return padded[: logs.size].reshape(logs.shape)


@kernel
def _exponentiate(values: Floats) -> None:
    for first in range(0, len(values) - LANES, LANES):
        store(values, (first,), exp(load(values, (first,))))


def lagrange(nodes: NDArray[Any], at: NDArray[Any]) -> Floats:
    """(node, point): the weights by which a polynomial through the nodes gives its values."""
    weights = np.ones((len(nodes), len(at)))
    for i, j in permutations(range(len(nodes)), 2):
        weights[i] *= (at - nodes[j]) / (nodes[i] - nodes[j])
    return weights


def mirrored(quadrant: NDArray[Any]) -> NDArray[Any]:
    """The lower half of a table that is symmetric about its first column."""
    return np.concatenate([quadrant[..., :0:-1], quadrant], axis=-1)


class _Rings(NamedTuple):
    """The logs of the distinct distances in reach, and each cell's place among or after them.

    `by_tile` has the nearest cell's place for tiles so far apart, or -1 in Movement's margin.
    """

    log_distances: Floats
    by_cell: Ints
    by_tile: Ints


@lru_cache(maxsize=4)
def _rings(limit: float, cell: float) -> _Rings:
    metres, reach = distances(limit, cell), reach_of(limit, cell)
    squares = np.rint((metres / cell) ** 2).astype(np.int64)
    inside = metres <= limit * ROUNDING
    inside[reach + 1 :] = inside[:, reach + 1 :] = False
    distinct = np.flatnonzero(np.bincount(squares[inside]))
    by_cell = np.where(inside, np.searchsorted(distinct, squares), len(distinct))
    gaps = tile_gaps(reach)
    by_tile = np.pad(by_cell[np.ix_(gaps, gaps)], (0, BLOCK // LANES), constant_values=-1)
    return _Rings(np.log(cell * np.sqrt(distinct.clip(1))), mirrored(by_cell), mirrored(by_tile))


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
    rings, within = np.divmod((logs[exact:] - logs[exact]) / width, 1)
    nodes = (1 + np.polynomial.chebyshev.chebpts1(8)) / 2
    weights = [
        np.bincount(rings.astype(int), it * counts[exact:]) for it in lagrange(nodes, within)
    ]
    logs = np.append(logs[:exact], logs[exact] + width * (nodes[:, None] + range(len(weights[0]))))
    return np.exp(logs), logs, np.append(counts[:exact], weights)


def _density(rate: float, shape: float, log_d: Floats) -> tuple[Floats, Floats]:
    """log f, and (rate * d) ** shape."""
    power = exponentials(shape * (np.log(rate) + log_d)) if rate else np.zeros_like(log_d)
    return (shape - 1) * log_d - power, power


def _density_gradient(rate: float, shape: float, log_d: Floats, power: Floats) -> Floats:
    """The derivatives of log f by log rate and by log shape."""
    log_scaled = np.log(rate) + log_d if rate else 0.0
    return np.stack([-shape * power, shape * (log_d - power * log_scaled)])


def _stay(rate: float, shape: float, cell: float, gradient: bool) -> tuple[float, Floats]:
    """The log of the distance that stands for staying in the cell, and its two derivatives."""
    radii, log_radii, counts = _points_in_cell()
    log_d = log_radii + np.log(cell)
    log_density, power = _density(rate, shape, log_d)
    density = counts * exponentials(log_density - log_density.max())
    inverse = density / radii
    moved = np.zeros(2)
    if gradient:
        shift = density / density.sum() - inverse / inverse.sum()
        moved = (_density_gradient(rate, shape, log_d, power) * shift).sum(axis=1)
    return np.log(cell * density.sum() / inverse.sum()), moved


def movement(rate: float, shape: float, max_step: float, cell: float, gradient: bool) -> Movement:
    """Tabulate the kernel; `rate` is per metre, `max_step` and `cell` are in metres."""
    reach, rings = reach_of(max_step, cell), _rings(max_step, cell)
    log_d = rings.log_distances.copy()
    log_d[0], stay_moves = _stay(rate, shape, cell, gradient)
    log_density, power = _density(rate, shape, log_d)
    by_ring = np.zeros((2 + 2 * gradient, len(log_d) + 1))
    by_ring[0] = np.append(log_density - log_d, -np.inf)
    by_ring[0] -= by_ring[0].max()
    by_ring[1] = exponentials(by_ring[0])
    if gradient:
        by_ring[2:, :-1] = _density_gradient(rate, shape, log_d, power)
        by_ring[2:, 0] += (shape - 2 - shape * power[0]) * stay_moves
    tables, middle = by_ring.take(rings.by_cell, axis=1, mode="clip"), len(rings.by_cell) - 1
    logs = tables[0, :, middle:]
    by_tile = np.append(np.maximum.accumulate(by_ring[1, ::-1])[::-1], np.nan)[rings.by_tile]
    mode = 1 + int(logs[0, 1:].argmax())
    halvings = -np.log(2) * np.append(np.arange(HALVINGS), np.inf)
    radii = (mode + 1.0 + np.searchsorted(-logs[0, mode + 1 :], -halvings)).clip(max=reach + 1)
    return Movement(reach, middle, tables[0], tables[1], tables[2:], by_tile, NO_RADIAL, radii)


def tile_gaps(reach: int) -> Ints:
    """The fewest rows between cells of tiles that are 0, 1, 2 and more apart."""
    return np.maximum(np.arange(-(-reach // LANES) + 1) * LANES - LANES + 1, 0)


def largest_beyond(quadrant: Floats) -> Floats:
    """The largest entry at or beyond each row and column."""
    flipped = np.maximum.accumulate(np.maximum.accumulate(quadrant[::-1, ::-1]), axis=1)
    return flipped[::-1, ::-1].copy()
