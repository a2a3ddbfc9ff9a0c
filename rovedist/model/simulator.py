"""Simulated tracks: an animal learns from each fix and draws its next cell."""

from collections.abc import Mapping
from functools import cache, lru_cache, partial
from typing import NamedTuple

import numpy as np

from rovedist.model.block_cache import BlockCache
from rovedist.model.conditions import UNCHANGING, Conditions, Maps
from rovedist.model.grid import BLOCK, MISSING, Block, Floats, Ints, Track
from rovedist.model.kernels.habitat import Habitat
from rovedist.model.kernels.inputs import KernelInputs, tabulate
from rovedist.model.kernels.memory import MemoryMaps
from rovedist.model.kernels.movement import movement
from rovedist.model.kernels.sampler import Changing
from rovedist.model.kernels.tile_search import empty_tile_list
from rovedist.model.kernels.walk import Itinerary, Moves, restore, walk
from rovedist.model.kernels.window import block_scores
from rovedist.model.parameters import Parameters
from rovedist.model.spec import ModelSpec
from rovedist.model.states import draw_states, stay_of
from rovedist.model.varying import bounds_of, dated_blocks, multipliers, term_ranges

TOLERANCE = 1e-8
"""The relative error in a cell's weight from memory that is too faint to keep."""


class _Tables(NamedTuple):
    """For the strata of one track. `inputs` has the habitat that is the same in all of them.

    `changing` has the study's other `terms`, with (stratum, term) `coefficients`. `best`
    collects each block's best score.
    """

    inputs: KernelInputs
    moves: Moves
    changing: Habitat
    terms: Ints
    coefficients: Floats
    best: dict[Block, float]


def _tabulate(
    spec: ModelSpec,
    parameters: Parameters,
    length: int,
    centre: tuple[float, float],
    strata: tuple[int, ...],
) -> _Tables:
    each = [spec.parameters_at(parameters, spec.strata[stratum]) for stratum in strata]
    habitats = [Habitat.of(spec, p, centre, not parameters.mean_maps) for p in each]
    coefficients = np.array([habitat.coefficients for habitat in habitats])
    changes = np.ptp(coefficients, axis=0) > 0
    changes[: len(spec.terms)] |= np.array([spec.varies(t, each[0]) for t in spec.terms], bool)
    inputs = tabulate(min(each, key=lambda p: p.baseline), spec, length, TOLERANCE)
    table = cache(
        partial(movement, max_step=float(spec.max_step), cell=float(spec.cell), gradient=False)
    )
    return _Tables(
        inputs._replace(habitat=habitats[0].only(~changes)),
        Moves.of([(table(p.step_rate, p.step_shape), p) for p in each]),
        habitats[0].only(changes),
        np.flatnonzero(changes),
        coefficients[:, changes],
        {},
    )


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
        self._parameters, self._stay = parameters, stay_of(parameters)
        self._tables = lru_cache(maxsize=4)(partial(_tabulate, spec, parameters, length, centre))

    def track(
        self,
        rows: Ints,
        cols: Ints,
        length: int,
        rng: np.random.Generator,
        memory: Mapping[Block, Floats] | None = None,
        conditions: Conditions = UNCHANGING,
        chance: float | None = None,
    ) -> tuple[Ints, Ints]:
        """A track of `length` fixes that starts with the given ones, of which the last is observed.

        `memory` holds the maps at that fix, with it learnt, as `MemoryMaps.chunks` gives them.
        Without it the animal starts naive. The given cells must have data. `chance` is that of the
        second state in the first step that is drawn, if it is known.
        """
        track, states = np.full((2, length), MISSING, np.int64), np.zeros((length, 1), np.int64)
        track[:, : len(rows)] = rows, cols
        if self._stay:
            states[len(rows) - 1 :, 0] = draw_states(
                self._stay, length - len(rows) + 1, rng, chance
            )
        no_options, learnt = np.empty((length, 0, 2), np.int64), len(rows) * (memory is not None)
        self._run(
            Itinerary(track, len(rows), learnt, no_options, states), rng, memory or {}, conditions
        )
        return track[0], track[1]

    def options(
        self, track: Track, count: int, rng: np.random.Generator, chances: Floats | None = None
    ) -> Ints:
        """(time, draw, row or column): next cells that the model draws along a given track.

        With two states, `chances` has that of the second at each scored step.
        """
        cells = np.array([track.rows, track.cols], np.int64)
        options = np.full((len(track.rows), count, 2), MISSING, np.int64)
        states = np.zeros(options.shape[:2], np.int64)
        if chances is not None:
            states[track.scored] = rng.random((len(chances), count)) < chances[:, None]
        self._run(Itinerary(cells, len(track.rows), 0, options, states), rng, {}, track.conditions)
        return options

    def _run(
        self,
        plan: Itinerary,
        rng: np.random.Generator,
        memory: Mapping[Block, Floats],
        conditions: Conditions,
    ) -> None:
        """The plan's `moves` are its states as yet."""
        spec, length = self._spec, plan.track.shape[1]
        if length > self._length:
            raise ValueError("The track is longer than the length that the simulator was given.")
        firsts, index = np.unique(spec.strata_of(conditions, length), return_inverse=True)
        states = 2 if self._stay else 1
        tables = self._tables(tuple((firsts[:, None] + np.arange(states)).ravel().tolist()))
        plan = plan._replace(moves=states * index[:, None] + plan.moves)
        factors = multipliers(spec.terms, conditions, length)[:, tables.terms]
        coefficients = np.ascontiguousarray(tables.coefficients[states * index] * factors)
        walker = _Walker(self._block_cache, spec, tables, plan, coefficients, memory)
        for stretch in (UNCHANGING if self._parameters.mean_maps else conditions).stretches(length):
            walker.walk(*stretch, rng)


class _Walker:
    """One animal on its way, for which blocks are made ready as it enters them.

    `coefficients` are (time, term), for the terms that change.
    """

    def __init__(
        self,
        block_cache: BlockCache,
        spec: ModelSpec,
        tables: _Tables,
        plan: Itinerary,
        coefficients: Floats,
        memory: Mapping[Block, Floats],
    ):
        self._block_cache, self._spec, self._tables, self._plan = block_cache, spec, tables, plan
        self._coefficients, self._most = coefficients, np.zeros(len(coefficients))
        self._maps = block_cache.require(memory)
        self._memories = MemoryMaps(self._maps, memory, 0, gradient=False)
        self._unrestored = {block: memory[block] for block in self._memories.blocks}
        self._ceilings = np.full(self._maps.slots.shape, np.nan)
        self._time = max(plan.learn_from - 1, 0)

    def walk(self, start: int, stop: int, dates: Maps, rng: np.random.Generator) -> None:
        """Through a stretch of times with one set of dated maps."""
        tables, memories, near = self._tables, self._memories, set[Block]()
        self._ceilings[:] = np.nan
        while self._time < stop:
            row, col = self._plan.track[:, self._time].tolist()
            if row == MISSING:
                self._time += 1
                continue
            self._open(block := (row // BLOCK, col // BLOCK))
            dated = self._maps
            if len(tables.terms):
                near.update(_around(block, self._spec.step_reach))
                ranges = term_ranges(self._block_cache, self._spec, dates, sorted(near))[
                    tables.terms
                ]
                self._most[start:stop] = bounds_of(self._coefficients[start:stop], ranges)[0]
                dated = dated_blocks(self._block_cache, dates, sorted(near))
            both = memories.reference, memories.working
            state = self._maps, tables.inputs, memories.tile_habitat, both
            for known in list(self._unrestored):
                memories.tile_habitat.level[0] = tables.best[block]
                restore(
                    *state,
                    *known,
                    np.array(self._unrestored.pop(known), float, order="C"),
                    self._time,
                )
            scratch = empty_tile_list(memories), np.empty(len(memories.tile_habitat.ready))
            moves = tables.moves, Changing(dated, tables.changing, self._coefficients, self._most)
            self._time = walk(
                *state, *moves, self._ceilings, scratch, self._plan, (self._time, stop), rng
            )

    def _open(self, block: Block) -> None:
        """Make ready for steps from a block. Its ceiling is the best score within their reach."""
        reach, learning, best = self._spec.step_reach, self._spec.learning_reach, self._tables.best
        maps = self._block_cache.require([*_around(block, max(reach, learning)), *self._unrestored])
        if maps.slots is not self._maps.slots:  # the cache may have dropped blocks that were ready
            self._ceilings[:] = np.nan
        self._maps = maps
        self._memories.cover(maps, _around(block, learning))
        for near in _around(block, reach):
            if near not in best:
                best[near] = block_scores(maps, self._tables.inputs.habitat, near).best
        ceiling = max(best[near] for near in _around(block, reach))
        self._ceilings[block[0] - maps.top, block[1] - maps.left] = ceiling


def _around(block: Block, reach: int) -> list[Block]:
    offsets = range(-reach // BLOCK, -(-reach // BLOCK) + 1)
    return [(block[0] + i, block[1] + j) for i in offsets for j in offsets]
