"""The driver's loop: take a search's points, farm them out by animal, and send the values back."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence

import numpy as np

from rovedist.cluster.packing import CostGroup, pack, useful_cores
from rovedist.cluster.pool import Pool
from rovedist.fitting import tasks
from rovedist.fitting.costs import guess, with_writing
from rovedist.fitting.counter import EvaluationCounter
from rovedist.inference.search import Found, Request, Search, Value, solve
from rovedist.model.kernels.inputs import TOLERANCE
from rovedist.model.parameters import Parameters
from rovedist.progress import Progress
from rovedist.store.address import Address
from rovedist.store.run import Run
from rovedist.study.likelihood import likelihood_of

Piece = tuple[tuple[int, ...], tasks.Evaluated]
"""Some places among a point's animals, and their result."""


def _joined(pieces: Sequence[Piece]) -> Value:
    """A point's value by animal, in an order that does not depend on the packing."""
    order = np.argsort([place for places, _ in pieces for place in places])
    fields = zip(*(result.value for _, result in pieces), strict=True)
    return Value(*(np.concatenate(rows)[order] for rows in fields))


def _record(groups: Sequence[CostGroup], pieces: Sequence[Piece]) -> None:
    """Update the costs of a point's kind. Each piece of a group has spent its shared seconds."""
    taken = {
        place: (number, *seconds)
        for number, (places, result) in enumerate(pieces)
        for place, seconds in zip(places, result.seconds, strict=True)
    }
    for group in groups:
        numbers, own, shared = zip(*(taken[place] for place in group.animals), strict=True)
        group.record(sum(shared) / len(set(numbers)), dict(zip(group.animals, own, strict=True)))


class Evaluator:
    """Evaluates points on a pool, for a run's study as it is when this is made.

    Values do not depend on how the work is packed.
    """

    def __init__(
        self, run: Run, pool: Pool, evaluations: int = 0, counter: EvaluationCounter | None = None
    ):
        self.run, self.pool, self.evaluations = run, pool, evaluations
        self.counter = counter or EvaluationCounter(Progress(), len(run.study.tracks))
        self.address, self._likelihood = Address.of(run), likelihood_of(run.study)
        self._digest = run.likelihood_digest
        self._costs: dict[Hashable, list[CostGroup]] = {}

    def solve(self, search: Search[Found]) -> Found:
        """Run a search to its end."""
        return solve(search, self.evaluate)

    def evaluate(self, requests: Sequence[Request]) -> list[Value]:
        """The requests' values: from the run's journal, or else from the pool."""
        journal, study = self.run.journal, self._digest
        known = {i: value for i, r in enumerate(requests) if (value := journal.get((study, r)))}
        fresh = [i for i in range(len(requests)) if i not in known]
        for index, value in self._farm([requests[i] for i in fresh]) if fresh else ():
            known[fresh[index]] = value
            journal.add((study, requests[fresh[index]]), value)
        self.evaluations += len(requests)
        return [known[i] for i in range(len(requests))]

    def _cost_groups(self, request: Request) -> list[CostGroup]:
        """A request's costs, as measured on others of the same steps, accuracy and parameters."""
        common = request.parameters
        size = len(common.values()) if isinstance(common, Parameters) else 0
        shared = tasks.shares_regions(request, self._likelihood.spec)
        kind = request.animals, request.spans, request.gradient, request.tolerance, size, shared
        if kind not in self._costs:
            self._costs[kind] = guess(self._likelihood, request)
        return self._costs[kind]

    def _farm(self, requests: Sequence[Request]) -> Iterator[tuple[int, Value]]:
        """Evaluate requests on the pool, and yield each one's index and value when it is whole."""
        costs = [self._cost_groups(request) for request in requests]
        self.pool.ask_for(useful_cores(costs))
        packed = pack(costs, self.pool.cores())
        jobs = [
            tasks.EvaluationTask(self.address, tuple((requests[i], places) for i, places in task))
            for task in packed
        ]
        label = Counter(request.label for request in requests).most_common(1)[0][0]
        missing = [sum(len(group.animals) for group in groups) for groups in costs]
        arrived: dict[int, list[Piece]] = defaultdict(list)
        for task, results in self.pool.map(label, tasks.evaluate, jobs):
            self.counter.add(sum(len(places) for _, places in packed[task]))
            for (point, places), result in zip(packed[task], results, strict=True):
                arrived[point].append((places, result))
                missing[point] -= len(places)
                if not missing[point]:
                    _record(costs[point], arrived[point])
                    whole = _joined(arrived.pop(point))
                    yield point, whole if requests[point].by_animal else whole.summed()
        # Only later workers warm up, since the first ones would make no others wait.
        one_animal = tasks.EvaluationTask(self.address, ((requests[0], (0,)),))
        self.pool.warm_up_with(tasks.evaluate, one_animal)

    def animals_by_task(self, parameters: Parameters) -> list[tuple[int, ...]]:
        """The animals, packed into tasks that follow each one and write its memory maps."""
        groups = self._cost_groups(Request(parameters, TOLERANCE, False, "memory"))
        packed = pack([with_writing(groups)], self.pool.cores())
        return [places for task in packed for _, places in task]
