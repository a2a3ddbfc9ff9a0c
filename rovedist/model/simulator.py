"""Simulated tracks: an animal learns from each fix and draws its next cell."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from rovedist.model.atlas import Atlas, Maps, best_score
from rovedist.model.grid import BLOCK, MISSING, Block, Floats, Ints
from rovedist.model.jit import kernel
from rovedist.model.learning import learn, open_tile, record_mass, survey
from rovedist.model.memory import TILE, Ground, Memory, Mind, tile_at
from rovedist.model.nearby import Nearby, room_for_nearby
from rovedist.model.parameters import Parameters
from rovedist.model.sampler import Offsets, Situation, draw
from rovedist.model.tables import Geometry, Tables, tabulate

TOLERANCE = 1e-8
"""The relative error in a cell's weight from memory that is too faint to keep."""


class _Plan(NamedTuple):
    """Cells before `known` are given and the rest are drawn; `track` has rows, then columns.

    `options[time]` takes further draws that the animal does not follow. Fixes before
    `learn_from` are in its memory already.
    """

    track: Ints
    known: int
    learn_from: int
    options: Ints


class Simulator:
    """Draws tracks at one point of the parameter space, reading the map as animals roam.

    `geometry.length` must cover the tracks, with any history that their memory comes from.
    """

    def __init__(self, atlas: Atlas, geometry: Geometry, parameters: Parameters):
        self._atlas, self._geometry = atlas, geometry
        self._tables = tabulate(parameters, geometry, TOLERANCE)
        self._offsets = Offsets.of(self._tables.movement)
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

        `memory` holds the maps at the first fix, with that fix learnt, as `Mind.chunks` gives
        them. Without it the animal starts naive. The given cells must have data.
        """
        track = np.full((2, length), MISSING, np.int64)
        track[:, : len(rows)] = rows, cols
        no_options = np.empty((length, 0, 2), np.int64)
        self._run(_Plan(track, len(rows), int(memory is not None), no_options), rng, memory or {})
        return track[0], track[1]

    def options(self, rows: Ints, cols: Ints, count: int, rng: np.random.Generator) -> Ints:
        """(time, draw, row or column): next cells that the model draws along a given track."""
        options = np.full((len(rows), count, 2), MISSING, np.int64)
        self._run(_Plan(np.array([rows, cols], np.int64), len(rows), 0, options), rng, {})
        return options

    def _run(self, plan: _Plan, rng: np.random.Generator, memory: Mapping[Block, Floats]) -> None:
        if plan.track.shape[1] > self._geometry.length:
            raise ValueError("The track is longer than the geometry that the simulator was given.")
        maps = self._atlas.require(memory)
        mind = Mind(maps, memory, 0, slopes=False)
        ceilings = np.full(maps.slots.shape, np.nan)
        time, restored = int(np.argmax(plan.track[0] != MISSING)), not memory
        while time < plan.track.shape[1]:
            row, col = plan.track[:, time].tolist()
            block = row // BLOCK, col // BLOCK
            maps, ceilings[block[0] - maps.top, block[1] - maps.left] = self._open(block, mind)
            state = maps, self._tables, mind.ground, (mind.reference, mind.working)
            if not restored:
                mind.ground.level[0], restored = self._best[block], True
                for known in mind.blocks:
                    if known in memory:
                        _restore(*state, *known, np.array(memory[known], np.float64, order="C"))
            scratch = room_for_nearby(mind), np.empty(len(mind.ground.ready))
            time = _walk(*state, self._offsets, ceilings, scratch, plan, time, rng)

    def _open(self, block: Block, mind: Mind) -> tuple[Maps, float]:
        """Make ready for steps from a block; returns the best score within their reach."""
        reach, learning = self._geometry.step_reach, self._geometry.learning_reach
        maps = self._atlas.require(_around(block, max(reach, learning)))
        mind.cover(maps, _around(block, learning))
        for near in _around(block, reach):
            if near not in self._best:
                self._best[near] = best_score(maps, self._tables.habitat, *near)
        return maps, max(self._best[near] for near in _around(block, reach))


def _around(block: Block, reach: int) -> list[Block]:
    offsets = range(-reach // BLOCK, -(-reach // BLOCK) + 1)
    return [(block[0] + i, block[1] + j) for i in offsets for j in offsets]


@kernel
def _restore(
    maps: Maps,
    tables: Tables,
    ground: Ground,
    memories: tuple[Memory, Memory],
    block_row: int,
    block_col: int,
    chunk: Floats,
) -> None:
    """Fill a page of both maps, as of time 0."""
    for top in range(0, BLOCK, TILE):
        for left in range(0, BLOCK, TILE):
            row, col = block_row * BLOCK + top, block_col * BLOCK + left
            tile = tile_at(maps, ground, row, col)
            survey(maps, tables.habitat, ground, tile, row, col)
            for which in range(2):
                memory, mass, most = memories[which], 0.0, 0.0
                for cell in range(TILE * TILE):
                    most = max(most, chunk[which, top + cell // TILE, left + cell % TILE])
                if most > 0:
                    open_tile(memory, tile, 0)
                    for cell in range(TILE * TILE):
                        i, j = divmod(cell, TILE)
                        value = chunk[which, top + i, left + j] * ground.quality[tile, cell]
                        memory.values[tile, 0, cell] = value
                        mass += value
                    record_mass(memory, (tables.reference, tables.working)[which], tile, mass, 0)


@kernel
def _walk(
    maps: Maps,
    tables: Tables,
    ground: Ground,
    memories: tuple[Memory, Memory],
    offsets: Offsets,
    ceilings: Floats,
    scratch: tuple[Nearby, Floats],
    plan: _Plan,
    start: int,
    rng: np.random.Generator,
) -> int:
    """Go on from `start`, and return at the end or on entering a block that is not ready."""
    track, rules, length = plan.track, (tables.reference, tables.working), plan.track.shape[1]
    for time in range(start, length):
        row, col = track[0, time], track[1, time]
        if row == MISSING:
            continue
        ceiling = ceilings[row // BLOCK - maps.top, col // BLOCK - maps.left]
        if np.isnan(ceiling):
            return time
        for which in range(2 if time >= plan.learn_from else 0):
            learn(maps, tables.habitat, ground, memories[which], rules[which], row, col, time)
        now = Situation(maps, tables, ground, memories, row, col, time, ceiling)
        moves = plan.known <= time + 1 < length
        for option in range(1 if moves else plan.options.shape[1]):
            cell = draw(now, offsets, scratch[0], scratch[1], rng)
            if moves:
                track[0, time + 1], track[1, time + 1] = cell
            else:
                plan.options[time, option, 0], plan.options[time, option, 1] = cell
    return length
