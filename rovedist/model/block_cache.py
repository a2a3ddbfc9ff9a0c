"""The blocks of the landscape that are in RAM."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from rovedist.model.conditions import Maps
from rovedist.model.grid import BLOCK, Block
from rovedist.model.kernels.habitat import UNDATED, HabitatBlocks
from rovedist.model.kernels.vector import aligned

ReadBlocks = Callable[[Sequence[Block]], Mapping[Block, NDArray[np.float32]]]
ReadDated = Callable[[Maps, Sequence[Block]], Mapping[Block, NDArray[np.float32]]]
Dates = Sequence[tuple[Maps, Sequence[Block]]]
"""Sets of dated maps, each with the blocks of it that are wanted."""

DATED_BUDGET = 400 * 2**20
BUDGET = 300 * 2**20
"""Bytes of the dated maps and of the others, above which blocks that are not in use are dropped."""
MOST_TABLES = 2048
"""Of the slots of dated blocks, which are kept for a caller that asks with the same list again."""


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
        self._held = HabitatBlocks(*first, slots, *_storage(capacity, bands))
        self._read, self._used, self._empty = read, 1, 0 if open_edge else -1
        self._most = max(capacity, BUDGET // self._held.values[0].nbytes)
        self._last_use: dict[Block, int] = {}
        self._clock, self._lock = 0, threading.Lock()
        self.extent, self.open_edge = (first, last), open_edge
        self.dated = dated and DatedCache(self, *dated)

    @property
    def nbytes(self) -> int:
        return self._used * self._held.values[0].nbytes + self._held.slots.nbytes

    def spans(self, block: Block) -> bool:
        top, left, slots, *_ = self._held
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

    def require_dated(self, dates: Dates) -> HabitatBlocks:
        """See `DatedCache.require`. Empty maps stand for the means, which are among the others."""
        return self.dated.require(dates) if self.dated and dates[0][0] else UNDATED

    def is_open(self, blocks: Sequence[Block]) -> bool:
        """Whether an animal can enter every cell of these blocks."""
        if not all(map(self.spans, blocks)):
            return False
        land = {} if self.open_edge else self.with_data(blocks)
        return self.open_edge or (len(land) == len(blocks) and all(map(np.all, land.values())))

    def with_data(self, blocks: Sequence[Block]) -> dict[Block, NDArray[np.bool_]]:
        """The cells that have data, of those blocks that have any."""
        top, left, slots, values, _ = self.require(blocks)
        found = {(i, j): slots[i - top, j - left] for i, j in filter(self.spans, blocks)}
        return {block: ~np.isnan(values[slot, 0]) for block, slot in found.items() if slot > 0}

    def _add(self, block: Block, bands: NDArray[np.float32] | None) -> None:
        top, left, slots, values, ranges = self._held
        slot = self._empty
        if bands is not None and not np.isnan(bands[0]).all():
            if self._used == len(values):
                # Other threads may be at work on the old arrays, whose slots must stay within them.
                grown = _storage(2 * len(values), values.shape[1])
                grown[0][: len(values)], grown[1][: len(values)] = values, ranges
                self._held = HabitatBlocks(top, left, slots.copy(), *grown)
            slot, self._used = self._used, self._used + 1
            self._held.values[slot], self._held.ranges[slot] = bands, _ranges_of(bands)
        self._held.slots[block[0] - top, block[1] - left] = slot
        self._last_use[block] = self._clock

    def _evict(self) -> None:
        """Start new arrays, with the blocks in use and the most recent half of the budget."""
        (top, left, slots, values, _), last_use = self._held, self._last_use
        storage = _storage(len(values) - 1, values.shape[1])
        self._held = HabitatBlocks(top, left, np.full_like(slots, -1), *storage)
        self._used, self._last_use = 1, {}
        for block in sorted(last_use, key=lambda block: -last_use[block]):
            if last_use[block] == self._clock or self._used <= self._most // 2:
                self._add(block, values[max(slots[block[0] - top, block[1] - left], 0)])
                self._last_use[block] = last_use[block]


class DatedCache:
    """The blocks of the dated bands, for each set of maps that is asked for.

    At an open edge, a cell without data has its map's value among the bands' `means`.
    """

    def __init__(self, static: BlockCache, read: ReadDated, means: Sequence[Sequence[float]]):
        self._static, self._read, self._means = static, read, means
        self._values, self._ranges = _storage(
            DATED_BUDGET // (4 * BLOCK**2 * len(means)), len(means)
        )
        self._slots: dict[Maps, dict[Block, int]] = defaultdict(dict)
        self._owners: list[tuple[Maps, Block] | None] = [None]
        self._in_use: WeakValueDictionary[int, NDArray[np.int32]] = WeakValueDictionary()
        self._tables: dict[int, tuple[Dates, int, int, NDArray[np.int32]]] = {}
        self._lock, self._rng = threading.Lock(), np.random.default_rng(0)

    def require(self, dates: Dates) -> HabitatBlocks:
        """These blocks of these maps. They stay in RAM for as long as the result is held."""
        with self._lock:
            if id(dates) not in self._tables:
                table = self._table(dates)
                self._tables = {} if len(self._tables) > MOST_TABLES else self._tables
                self._tables[id(dates)] = dates, *table
            _, top, left, slots = self._tables[id(dates)]
            slots = slots.copy()
            self._in_use[id(slots)] = slots
            return HabitatBlocks(top, left, slots, self._values, self._ranges)

    def _table(self, dates: Dates) -> tuple[int, int, NDArray[np.int32]]:
        """Read the blocks that are lacking, and return the corner and slots of all."""
        cells = np.array([block for _, blocks in dates for block in blocks]).reshape(-1, 2)
        (top, left), last = cells.min(axis=0).tolist(), cells.max(axis=0)
        slots = np.zeros((len(dates), *(last - (top, left) + 1)), np.int32)
        self._in_use[id(slots)] = slots
        for table, (maps, blocks) in zip(slots, dates, strict=True):
            held, lacking = self._slots[maps], []
            for block in blocks:
                if block in held:
                    table[block[0] - top, block[1] - left] = held[block]
                elif self._static.spans(block):
                    lacking.append(block)
            found = self._blocks(maps, lacking) if lacking else {}
            held |= dict.fromkeys(set(lacking).difference(found), 0)
            for (block, bands), slot in zip(found.items(), self._free(len(found)), strict=True):
                self._values[slot], self._ranges[slot] = bands, _ranges_of(bands)
                self._owners[slot] = maps, block
                table[block[0] - top, block[1] - left] = held[block] = slot
        return top, left, slots.copy()

    def _blocks(self, maps: Maps, blocks: Sequence[Block]) -> Mapping[Block, NDArray[np.float32]]:
        found = self._read(maps, blocks)
        if not self._static.open_edge:
            return found
        land, nowhere = self._static.with_data(blocks), np.zeros((BLOCK, BLOCK), bool)
        means = np.array([own[map_] for own, map_ in zip(self._means, maps, strict=True)], "f4")
        return {
            b: np.where(land.get(b, nowhere), found.get(b, np.nan), means[:, None, None])
            for b in blocks
        }

    def _free(self, count: int) -> list[int]:
        """So many slots. Once all are taken, blocks that are not in use are dropped at random:
        dates come round in a cycle, so the one that has gone unused for longest is needed next."""
        used, room = len(self._owners), len(self._values)
        dropped: list[int] = []
        if used + count > room:
            in_use = np.concatenate([[0], *(it.ravel() for it in self._in_use.values())])
            spare = np.setdiff1d(np.arange(used), in_use)
            dropped = self._rng.permutation(spare)[: used + count - room].tolist()
            for maps, block in filter(None, (self._owners[slot] for slot in dropped)):
                del self._slots[maps][block]
            self._tables = {}
        self._owners += [None] * (count - len(dropped))
        if len(self._owners) > room:
            old = self._values, self._ranges
            self._values, self._ranges = _storage(2 * len(self._owners), len(self._means))
            self._values[:used], self._ranges[:used] = (it[:used] for it in old)
        return [*dropped, *range(used, len(self._owners))]


def _storage(capacity: int, bands: int) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Room for blocks' values and ranges, after slot 0, which stands for all without data."""
    values = aligned((capacity + 1, bands, BLOCK, BLOCK), np.float32)
    values[0] = np.nan
    return values, np.zeros((capacity + 1, bands, 2), np.float32)


def _ranges_of(bands: NDArray[np.float32]) -> NDArray[np.float32]:
    """(band, lowest or highest) values of a block."""
    cells = bands.reshape(len(bands), -1)
    return np.nan_to_num(np.array([np.fmin.reduce(cells, 1), np.fmax.reduce(cells, 1)]).T)
