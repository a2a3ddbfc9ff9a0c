"""The blocks of the landscape that are in RAM, and the habitat score on them."""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rovedist.model.grid import BLOCK, Block, Floats, Ints, Term
from rovedist.model.jit import kernel, part
from rovedist.model.vector import LANES, Vector, known, larger, largest, load, peek, splat

ReadBlocks = Callable[[Sequence[Block]], Mapping[Block, NDArray[np.float32]]]


class Maps(NamedTuple):
    """Block (i, j) is `values[slots[i - top, j - left]]`; a slot of -1 means no data."""

    top: int
    left: int
    slots: NDArray[np.int32]
    values: NDArray[np.float32]


class Habitat(NamedTuple):
    """The score of a cell, log Q, is the sum of `coefficients * value[bands] ** powers`."""

    bands: Ints
    powers: Ints
    coefficients: Floats

    @classmethod
    def of(cls, terms: Sequence[Term], coefficients: Mapping[str, float]) -> "Habitat":
        return cls(
            np.array([term.band for term in terms], np.int64),
            np.array([term.power for term in terms], np.int64),
            np.array([coefficients.get(term.name, 0.0) for term in terms], np.float64),
        )


class Atlas:
    """Reads blocks when they are first needed, and keeps one copy for all animals.

    It spans the blocks from `first` to `last`; beyond them there is no data. `read` may leave
    out blocks that have none. Room for `capacity` blocks is reserved, and grows when needed.
    """

    def __init__(self, read: ReadBlocks, bands: int, first: Block, last: Block, capacity: int):
        slots = np.full((last[0] - first[0] + 1, last[1] - first[1] + 1), -1, np.int32)
        values = np.empty((max(capacity, 1), bands, BLOCK, BLOCK), np.float32)
        self.maps = Maps(*first, slots, values)
        self._read, self._used = read, 0
        self._known: set[Block] = set()
        self._lock = threading.Lock()

    @property
    def nbytes(self) -> int:
        return self._used * self.maps.values[0].nbytes

    def spans(self, block: Block) -> bool:
        top, left, slots, _ = self.maps
        return 0 <= block[0] - top < slots.shape[0] and 0 <= block[1] - left < slots.shape[1]

    def require(self, blocks: Iterable[Block]) -> Maps:
        """Maps that hold at least these blocks."""
        with self._lock:
            wanted = [block for block in blocks if block not in self._known and self.spans(block)]
            for start in range(0, len(wanted), 64):
                for block, values in self._read(wanted[start : start + 64]).items():
                    if not np.isnan(values[0]).all():
                        self._add(block, values)
                self._known.update(wanted[start : start + 64])
            return self.maps

    def only(self, blocks: Sequence[Block]) -> Maps:
        """Maps that hold these blocks and no others."""
        top, left, slots, values = self.require(blocks)
        rows, cols = np.array([block for block in blocks if self.spans(block)]).T
        own = np.full((np.ptp(rows) + 1, np.ptp(cols) + 1), -1, np.int32)
        own[rows - rows.min(), cols - cols.min()] = slots[rows - top, cols - left]
        return Maps(int(rows.min()), int(cols.min()), own, values)

    def _add(self, block: Block, block_values: NDArray[np.float32]) -> None:
        top, left, slots, values = self.maps
        if self._used == len(values):
            # Other threads may be at work on the old maps, whose slots must stay within them.
            grown = np.empty((2 * len(values), *values.shape[1:]), np.float32)
            grown[: len(values)] = values
            self.maps = Maps(top, left, slots.copy(), grown)
        self.maps.values[self._used] = block_values
        self.maps.slots[block[0] - top, block[1] - left] = self._used
        self._used += 1


@part
def look_up(table: NDArray[np.int32], i: int, j: int) -> int:
    """`table[i, j]`, or -1 outside it."""
    if 0 <= i < table.shape[0] and 0 <= j < table.shape[1]:
        return peek(table, (i, j))
    return -1


@part
def slot_of(maps: Maps, row: int, col: int) -> int:
    return look_up(maps.slots, row // BLOCK - maps.top, col // BLOCK - maps.left)


@part
def term_run(maps: Maps, habitat: Habitat, term: int, slot: int, row: int, col: int) -> Vector:
    """A term in the eight cells that start at a column divisible by eight; 0 without data."""
    band = peek(habitat.bands, (term,))
    value = known(load(maps.values, (slot, band, row % BLOCK, col % BLOCK)))
    result = value
    for _ in range(1, peek(habitat.powers, (term,))):
        result *= value
    return result


@part
def score_run(maps: Maps, habitat: Habitat, slot: int, row: int, col: int) -> Vector:
    """The score of eight cells; minus infinity where there is no data."""
    score = 0.0 * load(maps.values, (slot, 0, row % BLOCK, col % BLOCK))
    for term in range(len(habitat.bands)):
        score += habitat.coefficients[term] * term_run(maps, habitat, term, slot, row, col)
    return larger(score, splat(-np.inf))


@part
def term_at(maps: Maps, habitat: Habitat, term: int, slot: int, row: int, col: int) -> float:
    value = np.float64(maps.values[slot, habitat.bands[term], row % BLOCK, col % BLOCK])
    result = value
    for _ in range(1, habitat.powers[term]):
        result *= value
    return result


@part
def score_at(maps: Maps, habitat: Habitat, row: int, col: int) -> float:
    """The score of one cell; minus infinity where there is no data."""
    slot = slot_of(maps, row, col)
    if slot < 0 or np.isnan(maps.values[slot, 0, row % BLOCK, col % BLOCK]):
        return -np.inf
    score = 0.0
    for term in range(len(habitat.bands)):
        score += habitat.coefficients[term] * term_at(maps, habitat, term, slot, row, col)
    return score


@kernel
def best_score(maps: Maps, habitat: Habitat, block_row: int, block_col: int) -> float:
    """The highest score in a block."""
    slot = slot_of(maps, block_row * BLOCK, block_col * BLOCK)
    best = splat(-np.inf)
    if slot >= 0:
        for row in range(BLOCK):
            for col in range(0, BLOCK, LANES):
                best = larger(score_run(maps, habitat, slot, row, col), best)
    return largest(best)
