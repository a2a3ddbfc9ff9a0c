"""Boxes: squares of 16 to 128 cells whose sum of k Q is taken over 8 by 8 nodes instead.

Away from the animal, k is nearly a polynomial within a box. So each cell's Q can be shared out
among Chebyshev nodes by their Lagrange weights, once, for every kernel and step to come.
"""

import math
from functools import cache
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rovedist.model.grid import BLOCK, Floats, Ints
from rovedist.model.kernels.cache import TileCache, tile_in_block
from rovedist.model.kernels.habitat import Landscape, Place, add_terms, term_values
from rovedist.model.kernels.jit import inline_kernel, kernel
from rovedist.model.kernels.movement import lagrange
from rovedist.model.kernels.vector import (
    LANES,
    TILE,
    Vector,
    aligned,
    exp,
    load,
    load_repeated,
    prefetch,
    single_tile,
    store,
    total,
    transpose,
)

SIDES = 16, 32, 64, BLOCK
"""By a box's level."""
CACHE_BYTES, ENTRIES = 160 * 2**20, 2**19
"""The cache starts afresh when its boxes fill this much, or half of its entries."""
MOST_MONOMIALS, MOST_ORDERS, GRADIENT_ORDERS = 64, 16, 5
"""Of the series in the covariates, and the orders of it that derivatives take."""
BAND = 16
"""The rows of a box that are scored before they are shared out."""
LEAST_SQUARE = 1e-37
"""Covers a square of Q that underflows in single precision."""


class Nodes(NamedTuple):
    """Tiles in single precision that describe the nodes.

    `places` has the row and the column of the nodes, and then of the points at which interpolation
    is tested, as shares of a box's width; and last the share of its area that each test stands for.
    `to_nodes[level, i]` has the weight of a box's ith row
    in each row of nodes, and `to_tests[i]` that of the ith row of nodes in each row of tests.
    """

    places: NDArray[np.float32]
    to_nodes: NDArray[np.float32]
    to_tests: NDArray[np.float32]


@cache
def nodes() -> Nodes:
    chebyshev = np.polynomial.chebyshev
    own = (1 + chebyshev.chebpts1(TILE)) / 2
    tests = np.delete(1 + chebyshev.chebpts2(TILE + 1), TILE - 1) / 2  # where errors peak
    shapes = (5, LANES), (len(SIDES), BLOCK, LANES), (TILE, LANES)
    found = Nodes(*(aligned(shape, np.float32) for shape in shapes))
    found.places[:4] = [spread(it, TILE) for it in (own, tests) for spread in (np.repeat, np.tile)]
    shares = np.diff([0, *(tests[1:] + tests[:-1]) / 2, 1])
    found.places[4] = np.outer(shares, shares).ravel()
    for level, side in enumerate(SIDES):
        found.to_nodes[level, :side] = lagrange(own, np.linspace(0, 1, side)).T.repeat(TILE, axis=1)
    found.to_tests[:] = lagrange(own, tests).repeat(TILE, axis=1)
    return found


class Series(NamedTuple):
    """The terms of the Taylor series of exp(sum(x)), in order of degree.

    Each but the first is an earlier one, its `parent`, times one of the `variables`, over
    `divisors`. The first n orders have `counts[n]` terms.

    Likewise each plane of a box but the first is made from an earlier one, its `source`, times one
    of the `factors`: the habitat terms, and then the variables.
    """

    parents: Ints
    variables: Ints
    divisors: Floats
    counts: Ints
    sources: Ints
    factors: Ints


@cache
def series_in(variables: int, terms: int = 0) -> Series:
    """For boxes with derivatives by so many habitat terms. Without variables it has one order."""
    monomials: list[tuple[int, ...]] = [()]
    counts = [0, 1]
    while len(counts) <= MOST_ORDERS and variables:
        more = list(combinations_with_replacement(range(variables), len(counts) - 1))
        if len(monomials) + len(more) > MOST_MONOMIALS:
            break
        monomials += more
        counts.append(len(monomials))
    rows = [(monomials.index(it[:-1]), it[-1], it.count(it[-1])) for it in monomials[1:]]
    parents, last, powers = np.array([(0, 0, 1), *rows]).T.copy()
    planes: list[tuple[int, int]] = []
    places: list[int] = []
    for monomial, parent in enumerate(parents):
        places.append(len(planes))
        planes.append((places[parent], terms + last[monomial]))
        if monomial < counts[: GRADIENT_ORDERS + 1][-1]:
            planes += [(places[-1], term) for term in range(terms)]
    return Series(parents, last, powers.astype(float), np.array(counts), *np.array(planes).T.copy())


class Boxes(NamedTuple):
    """The boxes made so far, and room for making one.

    A box's run has several planes of node values: for each term of the series, that of Q times it,
    and for the first few also of that times each habitat term. With it goes the log of the root of
    its sum of Q².
    """

    cache: TileCache
    bands: NDArray[np.float32]
    columns: NDArray[np.float32]
    factors: NDArray[np.float32]

    @classmethod
    def empty(cls, variables: int, terms: int) -> "Boxes":
        """For so many covariates, and habitat terms with derivatives."""
        planes = len(series_in(variables, terms).sources)
        return cls(
            TileCache.empty(ENTRIES, max(CACHE_BYTES // (4 * LANES), planes)),
            aligned((planes, BLOCK // TILE, BAND * TILE + 16), np.float32),
            aligned((planes, BLOCK * TILE), np.float32),
            aligned((terms + variables, LANES), np.float32),
        )


@inline_kernel
def plane_of(series: Series, monomial: int, terms: int) -> int:
    """Where a term of the series is among a box's planes. Those for derivatives follow it."""
    return monomial + terms * min(monomial, with_gradients(series))


@inline_kernel
def with_gradients(series: Series) -> int:
    """The number of the series' terms that derivatives take."""
    return series.counts[min(GRADIENT_ORDERS, len(series.counts) - 1)]


@inline_kernel
def mix_rows(
    weights: NDArray[np.float32], first: int, rows: NDArray[np.float32], count: int
) -> Vector:
    """The sum of an even `count` of rows of eight values, each times its tile of weights.

    The tiles are those from `first` on.
    """
    even = odd = single_tile()  # two sums, so that neither waits for the other
    for row in range(0, count, 2):
        even += load(weights, (first + row, 0), even) * load_repeated(rows, (row * TILE,), even)
        odd += load(weights, (first + row + 1, 0), odd) * load_repeated(
            rows, (row * TILE + TILE,), odd
        )
    return even + odd


@kernel
def make_box(
    boxes: Boxes,
    start: int,
    shape: tuple[int, int, int],
    corner: Place,
    land: Landscape,
    steady: NDArray[np.float32],
    score: tuple[Floats, Floats],
    series: Series,
    weights: NDArray[np.float32],
) -> None:
    """Fill in the planes of a box whose `shape` is its side, monomials and habitat terms.

    Q is its block's `steady` one times the exponential of the first part of the `score`. Its
    other parts are the variables of the series. Each is less its offset, which comes second.
    """
    (side, monomials, terms), (slot, dated_slot, top, left) = shape, corner
    parts, offsets = score
    bands, columns, factors, zero = boxes.bands, boxes.columns, boxes.factors, single_tile()
    planes, height, squares = plane_of(series, monomials, terms), min(side, BAND), zero
    changes = len(parts) > 1 or len(land.dated.slots) > 0
    for line in range(4 * planes):  # where the result goes, which is not in the processor's cache
        prefetch(boxes.cache.tiles, (start + line // 4, line % 4 * 16))
    for band in range(0, side, height):
        for row in range(0, height, TILE):
            for column in range(side // TILE):
                place, at = (slot, dated_slot, top + band + row, left + column * TILE), row * TILE
                quality = load(steady, (tile_in_block(place[2], place[3]), 0), zero)
                if changes:
                    quality *= exp(add_terms(land, parts[0], place, zero - offsets[0]))
                store(bands, (0, column, at), quality)
                squares += quality * quality
                for part in range(1, len(parts)):
                    scores = add_terms(land, parts[part], place, zero - offsets[part])
                    store(factors, (terms + part - 1, 0), scores)
                for term in range(terms):
                    store(factors, (term, 0), term_values(land, term, place, zero))
                for plane in range(1, planes):
                    earlier = load(bands, (series.sources[plane], column, at), zero)
                    factor = load(factors, (series.factors[plane], 0), zero)
                    store(bands, (plane, column, at), earlier * factor)
        for plane in range(planes):
            for column in range(side // TILE):
                found = mix_rows(weights, band, bands[plane, column], height)
                if band:
                    found += load(columns, (plane, column * LANES), zero)
                store(
                    columns,
                    (plane, column * LANES),
                    transpose(found) if band + height == side else found,
                )
    for plane in range(planes):
        store(
            boxes.cache.tiles,
            (start + plane, 0),
            transpose(mix_rows(weights, 0, columns[plane], side)),
        )
    boxes.cache.logs[start] = 0.5 * math.log(total(squares) + side * side * LEAST_SQUARE)
