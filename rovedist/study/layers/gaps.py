"""Filling the gaps in a dated layer, such as clouds, from the nearest date that has data."""

import math
import tempfile
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rovedist.model.grid import BLOCK, Block, Floats, Ints
from rovedist.model.kernels.jit import kernel

IN_RAM = 2**26
"""Values, above which the maps are held in a temporary file."""

BATCH = 256
"""Blocks that are filled at a time."""

ReadMaps = Callable[[Sequence[int], Sequence[Block]], Iterator[tuple[slice, int, Floats]]]
"""Given maps and blocks, it yields the places of some maps and of one block in these lists, with
their (map, row, column) values. Each block's maps come in the order of the list."""


class Filled(NamedTuple):
    """(map, block, row, column) `values`, and by map and block how many cells were filled."""

    values: NDArray[np.float32]
    gaps: Ints


def filled(
    read: ReadMaps,
    dates: Floats,
    blocks: Sequence[Block],
    first: int,
    last: int,
    land: NDArray[np.bool_] | None = None,
) -> Filled:
    """The maps from `first` to `last`. A cell stays NaN only if no map at all has it.

    `land` (block, row, column) may say which cells some map has, which saves the search.
    """
    shape = last + 1 - first, len(blocks), BLOCK, BLOCK
    if np.prod(shape) <= IN_RAM:
        values = np.empty(shape, np.float32)
    else:
        with tempfile.TemporaryFile() as file:
            values = np.asarray(np.memmap(file, np.float32, "w+", shape=shape))
    gaps = np.zeros(shape[:2], np.int64)
    flat, own_dates = values.reshape(*shape[:2], -1), dates[first : last + 1].copy()
    for start in range(0, len(blocks), BATCH):
        batch, own = blocks[start : start + BATCH], values[:, start : start + BATCH]
        for maps, place, cells in read(range(first, last + 1), batch):
            own[maps, place] = cells
        wanted = True if land is None else land[start : start + BATCH]
        before = first_values(read, dates, batch, np.isnan(own[0]) & wanted, range(first)[::-1])
        later = range(last + 1, len(dates))
        after = first_values(read, dates, batch, np.isnan(own[-1]) & wanted, later)
        for i in range(len(batch) if np.isnan(own.min()) else 0):
            ends = np.array([part[i].ravel() for part in (*before, *after)])
            _fill_block(flat, start + i, own_dates, ends, np.full(BLOCK**2, -1), gaps)
    return Filled(values, gaps)


def first_values(
    read: ReadMaps,
    dates: Floats,
    blocks: Sequence[Block],
    wanted: NDArray[np.bool_],
    maps: Sequence[int],
) -> tuple[Floats, Floats]:
    """The first value of each `wanted` (block, row, column) cell in these maps, and its date.

    Mostly a few maps have them all, so they are read in growing numbers.
    """
    values, times = np.full(wanted.shape, np.nan), np.full(wanted.shape, np.inf)
    start, wanted = 0, wanted.copy()
    while (some := maps[start : 2 * start + 1]) and wanted.any():
        lacking = np.flatnonzero(wanted.any(axis=(1, 2))).tolist()
        for own, place, stack in read(some, [blocks[i] for i in lacking]):
            i = lacking[place]
            for index, cells in zip(some[own], stack, strict=True):
                new = wanted[i] & ~np.isnan(cells)
                values[i][new], times[i][new], wanted[i][new] = cells[new], dates[index], False
        start += len(some)
    return values, times


@kernel
def _fill_block(
    values: NDArray[np.float32], block: int, dates: Floats, ends: Floats, known: Ints, gaps: Ints
) -> None:
    """Give each NaN of (map, block, cell) values the value nearest in time; of two, the earlier.

    The rows of `ends` have each cell's value before the first map, its date, and the same after the
    last; the date is infinite if there is none. `known` starts at -1, and follows each cell's
    latest map with data.
    """
    count = len(dates)
    for index in range(count + 1):
        for cell in range(len(known)):
            if index < count and math.isnan(values[index, block, cell]):
                continue
            last, known[cell] = known[cell], index
            if last == index - 1:
                continue
            earlier = values[last, block, cell] if last >= 0 else ends[0, cell]
            since = dates[last] if last >= 0 else ends[1, cell]
            later = values[index, block, cell] if index < count else ends[2, cell]
            until = dates[index] if index < count else ends[3, cell]
            if math.isnan(earlier) and math.isnan(later):
                continue
            for gap in range(last + 1, index):
                back = abs(dates[gap] - since) <= abs(until - dates[gap])
                values[gap, block, cell] = earlier if back else later
                gaps[gap, block] += 1
