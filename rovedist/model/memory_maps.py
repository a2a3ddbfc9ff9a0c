"""An animal's memory maps, which the likelihood, the simulator and the forecast all use.

The task that follows the animal owns them. The pages around the animal are in RAM, in the arrays
that kernels take. Once there are too many, the farthest go to zarr until it comes near again. They
come back bit for bit, so no result depends on which were where.
"""

import math
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rovedist.model.grid import BLOCK, MISSING, Block, Floats, Ints, blocks_near
from rovedist.model.kernels.habitat import HabitatBlocks
from rovedist.model.kernels.memory import ACROSS, LOG_KEPT, NEVER, TILES, LearningRules, Memory
from rovedist.model.kernels.vector import LANES, TILE, aligned
from rovedist.model.parameters import MEMORIES
from rovedist.model.spec import ModelSpec
from rovedist.model.stored_pages import Place, StoredPages

MOST_PAGES = 256
"""In RAM, unless more are within one step's reach. A page has 0.13 MB for each memory, or 0.33 with
derivatives."""


class MemoryMaps:
    """The memories of some `rules`, empty at first, with pages for `blocks` of the maps.

    `blocks` become those whose pages are in RAM, in the pages' order. The others are kept under
    `folder`, or else among the temporary files. `spent` maps for rules of the same shape give up
    their arrays, which is quicker than making new ones.
    """

    def __init__(
        self,
        maps: HabitatBlocks,
        rules: LearningRules,
        blocks: Collection[Block] = (),
        folder: Path | None = None,
        spent: "MemoryMaps | None" = None,
    ):
        self.blocks: list[Block] = []
        self._rules, self._folder, self._planned = rules, folder, blocks
        self._away: set[Block] = set()
        self._stored: StoredPages | None = None
        pages = np.full(maps.slots.shape, -1, np.int32)
        arrays = spent.arrays[4:] if spent else self._empty(MOST_PAGES)
        self.arrays: Memory = Memory(maps.top, maps.left, len(rules.kinds), pages, *arrays)
        if len(blocks) <= MOST_PAGES and len(rules.kinds):
            self._add_empty(
                [(i, j) for i, j in blocks if maps.slots[i - maps.top, j - maps.left] >= 0]
            )

    def _empty(self, pages: int) -> tuple[NDArray[Any], ...]:
        """The arrays of a Memory. They take up RAM only where they are written to."""
        sheets, gradients = pages * len(self._rules.kinds), 3 * bool(len(self._rules.gradients))
        return (
            aligned((sheets * TILES, LANES)),
            aligned((sheets * TILES, gradients, LANES), np.float32),
            np.empty(sheets * TILES, np.int32),
            aligned((sheets, ACROSS, ACROSS)),
        )

    def cover(
        self, maps: HabitatBlocks, learnt: Iterable[Block], recalled: Iterable[Block] = ()
    ) -> bool:
        """Have in RAM a page for each `learnt` block with data, and any that the `recalled` have.

        Returns whether others have left RAM. The kernels' arrays may be new ones.
        """
        (height, width), pages = maps.slots.shape, self.arrays.pages
        wanted = dict.fromkeys(recalled, False) | dict.fromkeys(learnt, True)
        lacking = []
        for block, learns in wanted.items() if self.arrays.memories else ():
            at = i, j = self._place(block)
            inside = learns and 0 <= i < height and 0 <= j < width
            if block in self._away or inside and maps.slots[at] >= 0 > pages[at]:
                lacking.append(block)
        left = self._make_room(len(lacking), wanted)
        self._add_empty([block for block in lacking if block not in self._away])
        for block in self._away.intersection(lacking):
            self._fetch(block)
        return left

    def along(
        self, maps: HabitatBlocks, track: Ints, span: tuple[int, int], spec: ModelSpec
    ) -> Iterator[tuple[int, int]]:
        """Cut a span of a track's times into parts, each yielded while its pages are in RAM.

        The maps were made with the blocks near this track. No batch of times is cut.
        """
        if len(self._planned) <= MOST_PAGES or not self.arrays.memories:
            yield from [span] if self.arrays.memories else []
            return
        cells, reaches = track[:, slice(*span)], (spec.learning_reach, spec.step_reach)
        if not (cells := cells[:, cells[0] != MISSING]).size:
            return
        learnt, recalled = (blocks_near(cells[0], cells[1], reach) for reach in reaches)
        crowded = len({*learnt, *recalled}.intersection(self._planned)) > MOST_PAGES
        middle = span[0] + -(-(span[1] - span[0]) // LANES) // 2 * LANES
        if crowded and middle > span[0] and np.ptp(cells, axis=1).max() > BLOCK:
            for half in ((span[0], middle), (middle, span[1])):
                yield from self.along(maps, track, half, spec)
        else:
            self.cover(maps, learnt, recalled)
            yield span

    def discard_stored(self) -> None:
        """Delete the pages that are not in RAM, once the animal is done with."""
        self._stored = None

    def fill(self, maps: HabitatBlocks, block: Block, chunk: Any, time: int) -> None:
        """Take a block's (memory, BLOCK, BLOCK) values at `time`, as `chunks` gave them."""
        self.cover(maps, [block])
        if block in self.blocks:
            values, _, times, log_masses = self._parts(self.blocks.index(block))
            own = np.asarray(chunk, float)[self._rules.kinds]
            values[:] = own.reshape(-1, ACROSS, TILE, ACROSS, TILE).swapaxes(2, 3).ravel()
            masses = values.reshape(-1, TILES, LANES).sum(axis=2)
            times[:] = np.where(masses > 0, time, NEVER).ravel()
            with np.errstate(divide="ignore"):
                log_masses[:] = (np.log(masses) - time * self._rules.rates[:, [LOG_KEPT]]).ravel()

    def chunks(self, time: int) -> dict[Block, Floats]:
        """(memory, BLOCK, BLOCK) values at `time`, of the blocks in RAM that hold any memory."""
        chunks: dict[Block, Floats] = {}
        for page, block in enumerate(self.blocks):
            values, _, times, _ = self._parts(page)
            if len(known := np.flatnonzero(times != NEVER)):
                which, tiles = np.divmod(known, TILES)
                faded = values.reshape(-1, TILE, TILE)[known]
                faded *= self._rules.fades[which, time - times[known], None, None]
                chunks[block] = np.zeros((len(MEMORIES), BLOCK, BLOCK))
                by_tile = chunks[block].reshape(-1, ACROSS, TILE, ACROSS, TILE)
                by_tile[self._rules.kinds[which], tiles // ACROSS, :, tiles % ACROSS] = faded
        return chunks

    def _place(self, block: Block) -> Place:
        return block[0] - self.arrays.top, block[1] - self.arrays.left

    def _parts(self, page: int) -> list[NDArray[Any]]:
        """Flat views of a page's values, derivatives, times and masses."""
        values, gradients, times, log_masses = self.arrays[4:]
        sheets = slice(page * self.arrays.memories, (page + 1) * self.arrays.memories)
        tiles = slice(sheets.start * TILES, sheets.stop * TILES)
        return [
            values[tiles].ravel(),
            gradients[tiles].ravel(),
            times[tiles],
            log_masses[sheets].ravel(),
        ]

    def _page_of(self, block: Block) -> Floats:
        """A page's parts in a row, with 0 where nothing has been written."""
        parts = values, gradients, times, _ = self._parts(self.arrays.pages[self._place(block)])
        for part in (values, gradients):
            part.reshape(len(times), part.size // len(times))[times == NEVER] = 0
        return np.concatenate(parts, dtype=float)

    def _add_empty(self, blocks: list[Block]) -> None:
        """Give these blocks the next pages."""
        arrays, first, stop = self.arrays, len(self.blocks), len(self.blocks) + len(blocks)
        if stop * arrays.memories > len(arrays.log_masses):
            self.arrays = Memory(*arrays[:4], *self._empty(stop + stop // 4))
            both: Any = arrays[4:], self.arrays[4:]
            for old, new in zip(*both, strict=True):
                new[: len(old)] = old
        sheets = slice(first * arrays.memories, stop * arrays.memories)
        self.arrays.times[sheets.start * TILES : sheets.stop * TILES] = NEVER
        self.arrays.log_masses[sheets] = -np.inf
        for page, (i, j) in enumerate(blocks, first):
            arrays.pages[i - arrays.top, j - arrays.left] = page
        self.blocks += blocks

    def _fetch(self, block: Block) -> None:
        """Bring back a page that was put away."""
        assert self._stored
        self._add_empty([block])
        values, parts = self._stored.read(self._place(block)), self._parts(len(self.blocks) - 1)
        ends = np.cumsum([len(part) for part in parts])
        for part, own in zip(parts, np.split(values, ends[:-1]), strict=True):
            part[:] = own
        self._away.discard(block)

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
        """Store a block's page if it holds anything, and move the last page to its place."""
        pages, place = self.arrays.pages, self._place(block)
        if (self._parts(pages[place])[2] != NEVER).any():
            values = self._page_of(block)
            self._stored = self._stored or StoredPages(self._folder, (*pages.shape, len(values)))
            self._stored.write(place, values)
            self._away.add(block)
        page, last = pages[place], len(self.blocks) - 1
        for freed, moved in zip(self._parts(page), self._parts(last), strict=True):
            freed[:] = moved
        self.blocks[page] = self.blocks[last]
        pages[self._place(self.blocks.pop())], pages[place] = page, -1
