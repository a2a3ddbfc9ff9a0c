"""One simulated animal on its way, with its memory maps."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rovedist.model.block_cache import BlockCache, Dates
from rovedist.model.conditions import Maps
from rovedist.model.grid import BLOCK, MISSING, Block
from rovedist.model.kernels.batch import Steps
from rovedist.model.kernels.habitat import Landscape, Terms
from rovedist.model.kernels.memory import LearningRules
from rovedist.model.kernels.movement import Movements
from rovedist.model.kernels.sampler import Envelope, Offsets, World
from rovedist.model.kernels.walk import Ceilings, Itinerary, blocks_across, walk
from rovedist.model.memory_maps import MemoryMaps
from rovedist.model.spec import ModelSpec
from rovedist.model.strata import Strata


class Tables(NamedTuple):
    """What the tracks with one set of strata share. `spent` holds the last one's memory maps."""

    strata: Strata
    terms: Terms
    rules: LearningRules
    movements: Movements
    offsets: Offsets
    ceilings: Ceilings
    envelope: Envelope
    spent: list[MemoryMaps]


class Walker:
    """Takes an animal through its itinerary, and makes blocks ready as it enters them."""

    def __init__(
        self,
        block_cache: BlockCache,
        spec: ModelSpec,
        tables: Tables,
        steps: Steps,
        plan: Itinerary,
        rng: np.random.Generator,
        folder: Path | None,
    ):
        self._block_cache, self._spec, self._tables, self._plan = block_cache, spec, tables, plan
        self._steps, self._rng, self._maps = steps, rng, block_cache.require([])
        spent = tables.spent.pop() if tables.spent else None
        self._memory = MemoryMaps(self._maps, tables.rules, folder=folder, spent=spent)
        self._ready = np.zeros(self._maps.slots.shape, bool)
        self._opened: list[Block] = []
        self._time = max(plan.learn_from - 1, 0)

    def run(self, stretches: Sequence[tuple[int, int, Maps]], memory: Mapping[Block, Any]) -> None:
        """Walk through each stretch of times, with this memory at the start."""
        for block, chunk in memory.items():
            self._memory.fill(self._block_cache.require([block]), block, chunk, self._time)
        for _, stop, dates in stretches:
            self._walk(stop, dates)
        self._memory.discard_stored()
        self._tables.spent.append(self._memory)

    def _walk(self, stop: int, dates: Maps) -> None:
        """Up to the end of a stretch of times with one set of dated maps."""
        tables, reach = self._tables, self._spec.step_reach
        if dates:
            self._close()
        while self._time < stop:
            row, col = self._plan.track[:, self._time].tolist()
            if row == MISSING:
                self._time += 1
                continue
            self._open((row // BLOCK, col // BLOCK))
            wanted = _dated_around(dates, frozenset(self._opened if dates else ()), reach)
            land = Landscape(self._maps, self._block_cache.require_dated(wanted), tables.terms)
            world = World(
                land,
                self._steps,
                tables.movements,
                tables.offsets,
                self._memory.arrays,
                tables.rules,
            )
            given = world, tables.ceilings, tables.envelope, self._ready, self._plan
            self._time = walk(*given, (self._time, stop), self._rng)

    def _open(self, block: Block) -> None:
        """Have in RAM all that steps from a block need."""
        reach, learning = self._spec.step_reach, self._spec.learning_reach
        maps = self._block_cache.require(_around(block, max(reach, learning)))
        put_away = self._memory.cover(maps, _around(block, learning), _around(block, reach))
        if put_away or maps.slots is not self._maps.slots:
            self._close()
        self._maps = maps
        self._opened.append(block)
        self._ready[block[0] - maps.top, block[1] - maps.left] = True

    def _close(self) -> None:
        """No block counts as ready, since what it needs may have left RAM."""
        for i, j in self._opened:
            self._ready[i - self._maps.top, j - self._maps.left] = False
        self._opened = []


@lru_cache(maxsize=1024)
def _around(block: Block, reach: int) -> tuple[Block, ...]:
    offsets = range(-(blocks_across(reach) // 2), blocks_across(reach) // 2 + 1)
    return tuple((block[0] + i, block[1] + j) for i in offsets for j in offsets)


@lru_cache(maxsize=1024)
def _dated_around(dates: Maps, blocks: frozenset[Block], reach: int) -> Dates:
    return [(dates, sorted({it for block in blocks for it in _around(block, reach)}))]
