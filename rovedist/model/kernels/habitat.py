"""The habitat score, log Q. This is its only definition."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rovedist.model.grid import BLOCK, Floats, Ints
from rovedist.model.kernels.jit import kernel, part
from rovedist.model.kernels.vector import (
    LANES,
    Vector,
    counting,
    known,
    lane,
    load,
    peek,
    root,
)
from rovedist.model.parameters import HABITAT, TABLE, TO_CENTRE, Parameters
from rovedist.model.spec import ModelSpec, Term


class HabitatBlocks(NamedTuple):
    """Block (i, j) is `values[slots[i - top, j - left]]`; a slot of -1 means no data."""

    top: int
    left: int
    slots: NDArray[np.int32]
    values: NDArray[np.float32]


class Habitat(NamedTuple):
    """The score of a cell is the sum of `coefficients * value[bands] ** powers`.

    Where there is no data a term takes its value in `fills`, and the score gains `outside`: minus
    infinity at a barrier, and 0 at an open edge. `centre` is the animal's row and column, and the
    kilometres in a cell.
    """

    bands: Ints
    powers: Ints
    coefficients: Floats
    fills: Floats
    outside: float
    centre: tuple[float, float, float]

    @classmethod
    def of(
        cls, spec: ModelSpec, parameters: Parameters, centre: tuple[float, float] = (0.0, 0.0)
    ) -> "Habitat":
        terms, values = terms_of(spec, parameters), parameters.values()
        return cls(
            np.array([term.band for term in terms.values()], np.int64),
            np.array([term.power for term in terms.values()], np.int64),
            np.array([values.get(name, 0.0) for name in terms], np.float64),
            np.array([term.mean * (spec.edge == "open") for term in terms.values()], np.float64),
            0.0 if spec.edge == "open" else -np.inf,
            (*centre, spec.cell / 1000),
        )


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
def term_run(
    maps: HabitatBlocks, habitat: Habitat, term: int, slot: int, row: int, col: int
) -> Vector:
    """A term in the eight cells that start at a column divisible by eight."""
    band = peek(habitat.bands, (term,))
    if band == TO_CENTRE:
        down, across = row - habitat.centre[0], counting() + (col - habitat.centre[1])
        value = habitat.centre[2] * root(across * across + down * down)
    else:
        value = load(maps.values, (slot, band, row % BLOCK, col % BLOCK))
    result = value
    for _ in range(1, peek(habitat.powers, (term,))):
        result *= value
    return known(result, peek(habitat.fills, (term,)))


@part
def score_run(maps: HabitatBlocks, habitat: Habitat, slot: int, row: int, col: int) -> Vector:
    """The score of those eight cells."""
    score = known(0.0 * load(maps.values, (slot, 0, row % BLOCK, col % BLOCK)), habitat.outside)
    for term in range(len(habitat.bands)):
        score += peek(habitat.coefficients, (term,)) * term_run(maps, habitat, term, slot, row, col)
    return score


@part
def term_at(
    maps: HabitatBlocks, habitat: Habitat, term: int, slot: int, row: int, col: int
) -> float:
    return lane(term_run(maps, habitat, term, slot, row, col // LANES * LANES), col % LANES)


@part
def score_at(maps: HabitatBlocks, habitat: Habitat, row: int, col: int) -> float:
    slot = slot_of(maps, row, col)
    if slot < 0:
        return -np.inf
    return lane(score_run(maps, habitat, slot, row, col // LANES * LANES), col % LANES)


@kernel
def terms_at_cells(maps: HabitatBlocks, habitat: Habitat, cells: Ints, out: Floats) -> None:
    """Fill in (term, cell) values; NaN in the cells that an animal cannot enter."""
    for cell in range(cells.shape[1]):
        row, col = cells[0, cell], cells[1, cell]
        barred, slot = score_at(maps, habitat, row, col) == -np.inf, slot_of(maps, row, col)
        for term in range(len(out)):
            out[term, cell] = np.nan if barred else term_at(maps, habitat, term, slot, row, col)
