"""An animal's memory maps, which the likelihood, the simulator and the forecast all use.

The task that follows the animal owns them. The pages around the animal are in RAM, in the arrays
that kernels take. Once there are too many, the farthest go to zarr until it comes near again. They
come back bit for bit, so no result depends on which were where.
"""

import math
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from zarr.storage import StoreLike

from rovedist.model.grid import BLOCK, MISSING, Block, Floats, Ints, blocks_near
from rovedist.model.kernels.habitat import HabitatBlocks
from rovedist.model.kernels.inputs import KernelInputs
from rovedist.model.kernels.learning import restore
from rovedist.model.kernels.memory import (
    ACROSS,
    CELLS,
    SEGMENT,
    TILE,
    TILES,
    UNKNOWN,
    Memory,
    TileHabitat,
)
from rovedist.model.kernels.vector import aligned
from rovedist.model.spec import ModelSpec
from rovedist.model.stored_pages import Place, StoredPages

MOST_PAGES = 512
"""In RAM, unless more are within one step's reach. A page has 0.5 MB, or 1.4 with derivatives."""


class Layout(NamedTuple):
    """What the maps hold for the likelihood: so many terms, and planes of this precision."""

    terms: int
    planes: int
    precision: Any


VALUES_ONLY = Layout(0, 0, np.float32)


class MemoryMaps:
    """Both memories and the habitat under them, empty at first, and with pages for `blocks`, which
    are within the maps' extent.

    `blocks` become those whose pages are in RAM, in the pages' order. The others are kept under
    `folder`, or else among the temporary files. There is `room` for so many pages from the start.
    """

    def __init__(
        self,
        maps: HabitatBlocks,
        blocks: Collection[Block],
        layout: Layout = VALUES_ONLY,
        folder: Path | None = None,
        room: int = 1,
    ):
        self.blocks: list[Block] = []
        self._layout, self._corner, self._folder = layout, (maps.top, maps.left), folder
        pages, count = np.full(maps.slots.shape, -1, np.int32), max(len(blocks), room)
        self.tile_habitat, self.memories = self._empty(pages, min(count, MOST_PAGES))
        self.restart(maps, blocks)

    def restart(self, maps: HabitatBlocks, blocks: Collection[Block]) -> None:
        """Become another animal's, on maps of the same extent. That is cheaper than new arrays."""
        pages, count = self.tile_habitat.pages, min(len(blocks), MOST_PAGES)
        for block in self.blocks:
            pages[self._place(block)] = -1
        if count > len(self.memories[0].counts):
            del self.tile_habitat, self.memories  # so that the new ones can take their place
            self.tile_habitat, self.memories = self._empty(pages, count)
        else:
            self._clear(0, len(self.blocks))
            self.tile_habitat.level[:] = np.nan, -np.inf
            self.memories[0].opened[0] = self.memories[1].opened[0] = 0
        self.blocks, self._planned = [], blocks
        self._away: set[Block] = set()
        self._stored: StoredPages | None = None
        for block in blocks if len(blocks) == count else ():
            if maps.slots[place := self._place(block)] >= 0:
                pages[place] = len(self.blocks)
                self.blocks.append(block)

    def _empty(
        self, pages: NDArray[np.int32], count: int
    ) -> tuple[TileHabitat, tuple[Memory, Memory]]:
        tiles = count * TILES
        tile_habitat = TileHabitat(
            pages,
            np.array([np.nan, -np.inf]),
            np.zeros(tiles, np.bool_),
            aligned((tiles, CELLS)),
            aligned((tiles, CELLS)),
            aligned((tiles, self._layout.terms, CELLS), np.float32),
        )
        reference, working = (
            Memory(
                aligned((tiles, CELLS)),
                aligned((tiles, self._layout.planes, CELLS), self._layout.precision),
                np.full(tiles, UNKNOWN, np.int32),
                np.empty(tiles),
                np.full((count, ACROSS, ACROSS), np.nan),
                np.zeros(count, np.int32),
                np.zeros(count, np.int32),
                np.zeros(1, np.int32),
            )
            for _ in range(2)
        )
        return tile_habitat, (reference, working)

    def cover(
        self, maps: HabitatBlocks, learnt: Iterable[Block], recalled: Iterable[Block] = ()
    ) -> bool:
        """Have in RAM a page for each `learnt` block with data, and any that the `recalled` have.

        Returns whether others have left RAM. The kernels' arrays may be new ones.
        """
        (height, width), pages = maps.slots.shape, self.tile_habitat.pages
        wanted = dict.fromkeys(recalled, False) | dict.fromkeys(learnt, True)
        lacking = []
        for block, learns in wanted.items():
            at = i, j = self._place(block)
            inside = learns and 0 <= i < height and 0 <= j < width
            if block in self._away or inside and maps.slots[at] >= 0 > pages[at]:
                lacking.append(block)
        left = self._make_room(len(lacking), wanted)
        for block in lacking:
            self._add(block, self._page_of(block) if block in self._away else None)
        return left

    def along(
        self, maps: HabitatBlocks, track: Ints, span: tuple[int, int], spec: ModelSpec
    ) -> Iterator[tuple[int, int]]:
        """Cut a span of a track's times into parts, each yielded while its pages are in RAM.

        The maps were made with the blocks near this track. No segment is cut.
        """
        if len(self._planned) <= MOST_PAGES:
            yield span
            return
        cells = track[:, slice(*span)]
        if not (cells := cells[:, cells[0] != MISSING]).size:
            return
        reaches = spec.learning_reach, spec.step_reach
        learnt, recalled = (blocks_near(cells[0], cells[1], reach) for reach in reaches)
        crowded = len({*learnt, *recalled}.intersection(self._planned)) > MOST_PAGES
        middle = span[0] + -(-(span[1] - span[0]) // SEGMENT) // 2 * SEGMENT
        if crowded and middle > span[0] and np.ptp(cells, axis=1).max() > BLOCK:
            for half in ((span[0], middle), (middle, span[1])):
                yield from self.along(maps, track, half, spec)
        else:
            self.cover(maps, learnt, recalled)
            yield span

    def fill(
        self, maps: HabitatBlocks, inputs: KernelInputs, block: Block, both: Any, time: int
    ) -> None:
        """Take a block's (memory, BLOCK, BLOCK) values at `time`, as `chunks` gave them."""
        self.cover(maps, [block])
        if block in self.blocks:
            values = np.array(both, float, order="C")
            restore(maps, inputs, self.tile_habitat, self.memories, *block, values, time)

    def chunks(self, inputs: KernelInputs, time: int) -> dict[Block, Floats]:
        """(memory, BLOCK, BLOCK) values at `time`, of the blocks in RAM that hold any memory."""
        chunks: dict[Block, Floats] = {}
        for index, memory in enumerate(self.memories):
            fades = (inputs.reference, inputs.working)[index].fades
            for page, block in enumerate(self.blocks):
                tiles = page * TILES + np.flatnonzero(~np.isnan(memory.loads[page]))
                if len(tiles):
                    chunk = chunks.setdefault(block, np.zeros((2, BLOCK, BLOCK)))
                    faded = memory.values[tiles] / self.tile_habitat.quality[tiles]
                    faded *= fades[time - memory.stamps[tiles], None]
                    by_tile = chunk[index].reshape(ACROSS, TILE, ACROSS, TILE)
                    by_tile[tiles % TILES // ACROSS, :, tiles % ACROSS] = faded.reshape(
                        -1, TILE, TILE
                    )
        return chunks

    def save(self, store: StoreLike) -> None:
        """Write a checkpoint, from which `load` goes on exactly."""
        blocks = [*filter(self._holds_memory, self.blocks), *sorted(self._away)]
        pages = StoredPages.create(
            store,
            self._shape(),
            blocks=blocks,
            level=[it.hex() for it in self.tile_habitat.level.tolist()],
            opened=[int(memory.opened[0]) for memory in self.memories],
        )
        for block in blocks:
            pages.write(self._place(block), self._page_of(block))

    def load(self, store: StoreLike) -> None:
        """Into maps that have no pages yet."""
        pages = StoredPages.open(store)
        notes: dict[str, Any] = dict(pages.array.attrs)
        for block in map(tuple, notes["blocks"]):
            self._make_room(1, [block])
            self._add(block, pages.read(self._place(block)))
        self.tile_habitat.level[:] = [float.fromhex(it) for it in notes["level"]]
        for memory, opened in zip(self.memories, notes["opened"], strict=True):
            memory.opened[0] = opened

    def _place(self, block: Block) -> Place:
        return block[0] - self._corner[0], block[1] - self._corner[1]

    def _parts(self, page: int) -> list[NDArray[Any]]:
        """Flat views of all that belongs to a page."""
        arrays = [*self.tile_habitat[2:], *self.memories[0][:-1], *self.memories[1][:-1]]
        count = len(self.memories[0].counts)
        return [it.reshape(count, it.size // count)[page] for it in arrays]

    def _shape(self) -> tuple[int, ...]:
        return *self.tile_habitat.pages.shape, sum(map(len, self._parts(0)))

    def _holds_memory(self, block: Block) -> bool:
        page = self.tile_habitat.pages[self._place(block)]
        return any(memory.counts[page] for memory in self.memories)

    def _page_of(self, block: Block) -> Floats:
        """Its parts in a row, with 0 where nothing has been written."""
        if self._stored and block in self._away:
            return self._stored.read(self._place(block))
        page = self.tile_habitat.pages[self._place(block)]
        tiles = slice(page * TILES, (page + 1) * TILES)
        for values in self.tile_habitat[3:]:
            values[tiles][~self.tile_habitat.ready[tiles]] = 0
        for memory in self.memories:
            unknown = memory.stamps[tiles] == UNKNOWN
            for values in (memory.values, memory.planes, memory.masses):
                values[tiles][unknown] = 0
        return np.concatenate(self._parts(page), dtype=float)

    def _add(self, block: Block, values: Floats | None) -> None:
        if len(self.blocks) == len(self.memories[0].counts):
            self._grow()
        if values is not None:
            parts = self._parts(len(self.blocks))
            ends = np.cumsum([len(part) for part in parts])
            for part, own in zip(parts, np.split(values, ends[:-1]), strict=True):
                part[:] = own
        self.tile_habitat.pages[self._place(block)] = len(self.blocks)
        self.blocks.append(block)
        self._away.discard(block)

    def _grow(self) -> None:
        count = len(self.blocks)
        size = min(2 * count, MOST_PAGES) if count < MOST_PAGES else count + count // 4 + 1
        tile_habitat, memories = self._empty(self.tile_habitat.pages, size)
        before, after = (self.tile_habitat, *self.memories), (tile_habitat, *memories)
        for old, new in zip(before, after, strict=True):
            for old_array, new_array in zip(old, new, strict=True):
                new_array[: len(old_array)] = old_array
        self.tile_habitat, self.memories = tile_habitat, memories

    def _make_room(self, count: int, kept: Collection[Block]) -> bool:
        """For so many pages and a few more, by putting away the farthest from those to be kept."""
        excess = len(self.blocks) + count - MOST_PAGES
        if not count or excess <= 0:
            return False
        here = np.mean(list(kept), axis=0)
        spare = sorted(set(self.blocks).difference(kept), key=lambda it: (-math.dist(it, here), it))
        for block in spare[: excess + MOST_PAGES // 16]:
            self._put_away(block)
        return bool(spare)

    def _put_away(self, block: Block) -> None:
        """The last page takes its place, and is emptied."""
        pages, place = self.tile_habitat.pages, self._place(block)
        if self._holds_memory(block):
            self._stored = self._stored or StoredPages.scratch(self._folder, self._shape())
            self._stored.write(place, self._page_of(block))
            self._away.add(block)
        page, last = pages[place], len(self.blocks) - 1
        for freed, moved in zip(self._parts(page), self._parts(last), strict=True):
            freed[:] = moved
        self.blocks[page] = self.blocks[last]
        pages[self._place(self.blocks.pop())], pages[place] = page, -1
        self._clear(last, last + 1)

    def _clear(self, first: int, stop: int) -> None:
        pages, tiles = slice(first, stop), slice(first * TILES, stop * TILES)
        self.tile_habitat.ready[tiles] = False
        for memory in self.memories:
            memory.stamps[tiles], memory.loads[pages] = UNKNOWN, np.nan
            memory.page_stamps[pages] = memory.counts[pages] = 0
