"""The log-likelihood, animal by animal.

A step's probability is `chosen / (baseline * sum(k Q) + sum(k Q memory))`. The last sum follows the
animal along its track. The first does not depend on it, so animals with the same parameters share
one FFT for each region of the map. The regions are fixed by the tracks, so an animal's value does
not depend on which others are computed with it.
"""

import math
import time
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rovedist.model.block_cache import BlockCache
from rovedist.model.grid import Block, Floats, Track, blocks_near
from rovedist.model.kernels.direct_sum import HabitatSums
from rovedist.model.kernels.habitat import Habitat, terms_of
from rovedist.model.kernels.inputs import TOLERANCE, KernelInputs, kernel_names, tabulate
from rovedist.model.kernels.memory import MemoryMaps
from rovedist.model.kernels.normaliser_memory import TrackEvaluator
from rovedist.model.kernels.step_loglik import step_logliks
from rovedist.model.normaliser_fft import habitat_sums
from rovedist.model.parameters import HABITAT, TO_CENTRE, Parameters
from rovedist.model.regions import Partition
from rovedist.model.spec import ModelSpec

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
    """A model and its tracks. It reads only the blocks that the animals in hand need."""

    def __init__(self, spec: ModelSpec, tracks: Sequence[Track], block_cache: BlockCache):
        self.spec, self.tracks, self.block_cache = spec, tracks, block_cache
        self.length = max(len(track.rows) for track in tracks)
        self.partition = cache(self._partition)
        self.region_blocks = cache(self._region_blocks)
        self._track_blocks = cache(self._blocks_near_track)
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

    def track_evaluator(
        self, inputs: KernelInputs, animal: int, scored: NDArray[np.bool_]
    ) -> tuple[TrackEvaluator, MemoryMaps]:
        """An animal at the start of its track, and its empty memory maps."""
        track, blocks = self.tracks[animal], self._track_blocks(animal)
        maps = self.block_cache.require(blocks)
        memories = MemoryMaps(maps, blocks, len(inputs.habitat.bands), inputs.with_gradient)
        cells, index = np.array([track.rows, track.cols], np.int64), np.cumsum(scored) - 1
        return TrackEvaluator(maps, inputs, memories, cells, np.where(scored, index, -1)), memories

    def _partition(self, alone: int | None) -> Partition:
        tracks = self.tracks if alone is None else [self.tracks[alone]]
        return Partition(tracks, self.spec.step_reach)

    def _region_blocks(self, alone: int | None, region: int) -> list[Block]:
        rows, cols, _ = self.partition(alone).regions[region]
        return blocks_near(rows, cols, self.spec.step_reach)

    def _blocks_near_track(self, animal: int) -> list[Block]:
        track = self.tracks[animal]
        return blocks_near(track.rows, track.cols, self.spec.learning_reach)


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
        self._inputs: dict[int, KernelInputs] = {}
        self._sums: dict[tuple[int, int], HabitatSums] = {}
        self.shared_seconds = 0.0

    def animal(self, animal: int, span: Span | None = None) -> AnimalValue:
        """All the animal's scored steps, or those of them in `span`."""
        spec, track = self._spec, self._likelihood.tracks[animal]
        wanted, size = track.scored, len(spec.names) * self._gradient
        if span:
            wanted[: span[0]] = wanted[span[1] :] = False
        strata = np.zeros(len(wanted), np.int64)
        for factor in spec.factors:
            strata = strata * len(factor.levels) + track.levels[factor.name]
        count = np.count_nonzero(wanted)
        steps, scores = np.empty(count), np.zeros((count, size))
        for stratum in np.flatnonzero(np.bincount(strata[wanted])).tolist():
            own = np.flatnonzero(strata[wanted] == stratum)
            steps[own], found = self._stratum(animal, stratum, wanted & (strata == stratum))
            if self._gradient:
                present, columns = self._columns(stratum)
                scores[own[:, None], columns] = found[:, present]
        with np.errstate(over="ignore", invalid="ignore"):
            return AnimalValue(steps, scores.sum(axis=0), np.einsum("si,sj->ij", scores, scores))

    def inputs(self, animal: int, stratum: int = 0) -> KernelInputs:
        spec, likelihood = self._spec, self._likelihood
        parameters = spec.parameters_at(self._parameters, spec.strata[stratum])
        if stratum not in self._inputs:
            start, options = time.perf_counter(), (self._tolerance, self._gradient)
            self._inputs[stratum] = tabulate(parameters, spec, likelihood.length, *options)
            self.shared_seconds += time.perf_counter() - start
        if self._shared:
            return self._inputs[stratum]
        habitat = Habitat.of(spec, parameters, likelihood.tracks[animal].centre)
        return self._inputs[stratum]._replace(habitat=habitat)

    def _columns(self, stratum: int) -> tuple[list[int], list[int]]:
        """Which of the kernels' derivatives count in a stratum, and their places in the model's."""
        spec, levels = self._spec, self._spec.strata[stratum]
        absent = {HABITAT + term.name for term in set(spec.terms) - set(spec.terms_at(levels))}
        names = kernel_names(spec, self._parameters)
        present = [i for i, name in enumerate(names) if name not in absent]
        return present, [spec.names.index(spec.name_at(names[i], levels)) for i in present]

    def _stratum(
        self, animal: int, stratum: int, wanted: NDArray[np.bool_]
    ) -> tuple[Floats, Floats]:
        inputs, track = self.inputs(animal, stratum), self._likelihood.tracks[animal]
        shared, among = self._habitat_sums(animal, stratum, inputs), wanted[track.scored]
        evaluator, _ = self._likelihood.track_evaluator(inputs, animal, wanted)
        own = evaluator.advance(int(np.flatnonzero(wanted)[-1]) + 1)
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
        for region, (steps, cells) in partition.steps[animal if self._shared else 0].items():
            sums = self._sums.get((stratum, region))
            if sums is None:
                start = time.perf_counter()
                # Only the region's own blocks, so that rounding does not depend on what is in RAM.
                maps = likelihood.block_cache.only(likelihood.region_blocks(alone, region))
                sums = habitat_sums(maps, inputs, partition.regions[region])
                if self._shared:
                    self._sums[stratum, region] = sums
                    self.shared_seconds += time.perf_counter() - start
            found.logs[steps], found.gradient[steps] = sums.logs[cells], sums.gradient[cells]
        return found


def needs_centre(spec: ModelSpec, parameters: Parameters) -> bool:
    """Whether the habitat score differs between animals."""
    return any(term.band == TO_CENTRE for term in terms_of(spec, parameters).values())
