"""The habitat score, log Q. This is its only definition."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rovedist.model.grid import BLOCK, Floats, Ints
from rovedist.model.kernels.jit import inline_kernel, kernel
from rovedist.model.kernels.vector import (
    LANES,
    Vector,
    counting,
    known,
    lane,
    load_flat,
    peek,
    root,
    splat,
)
from rovedist.model.parameters import HABITAT, TABLE, TO_CENTRE, Parameters
from rovedist.model.spec import ModelSpec, Term

NO_BAND, DATED = TO_CENTRE - 1, TO_CENTRE - 2


class HabitatBlocks(NamedTuple):
    """Block (i, j) is `values[slots[i - top, j - left]]`; a slot of -1 means no data."""

    top: int
    left: int
    slots: NDArray[np.int32]
    values: NDArray[np.float32]


class Habitat(NamedTuple):
    """The score of a cell is the sum of `coefficients` times terms.

    A term is its first band to its power, times its second unless that is NO_BAND. DATED - n is the
    nth dated band.
    Where there is no data a term takes its value in `fills`, and the score gains `outside`:
    minus infinity at a barrier, and 0 at an open edge. `centre` is the animal's row and column, and
    the kilometres in a cell.
    """

    bands: Ints
    powers: Ints
    coefficients: Floats
    fills: Floats
    outside: float
    centre: tuple[float, float, float]

    @classmethod
    def of(
        cls,
        spec: ModelSpec,
        parameters: Parameters,
        centre: tuple[float, float] = (0.0, 0.0),
        dated: bool = False,
    ) -> "Habitat":
        """Without `dated`, a dated band stands for its mean over the dates."""
        terms, values = terms_of(spec, parameters), parameters.values()
        codes = {band: DATED - n for n, band in enumerate(spec.dated) if dated}
        pairs = ((*term.bands, NO_BAND)[:2] for term in terms.values())
        return cls(
            np.array([codes.get(band, band) for pair in pairs for band in pair], np.int64).reshape(
                -1, 2
            ),
            np.array([term.power for term in terms.values()], np.int64),
            np.array([values.get(name, 0.0) for name in terms], np.float64),
            np.array([term.mean * (spec.edge == "open") for term in terms.values()], np.float64),
            0.0 if spec.edge == "open" else -np.inf,
            (*centre, spec.cell / 1000),
        )

    def only(self, terms: NDArray[np.bool_]) -> "Habitat":
        rows = self.bands[terms], self.powers[terms], self.coefficients[terms], self.fills[terms]
        return Habitat(*rows, self.outside, self.centre)


class BlockTerm(NamedTuple):
    """A term within one block, which has its two `planes` of values."""

    bands: tuple[int, int]
    planes: tuple[NDArray[np.float32], NDArray[np.float32]]
    power: int
    fill: float
    centre: tuple[float, float, float]


def terms_of(spec: ModelSpec, parameters: Parameters) -> dict[str, Term]:
    """The study's terms, then the table's own that this point has, by their coefficients' names."""
    own = (row for row in TABLE.values() if getattr(parameters, row.name) is not None)
    terms = {HABITAT + term.name: term for term in spec.terms}
    return terms | {row.name: Term(row.name, *row.term) for row in own if row.term}


@inline_kernel
def look_up(table: NDArray[np.int32], i: int, j: int) -> int:
    """`table[i, j]`, or -1 outside it."""
    if 0 <= i < table.shape[0] and 0 <= j < table.shape[1]:
        return peek(table, (i, j))
    return -1


@inline_kernel
def slot_of(maps: HabitatBlocks, row: int, col: int) -> int:
    return look_up(maps.slots, row // BLOCK - maps.top, col // BLOCK - maps.left)


@inline_kernel
def block_term(
    maps: HabitatBlocks,
    dated: HabitatBlocks | None,
    habitat: Habitat,
    term: int,
    at: tuple[int, int, int],
) -> BlockTerm:
    """`at` is the block's slot in the maps, and the row and column of one of its cells."""
    bands = peek(habitat.bands, (term, 0)), peek(habitat.bands, (term, 1))
    slot, row, col = at
    first, second = maps.values[slot, max(bands[0], 0)], maps.values[slot, max(bands[1], 0)]
    if dated is not None:
        own = dated.values[max(slot_of(dated, row, col), 0)]
        first = own[DATED - bands[0]] if bands[0] <= DATED else first
        second = own[DATED - bands[1]] if bands[1] <= DATED else second
    return BlockTerm(
        bands,
        (first, second),
        peek(habitat.powers, (term,)),
        peek(habitat.fills, (term,)),
        habitat.centre,
    )


@inline_kernel
def no_term(maps: HabitatBlocks, habitat: Habitat) -> BlockTerm:
    return BlockTerm((0, NO_BAND), (maps.values[0, 0], maps.values[0, 0]), 1, 0.0, habitat.centre)


@inline_kernel
def term_along(term: BlockTerm, row: int, col: int, like: Vector) -> Vector:
    """In as many cells of a row as `like` has, from a column that is divisible by their number."""
    if term.bands[0] == TO_CENTRE:
        down, across = row - term.centre[0], counting(like) + (col - term.centre[1])
        value = term.centre[2] * root(across * across + down * down)
    else:
        value = load_flat(term.planes[0], (row % BLOCK, col % BLOCK), like)
    result = value
    for _ in range(1, term.power):
        result *= value
    if term.bands[1] != NO_BAND:
        result *= load_flat(term.planes[1], (row % BLOCK, col % BLOCK), like)
    return known(result, term.fill)


@inline_kernel
def term_run(
    maps: HabitatBlocks, habitat: Habitat, term: int, slot: int, row: int, col: int
) -> Vector:
    """A term that is not dated, in the eight cells that start at a column divisible by eight."""
    return term_along(block_term(maps, None, habitat, term, (slot, row, col)), row, col, splat(0.0))


@inline_kernel
def without_terms(
    maps: HabitatBlocks, habitat: Habitat, at: tuple[int, int, int], like: Vector
) -> Vector:
    """The score that `term_along`'s cells have before any term is added."""
    slot, row, col = at
    first = load_flat(maps.values, (slot, 0, row % BLOCK, col % BLOCK), like)
    return known(0.0 * first, habitat.outside)


@inline_kernel
def score_along(maps: HabitatBlocks, habitat: Habitat, row: int, col: int, like: Vector) -> Vector:
    """The score of those cells. `like` holds zeros."""
    at = slot_of(maps, row, col), row, col
    if at[0] < 0:
        return like - np.inf
    score = without_terms(maps, habitat, at, like)
    for term in range(len(habitat.bands)):
        value = term_along(block_term(maps, None, habitat, term, at), row, col, like)
        score += peek(habitat.coefficients, (term,)) * value
    return score


@inline_kernel
def term_at(
    maps: HabitatBlocks,
    dated: HabitatBlocks | None,
    habitat: Habitat,
    term: int,
    row: int,
    col: int,
) -> float:
    """In a cell that an animal can enter."""
    own = block_term(maps, dated, habitat, term, (slot_of(maps, row, col), row, col))
    return lane(term_along(own, row, col // LANES * LANES, splat(0.0)), col % LANES)


@inline_kernel
def score_at(maps: HabitatBlocks, habitat: Habitat, row: int, col: int) -> float:
    return lane(score_along(maps, habitat, row, col // LANES * LANES, splat(0.0)), col % LANES)


@kernel
def terms_at_cells(
    maps: HabitatBlocks, dated: HabitatBlocks, habitat: Habitat, cells: Ints, out: Floats
) -> None:
    """Fill in (term, cell) values; NaN in the cells that an animal cannot enter."""
    for cell in range(cells.shape[1]):
        row, col = cells[0, cell], cells[1, cell]
        slot = slot_of(maps, row, col)
        empty = slot < 0 or np.isnan(maps.values[slot, 0, row % BLOCK, col % BLOCK])
        barred = slot < 0 or (empty and habitat.outside < 0)
        for term in range(len(out)):
            out[term, cell] = np.nan if barred else term_at(maps, dated, habitat, term, row, col)
