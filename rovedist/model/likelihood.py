"""The log-likelihood, animal by animal. docs/likelihood.md explains the method.

An animal's value does not depend on which others are computed with it. What they share is the same
whoever needed it first: tables, boxes, and convolutions over regions that all the tracks fix.
"""

import math
import threading
import time
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import cache, cached_property, lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rovedist.model.block_cache import BlockCache
from rovedist.model.grid import Block, Floats, Ints, Track, blocks_near
from rovedist.model.kernels.batch import BY_TERMS, Steps
from rovedist.model.kernels.box_kernels import BoxKernels
from rovedist.model.kernels.habitat import Landscape, Terms, terms_of
from rovedist.model.kernels.habitat_sums import sum_habitat
from rovedist.model.kernels.inputs import TOLERANCE, ErrorBudget
from rovedist.model.kernels.memory import LearningRules
from rovedist.model.kernels.memory_sums import sum_memory
from rovedist.model.kernels.movement import Movements
from rovedist.model.kernels.step_ends import weigh_ends
from rovedist.model.memory_maps import MemoryMaps
from rovedist.model.normaliser import Parts, Workspace
from rovedist.model.parameters import HABITAT, MEMORIES, TO_CENTRE, TRAITS, Parameters
from rovedist.model.regions import Partition
from rovedist.model.route import Route, Span, covariate_names
from rovedist.model.shared_sums import Habitat, even_sums, shared_sums
from rovedist.model.spec import ModelSpec
from rovedist.model.states import Decoded, decoded, filtered, stay_of
from rovedist.model.strata import Strata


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
        self.track_blocks = cache(self._blocks_near_track)
        self.region_blocks = cache(self._blocks_near_region)
        self.region_is_open = cache(lambda region: block_cache.is_open(self.region_blocks(region)))
        self.within = lru_cache(maxsize=64)(self._within)
        self.route = lru_cache(maxsize=3 * len(tracks))(
            lambda animal, span, dated: Route.of(spec, tracks[animal], span, dated)
        )
        self.columns = cache(partial(_columns, spec))
        self.movements = lru_cache(maxsize=2)(partial(_movements, spec))

    def at(
        self,
        parameters: Parameters,
        tolerance: float = TOLERANCE,
        gradient: bool = False,
        shared: bool = True,
    ) -> "Evaluation":
        """Without `shared`, the point is one animal's own, so nothing is convolved for the
        others. The tables of the movement kernel are then kept, since the next may move alike."""
        return Evaluation(self, parameters, tolerance, gradient, shared)

    def _within(self, animals: tuple[int, ...], spans: tuple[Span, ...]) -> "Likelihood":
        """Of only these steps, whose regions are smaller. Its animals go by their places here."""
        tracks = [
            replace(track, unscored=(*track.unscored, (0, start), (stop, len(track.rows))))
            for track, (start, stop) in zip((self.tracks[it] for it in animals), spans, strict=True)
        ]
        return Likelihood(self.spec, tracks, self.block_cache, self.folder)

    @cached_property
    def partition(self) -> Partition:
        return Partition(self.tracks, self.spec.step_reach)

    def _blocks_near_region(self, region: int) -> list[Block]:
        rows, cols, _ = self.partition.regions[region]
        return blocks_near(rows, cols, self.spec.step_reach)

    def _blocks_near_track(self, animal: int, reach: int) -> list[Block]:
        track = self.tracks[animal]
        return list(filter(self.block_cache.spans, blocks_near(track.rows, track.cols, reach)))


_threads = threading.local()


def _workspace(*shape: Any) -> Workspace:
    """This thread's, which is kept while the calls ask for the same shape."""
    if getattr(_threads, "shape", None) != shape:
        _threads.shape = _threads.workspace = None  # so that the new one can take its place
        _threads.shape, _threads.workspace = shape, Workspace(*shape)
    return _threads.workspace


def _movements(
    spec: ModelSpec,
    kernels: Sequence[tuple[float, float, float]],
    gradient: bool,
    budget: ErrorBudget,
) -> tuple[Movements, Callable[[], BoxKernels]]:
    """The kernels' tables, and those for boxes, which are made if they are needed."""
    movements = Movements.of(kernels, float(spec.max_step), float(spec.cell), gradient)
    return movements, cache(partial(BoxKernels.of, movements, budget.interpolation))


def _columns(
    spec: ModelSpec, strata: tuple[int, ...], terms: tuple[str, ...], memories: tuple[int, ...]
) -> tuple[Ints, Ints]:
    """The indices in `spec.names` that these strata have derivatives for, and the (stratum,
    column of a batch) places among those; or one past the last, for a column that has none."""
    traits = (f"{MEMORIES[memory]}_{trait}" for memory in memories for trait in TRAITS)
    bases = ["step_rate", "step_shape", "persistence", "baseline", *terms, *traits]
    indices, found = {name: index for index, name in enumerate(spec.names)}, []
    for levels in (spec.strata[stratum] for stratum in strata):
        absent = {HABITAT + term.name for term in set(spec.terms) - set(spec.terms_at(levels))}
        names = (None if base in absent else spec.name_at(base, levels) for base in bases)
        found.append([indices.get(name or "", len(indices)) for name in names])
    stays = [indices[name] for name in spec.names_of("stay") if name in indices]
    own = np.unique([*np.ravel(found), *stays, len(indices)])
    return own[:-1], np.searchsorted(own, found)


class Evaluation:
    """One point of the parameter space. `shared_seconds` went into tables that animals share."""

    def __init__(
        self,
        likelihood: Likelihood,
        parameters: Parameters,
        tolerance: float,
        gradient: bool,
        shared: bool,
    ):
        self._likelihood, self._spec, self._parameters = likelihood, likelihood.spec, parameters
        self._tolerance, self._gradient, self._stay = tolerance, gradient, stay_of(parameters)
        self._budget = ErrorBudget.of(tolerance, 2 if self._stay else 1)
        self._terms = terms_of(self._spec, parameters)
        self._states, self._dated = 2 if self._stay else 1, not parameters.mean_maps
        self._movements = likelihood.movements
        if shared:
            self._movements = lru_cache(maxsize=4)(partial(_movements, self._spec))
        self._tables: dict[Hashable, tuple[Strata, LearningRules]] = {}
        self._sums: dict[Hashable, tuple[Floats, Floats]] = {}
        self._kernel_terms: dict[tuple[float, float], Terms] = {}
        self._share = shared * shared_share(self._spec, parameters)
        self._token, self._needs_centre = object(), needs_centre(self._spec, parameters)
        self.shared_seconds = 0.0

    def animal(self, animal: int, span: Span | None = None) -> AnimalValue:
        """All the animal's scored steps, or those of them in `span`."""
        spec, route = self._spec, self._likelihood.route(animal, span, self._dated)
        logs, by_state, own = self._by_state(animal, route)
        steps, scores = logs[0], by_state[0]
        if self._stay:
            stays = np.searchsorted(own, [spec.names.index(it) for it in spec.names_of("stay")])
            steps, scores, _ = filtered(logs, by_state, route.times, self._stay, tuple(stays))
        if not self._gradient:
            return AnimalValue(steps, np.empty(0), np.empty((0, 0)))
        gradient, information = np.zeros(len(spec.names)), np.zeros((len(spec.names),) * 2)
        with np.errstate(over="ignore", invalid="ignore"):
            gradient[own], information[own[:, None], own] = scores.sum(axis=0), scores.T @ scores
        return AnimalValue(steps, gradient, information)

    def states(self, animal: int) -> Decoded | None:
        """None if there is one state."""
        route = self._likelihood.route(animal, None, self._dated)
        return self._stay and decoded(self._by_state(animal, route)[0], route.times, self._stay)

    def inputs(self, animal: int) -> LearningRules:
        """How the animal learns."""
        conditions = self._likelihood.tracks[animal].conditions
        return self._tables_for((int(self._spec.strata_of(conditions[:1], 1)[0]),))[1]

    def _tables_for(self, firsts: tuple[int, ...]) -> tuple[Strata, LearningRules]:
        if firsts not in self._tables:
            strata = Strata.of(self._spec, self._parameters, firsts, self._states)
            given = self._spec, self._likelihood.length, self._budget.learning, self._gradient
            self._tables[firsts] = strata, LearningRules.of(strata.finest, *given)
        return self._tables[firsts]

    def _by_state(self, animal: int, route: Route) -> tuple[Floats, Floats, Ints]:
        """(state, step) log-likelihoods, their (state, step, parameter) derivatives, and those
        parameters' indices in `spec.names`."""
        spec, times, states, start = self._spec, route.times, self._states, time.perf_counter()
        strata, rules = self._tables_for(tuple(route.strata))
        tables = self._movements(strata.distinct_kernels, self._gradient, self._budget)
        self.shared_seconds += time.perf_counter() - start
        parts = self._parts(animal, route, strata, rules, *tables)
        stratum_at = route.stratum_at[times]
        baselines = strata.baselines.take(stratum_at, axis=0).T.ravel()
        logs, gradients = parts.combined(*route.numbers(states), baselines)
        logs, gradients = logs.reshape(states, -1), gradients.reshape(states, len(times), -1)
        if not self._gradient:
            return logs, gradients, np.empty(0, np.int64)
        for index, term in enumerate(self._terms.values()):
            if term.covariate:
                covariate = covariate_names(spec).index(term.covariate)
                gradients[..., BY_TERMS + index] *= route.covariates[times, covariate]
        each = tuple(first + state for first in route.strata for state in range(states))
        own, places = self._likelihood.columns(
            each, tuple(self._terms), tuple(rules.kinds.tolist())
        )
        scores = np.zeros((states, len(times), len(own) + 1))
        for index, columns in enumerate(places):
            stratum, state = divmod(index, states)
            if len(route.strata) == 1:
                scores[state][:, columns] = gradients[state]
            else:
                rows = np.flatnonzero(stratum_at == stratum)
                scores[state][rows[:, None], columns] = gradients[state, rows]
        return logs, np.ascontiguousarray(scores[..., :-1]), own

    def _parts(
        self,
        animal: int,
        route: Route,
        strata: Strata,
        rules: LearningRules,
        movements: Movements,
        box_kernels: Callable[[], BoxKernels],
    ) -> Parts:
        """Take the animal along its route, leg by leg."""
        likelihood, spec, budget, states = self._likelihood, self._spec, self._budget, self._states
        work = _workspace(*strata.coefficients.shape[1:], len(rules.kinds), self._gradient)
        work.serve(self._token)
        centre = likelihood.tracks[animal].centre if self._needs_centre else (0.0, 0.0)
        if centre not in self._kernel_terms:
            self._kernel_terms = {
                centre: Terms.of(spec, [*self._terms.values()], centre, self._dated)
            }
        terms = self._kernel_terms[centre]
        steps = Steps(
            route.cells, route.stratum_at, route.date_at, route.headings, route.covariates,
            strata.coefficients, strata.steady, strata.dated,
            np.array([work.key(it.tobytes(), centre) for it in strata.steady]),
            strata.kernels, strata.baselines,
        )  # fmt: skip
        parts = Parts.empty(len(route.stratum_at) * states, work.columns)
        learnt = likelihood.track_blocks(animal, spec.learning_reach)
        maps = likelihood.block_cache.require([*route.blocks, *learnt])
        memory = work.memory = MemoryMaps(maps, rules, learnt, likelihood.folder, work.memory)
        for leg in route.legs:
            land = Landscape(maps, likelihood.block_cache.require_dated(leg.dates), terms)
            given, left = (steps, land, movements), leg.order
            weigh_ends(*given, leg.span, parts.habitat, parts.chosen, parts.chosen_gradients)
            if self._share:
                left = left[~self._take_shared(animal, work, *given, parts)[left]]
            if len(left):
                plan, sums = work.plan(steps, land, leg, left, self._tolerance), parts[2:4]
                tree = work.tree(box_kernels())
                sum_habitat(work.habitat_batch, tree, *given, plan, budget, spec.turning, *sums)
            by_state = parts.habitat.reshape(-1, states)
            by_state[route.times] = by_state[route.same_as]
            for span in memory.along(maps, route.cells, leg.span, spec):
                sum_memory(
                    work.memory_batch, work.room, *given, memory.arrays, rules, budget,
                    spec.turning, parts.habitat, span, parts.memory,
                )  # fmt: skip
        memory.discard_stored()
        return parts

    def _take_shared(
        self,
        animal: int,
        work: Workspace,
        steps: Steps,
        land: Landscape,
        movements: Movements,
        parts: Parts,
    ) -> NDArray[np.bool_]:
        """Fill in the sums of habitat that convolutions give. Returns, by time, which have all."""
        states, found = self._states, np.zeros(len(steps.strata), np.int64)
        for region, everywhere in self._likelihood.partition.steps[animal].items():
            for stratum, kernels in enumerate(steps.kernels.tolist()):
                times, places = everywhere
                if len(steps.kernels) > 1:
                    times, places = (it[steps.strata[times] == stratum] for it in everywhere)
                habitat = Habitat(land, work.steady, steps.steady[stratum], steps.keys[stratum])
                for state, kernel in enumerate(kernels if len(times) else ()):
                    logs, gradients = self._region_sums(region, habitat, movements, kernel)
                    own, cells, logs = times, places, logs[places]
                    if np.isnan(logs.sum()):
                        good = ~np.isnan(logs)
                        own, cells, logs = times[good], places[good], logs[good]
                    parts.habitat[state::states][own] = logs
                    found[own] += 1
                    if self._gradient:
                        rows = parts.habitat_gradients[state::states, : gradients.shape[1]]
                        rows[own] = gradients[cells]
        return found == states

    def _region_sums(
        self, region: int, habitat: Habitat, movements: Movements, kernel: int
    ) -> tuple[Floats, Floats]:
        """See `shared_sums`."""
        name = region, habitat.coefficients.tobytes(), movements.formulas[kernel].tobytes()
        if name not in self._sums:
            likelihood, start = self._likelihood, time.perf_counter()
            cells, blocks = likelihood.partition.regions[region], likelihood.region_blocks(region)
            if not self._spec.terms and likelihood.region_is_open(region):
                self._sums[name] = even_sums(movements, kernel, len(cells.rows))
            else:
                land = habitat.land._replace(maps=likelihood.block_cache.require(blocks))
                usual = float(habitat.coefficients @ [term.mean for term in self._spec.terms])
                self._sums[name] = shared_sums(
                    habitat._replace(land=land), usual, movements, kernel, cells, blocks,
                    self._budget, self._share,
                )  # fmt: skip
            self.shared_seconds += time.perf_counter() - start
        return self._sums[name]


def shared_share(spec: ModelSpec, parameters: Parameters) -> float:
    """About the share of all steps that have the same k Q about them; 0 if each has its own."""
    varies = any(spec.varies(term, parameters) for term in spec.terms)
    if spec.turning or varies or needs_centre(spec, parameters):
        return 0.0
    bases = "step_rate", "step_shape", *(HABITAT + term.name for term in spec.terms)
    names = {it.name for it in spec.factors_of(*bases)} | {t.when[0] for t in spec.terms if t.when}
    return 1 / math.prod(len(it.levels) for it in spec.observed_factors if it.name in names)


def needs_centre(spec: ModelSpec, parameters: Parameters) -> bool:
    """Whether the habitat score differs between animals."""
    return any(term.band == TO_CENTRE for term in terms_of(spec, parameters).values())
