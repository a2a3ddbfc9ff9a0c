"""The log-likelihood, animal by animal.

A step's probability is `chosen / (baseline * sum(k Q) + sum(k Q memory))`. The last sum follows the
animal along its track. The first does not depend on it, so animals with the same parameters share
one convolution for each region of the map. The regions are fixed by the tracks, so an animal's
value does not depend on which others are computed with it. With turning, dated layers or
covariates no two steps have the same `k Q`, and each is summed on its own.
"""

import time
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rovedist.model.block_cache import BlockCache
from rovedist.model.conditions import UNCHANGING
from rovedist.model.convolved import Convolved
from rovedist.model.grid import Block, Floats, Ints, Track, blocks_near
from rovedist.model.kernels.direct_sum import HabitatSums
from rovedist.model.kernels.habitat import Habitat, terms_of
from rovedist.model.kernels.inputs import TOLERANCE, KernelInputs, kernel_names, tabulate
from rovedist.model.kernels.scored_blocks import ScoreCache
from rovedist.model.normaliser_fft import habitat_sums, uniform_sums
from rovedist.model.parameters import HABITAT, TO_CENTRE, Parameters
from rovedist.model.regions import Partition
from rovedist.model.route import Route, Span, Steps
from rovedist.model.spec import ModelSpec
from rovedist.model.states import Decoded, decoded, filtered, stay_of
from rovedist.model.stepwise import Stepwise, is_stepwise
from rovedist.model.varying import Stretch, bounds_of, term_ranges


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
        self.region_terms = cache(self._region_terms)
        self.within = lru_cache(maxsize=64)(self._within)
        self.route = lru_cache(maxsize=3 * len(tracks))(
            lambda animal, span: Route.of(spec, tracks[animal], span)
        )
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
        """Without `shared`, each animal gets convolutions of its own, which is cheaper for a
        single one."""
        return Evaluation(self, parameters, tolerance, gradient, shared)

    def _within(self, animals: tuple[int, ...], spans: tuple[Span, ...]) -> "Likelihood":
        """Of only these steps, whose regions are smaller. Its animals go by their places here."""
        tracks = [
            replace(track, unscored=(*track.unscored, (0, start), (stop, len(track.rows))))
            for track, (start, stop) in zip((self.tracks[it] for it in animals), spans, strict=True)
        ]
        return Likelihood(self.spec, tracks, self.block_cache, self.folder)

    def _region_terms(self, alone: int | None, region: int) -> Floats | None:
        """The terms' ranges in reach of a region; None if it has no terms, and data everywhere."""
        cache, blocks = self.block_cache, self.region_blocks(alone, region)
        if not self.spec.terms and cache.is_open(blocks):
            return None
        return term_ranges(cache, self.spec, (), blocks)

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
    present: Ints
    columns: Ints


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
        self._convolved = Convolved(self._spec, likelihood.folder)
        self._is_stepwise = is_stepwise(self._spec, parameters)
        self._scores: dict[Hashable, ScoreCache] = {}
        self._at: dict[int, _Stratum] = {}
        self._sums: dict[Hashable, HabitatSums] = {}
        self.shared_seconds = 0.0

    def animal(self, animal: int, span: Span | None = None) -> AnimalValue:
        """All the animal's scored steps, or those of them in `span`."""
        route = self._likelihood.route(animal, span)
        logs, by_state = self._by_state(animal, route)
        steps, scores = logs[0], by_state[0]
        if self._stay:
            first, second = map(self._spec.names.index, self._spec.names_of("stay"))
            steps, scores, _ = filtered(logs, by_state, route.times, self._stay, (first, second))
        if not self._gradient:
            return AnimalValue(steps, np.empty(0), np.empty((0, 0)))
        with np.errstate(over="ignore", invalid="ignore"):
            return AnimalValue(steps, scores.sum(axis=1), np.einsum("is,js->ij", scores, scores))

    def states(self, animal: int) -> Decoded | None:
        """None if there is one state."""
        route = self._likelihood.route(animal, None)
        return self._stay and decoded(self._by_state(animal, route)[0], route.times, self._stay)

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
            if not self._is_stepwise:
                inputs = inputs._replace(movement=inputs.movement.with_single())
            absent = {HABITAT + term.name for term in set(spec.terms) - set(active)}
            names = kernel_names(spec, p) * self._gradient
            present = [i for i, name in enumerate(names) if name not in absent]
            columns = [spec.names.index(spec.name_at(names[i], levels)) for i in present]
            self._at[stratum] = _Stratum(p, inputs, np.array(present, int), np.array(columns, int))
            self.shared_seconds += time.perf_counter() - start
        return self._at[stratum]

    def _by_state(self, animal: int, route: Route) -> tuple[Floats, Floats]:
        """(state, step) log-likelihoods, and (state, parameter, step) derivatives."""
        logs = np.empty((2 if self._stay else 1, len(route.times)))
        scores = np.zeros((len(logs), len(self._spec.names) * self._gradient, len(route.times)))
        for first, steps in route.strata.items():
            own = steps.places if len(route.strata) > 1 else slice(None)
            for state, (values, found) in enumerate(self._steps(animal, first, route, steps)):
                logs[state, own] = values
                if self._gradient:
                    at = self._stratum(first + state)
                    rows = at.columns[:, None] if len(route.strata) > 1 else at.columns
                    scores[state, rows, own] = found[at.present]
        return logs, scores

    def _steps(
        self, animal: int, first: int, route: Route, steps: Steps
    ) -> Iterable[tuple[Floats, Floats]]:
        """In each state of the stratum `first`."""
        likelihood, spec = self._likelihood, self._spec
        strata = range(first, first + 1 + bool(self._stay))
        learnt = likelihood.track_blocks(animal, spec.learning_reach)
        if not self._is_stepwise:
            for stratum in strata:
                inputs = self.inputs(animal, stratum)
                habitat = self._habitat_sums(animal, stratum, inputs, steps.numbers)
                maps = likelihood.block_cache.require(learnt)
                yield self._convolved.steps(maps, inputs, learnt, route.cells, steps.times, habitat)
            return
        if first not in self._stepwise:
            states = [self._stratum(it)[:2] for it in strata]
            active = spec.terms_at(spec.strata[first])
            self._stepwise[first] = Stepwise(spec, states, active, self._scores, likelihood.folder)
        stretches = likelihood.stretches(animal, not self._parameters.mean_maps)
        near, track = likelihood.track_blocks(animal, spec.step_reach), likelihood.tracks[animal]
        wanted = np.zeros(len(track.rows), bool)
        wanted[steps.times] = True
        found = self._stepwise[first].steps(
            likelihood.block_cache, track, wanted, stretches, (near, learnt)
        )
        yield from zip(*found, strict=True)

    def _habitat_sums(
        self, animal: int, stratum: int, inputs: KernelInputs, numbers: Ints
    ) -> HabitatSums:
        """The sums of k Q at the start of these of the animal's scored steps."""
        alone = None if self._shared else animal
        regions = self._likelihood.partition(alone).steps[animal if self._shared else 0]
        columns = (2 + len(inputs.habitat.bands)) * self._gradient
        count = sum(len(steps) for steps, _ in regions.values())
        found = HabitatSums(np.empty(count), np.empty((count, columns), np.float32))
        for region, (steps, cells) in regions.items():
            sums = self._region_sums(alone, region, stratum, inputs)
            at = cells if len(sums.logs) > 1 else 0
            found.logs[steps], found.gradient[steps] = sums.logs[at], sums.gradient[at]
        if len(numbers) == count:
            return found
        return HabitatSums(found.logs[numbers], found.gradient[numbers])

    def _region_sums(
        self, alone: int | None, region: int, stratum: int, inputs: KernelInputs
    ) -> HabitatSums:
        """For each of its cells, or for all in one row."""
        likelihood, p = self._likelihood, self._stratum(stratum).parameters
        coefficients, ranges = inputs.habitat.coefficients, likelihood.region_terms(alone, region)
        uniform = ranges is None and not len(coefficients)
        key = p.step_rate, p.step_shape, coefficients.tobytes(), None if uniform else region
        if key in self._sums:
            return self._sums[key]
        start = time.perf_counter()
        if uniform:
            sums = uniform_sums(inputs.movement)
        else:
            # Only the region's own blocks, so that rounding does not depend on what is in RAM.
            maps = likelihood.block_cache.only(likelihood.region_blocks(alone, region))
            own = coefficients[: len(self._spec.terms)]  # a pull to the centre only lowers scores
            usual = float(own @ [term.mean for term in self._spec.terms])
            ceiling = 0.0 if ranges is None else float(bounds_of(own, ranges)[0])
            cells = likelihood.partition(alone).regions[region]
            sums = habitat_sums(maps, inputs, cells, usual, ceiling)
        if self._shared or uniform:
            self._sums[key] = sums
            self.shared_seconds += time.perf_counter() - start
        return sums


def needs_centre(spec: ModelSpec, parameters: Parameters) -> bool:
    """Whether the habitat score differs between animals."""
    return any(term.band == TO_CENTRE for term in terms_of(spec, parameters).values())
