"""The habitat's terms and its score, log Q. This is their only definition."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rovedist.model.grid import BLOCK, Floats, Ints
from rovedist.model.kernels.jit import inline_kernel, kernel
from rovedist.model.kernels.vector import (
    TILE,
    Vector,
    column_numbers,
    double_tile,
    fill_nan,
    largest,
    load_tile,
    maximum,
    one_cell,
    prefetch,
    row_numbers,
    sqrt,
    store,
    total,
)
from rovedist.model.parameters import HABITAT, TABLE, TO_CENTRE, Parameters
from rovedist.model.spec import ModelSpec, Term

NO_BAND, DATED = TO_CENTRE - 1, TO_CENTRE - 2
"""Beside the maps' own bands and TO_CENTRE. The nth dated band is DATED - n."""


class HabitatBlocks(NamedTuple):
    """Block (i, j) is `values[slots[i - top, j - left]]`, and a slot of -1 means no data.

    Dated maps have a table of slots for each date. `ranges` is (slot, band, lowest or highest).
    """

    top: int
    left: int
    slots: NDArray[np.int32]
    values: NDArray[np.float32]
    ranges: NDArray[np.float32]


UNDATED = HabitatBlocks(
    0,
    0,
    np.empty((0, 0, 0), np.int32),
    np.empty((0, 0, BLOCK, BLOCK), np.float32),
    np.empty((0, 0, 2), np.float32),
)


class Terms(NamedTuple):
    """A row of `bands` has a term's first band, its power, and a band to multiply by or NO_BAND.

    Where there is no data a term takes its value in `fills`, and the score gains `outside`: minus
    infinity at a barrier, and 0 at an open edge. A row of `centres` has the row and column that
    a term of distance is measured from, and the kilometres in a cell.
    """

    bands: Ints
    fills: Floats
    outside: float
    centres: Floats

    @classmethod
    def of(
        cls,
        spec: ModelSpec,
        terms: list[Term],
        centre: tuple[float, float] = (0.0, 0.0),
        dated: bool = False,
    ) -> "Terms":
        """Without `dated`, a dated band stands for its mean over the dates."""
        codes = {None: NO_BAND} | {band: DATED - n for n, band in enumerate(spec.dated) if dated}
        rows = [(codes.get(t.band, t.band), t.power, codes.get(t.other, t.other)) for t in terms]
        return cls(
            np.array(rows, np.int64).reshape(-1, 3),
            np.array([term.mean * (spec.edge == "open") for term in terms], np.float64),
            0.0 if spec.edge == "open" else -np.inf,
            np.tile([*centre, spec.cell / 1000], (len(terms), 1)),
        )


class Landscape(NamedTuple):
    """The maps in RAM, and the terms that are made of them."""

    maps: HabitatBlocks
    dated: HabitatBlocks
    terms: Terms


Place = tuple[int, int, int, int]
"""A block's slot in the maps and in the dated maps, and the row and column of a cell in it."""


def terms_of(spec: ModelSpec, parameters: Parameters) -> dict[str, Term]:
    """The study's terms, then the table's own that this point has, by their coefficients' names."""
    own = (row for row in TABLE.values() if row.term and getattr(parameters, row.name) is not None)
    terms = {HABITAT + term.name: term for term in spec.terms}
    return terms | {row.name: Term(row.name, *row.term) for row in own if row.term}


@inline_kernel
def look_up(table: NDArray[np.int32], i: int, j: int) -> int:
    """`table[i, j]`, or -1 outside it."""
    return table[i, j] if 0 <= i < table.shape[0] and 0 <= j < table.shape[1] else -1


@inline_kernel
def place_of(land: Landscape, date: int, row: int, col: int) -> Place:
    """Its first slot is -1 in a block that no animal can enter."""
    maps, dated, i, j, dated_slot = land.maps, land.dated, row // BLOCK, col // BLOCK, 0
    if len(dated.slots):
        dated_slot = max(look_up(dated.slots[date], i - dated.top, j - dated.left), 0)
    return look_up(maps.slots, i - maps.top, j - maps.left), dated_slot, row, col


@inline_kernel
def read_ahead(values: NDArray[np.float32], slot: int, row: int, col: int) -> None:
    """Ask for the bands below a tile. It shares their cache lines with the tile beside it."""
    first = (row + TILE) % BLOCK + col // TILE % 2 * (TILE // 2)
    for band in range(values.shape[1]):
        for line in range(TILE // 2):
            prefetch(values, (slot, band, first + line, col % BLOCK))


@inline_kernel
def term_values(land: Landscape, term: int, place: Place, template: Vector) -> Vector:
    """A term in the tile, or the one cell, that starts at a place."""
    slot, dated_slot, row, col = place
    bands, centres = land.terms.bands, land.terms.centres
    band, other, i, j = bands[term, 0], bands[term, 2], row % BLOCK, col % BLOCK
    if band >= 0:
        value = load_tile(land.maps.values, (slot, band, i, j), template)
    elif band == TO_CENTRE:
        down = row_numbers(template) + (row - centres[term, 0])
        across = column_numbers(template) + (col - centres[term, 1])
        value = centres[term, 2] * sqrt(down * down + across * across)
    else:
        value = load_tile(land.dated.values, (dated_slot, DATED - band, i, j), template)
    product, power = value, bands[term, 1]
    while power > 1:
        product, power = product * value, power - 1
    if other >= 0:
        product *= load_tile(land.maps.values, (slot, other, i, j), template)
    elif other != NO_BAND:
        product *= load_tile(land.dated.values, (dated_slot, DATED - other, i, j), template)
    return fill_nan(product, land.terms.fills[term])


@inline_kernel
def score_values(land: Landscape, coefficients: Floats, place: Place, template: Vector) -> Vector:
    """The score in those cells: the sum of coefficients times terms, or minus infinity."""
    slot, _, row, col = place
    first_band = load_tile(land.maps.values, (slot, 0, row % BLOCK, col % BLOCK), template)
    return add_terms(land, coefficients, place, fill_nan(0.0 * first_band, land.terms.outside))


@inline_kernel
def add_terms(land: Landscape, coefficients: Floats, place: Place, score: Vector) -> Vector:
    """Add coefficients times terms to the score of a tile or a cell."""
    for term in range(len(coefficients)):
        if coefficients[term]:
            score += coefficients[term] * term_values(land, term, place, score)
    return score


@inline_kernel
def _band_range(land: Landscape, term: int, band: int, place: Place) -> tuple[float, float]:
    slot, dated_slot, row, col = place
    if band == NO_BAND:
        return 1.0, 1.0
    if band == TO_CENTRE:
        centre_row, centre_col, kilometres = land.terms.centres[term]
        down = row // BLOCK * BLOCK + BLOCK / 2 - centre_row
        middle = math.hypot(down, col // BLOCK * BLOCK + BLOCK / 2 - centre_col)
        return kilometres * max(middle - 0.71 * BLOCK, 0), kilometres * (middle + 0.71 * BLOCK)
    maps, dated = land.maps.ranges, land.dated.ranges
    ends = maps[slot, band] if band >= 0 else dated[dated_slot, DATED - band]
    return np.float64(ends[0]), np.float64(ends[1])


@kernel
def score_range(land: Landscape, coefficients: Floats, place: Place) -> tuple[float, float, float]:
    """Bounds in a place's block: the lowest and highest score, and the sum of its terms' sizes."""
    lowest = highest = size = 0.0
    for term in range(len(coefficients)):
        if coefficients[term]:
            band, power, other = land.terms.bands[term]
            first, last = _band_range(land, term, band, place)
            least, most = _band_range(land, term, other, place)
            ends = first**power, last**power, min(max(first, 0.0), last) ** power
            low, high, fill = min(ends), max(ends), land.terms.fills[term]
            corners = low * least, low * most, high * least, high * most
            low, high = min(corners), max(corners)
            if fill or land.terms.outside == 0 or min(band, other) <= DATED:
                low, high = min(low, fill), max(high, fill)
            low, high = coefficients[term] * low, coefficients[term] * high
            lowest, highest = lowest + min(low, high), highest + max(low, high)
            size += max(abs(low), abs(high))
    return lowest, highest, size


@kernel
def widest_ranges(
    land: Landscape, coefficients: Floats, strata: Ints, dates: Ints, blocks: Ints, out: Floats
) -> None:
    """Raise `out` to the range of each part of the score but the first, in these steps' blocks."""
    previous = (-1, 0, 0, 0)
    for step in range(len(strata)):
        own = stratum, date, i, j = strata[step], dates[step], blocks[0, step], blocks[1, step]
        for part in range(0 if own == previous else len(out)):
            place = place_of(land, date, i * BLOCK, j * BLOCK)
            low, high, _ = score_range(land, coefficients[stratum, part + 1], place)
            out[part] = max(out[part], high - low)
        previous = own


@kernel
def score_block(land: Landscape, coefficients: Floats, top: int, left: int, out: Floats) -> float:
    """Fill in the (tile's row, tile's column, lane) scores of a block that an animal can enter,
    and return the best."""
    slot, dated_slot, _, _ = place_of(land, 0, top, left)
    best = double_tile() - np.inf
    for i in range(BLOCK // TILE):
        for j in range(BLOCK // TILE):
            place = slot, dated_slot, top + i * TILE, left + j * TILE
            read_ahead(land.maps.values, slot, place[2], place[3])
            scores = score_values(land, coefficients, place, best)
            store(out, (i, j, 0), scores)
            best = maximum(scores, best)
    return largest(best)


@kernel
def terms_at_cells(land: Landscape, cells: Ints, out: Floats) -> None:
    """Fill in (term, cell) values, in the cells that an animal can enter."""
    for cell in range(cells.shape[1]):
        place = slot, _, row, col = place_of(land, 0, cells[0, cell], cells[1, cell])
        empty = slot < 0 or np.isnan(land.maps.values[slot, 0, row % BLOCK, col % BLOCK])
        barred = slot < 0 or (empty and land.terms.outside < 0)
        for term in range(0 if barred else len(out)):
            out[term, cell] = total(term_values(land, term, place, one_cell()))
