"""Simulated tracks: an animal learns from each fix and draws its next cell."""

from collections.abc import Mapping
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from rovedist.model.block_cache import BlockCache
from rovedist.model.conditions import UNCHANGING, Conditions
from rovedist.model.grid import MISSING, Block, Floats, Ints, Track
from rovedist.model.kernels.batch import Steps
from rovedist.model.kernels.habitat import Terms, terms_of
from rovedist.model.kernels.inputs import TOLERANCE, ErrorBudget
from rovedist.model.kernels.memory import LearningRules
from rovedist.model.kernels.movement import Movements
from rovedist.model.kernels.sampler import Offsets
from rovedist.model.kernels.walk import Ceilings, Itinerary, empty_envelope
from rovedist.model.parameters import Parameters
from rovedist.model.route import covariates_of
from rovedist.model.spec import ModelSpec
from rovedist.model.states import draw_states, stay_of
from rovedist.model.strata import Strata
from rovedist.model.walker import Tables, Walker


def _tabulate(
    spec: ModelSpec,
    parameters: Parameters,
    length: int,
    centre: tuple[float, float],
    firsts: tuple[int, ...],
) -> Tables:
    """For tracks in these strata. Their memory leaves out as little as the likelihood's does."""
    strata = Strata.of(spec, parameters, firsts, 2 if stay_of(parameters) else 1)
    terms = Terms.of(spec, [*terms_of(spec, parameters).values()], centre, not parameters.mean_maps)
    rules = LearningRules.of(strata.finest, spec, length, ErrorBudget.of(TOLERANCE).learning)
    movements = Movements.of(strata.distinct_kernels, float(spec.max_step), float(spec.cell))
    common = strata.steady[0] * (np.ptp(strata.steady, axis=0) == 0)
    changing = strata.coefficients.copy()
    changing[:, 0] -= common
    room = Ceilings.of(common, changing), empty_envelope(movements.reach, len(rules.kinds))
    return Tables(strata, terms, rules, movements, Offsets.of(movements), *room, [])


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
        plan = Itinerary(track, len(rows), learnt, no_options, states)
        self._run(plan, rng, memory or {}, conditions)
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
    ) -> None:
        spec, length = self._spec, plan.track.shape[1]
        if length > self._length:
            raise ValueError("The track is longer than the length that the simulator was given.")
        firsts, index = np.unique(spec.strata_of(conditions, length), return_inverse=True)
        tables = self._tables(tuple(firsts.tolist()))
        strata, unused = tables.strata, np.zeros(length, np.int64)
        steps = Steps(
            plan.track, index, unused, np.empty((0, 2)), covariates_of(spec, conditions, length),
            strata.coefficients, strata.steady, strata.dated, unused, strata.kernels,
            strata.baselines,
        )  # fmt: skip
        walker = Walker(self._block_cache, spec, tables, steps, plan, rng, self._folder)
        dated = UNCHANGING if self._parameters.mean_maps else conditions
        walker.run(dated.stretches(length), memory)
