"""Simulated tracks: an animal learns from each fix and draws its next cell."""

from collections.abc import Mapping

import numpy as np

from rovedist.model.block_cache import BlockCache
from rovedist.model.grid import BLOCK, MISSING, Block, Floats, Ints
from rovedist.model.kernels.habitat import HabitatBlocks
from rovedist.model.kernels.inputs import tabulate
from rovedist.model.kernels.memory import MemoryMaps
from rovedist.model.kernels.sampler import Offsets
from rovedist.model.kernels.tile_search import empty_tile_list
from rovedist.model.kernels.walk import Itinerary, restore, walk
from rovedist.model.kernels.window import block_scores
from rovedist.model.parameters import Parameters
from rovedist.model.spec import ModelSpec

TOLERANCE = 1e-8
"""The relative error in a cell's weight from memory that is too faint to keep."""


class Simulator:
    """Draws tracks at one point of the parameter space, reading the map as animals roam.

    `length` must cover the tracks, with any history that their memory comes from. `centre` is the
    animal's row and column, for a point that has a pull to it.
    """

    def __init__(
        self,
        block_cache: BlockCache,
        spec: ModelSpec,
        parameters: Parameters,
        length: int,
        centre: tuple[float, float] = (0.0, 0.0),
    ):
        self._block_cache, self._spec, self._length = block_cache, spec, length
        self._inputs = tabulate(parameters, spec, length, TOLERANCE, centre=centre)
        self._offsets = Offsets.of(self._inputs.movement)
        self._best: dict[Block, float] = {}

    def track(
        self,
        rows: Ints,
        cols: Ints,
        length: int,
        rng: np.random.Generator,
        memory: Mapping[Block, Floats] | None = None,
    ) -> tuple[Ints, Ints]:
        """A track of `length` fixes that starts with the given ones, of which the last is observed.

        `memory` holds the maps at the first fix, with that fix learnt, as `MemoryMaps.chunks` gives
        them. Without it the animal starts naive. The given cells must have data.
        """
        track = np.full((2, length), MISSING, np.int64)
        track[:, : len(rows)] = rows, cols
        no_options = np.empty((length, 0, 2), np.int64)
        self._run(
            Itinerary(track, len(rows), int(memory is not None), no_options), rng, memory or {}
        )
        return track[0], track[1]

    def options(self, rows: Ints, cols: Ints, count: int, rng: np.random.Generator) -> Ints:
        """(time, draw, row or column): next cells that the model draws along a given track."""
        options = np.full((len(rows), count, 2), MISSING, np.int64)
        self._run(Itinerary(np.array([rows, cols], np.int64), len(rows), 0, options), rng, {})
        return options

    def _run(
        self, plan: Itinerary, rng: np.random.Generator, memory: Mapping[Block, Floats]
    ) -> None:
        if plan.track.shape[1] > self._length:
            raise ValueError("The track is longer than the length that the simulator was given.")
        maps = self._block_cache.require(memory)
        memories = MemoryMaps(maps, memory, 0, gradient=False)
        ceilings = np.full(maps.slots.shape, np.nan)
        time, unrestored = int(np.argmax(plan.track[0] != MISSING)), list(memories.blocks)
        while time < plan.track.shape[1]:
            row, col = plan.track[:, time].tolist()
            block, slots = (row // BLOCK, col // BLOCK), maps.slots
            maps, ceiling = self._open(block, memories, unrestored)
            if maps.slots is not slots:  # the cache may have dropped blocks that were ready
                ceilings[:] = np.nan
            ceilings[block[0] - maps.top, block[1] - maps.left] = ceiling
            both = memories.reference, memories.working
            state = maps, self._inputs, memories.tile_habitat, both
            if unrestored:
                memories.tile_habitat.level[0] = self._best[block]
                for known in unrestored:
                    restore(*state, *known, np.array(memory[known], np.float64, order="C"))
                unrestored = []
            scratch = empty_tile_list(memories), np.empty(len(memories.tile_habitat.ready))
            time = walk(*state, self._offsets, ceilings, scratch, plan, time, rng)

    def _open(
        self, block: Block, memories: MemoryMaps, also: list[Block]
    ) -> tuple[HabitatBlocks, float]:
        """Make ready for steps from a block; returns the best score within their reach."""
        reach, learning = self._spec.step_reach, self._spec.learning_reach
        maps = self._block_cache.require(_around(block, max(reach, learning)) + also)
        memories.cover(maps, _around(block, learning))
        for near in _around(block, reach):
            if near not in self._best:
                self._best[near] = block_scores(maps, self._inputs.habitat, near).best
        return maps, max(self._best[near] for near in _around(block, reach))


def _around(block: Block, reach: int) -> list[Block]:
    offsets = range(-reach // BLOCK, -(-reach // BLOCK) + 1)
    return [(block[0] + i, block[1] + j) for i in offsets for j in offsets]
