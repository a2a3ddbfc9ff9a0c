"""An animal's steps through the kernels: their weights, and the two sums that normalise them."""

import math
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from rovedist.model.grid import BLOCK, Floats, Ints
from rovedist.model.kernels.batch import BY_TERMS, WEIGHT, Batch, Steps
from rovedist.model.kernels.box_kernels import BoxKernels
from rovedist.model.kernels.boxes import Boxes, nodes, series_in
from rovedist.model.kernels.cache import Steady
from rovedist.model.kernels.habitat import Landscape, widest_ranges
from rovedist.model.kernels.habitat_sums import Plan, Tree
from rovedist.model.kernels.memory_sums import MemorySums, Room
from rovedist.model.memory_maps import MemoryMaps
from rovedist.model.route import Leg

MOST_KEYS = 2**19
SCORING_COST, BLENDING_COST = 8.0, 0.005
"""Of scoring the cells of a set of boxes, and of one step's use of one of their planes. The unit
is the time in which one plane of them is made."""


class Workspace:
    """The arrays that kernels work in. One thread uses them for one animal after another.

    `columns` of derivatives are for so many habitat terms and memories, or there are none.
    """

    def __init__(self, parts: int, terms: int, memories: int, gradient: bool):
        self.columns = (BY_TERMS + terms + 3 * memories) * gradient
        self.steady, self.room = Steady.empty(), Room.empty(memories)
        self.habitat_batch = Batch.empty(self.steady, parts, terms, (BY_TERMS + terms) * gradient)
        self.memory_batch = Batch.empty(self.steady, parts, terms, self.columns)
        self.memory: MemoryMaps | None = None
        self._boxes = Boxes.empty(parts - 1, terms * gradient)
        self._series = series_in(parts - 1, terms * gradient)
        self._tree_room = Tree.room(parts, terms)
        self._keys: dict[Hashable, int] = {}
        self._owner: object = None

    def serve(self, owner: object) -> None:
        """Begin with an animal. What was cached is kept only if it was for the same owner."""
        if owner is not self._owner or len(self._keys) > MOST_KEYS:
            self._owner, self._keys = owner, {}
            self._boxes.cache.clear()
            self.steady.cache.clear()

    def key(self, *contents: Hashable) -> int:
        """The number under which the caches have what was made from these."""
        return self._keys.setdefault(contents, len(self._keys))

    def tree(self, kernels: BoxKernels) -> Tree:
        return Tree(self._boxes, nodes(), self._series, kernels, *self._tree_room)

    def plan(self, steps: Steps, land: Landscape, leg: Leg, times: Ints, tolerance: float) -> Plan:
        """Sort some of a leg's sums of habitat into runs that can share boxes."""
        states = steps.kernels.shape[1]
        centres = _centres(steps, land, times, tolerance)
        if centres.shape[1]:
            order = np.lexsort([*centres.T, steps.dates[times], steps.strata[times]])
            times, centres = times[order], centres[order]
        strata, dates = steps.strata[times], steps.dates[times]
        changes = (np.diff(strata) | np.diff(dates) != 0) | np.diff(centres, axis=0).any(axis=1)
        starts = np.append(0, np.flatnonzero(changes) + 1)
        scores = [(it.tobytes(), land.terms.centres.tobytes()) for it in steps.coefficients]
        runs = zip(strata[starts].tolist(), dates[starts].tolist(), centres[starts], strict=True)
        keys = [self.key(scores[s], leg.dates[d][0], centre.tobytes()) for s, d, centre in runs]
        run_of = np.append(0, np.cumsum(changes))
        # A run's steps in the second state follow those in the first, while its boxes are at hand.
        order = np.argsort(np.tile(run_of, states), kind="stable")
        state, place = np.divmod(order, len(times))
        runs_in_order = run_of[place]
        return Plan(times[place] * states + state, runs_in_order, np.array(keys), centres[starts])


def _centres(steps: Steps, land: Landscape, times: Ints, tolerance: float) -> Floats:
    """(step, covariate): the values about which each step's series in the covariates is taken.

    They lie on a lattice. A coarser one has fewer sets of boxes, but each needs more planes.
    """
    values = steps.covariates[times]
    if not values.shape[1]:
        return values
    ranges, blocks = np.zeros(values.shape[1]), steps.track.take(times, axis=1) // BLOCK
    widest_ranges(land, steps.coefficients, steps.strata[times], steps.dates[times], blocks, ranges)
    groups = len(np.unique(steps.strata[times] + len(steps.coefficients) * steps.dates[times]))
    counts, best = series_in(len(ranges)).counts, (math.inf, ranges)
    ends = np.array([values.min(axis=0), values.max(axis=0)])
    for exponent in (2.0, 1.0, 0.5, 0.25, 0.125, 1e-9):
        widths = 2 ** np.round(np.log2(4 * exponent / len(ranges) / ranges.clip(1e-9)))
        first, last = np.round(ends / widths)
        shifts = np.where(first == last, abs(ends - first * widths).max(axis=0), widths / 2)
        orders = _orders_for(float(shifts @ ranges) / 2, 100 * tolerance)
        if orders < len(counts):
            sets = min(len(times), groups * np.prod(1 + last - first))
            cost = sets * SCORING_COST + counts[orders] * (sets + len(times) * BLENDING_COST)
            best = min(best, (cost, widths), key=lambda it: it[0])
    return np.round(values / best[1]) * best[1] + 0.0


def _orders_for(exponent: float, error: float) -> int:
    """Of the series of exp(x), for x up to this exponent."""
    return next(n for n in range(1, 99) if exponent**n / math.factorial(n) < error)


class Parts(NamedTuple):
    """By step: log k Q where it ends, the log of the sum of k Q, and the same with memory.

    Their derivatives are in the columns of a batch.
    """

    chosen: Floats
    chosen_gradients: Floats
    habitat: Floats
    habitat_gradients: Floats
    memory: MemorySums

    @classmethod
    def empty(cls, steps: int, columns: int) -> "Parts":
        values, gradients = np.zeros((4, steps)), np.zeros((4, steps, columns))
        memory = MemorySums(values[2], gradients[2], values[3], gradients[3])
        return cls(values[0], gradients[0], values[1], gradients[1], memory)

    def combined(self, steps: Ints, same_as: Ints, baselines: Floats) -> tuple[Floats, Floats]:
        """These steps' log-likelihoods, and their derivatives with log baseline's under WEIGHT.

        Their sums of habitat are those of the steps `same_as`.
        """
        memory = self.memory
        # Memory only adds weight, whatever the rounding.
        pull = baselines + np.maximum(memory.chosen[steps], 0)
        whole = baselines + np.maximum(memory.sums[steps], 0)
        logs = self.chosen[steps] - self.habitat[same_as] + np.log(pull / whole)
        if not self.chosen_gradients.shape[1]:
            return logs, np.empty((len(steps), 0))
        gradients, chosen_memory, expected = (
            it.take(steps, axis=0)
            for it in (self.chosen_gradients, memory.chosen_gradients, memory.sum_gradients)
        )
        habitat = self.habitat_gradients.take(same_as, axis=0)
        # Normalise by the tiles that were differentiated, or the gradient is biased.
        whole = baselines + np.maximum(expected[:, WEIGHT], 0)
        gradients += chosen_memory * (1 / pull)[:, None]
        gradients -= expected * (1 / whole)[:, None]
        gradients -= habitat * (baselines / whole / habitat[:, WEIGHT])[:, None]
        gradients[:, WEIGHT] = baselines / pull - baselines / whole
        return logs, gradients
