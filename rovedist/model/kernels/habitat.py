"""The habitat score, log Q. This is its only definition."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rovedist.model.grid import BLOCK, Floats, Ints
from rovedist.model.kernels.jit import kernel, part
from rovedist.model.kernels.vector import (
    LANES,
    Vector,
    columns_of,
    known,
    lane,
    load,
    load_cells,
    peek,
    root,
    rows_of,
    splat,
)
from rovedist.model.parameters import HABITAT, TABLE, TO_CENTRE, Parameters
from rovedist.model.spec import ModelSpec, Term

DATED = TO_CENTRE - 1


class HabitatBlocks(NamedTuple):
    """Block (i, j) is `values[slots[i - top, j - left]]`; a slot of -1 means no data."""

    top: int
    left: int
    slots: NDArray[np.int32]
    values: NDArray[np.float32]


class Habitat(NamedTuple):
    """The score of a cell is the sum of `coefficients` times terms.

    A term is the product of its first `counts` of `bands`. A band of DATED - n is the nth dated
    one. Where there is no data a term takes its value in `fills`, and the score gains `outside`:
    minus infinity at a barrier, and 0 at an open edge. `centre` is the animal's row and column, and
    the kilometres in a cell.
    """

    bands: Ints
    counts: Ints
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
        counts = np.array([len(term.bands) for term in terms.values()], np.int64)
        bands = np.zeros((len(terms), counts.max(initial=1)), np.int64)
        for own, term in zip(bands, terms.values(), strict=True):
            own[: len(term.bands)] = [codes.get(band, band) for band in term.bands]
        return cls(
            bands,
            counts,
            np.array([values.get(name, 0.0) for name in terms], np.float64),
            np.array([term.mean * (spec.edge == "open") for term in terms.values()], np.float64),
            0.0 if spec.edge == "open" else -np.inf,
            (*centre, spec.cell / 1000),
        )

    def only(self, terms: NDArray[np.bool_]) -> "Habitat":
        bands, counts, coefficients, fills = (values[terms] for values in self[:4])
        return Habitat(bands, counts, coefficients, fills, self.outside, self.centre)


class Cells(NamedTuple):
    """The run or tile, as `like` is, that starts at a row and at a column divisible by eight.

    `slot` is its block's in the maps.
    """

    slot: int
    row: int
    col: int
    like: Vector


def terms_of(spec: ModelSpec, parameters: Parameters) -> dict[str, Term]:
    """The study's terms, then the table's own that this point has, by their coefficients' names."""
    own = (row for row in TABLE.values() if getattr(parameters, row.name) is not None)
    terms = {HABITAT + term.name: term for term in spec.terms}
    return terms | {row.name: Term(row.name, *row.term) for row in own if row.term}


@part
def look_up(table: NDArray[np.int32], i: int, j: int) -> int:
    """`table[i, j]`, or -1 outside it."""
    if 0 <= i < table.shape[0] and 0 <= j < table.shape[1]:
        return peek(table, (i, j))
    return -1


@part
def slot_of(maps: HabitatBlocks, row: int, col: int) -> int:
    return look_up(maps.slots, row // BLOCK - maps.top, col // BLOCK - maps.left)


@part
def _band_in(
    maps: HabitatBlocks, dated: HabitatBlocks | None, habitat: Habitat, band: int, cells: Cells
) -> Vector:
    slot, row, col, like = cells
    if band >= 0:
        return load_cells(maps.values, (slot, band, row % BLOCK, col % BLOCK), like)
    if dated is not None:  # noqa: SIM102, since numba drops the branch only if it stands alone
        if band <= DATED:
            slot = max(slot_of(dated, row, col), 0)
            return load_cells(dated.values, (slot, DATED - band, row % BLOCK, col % BLOCK), like)
    down = rows_of(like) + (row - habitat.centre[0])
    across = columns_of(like) + (col - habitat.centre[1])
    return habitat.centre[2] * root(across * across + down * down)


@part
def term_in(
    maps: HabitatBlocks, dated: HabitatBlocks | None, habitat: Habitat, term: int, cells: Cells
) -> Vector:
    result = _band_in(maps, dated, habitat, peek(habitat.bands, (term, 0)), cells)
    for factor in range(1, peek(habitat.counts, (term,))):
        result *= _band_in(maps, dated, habitat, peek(habitat.bands, (term, factor)), cells)
    return known(result, peek(habitat.fills, (term,)))


@part
def term_run(
    maps: HabitatBlocks, habitat: Habitat, term: int, slot: int, row: int, col: int
) -> Vector:
    """A term that is not dated, in the eight cells that start at a column divisible by eight."""
    return term_in(maps, None, habitat, term, Cells(slot, row, col, splat(0.0)))


@part
def score_run(maps: HabitatBlocks, habitat: Habitat, slot: int, row: int, col: int) -> Vector:
    """The score of those eight cells."""
    score = known(0.0 * load(maps.values, (slot, 0, row % BLOCK, col % BLOCK)), habitat.outside)
    for term in range(len(habitat.bands)):
        score += peek(habitat.coefficients, (term,)) * term_run(maps, habitat, term, slot, row, col)
    return score


@part
def term_at(
    maps: HabitatBlocks,
    dated: HabitatBlocks | None,
    habitat: Habitat,
    term: int,
    row: int,
    col: int,
) -> float:
    """In a cell that an animal can enter."""
    cells = Cells(slot_of(maps, row, col), row, col // LANES * LANES, splat(0.0))
    return lane(term_in(maps, dated, habitat, term, cells), col % LANES)


@part
def score_at(maps: HabitatBlocks, habitat: Habitat, row: int, col: int) -> float:
    slot = slot_of(maps, row, col)
    if slot < 0:
        return -np.inf
    return lane(score_run(maps, habitat, slot, row, col // LANES * LANES), col % LANES)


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
