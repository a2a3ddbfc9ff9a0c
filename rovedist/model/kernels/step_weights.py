"""The weights of the cells in some rows, where each step has its own habitat or direction.

A weight is `k Q exp(persistence * cosine)`. The log of Q is a part that the steps share, which has
been scored already, plus the terms that vary.
"""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rovedist.model.grid import BLOCK, MISSING, Floats, Ints
from rovedist.model.kernels.habitat import (
    BlockTerm,
    Habitat,
    HabitatBlocks,
    block_term,
    look_up,
    no_term,
    slot_of,
    term_along,
)
from rovedist.model.kernels.jit import inline_kernel
from rovedist.model.kernels.memory import ACROSS, TILE
from rovedist.model.kernels.movement import Movement, largest_beyond, mirrored, tile_gaps
from rovedist.model.kernels.scored_blocks import GROUP, ScoredBlocks
from rovedist.model.kernels.vector import (
    Vector,
    blank,
    counting,
    exp,
    larger,
    largest,
    load_flat,
    store,
    total,
)


class Kernel(NamedTuple):
    """A Movement's tables, with a further margin of a group to each side.

    `inverse` is 1 over the distance in cells, and 0 in the middle. `by_tile` is in logarithms, and
    covers the whole plane.
    """

    logs: NDArray[Any]
    gradient: NDArray[Any]
    inverse: NDArray[Any]
    by_tile: NDArray[Any]

    @classmethod
    def of(cls, movement: Movement, precision: Any) -> "Kernel":
        def padded(table: Floats, beyond: float) -> NDArray[Any]:
            wider = np.full((*table.shape[:-1], table.shape[-1] + 2 * GROUP), beyond, precision)
            wider[..., GROUP:-GROUP] = table
            return wider

        gaps = tile_gaps(movement.reach)
        tiles = largest_beyond(movement.logs[:, movement.middle :])[np.ix_(gaps, gaps)]
        by_tile = mirrored(np.pad(tiles, (0, ACROSS), constant_values=-np.inf))
        with np.errstate(over="ignore"):
            logs = padded(movement.logs, -np.inf)
            gradient = padded(movement.gradient.clip(-1e30, 1e30), 0.0)
            return cls(
                logs,
                gradient,
                _inverse(movement.middle, precision),
                mirrored(by_tile.T).T.astype(precision, order="C"),
            )


@lru_cache(maxsize=2)
def _inverse(middle: int, precision: Any) -> NDArray[Any]:
    offsets = np.arange(-middle - GROUP, middle + GROUP + 1)
    distances = np.hypot(np.arange(middle + 1)[:, None], offsets)
    return np.divide(1, distances, where=distances > 0, out=np.zeros(distances.shape, precision))


class Field(NamedTuple):
    """All that the weights follow from, for the steps of one stratum and one set of dated maps.

    `habitat` has every term. At a time, a term is multiplied by `multipliers[time, term]`. The two
    lists have those that `scored` lacks, which add at most `ceilings[time]` to the score, and whose
    sizes add up to at most `sizes[time]`.
    """

    maps: HabitatBlocks
    dated: HabitatBlocks
    scored: ScoredBlocks
    kernel: Kernel
    habitat: Habitat
    dated_terms: Ints
    covariate_terms: Ints
    multipliers: Floats
    ceilings: Floats
    sizes: Floats
    persistence: float


class Heading(NamedTuple):
    """An animal's cell at a time, and the unit vector of its last step, or 0 if there is none."""

    row: int
    col: int
    time: int
    down: float
    right: float


@inline_kernel
def heading_at(track: Ints, time: int) -> Heading:
    row, col, down, right = track[0, time], track[1, time], 0.0, 0.0
    if time > 0 and track[0, time - 1] != MISSING:
        down, right = float(row - track[0, time - 1]), float(col - track[1, time - 1])
    length = max(math.hypot(down, right), 1.0)
    return Heading(row, col, time, down / length, right / length)


@inline_kernel
def cosine_at(now: Heading, row: int, col: int) -> float:
    down, right = float(row - now.row), float(col - now.col)
    return (down * now.down + right * now.right) / max(math.hypot(down, right), 1.0)


class Rows(NamedTuple):
    """The rows from `first` to `stop` of the group that starts at a cell, in a scored `page`."""

    top: int
    left: int
    page: int
    first: int
    stop: int


@inline_kernel
def page_of(field: Field, row: int, col: int) -> int:
    return look_up(
        field.scored.pages, row // BLOCK - field.maps.top, col // BLOCK - field.maps.left
    )


@inline_kernel
def place_in(kernel: Kernel, now: Heading, rows: Rows, i: int) -> tuple[int, int]:
    """Of the start of the group's row i, in the kernel's tables."""
    return abs(rows.top + i - now.row), kernel.logs.shape[1] // 2 + rows.left - now.col


@inline_kernel
def cosines_along(kernel: Kernel, now: Heading, rows: Rows, i: int, like: Vector) -> Vector:
    ahead = (counting(like) + float(rows.left - now.col)) * now.right
    ahead += (rows.top + i - now.row) * now.down
    return ahead * load_flat(kernel.inverse, place_in(kernel, now, rows, i), like)


@inline_kernel
def term_in(field: Field, term: int, rows: Rows) -> BlockTerm:
    at = slot_of(field.maps, rows.top, rows.left), rows.top, rows.left
    return block_term(field.maps, field.dated, field.habitat, term, at)


@inline_kernel
def _factor(field: Field, now: Heading, term: int) -> float:
    return field.habitat.coefficients[term] * field.multipliers[now.time, term]


@inline_kernel
def _add_dated(field: Field, rows: Rows, like: Vector) -> None:
    """Make sure that `with_dated` has these rows."""
    (top, left, page, first, stop), scored = rows, field.scored
    for start in range(top + first, top + stop, TILE):
        if not scored.dated_rows[page, start % BLOCK // TILE, left % BLOCK // GROUP]:
            scored.dated_rows[page, start % BLOCK // TILE, left % BLOCK // GROUP], before = (
                True,
                scored.scores,
            )
            for term in field.dated_terms:
                own, factor = term_in(field, term, rows), field.habitat.coefficients[term]
                for row in range(start, start + TILE):
                    at = page, row % BLOCK, left % BLOCK
                    store(
                        scored.with_dated,
                        at,
                        load_flat(before, at, like) + factor * term_along(own, row, left, like),
                    )
                before = scored.with_dated


@inline_kernel
def weigh(
    field: Field, now: Heading, rows: Rows, level: float, out: NDArray[Any], peak: bool
) -> float:
    """Write the weights over `exp(level)` to the same rows of `out`, and return their sum; or with
    `peak` only return the largest of their logarithms.

    The last loop does all that it can, so that its arithmetic hides the wait for its maps.
    """
    (top, left, page, first, stop), like, count = rows, blank(out), len(field.covariate_terms)
    scores = field.scored.scores
    if len(field.dated_terms):
        _add_dated(field, rows, like)
        scores = field.scored.with_dated
    for index in range(1, count):
        own = term_in(field, field.covariate_terms[index], rows)
        factor = _factor(field, now, field.covariate_terms[index])
        for i in range(first, stop):
            before = load_flat(out, (i, 0), like) if index > 1 else like
            store(out, (i, 0), before + factor * term_along(own, top + i, left, like))
    own = (
        term_in(field, field.covariate_terms[0], rows)
        if count
        else no_term(field.maps, field.habitat)
    )
    factor = _factor(field, now, field.covariate_terms[0]) if count else 0.0
    turned = Heading(
        now.row, now.col, now.time, field.persistence * now.down, field.persistence * now.right
    )
    shift, found = field.scored.best[page] - level, like - np.inf if peak else like
    for i in range(first, stop):
        logs = load_flat(scores, (page, top % BLOCK + i, left % BLOCK), like) + shift
        if count:
            logs += factor * term_along(own, top + i, left, like)
        if count > 1:
            logs += load_flat(out, (i, 0), like)
        if turned.down or turned.right:
            logs += cosines_along(field.kernel, turned, rows, i, like)
        logs += load_flat(field.kernel.logs, place_in(field.kernel, now, rows, i), like)
        if peak:
            found = larger(logs, found)
        else:
            weights = exp(logs)
            store(out, (i, 0), weights)
            found += weights
    return largest(found) if peak else total(found)
