"""Filling the gaps in a dated layer, such as clouds, from the nearest date that has data."""

import tempfile
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rovedist.model.grid import BLOCK, Block, Floats, Ints

IN_RAM = 2**26
"""Values, above which the maps are held in a temporary file."""
BATCH = 256

ReadMap = Callable[[int, Sequence[Block]], dict[Block, Floats]]


class Filled(NamedTuple):
    """(map, block, row, column) `values`, and by block how many cells each map lacked."""

    values: NDArray[np.float32]
    gaps: Ints


def filled(
    read: ReadMap,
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
            values = np.memmap(file, np.float32, "w+", shape=shape)
    gaps = np.zeros(shape[:2], np.int64)
    for start in range(0, len(blocks), BATCH):
        batch, own = blocks[start : start + BATCH], values[:, start : start + BATCH]
        for index, layer in enumerate(own, first):
            found = read(index, batch)
            layer[:] = [found[block] for block in batch]
        wanted = True if land is None else land[start : start + BATCH]
        before = _beyond(read, dates, batch, np.isnan(own[0]) & wanted, range(first - 1, -1, -1))
        after = _beyond(read, dates, batch, np.isnan(own[-1]) & wanted, range(last + 1, len(dates)))
        for i in range(len(batch)):
            empty = np.isnan(own[:, i])
            ends = [[part[i] for part in end] for end in (before, after)]
            lacking = empty.any(axis=0) & ~(
                empty.all(axis=0) & np.isnan(ends[0][0]) & np.isnan(ends[1][0])
            )
            if lacking.any():
                gaps[:, start + i] = empty[:, lacking].sum(axis=1)
                spanned = np.broadcast_to(dates[first : last + 1, None], (len(own), lacking.sum()))
                series = np.vstack(
                    [ends[0][0][lacking], own[:, i][:, lacking], ends[1][0][lacking]]
                )
                times = np.vstack([ends[0][1][lacking], spanned, ends[1][1][lacking]])
                own[:, i][:, lacking] = _from_nearest(series, times)[1:-1]
    return Filled(values, gaps)


def _beyond(
    read: ReadMap, dates: Floats, blocks: Sequence[Block], wanted: NDArray[np.bool_], maps: range
) -> tuple[Floats, Floats]:
    """The first value of each wanted cell in these maps, and its date."""
    values, times = np.full(wanted.shape, np.nan), np.zeros(wanted.shape)
    for index in maps:
        lacking = np.flatnonzero(wanted.any(axis=(1, 2))).tolist()
        found = read(index, [blocks[i] for i in lacking]) if lacking else {}
        for i in lacking:
            new = wanted[i] & ~np.isnan(found[blocks[i]])
            values[i][new] = found[blocks[i]][new]
            times[i][new] = dates[index]
            wanted[i][new] = False
    return values, times


def _from_nearest(series: Floats, times: Floats) -> Floats:
    """Each column's NaN replaced by the value nearest in time; of two as near, the earlier."""
    places, known = np.arange(len(series))[:, None], ~np.isnan(series)
    earlier = np.maximum.accumulate(np.where(known, places, 0))
    later = np.minimum.accumulate(np.where(known, places, len(series) - 1)[::-1])[::-1]
    back, ahead = (
        np.where(
            np.take_along_axis(known, it, 0),
            np.abs(np.take_along_axis(times, it, 0) - times),
            np.inf,
        )
        for it in (earlier, later)
    )
    return np.take_along_axis(series, np.where(back <= ahead, earlier, later), 0)
