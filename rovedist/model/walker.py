"""One simulated animal on its way, with its memory maps and its checkpoints."""

import json
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
import zarr
from zarr.abc.store import Store

from rovedist.model.block_cache import BlockCache
from rovedist.model.conditions import Maps
from rovedist.model.grid import BLOCK, MISSING, Block, Floats, Ints, blocks_near
from rovedist.model.kernels.habitat import Habitat
from rovedist.model.kernels.inputs import KernelInputs
from rovedist.model.kernels.sampler import Changing
from rovedist.model.kernels.tile_search import empty_tile_list
from rovedist.model.kernels.walk import Itinerary, Moves, walk
from rovedist.model.kernels.window import block_scores
from rovedist.model.memory_maps import MemoryMaps
from rovedist.model.spec import ModelSpec
from rovedist.model.varying import bounds_of, dated_blocks, term_ranges

STEPS = 5000
"""The most that are taken before asking whether a checkpoint is due."""
PAGES = 32
"""The blocks of memory that there is room for at first. Making more room copies them all."""


class Checkpoints(Protocol):
    """Where one track's latest checkpoint is kept."""

    def is_due(self) -> bool: ...

    def writing(self) -> AbstractContextManager[Store]: ...

    def reading(self) -> AbstractContextManager[Store | None]: ...


class Tables(NamedTuple):
    """For the strata of one track. `inputs` has the habitat that is the same in all of them.

    `changing` has the study's other `terms`, with (stratum, term) `coefficients`. `best`
    collects each block's best score, and `ceilings` the best within reach of it.
    """

    inputs: KernelInputs
    moves: Moves
    changing: Habitat
    terms: Ints
    coefficients: Floats
    best: dict[Block, float]
    ceilings: dict[Block, float]


class Walker:
    """Makes blocks ready as the animal enters them.

    `coefficients` are (time, term), for the terms that change.
    """

    def __init__(
        self,
        block_cache: BlockCache,
        spec: ModelSpec,
        tables: Tables,
        plan: Itinerary,
        coefficients: Floats,
        rng: np.random.Generator,
        folder: Path | None,
    ):
        self._block_cache, self._spec, self._tables, self._plan = block_cache, spec, tables, plan
        self._coefficients, self._most, self._rng = coefficients, np.zeros(len(coefficients)), rng
        self._maps = block_cache.require([])
        self._learns = bool(tables.inputs.reference.learning or tables.inputs.working.learning)
        self._memory = MemoryMaps(self._maps, [], folder=folder, room=PAGES if self._learns else 1)
        self._ceilings = np.full(self._maps.slots.shape, np.nan)
        self._ready: list[tuple[int, int]] = []
        self._first = self._time = max(plan.learn_from - 1, 0)

    def run(
        self,
        stretches: Sequence[tuple[int, int, Maps]],
        memory: Mapping[Block, Any],
        checkpoints: Checkpoints | None,
    ) -> None:
        """From the last checkpoint, or else from the start with this memory."""
        with checkpoints.reading() if checkpoints else nullcontext() as store:
            if store:
                self._load(store)
            elif memory:
                self._remember(memory)
        for start, stop, dates in stretches:
            if self._time < stop:
                self._walk(start, stop, dates, checkpoints)

    def _remember(self, memory: Mapping[Block, Any]) -> None:
        row, col = self._plan.track[:, self._time].tolist()
        self._open(here := (row // BLOCK, col // BLOCK))
        self._memory.tile_habitat.level[0] = self._tables.best[here]
        maps = self._block_cache.require(memory)
        for block, both in memory.items():
            self._memory.fill(maps, self._tables.inputs, block, both, self._time)

    def _save(self, store: Store) -> None:
        zarr.create_array(
            store,
            name="track",
            data=self._plan.track[:, : self._time + 1],
            dimension_names=["row_col", "fix"],
            attributes={
                "time": self._time,
                "random_state": json.dumps(self._rng.bit_generator.state),
            },
        )
        self._memory.save(store)

    def _load(self, store: Store) -> None:
        track = zarr.open_array(store, path="track", mode="r")
        notes: dict[str, Any] = dict(track.attrs)
        self._time, self._rng.bit_generator.state = notes["time"], json.loads(notes["random_state"])
        self._plan.track[:, : self._time + 1] = track[...]
        self._memory.load(store)

    def _walk(self, start: int, stop: int, dates: Maps, checkpoints: Checkpoints | None) -> None:
        """Through a stretch of times with one set of dated maps."""
        tables, memory, reach = self._tables, self._memory, self._spec.step_reach
        rows, cols = self._plan.track[
            :, max(start, self._first) : self._time
        ]  # before a checkpoint
        near = {it for block in blocks_near(rows, cols, 0) for it in _around(block, reach)}
        self._close()
        while self._time < stop:
            row, col = self._plan.track[:, self._time].tolist()
            if row == MISSING:
                self._time += 1
                continue
            self._open(block := (row // BLOCK, col // BLOCK))
            dated = self._maps
            if len(tables.terms):
                near.update(_around(block, reach))
                ranges = term_ranges(self._block_cache, self._spec, dates, sorted(near))
                coefficients = self._coefficients[start:stop]
                self._most[start:stop] = bounds_of(coefficients, ranges[tables.terms])[0]
                dated = dated_blocks(self._block_cache, dates, sorted(near))
            state = self._maps, tables.inputs, memory.tile_habitat, memory.memories
            scratch = empty_tile_list(memory.tile_habitat), np.empty(len(memory.tile_habitat.ready))
            moves = tables.moves, Changing(dated, tables.changing, self._coefficients, self._most)
            span = self._time, min(self._time + STEPS, stop)
            self._time = walk(*state, *moves, self._ceilings, scratch, self._plan, span, self._rng)
            if checkpoints and checkpoints.is_due():
                with checkpoints.writing() as store:
                    self._save(store)

    def _open(self, block: Block) -> None:
        """Make ready for steps from a block. Its ceiling is the best score within their reach."""
        reach, learning, tables = self._spec.step_reach, self._spec.learning_reach, self._tables
        maps = self._block_cache.require(_around(block, max(reach, learning)))
        put_away = self._learns and self._memory.cover(
            maps, _around(block, learning), _around(block, reach)
        )
        if put_away or maps.slots is not self._maps.slots:
            self._close()
        self._maps = maps
        if block not in tables.ceilings:
            for near in _around(block, reach):
                if near not in tables.best:
                    tables.best[near] = block_scores(maps, tables.inputs.habitat, near).best
            tables.ceilings[block] = max(tables.best[near] for near in _around(block, reach))
        self._ready.append(place := (block[0] - maps.top, block[1] - maps.left))
        self._ceilings[place] = tables.ceilings[block]

    def _close(self) -> None:
        """No block counts as ready, since what it needs may have left RAM."""
        while self._ready:
            self._ceilings[self._ready.pop()] = np.nan


@lru_cache(maxsize=1024)
def _around(block: Block, reach: int) -> tuple[Block, ...]:
    offsets = range(-reach // BLOCK, -(-reach // BLOCK) + 1)
    return tuple((block[0] + i, block[1] + j) for i in offsets for j in offsets)
