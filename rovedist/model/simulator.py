"""Simulated tracks: an animal learns from each fix and draws its next cell."""

from collections.abc import Mapping
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from rovedist.model.block_cache import BlockCache
from rovedist.model.conditions import UNCHANGING, Conditions
from rovedist.model.grid import MISSING, Block, Floats, Ints, Track
from rovedist.model.kernels.habitat import Habitat
from rovedist.model.kernels.inputs import tabulate
from rovedist.model.kernels.movement import movement
from rovedist.model.kernels.walk import Itinerary, Moves
from rovedist.model.parameters import Parameters
from rovedist.model.spec import ModelSpec
from rovedist.model.states import draw_states, stay_of
from rovedist.model.varying import multipliers
from rovedist.model.walker import Checkpoints, Tables, Walker

TOLERANCE = 1e-8
"""The relative error in a cell's weight from memory that is too faint to keep."""


def _tabulate(
    spec: ModelSpec,
    parameters: Parameters,
    length: int,
    centre: tuple[float, float],
    strata: tuple[int, ...],
) -> Tables:
    each = [spec.parameters_at(parameters, spec.strata[stratum]) for stratum in strata]
    habitats = [Habitat.of(spec, p, centre, not parameters.mean_maps) for p in each]
    coefficients = np.array([habitat.coefficients for habitat in habitats])
    changes = np.ptp(coefficients, axis=0) > 0
    changes[: len(spec.terms)] |= np.array([spec.varies(t, each[0]) for t in spec.terms], bool)
    inputs = tabulate(min(each, key=lambda p: p.baseline), spec, length, TOLERANCE)
    table = cache(
        partial(movement, max_step=float(spec.max_step), cell=float(spec.cell), gradient=False)
    )
    return Tables(
        inputs._replace(habitat=habitats[0].only(~changes)),
        Moves.of([(table(p.step_rate, p.step_shape), p) for p in each]),
        habitats[0].only(changes),
        np.flatnonzero(changes),
        coefficients[:, changes],
        {},
        {},
    )


class Simulator:
    """Draws tracks at one point of the parameter space, reading the map as animals roam.

    `length` must cover the tracks, with any history that their memory comes from. `centre` is the
    animal's row and column, for a point that has a pull to it. `folder` is as for MemoryMaps.
    """

    def __init__(
        self,
        block_cache: BlockCache,
        spec: ModelSpec,
        parameters: Parameters,
        length: int,
        centre: tuple[float, float] = (0.0, 0.0),
        folder: Path | None = None,
    ):
        self._block_cache, self._spec, self._length = block_cache, spec, length
        self._folder = folder
        self._parameters, self._stay = parameters, stay_of(parameters)
        self._tables = lru_cache(maxsize=4)(partial(_tabulate, spec, parameters, length, centre))

    def track(
        self,
        rows: Ints,
        cols: Ints,
        length: int,
        rng: np.random.Generator,
        memory: Mapping[Block, Any] | None = None,
        conditions: Conditions = UNCHANGING,
        chance: float | None = None,
        checkpoints: Checkpoints | None = None,
    ) -> tuple[Ints, Ints]:
        """A track of `length` fixes that starts with the given ones, of which the last is observed.

        `memory` holds the maps at that fix, with it learnt, as `MemoryMaps.chunks` gives them.
        Without it the animal starts naive. The given cells must have data. `chance` is that of the
        second state in the first step that is drawn, if it is known. A call that repeats an earlier
        one goes on from that one's `checkpoints`, to the same track.
        """
        track, states = np.full((2, length), MISSING, np.int64), np.zeros((length, 1), np.int64)
        track[:, : len(rows)] = rows, cols
        if self._stay:
            states[len(rows) - 1 :, 0] = draw_states(
                self._stay, length - len(rows) + 1, rng, chance
            )
        no_options, learnt = np.empty((length, 0, 2), np.int64), len(rows) * (memory is not None)
        plan = Itinerary(track, len(rows), learnt, no_options, states)
        self._run(plan, rng, memory or {}, conditions, checkpoints)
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
        memory: Mapping[Block, Any],
        conditions: Conditions,
        checkpoints: Checkpoints | None = None,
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
        walker = Walker(self._block_cache, spec, tables, plan, coefficients, rng, self._folder)
        dated = UNCHANGING if self._parameters.mean_maps else conditions
        walker.run(dated.stretches(length), memory, checkpoints)
