"""The log-likelihood, animal by animal.

A step's probability is `chosen / (baseline * sum(k Q) + sum(k Q memory))`. The last sum follows the
animal along its track. The first does not depend on it, so animals with the same parameters share
one FFT for each region of the map. The regions are fixed by the tracks, so an animal's value does
not depend on which others are computed with it. With turning, dated layers or covariates no two
steps have the same `k Q`, and each is summed on its own.
"""

import math
import time
from collections.abc import Hashable, Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rovedist.model.block_cache import BlockCache
from rovedist.model.conditions import UNCHANGING
from rovedist.model.grid import Block, Floats, Track, blocks_near
from rovedist.model.kernels.direct_sum import HabitatSums
from rovedist.model.kernels.habitat import Habitat, terms_of
from rovedist.model.kernels.inputs import TOLERANCE, KernelInputs, kernel_names, tabulate
from rovedist.model.kernels.normaliser_memory import MemorySums, TrackEvaluator
from rovedist.model.kernels.scored_blocks import ScoreCache
from rovedist.model.kernels.step_loglik import step_logliks
from rovedist.model.memory_maps import MemoryMaps
from rovedist.model.normaliser_fft import habitat_sums
from rovedist.model.parameters import HABITAT, TO_CENTRE, Parameters
from rovedist.model.regions import Partition
from rovedist.model.spec import ModelSpec
from rovedist.model.states import Decoded, decoded, filtered, stay_of
from rovedist.model.stepwise import Stepwise, is_stepwise
from rovedist.model.varying import Stretch, term_ranges

Span = tuple[int, int]
"""The steps that start from one scheduled time up to another."""


class AnimalValue(NamedTuple):
    """Each scored step's log-likelihood, and the sums of their gradients and of their squares.

    The derivatives follow `ModelSpec.names`, and are empty unless they were asked for.
    """

    steps: Floats
    gradient: Floats
    information: Floats


class Likelihood:
    """A model and its tracks. It reads only the blocks that the animals in hand need.

    `folder` takes the parts of an animal's memory maps that do not stay in RAM.
    """

    def __init__(
        self,
        spec: ModelSpec,
        tracks: Sequence[Track],
        block_cache: BlockCache,
        folder: Path | None = None,
    ):
        self.spec, self.tracks, self.block_cache, self.folder = spec, tracks, block_cache, folder
        self.length = max(len(track.rows) for track in tracks)
        self.partition = cache(self._partition)
        self.region_blocks = cache(self._region_blocks)
        self.track_blocks = cache(self._blocks_near_track)
        self.stretches = cache(self._stretches)
        # Once glibc has freed a block this large, it keeps smaller ones for reuse. Otherwise each
        # evaluation's temporary arrays would fault all their pages in again.
        np.empty(31 * 2**20, np.uint8)

    def at(
        self,
        parameters: Parameters,
        tolerance: float = TOLERANCE,
        gradient: bool = False,
        shared: bool = True,
    ) -> "Evaluation":
        """Without `shared`, each animal gets FFTs of its own, which is cheaper for a single one."""
        return Evaluation(self, parameters, tolerance, gradient, shared)

    def memory_sums(
        self, inputs: KernelInputs, animal: int, scored: NDArray[np.bool_]
    ) -> MemorySums:
        """Follow an animal from the start of its track to the last of these steps."""
        track, blocks = self.tracks[animal], self.track_blocks(animal, self.spec.learning_reach)
        maps, terms = self.block_cache.require(blocks), len(inputs.habitat.bands)
        memory = MemoryMaps(maps, blocks, terms, inputs.with_gradient, self.folder)
        cells, index = np.array([track.rows, track.cols], np.int64), np.cumsum(scored) - 1
        evaluator = TrackEvaluator(maps, inputs, memory, cells, np.where(scored, index, -1))
        for span in memory.along(maps, cells, (0, int(np.flatnonzero(scored)[-1]) + 1), self.spec):
            evaluator.follow(*span)
        return evaluator.result

    def _partition(self, alone: int | None) -> Partition:
        tracks = self.tracks if alone is None else [self.tracks[alone]]
        return Partition(tracks, self.spec.step_reach)

    def _region_blocks(self, alone: int | None, region: int) -> list[Block]:
        rows, cols, _ = self.partition(alone).regions[region]
        return blocks_near(rows, cols, self.spec.step_reach)

    def _blocks_near_track(self, animal: int, reach: int) -> list[Block]:
        track = self.tracks[animal]
        return list(filter(self.block_cache.spans, blocks_near(track.rows, track.cols, reach)))

    def _stretches(self, animal: int, dated: bool) -> list[Stretch]:
        track, spec, found = self.tracks[animal], self.spec, []
        conditions = track.conditions if dated else UNCHANGING
        for start, stop, maps in conditions.stretches(len(track.rows)):
            rows, cols = (
                cells[start:stop][track.scored[start:stop]] for cells in (track.rows, track.cols)
            )
            blocks = blocks_near(rows, cols, spec.step_reach) if len(rows) else []
            ranges = (
                term_ranges(self.block_cache, spec, maps, blocks)
                if blocks
                else np.zeros((len(spec.terms), 2))
            )
            found.append(Stretch(start, stop, maps, blocks, ranges))
        return found


class _Stratum(NamedTuple):
    """`present` are the kernels' derivatives that count in it, and `columns` their places."""

    parameters: Parameters
    inputs: KernelInputs
    present: list[int]
    columns: list[int]


class Evaluation:
    """One point of the parameter space. `shared_seconds` went into what its animals share."""

    def __init__(
        self,
        likelihood: Likelihood,
        parameters: Parameters,
        tolerance: float,
        gradient: bool,
        shared: bool,
    ):
        self._likelihood, self._spec, self._parameters = likelihood, likelihood.spec, parameters
        self._tolerance, self._gradient = tolerance, gradient
        self._shared = shared and not needs_centre(self._spec, parameters)
        self._stay = stay_of(parameters)
        self._stepwise: dict[int, Stepwise] = {}
        self._scores: dict[Hashable, ScoreCache] = {}
        self._at: dict[int, _Stratum] = {}
        self._sums: dict[tuple[Hashable, int], HabitatSums] = {}
        self.shared_seconds = 0.0

    def animal(self, animal: int, span: Span | None = None) -> AnimalValue:
        """All the animal's scored steps, or those of them in `span`."""
        wanted = self._likelihood.tracks[animal].scored
        if span:
            wanted[: span[0]] = wanted[span[1] :] = False
        logs, by_state = self._by_state(animal, wanted)
        steps, scores = logs[0], by_state[0]
        if self._stay:
            first, second = map(self._spec.names.index, self._spec.names_of("stay"))
            times = np.flatnonzero(wanted)
            steps, scores, _ = filtered(logs, by_state, times, self._stay, (first, second))
        with np.errstate(over="ignore", invalid="ignore"):
            return AnimalValue(steps, scores.sum(axis=0), np.einsum("si,sj->ij", scores, scores))

    def states(self, animal: int) -> Decoded | None:
        """None if there is one state."""
        scored = self._likelihood.tracks[animal].scored
        return self._stay and decoded(
            self._by_state(animal, scored)[0], np.flatnonzero(scored), self._stay
        )

    def inputs(self, animal: int, stratum: int | None = None) -> KernelInputs:
        """By default at the animal's first time, which serves for its memory."""
        spec, track = self._spec, self._likelihood.tracks[animal]
        if stratum is None:
            stratum = int(spec.strata_of(track.conditions[:1], 1)[0])
        parameters, inputs, *_ = self._stratum(stratum)
        if self._shared:
            return inputs
        return inputs._replace(habitat=Habitat.of(spec, parameters, track.centre))

    def _stratum(self, stratum: int) -> "_Stratum":
        if stratum not in self._at:
            spec, levels, start = self._spec, self._spec.strata[stratum], time.perf_counter()
            p, active = spec.parameters_at(self._parameters, levels), spec.terms_at(levels)
            inputs = tabulate(p, spec, self._likelihood.length, self._tolerance, self._gradient)
            absent = {HABITAT + term.name for term in set(spec.terms) - set(active)}
            names = kernel_names(spec, p) * self._gradient
            present = [i for i, name in enumerate(names) if name not in absent]
            columns = [spec.names.index(spec.name_at(names[i], levels)) for i in present]
            self._at[stratum] = _Stratum(p, inputs, present, columns)
            self.shared_seconds += time.perf_counter() - start
        return self._at[stratum]

    def _by_state(self, animal: int, wanted: NDArray[np.bool_]) -> tuple[Floats, Floats]:
        """(state, step) log-likelihoods, and (state, step, parameter) derivatives."""
        spec, track = self._spec, self._likelihood.tracks[animal]
        strata = spec.strata_of(track.conditions, len(wanted))
        logs = np.empty((2 if self._stay else 1, np.count_nonzero(wanted)))
        scores = np.zeros((*logs.shape, len(spec.names) * self._gradient))
        for first in np.flatnonzero(np.bincount(strata[wanted])).tolist():
            own, among = np.flatnonzero(strata[wanted] == first), wanted & (strata == first)
            for state, (steps, found) in enumerate(self._steps(animal, first, among)):
                logs[state, own] = steps
                if self._gradient:
                    at = self._stratum(first + state)
                    scores[state, own[:, None], at.columns] = found[:, at.present]
        return logs, scores

    def _steps(
        self, animal: int, first: int, wanted: NDArray[np.bool_]
    ) -> Iterable[tuple[Floats, Floats]]:
        """In each state of the stratum `first`."""
        likelihood = self._likelihood
        spec = self._spec
        strata = range(first, first + 1 + bool(self._stay))
        if not is_stepwise(spec, self._parameters):
            return [self._convolved(animal, stratum, wanted) for stratum in strata]
        if first not in self._stepwise:
            states = [self._stratum(it)[:2] for it in strata]
            active = spec.terms_at(spec.strata[first])
            self._stepwise[first] = Stepwise(spec, states, active, self._scores, likelihood.folder)
        stretches = likelihood.stretches(animal, not self._parameters.mean_maps)
        near, learnt = (
            likelihood.track_blocks(animal, it) for it in (spec.step_reach, spec.learning_reach)
        )
        found = self._stepwise[first].steps(
            likelihood.block_cache, likelihood.tracks[animal], wanted, stretches, (near, learnt)
        )
        return zip(*found, strict=True)

    def _convolved(
        self, animal: int, stratum: int, wanted: NDArray[np.bool_]
    ) -> tuple[Floats, Floats]:
        likelihood, track = self._likelihood, self._likelihood.tracks[animal]
        inputs = self.inputs(animal, stratum)
        shared, among = self._habitat_sums(animal, stratum, inputs), wanted[track.scored]
        own = likelihood.memory_sums(inputs, animal, wanted)
        steps, scores = np.empty(len(own.share)), np.empty(own.share_gradient.shape)
        shared = HabitatSums(shared.logs[among], shared.gradient[among])
        step_logliks(shared, own, math.log(inputs.baseline), steps, scores)
        return steps, scores

    def _habitat_sums(self, animal: int, stratum: int, inputs: KernelInputs) -> HabitatSums:
        """The sums of k Q at the start of each of the animal's scored steps."""
        likelihood, alone = self._likelihood, None if self._shared else animal
        partition, count = likelihood.partition(alone), likelihood.tracks[animal].scored.sum()
        columns = (2 + len(inputs.habitat.bands)) * self._gradient
        found = HabitatSums(np.empty(count), np.empty((count, columns), np.float32))
        p = self._stratum(stratum).parameters
        key = p.step_rate, p.step_shape, inputs.habitat.coefficients.tobytes()
        for region, (steps, cells) in partition.steps[animal if self._shared else 0].items():
            sums = self._sums.get((key, region))
            if sums is None:
                start = time.perf_counter()
                # Only the region's own blocks, so that rounding does not depend on what is in RAM.
                maps = likelihood.block_cache.only(likelihood.region_blocks(alone, region))
                sums = habitat_sums(maps, inputs, partition.regions[region])
                if self._shared:
                    self._sums[key, region] = sums
                    self.shared_seconds += time.perf_counter() - start
            found.logs[steps], found.gradient[steps] = sums.logs[cells], sums.gradient[cells]
        return found


def needs_centre(spec: ModelSpec, parameters: Parameters) -> bool:
    """Whether the habitat score differs between animals."""
    return any(term.band == TO_CENTRE for term in terms_of(spec, parameters).values())
