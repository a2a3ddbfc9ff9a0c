"""The blocks of the landscape that are in RAM."""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from rovedist.model.conditions import Maps
from rovedist.model.grid import BLOCK, Block, Floats
from rovedist.model.kernels.habitat import HabitatBlocks

ReadBlocks = Callable[[Sequence[Block]], Mapping[Block, NDArray[np.float32]]]
ReadDated = Callable[[Maps, Sequence[Block]], Mapping[Block, NDArray[np.float32]]]

DATED_BUDGET = 800 * 2**20
BUDGET = 300 * 2**20
"""Bytes, above which the blocks that have gone unused for longest are dropped."""


class BlockCache:
    """Reads blocks when they are first needed, and keeps one copy for all animals.

    It spans the blocks from `first` to `last`; beyond them there is no data. `read` may leave out
    blocks that have none. Room for `capacity` blocks is reserved, and is never taken away. With
    `open_edge`, blocks without data get a slot too, so that animals can enter them. `dated` has the
    maps of the dated bands, if there are any.
    """

    def __init__(
        self,
        read: ReadBlocks,
        bands: int,
        first: Block,
        last: Block,
        capacity: int,
        open_edge: bool = False,
        dated: "tuple[ReadDated, Sequence[Sequence[float]]] | None" = None,
    ):
        slots = np.full((last[0] - first[0] + 1, last[1] - first[1] + 1), -1, np.int32)
        values = np.empty((capacity + 1, bands, BLOCK, BLOCK), np.float32)
        values[0] = np.nan  # shared by all blocks without data
        self._held = HabitatBlocks(*first, slots, values)
        self._read, self._used, self._empty = read, 1, 0 if open_edge else -1
        self._most = max(capacity, BUDGET // values[0].nbytes)
        self._last_use: dict[Block, int] = {}
        self._clock, self._lock = 0, threading.Lock()
        self._ranges: dict[Block, Floats] = {}
        self.extent, self.open_edge = (first, last), open_edge
        self.dated = dated and DatedCache(self, *dated)

    @property
    def nbytes(self) -> int:
        return self._used * self._held.values[0].nbytes + self._held.slots.nbytes

    def spans(self, block: Block) -> bool:
        top, left, slots, _ = self._held
        return 0 <= block[0] - top < slots.shape[0] and 0 <= block[1] - left < slots.shape[1]

    def require(self, blocks: Iterable[Block]) -> HabitatBlocks:
        """At least these blocks. What is returned stays whole, whatever is dropped later."""
        with self._lock:
            self._clock, wanted = self._clock + 1, []
            for block in blocks:
                if block in self._last_use:
                    self._last_use[block] = self._clock
                elif self.spans(block):
                    wanted.append(block)
            if wanted and self._used - 1 + len(wanted) > self._most:
                self._evict()
            for start in range(0, len(wanted), 64):
                found = self._read(wanted[start : start + 64])
                for block in wanted[start : start + 64]:
                    self._add(block, found.get(block))
            return self._held

    def only(self, blocks: Sequence[Block]) -> HabitatBlocks:
        """These blocks and no others."""
        top, left, slots, values = self.require(blocks)
        rows, cols = np.array([block for block in blocks if self.spans(block)]).T
        own = np.full((np.ptp(rows) + 1, np.ptp(cols) + 1), -1, np.int32)
        own[rows - rows.min(), cols - cols.min()] = slots[rows - top, cols - left]
        return HabitatBlocks(int(rows.min()), int(cols.min()), own, values)

    def with_data(self, blocks: Sequence[Block]) -> dict[Block, NDArray[np.bool_]]:
        """The cells that have data, of those blocks that have any."""
        top, left, slots, values = self.require(blocks)
        found = {(i, j): slots[i - top, j - left] for i, j in filter(self.spans, blocks)}
        return {block: ~np.isnan(values[slot, 0]) for block, slot in found.items() if slot > 0}

    def is_open(self, blocks: Sequence[Block]) -> bool:
        """Whether an animal can enter every cell of these blocks."""
        if not all(map(self.spans, blocks)):
            return False
        land = {} if self.open_edge else self.with_data(blocks)
        return self.open_edge or (len(land) == len(blocks) and all(map(np.all, land.values())))

    def ranges(self, blocks: Sequence[Block]) -> Floats:
        """(band, lowest or highest) values in these blocks."""
        top, left, slots, values = self.require(blocks)
        blocks = list(filter(self.spans, blocks))
        for i, j in blocks:
            if (i, j) not in self._ranges:
                cells = values[max(slots[i - top, j - left], 0)].reshape(values.shape[1], -1)
                self._ranges[i, j] = np.array([np.fmin.reduce(cells, 1), -np.fmax.reduce(cells, 1)])
        lowest = np.fmin.reduce([self._ranges[block] for block in blocks], dtype=float)
        return np.nan_to_num(lowest.T * [1, -1])

    def _add(self, block: Block, bands: NDArray[np.float32] | None) -> None:
        top, left, slots, values = self._held
        slot = self._empty
        if bands is not None and not np.isnan(bands[0]).all():
            if self._used == len(values):
                # Other threads may be at work on the old arrays, whose slots must stay within them.
                grown = np.empty((2 * len(values), *values.shape[1:]), np.float32)
                grown[: len(values)] = values
                self._held = HabitatBlocks(top, left, slots.copy(), grown)
            slot, self._used = self._used, self._used + 1
            self._held.values[slot] = bands
        self._held.slots[block[0] - top, block[1] - left] = slot
        self._last_use[block] = self._clock

    def _evict(self) -> None:
        """Start new arrays, with the blocks in use and the most recent half of the budget."""
        (top, left, slots, values), last_use = self._held, self._last_use
        self._held = HabitatBlocks(top, left, np.full_like(slots, -1), np.empty_like(values))
        self._held.values[0], self._used, self._last_use = np.nan, 1, {}
        for block in sorted(last_use, key=lambda block: -last_use[block]):
            if last_use[block] == self._clock or self._used <= self._most // 2:
                self._add(block, values[max(slots[block[0] - top, block[1] - left], 0)])
                self._last_use[block] = last_use[block]


class DatedCache:
    """The dated bands: a BlockCache for each set of maps that is asked for.

    At an open edge, a cell without data has its map's value among the bands' `means`.
    """

    def __init__(self, static: BlockCache, read: ReadDated, means: Sequence[Sequence[float]]):
        self._static, self._read, self._means = static, read, means
        self._caches: dict[Maps, BlockCache] = {}
        self._lock = threading.Lock()

    def at(self, maps: Maps) -> BlockCache:
        with self._lock:
            if maps not in self._caches:
                read, extent = partial(self._blocks, maps), self._static.extent
                self._caches[maps] = BlockCache(read, len(maps), *extent, 32)
            return self._caches[maps]

    def _blocks(self, maps: Maps, blocks: Sequence[Block]) -> Mapping[Block, NDArray[np.float32]]:
        self._make_room(maps)
        found = self._read(maps, blocks)
        if not self._static.open_edge:
            return found
        land, nowhere = self._static.with_data(blocks), np.zeros((BLOCK, BLOCK), bool)
        means = np.array([own[map_] for own, map_ in zip(self._means, maps, strict=True)], "f4")
        return {
            b: np.where(land.get(b, nowhere), found.get(b, np.nan), means[:, None, None])
            for b in blocks
        }

    def _make_room(self, kept: Maps) -> None:
        """The latest go first: dates come round in a cycle, so the oldest is needed next."""
        with self._lock:
            held = sum(cache.nbytes for cache in self._caches.values())
            for maps in reversed([maps for maps in self._caches if maps != kept]):
                if held > DATED_BUDGET:
                    held -= self._caches.pop(maps).nbytes
