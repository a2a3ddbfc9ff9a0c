"""The land that simulated animals roam, and where its data end."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.fft import irfft2, next_fast_len, rfft2

from rovedist.model.block_cache import BlockCache
from rovedist.model.conditions import Maps
from rovedist.model.grid import BLOCK, DAY, Block, Floats, Grid, Ints, blocks_of
from rovedist.model.habitat import scores_in
from rovedist.model.kernels.movement import movement
from rovedist.model.parameters import Parameters
from rovedist.study.layers.landscape import Landscape, layer_transforms
from rovedist.study.layers.map_dates import nearest_in_season
from rovedist.study.study import Study, stacked

MARGIN = 256
"""Blocks that an animal can roam in each direction: over 800 km in cells of 25 m."""

RESERVED = 64
"""Blocks that a terrain's cache has room for when it is created."""

AHEAD = 128
"""The most blocks that are kept from reading ahead."""

DISTRICT = 32
"""Away from the study's own window, starts within a square of this many blocks share a terrain."""

Extent = tuple[Block, Block]
"""The top left and bottom right blocks of a rectangle."""

BLOCKED = 0.05
"""A cell is at the end of the data if this share of its movement kernel has no data."""


def extent_around(study: Study, grid: Grid, row: int, col: int) -> Extent:
    """The blocks that an animal can roam from this cell."""
    first, last = (0, 0), (grid.rows // BLOCK, grid.cols // BLOCK)
    if grid != study.grid or not (0 <= row < grid.rows and 0 <= col < grid.cols):
        first = row // BLOCK // DISTRICT * DISTRICT, col // BLOCK // DISTRICT * DISTRICT
        last = first[0] + DISTRICT, first[1] + DISTRICT
    return (first[0] - MARGIN, first[1] - MARGIN), (last[0] + MARGIN, last[1] + MARGIN)


class _ReadAhead:
    """Reads blocks of a landscape, and with them their neighbours that are not `stored`.

    Opening the layers' files takes as long as reading ten blocks, and a moving animal asks for only
    one or two at a time.
    """

    def __init__(self, landscape: Landscape, stored: Iterable[Block]):
        self._landscape, self._known = landscape, set(stored)
        self._ahead: dict[Block, NDArray[np.float32]] = {}

    def read(self, blocks: Sequence[Block]) -> dict[Block, NDArray[np.float32]]:
        lacking = {block for block in blocks if block not in self._ahead}
        ring = {
            (i + down - 1, j + right - 1) for i, j in lacking for down, right in np.ndindex(3, 3)
        }
        wanted = lacking | (ring - self._known if len(lacking) < 10 else set())
        self._ahead |= self._landscape.read(list(wanted))
        self._known |= wanted
        found = {block: self._ahead.pop(block) for block in set(blocks)}
        for oldest in list(self._ahead)[:-AHEAD]:
            del self._ahead[oldest]
        return found


class Terrain:
    """The habitat that a simulation runs on, read as it is needed.

    Blocks come from the study's store if its grid and layers are unchanged, and else from files.
    """

    def __init__(self, study: Study, grid: Grid, sources: Mapping[str, Any], extent: Extent):
        self.spec, self.landscape = study.model, Landscape(grid, study.bands, sources)
        own = grid == study.grid and sources == study.sources

        files = _ReadAhead(self.landscape, study.blocks if own else ())

        def read(blocks: Sequence[Block]) -> dict[Block, NDArray[np.float32]]:
            held = study.read_blocks(blocks) if own else {}
            return held | files.read([block for block in blocks if block not in held])

        def read_dated(maps: Maps, blocks: Sequence[Block]) -> dict[Block, NDArray[np.float32]]:
            bands = []
            for band, series, index in zip(self.spec.dated, study.series, maps, strict=True):
                held = series.read(index, blocks) if own else {}
                land = self.block_cache.with_data([block for block in blocks if block not in held])
                bands.append(held | self.landscape.read_map(band, index, land))
            return stacked(bands)

        fitted, means = Landscape(grid, study.bands, study.sources), []
        for band, series in zip(self.spec.dated, study.series, strict=True):
            dates = (it.dated(band).source.dates for it in (fitted, self.landscape))
            means.append(
                np.take(series.means, nearest_in_season(next(dates), next(dates), DAY)[0]).tolist()
            )
        self.block_cache = BlockCache(
            read,
            len(study.bands),
            *extent,
            RESERVED,
            self.spec.edge == "open",
            (read_dated, means) if means else None,
        )
        self._sources, self._unseen = sources, cache(self._unseen_in)

    def scores(
        self, parameters: Parameters, blocks: list[Block]
    ) -> dict[Block, NDArray[np.float32]]:
        """The log of habitat preference in these blocks, which is NaN or absent without data."""
        batches = (blocks[first : first + 256] for first in range(0, len(blocks), 256))
        found = (scores_in(self.block_cache, self.spec, parameters, it) for it in batches)
        return {block: it.astype(np.float32) for some in found for block, it in some.items()}

    def unseen(self, rows: Ints, cols: Ints) -> set[tuple[str, float]]:
        """The (layer, class) pairs in the blocks of these cells that the fit never saw."""
        if not any(each.levels for each in layer_transforms(self._sources)):
            return set()
        return set().union(*map(self._unseen, blocks_of(rows, cols)))

    def _unseen_in(self, block: Block) -> set[tuple[str, float]]:
        """One block's unseen classes, read from the files: the cache only has NaN for them."""
        alone = Landscape(self.landscape.grid, self.landscape.bands, self._sources)
        alone.read([block])
        return {(layer, code) for layer, codes in alone.unseen.items() for code in codes}


class EndOfData:
    """Tells whether a track came to the end of the data, by the `estimates`' movement kernel."""

    def __init__(self, terrain: Terrain, estimates: Parameters) -> None:
        self._terrain, self._estimates = terrain, estimates
        self._ends: dict[Block, NDArray[np.bool_]] = {}

    def reached(self, rows: Ints, cols: Ints) -> bool:
        """Whether any of these cells is at the end of the data. A small hole is no end."""
        for block, members in blocks_of(rows, cols).items():
            if block not in self._ends:
                self._ends[block] = self._blocked(block) >= BLOCKED
            if self._ends[block][rows[members] % BLOCK, cols[members] % BLOCK].any():
                return True
        return False

    @cached_property
    def _kernel(self) -> Floats:
        """The chance of each step without habitat or memory, out to 99.9% of the steps."""
        p, spec = self._estimates, self._terrain.spec
        table = movement(p.step_rate, p.step_shape, spec.max_step, spec.cell, False)
        outside = table.mass_outside()
        radius = max(int(np.count_nonzero(outside > 1e-3 * outside[0])) - 1, 1)
        offsets = np.arange(-radius, radius + 1)
        return table.weights[np.abs(offsets)][:, table.middle + offsets] / outside[0]

    def _blocked(self, block: Block) -> Floats:
        """For each cell of a block, the share of the kernel that falls on cells without data."""
        radius = len(self._kernel) // 2
        around = -(-radius // BLOCK)
        side, top, left = 2 * around + 1, block[0] - around, block[1] - around
        empty = np.ones((side, BLOCK, side, BLOCK), bool)
        near = [(top + i, left + j) for i, j in np.ndindex(side, side)]
        held = self._terrain.block_cache.require(near)
        for i, j in filter(self._terrain.block_cache.spans, near):
            slot = max(held.slots[i - held.top, j - held.left], 0)
            empty[i - top, :, j - left] = np.isnan(held.values[slot, 0])
        within = slice(around * BLOCK - radius, (around + 1) * BLOCK + radius)
        window = empty.reshape(side * BLOCK, -1)[within, within]
        if not window.any():
            return np.zeros((BLOCK, BLOCK))
        shape = (next_fast_len(len(window), real=True),) * 2
        spectrum = rfft2(window.astype(float), shape) * rfft2(self._kernel, shape)
        unwrapped = slice(2 * radius, 2 * radius + BLOCK)
        return irfft2(spectrum, shape)[unwrapped, unwrapped]
