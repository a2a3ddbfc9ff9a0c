"""The driver's loop: take a search's points, farm them out by animal, and send the values back."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from rovedist.cluster.compute import Compute
from rovedist.cluster.packing import Herd, pack
from rovedist.cluster.pool import Pool
from rovedist.cluster.start import pool_for
from rovedist.fitting import tasks
from rovedist.fitting.optimum import store_optimum
from rovedist.inference.search import Found, Request, Search, Value, solve
from rovedist.model.grid import Floats
from rovedist.model.kernels.inputs import TOLERANCE
from rovedist.model.likelihood import Likelihood
from rovedist.model.parameters import Parameters
from rovedist.progress import Progress
from rovedist.store import optimum
from rovedist.store.address import Address
from rovedist.store.run import Run
from rovedist.study.models import likelihood_of


def _guess(likelihood: Likelihood, request: Request) -> list[Herd]:
    """Seconds on an ordinary core, until they have been measured."""
    tracks, margin = likelihood.tracks, 2 * likelihood.spec.step_reach
    animals, factor = tasks.animals_of(request, len(tracks)), 4 if request.gradient else 1
    own = [factor * 5e-6 * len(tracks[animal].rows) + 2e-4 for animal in animals]
    if not tasks.shares_regions(request, likelihood.spec):
        return [Herd(2e-3, {i: it + factor * 1.5e-8 * margin**2}) for i, it in enumerate(own)]
    partition = likelihood.partition(None)
    links = [(i, len(own) + n) for i, animal in enumerate(animals) for n in partition.steps[animal]]
    size = len(own) + len(partition.regions)
    _, labels = connected_components(
        coo_array(([1] * len(links), np.transpose(links)), (size, size))
    )
    herds = {label: Herd(2e-4, {}) for label in labels[: len(own)]}
    for i, seconds in enumerate(own):
        herds[labels[i]].animals[i] = seconds
    for region, label in zip(partition.regions, labels[len(own) :], strict=True):
        area = (np.ptp(region.rows) + margin) * (np.ptp(region.cols) + margin)
        herds.get(label, Herd(0, {})).shared += factor * 1.5e-8 * float(area)
    return list(herds.values())


class Evaluator:
    """Evaluates points of one run on a pool. Values do not depend on how the work is packed."""

    def __init__(self, run: Run, pool: Pool):
        self.run, self.pool, self.evaluations = run, pool, 0
        self.reload()

    def reload(self) -> None:
        """Take up the run's study as it is now."""
        self.address, self._likelihood = Address.of(self.run), likelihood_of(self.run.study)
        self._costs: dict[Hashable, list[Herd]] = {}

    def solve(self, search: Search[Found]) -> Found:
        return solve(search, self.evaluate)

    def evaluate(self, requests: Sequence[Request]) -> list[Value]:
        journal, study = self.run.journal, self.address.digest
        known = {i: value for i, r in enumerate(requests) if (value := journal.get((study, r)))}
        fresh = [i for i in range(len(requests)) if i not in known]
        for index, value in self._farm([requests[i] for i in fresh]) if fresh else ():
            known[fresh[index]] = value
            journal.add((study, requests[fresh[index]]), value)
        self.evaluations += len(requests)
        return [known[i] for i in range(len(requests))]

    def _herds(self, request: Request) -> list[Herd]:
        """Points with the same fixed values, or without the same memory, cost about the same."""
        common = request.parameters
        size = len(common.values()) if isinstance(common, Parameters) else 0
        shared = tasks.shares_regions(request, self._likelihood.spec)
        kind = request.animals, request.spans, request.gradient, request.tolerance, size, shared
        if kind not in self._costs:
            self._costs[kind] = _guess(self._likelihood, request)
        return self._costs[kind]

    def _farm(self, requests: Sequence[Request]) -> Iterator[tuple[int, Value]]:
        costs = [self._herds(request) for request in requests]
        packed = pack(costs, self.pool.cores())
        jobs = [
            tasks.EvaluationTask(self.address, tuple((requests[i], places) for i, places in task))
            for task in packed
        ]
        label = Counter(request.label for request in requests).most_common(1)[0][0]
        waiting: dict[int, dict[int, tuple[Floats, ...]]] = defaultdict(dict)
        for task, results in self.pool.map(label, tasks.evaluate, jobs):
            for (point, places), (value, seconds) in zip(packed[task], results, strict=True):
                taken = dict(zip(places, seconds, strict=True))
                for herd in costs[point]:
                    if own := {place: taken[place] for place in herd.animals if place in taken}:
                        shared = sum(both[1] for both in own.values())
                        herd.record(shared, {place: both[0] for place, both in own.items()})
                waiting[point].update(zip(places, zip(*value, strict=True), strict=True))
                if len(waiting[point]) == sum(len(herd.animals) for herd in costs[point]):
                    rows = (row for _, row in sorted(waiting.pop(point).items()))
                    whole = Value(*map(np.array, zip(*rows, strict=True)))
                    yield point, whole if requests[point].by_animal else whole.summed()

    def store_optimum(self) -> None:
        """Have the store hold the memory maps and step log-likelihoods of the present fit."""
        if optimum.is_current(self.run):
            return
        herds = self._herds(Request(self.run.finished_fit().parameters, TOLERANCE, False, "memory"))
        pieces = [places for task in pack([herds], self.pool.cores()) for _, places in task]
        store_optimum(self.run, self.pool, pieces)


@contextmanager
def evaluator_for(
    run: Run, command: str, compute: Compute | Pool | None, progress: Progress
) -> Iterator[Evaluator]:
    """Start the workers for a command on a run that this process holds."""
    with run.resuming(command), pool_for(compute, run.folder, progress.say) as pool:
        yield Evaluator(run, pool)
