"""The steps of one stratum, each summed on its own: for turning, dated layers and covariates."""

import math
from collections.abc import Hashable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rovedist.model.block_cache import BlockCache
from rovedist.model.grid import Block, Floats, Track
from rovedist.model.kernels.chosen import Animal, StepValues
from rovedist.model.kernels.follow_steps import Scoring, State, follow_double, follow_single
from rovedist.model.kernels.habitat import Habitat, HabitatBlocks, terms_of
from rovedist.model.kernels.inputs import TERMS, KernelInputs
from rovedist.model.kernels.scored_blocks import ScoreCache
from rovedist.model.kernels.step_sums import Scratch
from rovedist.model.kernels.step_weights import Field, Kernel
from rovedist.model.memory_maps import Layout, MemoryMaps
from rovedist.model.parameters import TO_CENTRE, Parameters
from rovedist.model.spec import ModelSpec, Term
from rovedist.model.varying import Stretch, bounds_of, dated_blocks, multipliers


def is_stepwise(spec: ModelSpec, parameters: Parameters) -> bool:
    return spec.turning or any(spec.varies(term, parameters) for term in spec.terms)


def _tabulate(
    inputs: KernelInputs, states: Sequence[tuple[Parameters, KernelInputs]], precision: Any
) -> tuple[State, State]:
    """A lone state is given twice."""
    found = [
        State(
            inputs._replace(movement=own.movement, baseline=own.baseline),
            Kernel.of(own.movement, precision),
            float(parameters.persistence or 0),
        )
        for parameters, own in states
    ]
    return found[0], found[-1]


class Stepwise:
    """What the animals share in one stratum, with each of its `states`' parameters and tables.

    Strata with the same habitat share their `scores`. The sums are made in single precision, and
    again in double for the steps that need it. `folder` is as for MemoryMaps.
    """

    def __init__(
        self,
        spec: ModelSpec,
        states: Sequence[tuple[Parameters, KernelInputs]],
        active: Sequence[Term],
        scores: dict[Hashable, ScoreCache],
        folder: Path | None,
    ):
        parameters, inputs = min(states, key=lambda state: state[0].baseline)  # the finest memory
        terms, self._spec = terms_of(spec, parameters), spec
        self._terms = list(terms.values())
        self._habitat = Habitat.of(spec, parameters, dated=not parameters.mean_maps)
        self._active = np.array([t in active or t not in spec.terms for t in self._terms], bool)
        self._varies = np.array([spec.varies(term, parameters) for term in self._terms], bool)
        self._inputs = inputs._replace(habitat=self._habitat.only(np.zeros_like(self._varies)))
        self._given, self._states = states, cache(partial(_tabulate, self._inputs, states))
        self._scores, self._folder = scores, folder

    def steps(
        self,
        block_cache: BlockCache,
        track: Track,
        wanted: NDArray[np.bool_],
        stretches: Sequence[Stretch],
        blocks: tuple[list[Block], list[Block]],
    ) -> tuple[Floats, Floats]:
        """(state, step) log-likelihoods, and (state, parameter, step) derivatives.

        `blocks` are those in reach of the steps, and of learning.
        """
        sums = partial(self._sums, block_cache, track, stretches, blocks)
        steps, scores = sums(wanted, np.float32)
        if (failed := np.isnan(steps).any(axis=0)).any():
            again = wanted.copy()
            again[wanted] = failed
            steps[:, failed], scores[..., failed] = sums(again, np.float64)
        return steps, scores

    def _field(
        self,
        maps: HabitatBlocks,
        track: Track,
        stretches: Sequence[Stretch],
        blocks: list[Block],
        precision: Any,
    ) -> Field:
        """Without its dated maps, or a state's persistence, as yet."""
        habitat = self._habitat._replace(centre=(*track.centre, self._habitat.centre[2]))
        steady = habitat.only(self._active & ~self._varies)
        scores = ScoreCache(steady, precision)
        if TO_CENTRE not in steady.bands:  # or else no other animal can use them
            key = precision, steady.bands.tobytes(), steady.coefficients.tobytes()
            scores = self._scores.setdefault(key, scores)
        factors = multipliers(self._terms, track.conditions, len(track.rows)) * self._active
        varying = np.flatnonzero(self._varies & self._active & (habitat.coefficients != 0))
        lengths = [it.stop - it.start for it in stretches]
        ranges = np.array([it.ranges[varying] for it in stretches]).repeat(lengths, axis=0)
        bounds = bounds_of((factors * habitat.coefficients)[:, varying], ranges)
        by_step = np.array([bool(self._terms[term].covariate) for term in varying], bool)
        tables = scores.require(maps, blocks), self._states(precision)[0].kernel, habitat
        terms = varying[~by_step], varying[by_step]
        return Field(maps, maps, *tables, *terms, factors, *bounds, 0.0)

    def _sums(
        self,
        block_cache: BlockCache,
        track: Track,
        stretches: Sequence[Stretch],
        blocks: tuple[list[Block], list[Block]],
        wanted: NDArray[np.bool_],
        precision: Any,
    ) -> tuple[Floats, Floats]:
        inputs, times = self._inputs, np.flatnonzero(wanted)
        maps = block_cache.require([*blocks[0], *blocks[1]])
        field = self._field(maps, track, stretches, blocks[0], precision)
        layout = Layout(0, 4 * inputs.with_gradient, np.float32)
        memory = MemoryMaps(maps, blocks[1], layout, self._folder)
        cells = np.array([track.rows, track.cols], np.int64)
        columns = (TERMS + len(self._terms) + self._spec.turning) * inputs.with_gradient
        scratch = Scratch.of(inputs.movement.reach, columns, precision)
        shape, rows = (len(self._given), len(times)), np.full((len(self._given), len(wanted)), -1)
        rows[:, times] = np.arange(math.prod(shape)).reshape(shape)
        out = StepValues(np.zeros(math.prod(shape)), np.zeros((columns, math.prod(shape))))
        scoring, span = Scoring(self._states(precision), rows, scratch, out), (0, 0)
        follow = follow_single if precision == np.float32 else follow_double
        for stretch in (it for it in stretches if wanted[it.start : it.stop].any()):
            if stretch.maps:
                field = field._replace(
                    dated=dated_blocks(block_cache, stretch.maps, stretch.blocks)
                )
                field.scored.dated_rows[:] = False
            span = span[1], min(stretch.stop, int(times[-1]) + 1)
            for part in memory.along(maps, cells, span, self._spec):
                animal = Animal(inputs, memory.tile_habitat, memory.memories, cells)
                follow(field, animal, part, scoring)
        return out.logs.reshape(shape), out.scores.reshape(columns, *shape).swapaxes(0, 1)
