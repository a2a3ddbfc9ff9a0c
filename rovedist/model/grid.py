"""The lattice of square cells, and the tracks on it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rovedist.model.conditions import UNCHANGING, Conditions

DAY = 86400
"""Seconds."""

LONG_GAP, LONG_GAP_INTERVALS = 7 * DAY, 20
"""A gap that exceeds both is a den or a silent collar, and not a run of missed fixes."""

BLOCK = 128
"""Side, in cells, of the square blocks in which maps are read, stored and held."""

MISSING = -(2**31)
"""The row and column of a missed fix."""

ROUNDING = 1 + 1e-12
"""A distance is within a limit if it is within the limit times this."""

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Block = tuple[int, int]
"""(row // BLOCK, col // BLOCK) of the cells in a block."""
Blocks = Mapping[Block, NDArray[np.float32]]


@dataclass(frozen=True)
class Grid:
    """A window of `rows` by `cols` cells of `cell` metres, with its corner at (left, top).

    The lattice goes on beyond the window: a simulated animal may reach negative rows.
    `crs` is WKT, or None for plain metres without a reference system.
    """

    left: float
    top: float
    cell: float
    rows: int
    cols: int
    crs: str | None

    def cells(self, x: ArrayLike, y: ArrayLike) -> tuple[Ints, Ints]:
        """The rows and columns that hold finite coordinates."""
        rows = np.floor((self.top - np.asarray(y)) / self.cell)
        cols = np.floor((np.asarray(x) - self.left) / self.cell)
        return rows.astype(np.int64), cols.astype(np.int64)

    def centres(self, rows: ArrayLike, cols: ArrayLike) -> tuple[Floats, Floats]:
        """The x and y of cell centres; NaN for a missed fix."""
        rows, cols = np.asarray(rows), np.asarray(cols)
        x = np.where(cols == MISSING, np.nan, self.left + (cols + 0.5) * self.cell)
        y = np.where(rows == MISSING, np.nan, self.top - (rows + 0.5) * self.cell)
        return x, y


@dataclass(frozen=True, eq=False)
class Track:
    """One animal's cell at each scheduled time, MISSING where there is no fix.

    `times` are UTC: the fix's own time, or the scheduled one where it was missed; None if the
    data had none. Steps that start in the first `burn_in` intervals build memory unscored.
    `positions` are the fixes' own x + iy, NaN if missed; None if only the cells are known.
    `unscored` has further spans of time that are treated as the burn-in is.
    """

    animal: str
    rows: Ints
    cols: Ints
    times: NDArray[np.datetime64] | None = None
    burn_in: int = 0
    positions: NDArray[np.complex128] | None = None
    conditions: Conditions = UNCHANGING
    unscored: tuple[tuple[int, int], ...] = ()

    @property
    def observed(self) -> NDArray[np.bool_]:
        return self.rows != MISSING

    @property
    def scored(self) -> NDArray[np.bool_]:
        """Whether a step of the likelihood starts at each scheduled time."""
        scored = self.observed & np.append(self.observed[1:], False)
        for start, stop in [(0, self.burn_in), *self.unscored]:
            scored[start:stop] = False
        return scored

    def bursts(self, interval: float) -> list[tuple[int, int]]:
        """The first and last scheduled time of each stretch of fixes without a long gap."""
        fixes = np.flatnonzero(self.observed)
        gaps = np.flatnonzero(np.diff(fixes) > max(LONG_GAP / interval, LONG_GAP_INTERVALS))
        return [(int(part[0]), int(part[-1])) for part in np.split(fixes, gaps + 1)]

    def with_burn_in(self, length: int, interval: float) -> "Track":
        """At the start, and again after each long gap, though for no longer than the gap."""
        bursts = self.bursts(interval)
        spans = [(b[0], min(b[0] + length, 2 * b[0] - a[1], b[1])) for a, b in pairwise(bursts)]
        return replace(self, burn_in=length, unscored=tuple(spans) if length else ())

    @property
    def centre(self) -> tuple[float, float]:
        """The mean row and column of the fixes."""
        return float(self.rows[self.observed].mean()), float(self.cols[self.observed].mean())


def reach_of(metres: float, cell: float) -> int:
    """Whole cells within a distance, also where it is a multiple of the cell but for rounding."""
    return int(metres * ROUNDING / cell)


def blocks_near(rows: Ints, cols: Ints, reach: int) -> list[Block]:
    """The blocks, sorted, that hold a cell within `reach` rows and columns of a fix."""
    seen = rows != MISSING
    rows, cols = rows[seen], cols[seen]
    spans = np.stack([rows - reach, rows + reach, cols - reach, cols + reach], axis=1) // BLOCK
    spans = spans[np.lexsort(spans.T)]  # np.unique(axis=0) is several times slower
    distinct = np.ones(len(spans), dtype=bool)
    distinct[1:] = (spans[1:] != spans[:-1]).any(axis=1)
    return sorted(
        {
            (i, j)
            for top, bottom, left, right in spans[distinct].tolist()
            for i in range(top, bottom + 1)
            for j in range(left, right + 1)
        }
    )


def blocks_of(rows: Ints, cols: Ints) -> dict[Block, Ints]:
    """The positions of the cells that lie in each block."""
    i, j = rows // BLOCK, cols // BLOCK
    order = np.lexsort((j, i))
    edges = np.flatnonzero((np.diff(i[order]) != 0) | (np.diff(j[order]) != 0)) + 1
    return {(int(i[p[0]]), int(j[p[0]])): p for p in np.split(order, edges) if len(p)}
