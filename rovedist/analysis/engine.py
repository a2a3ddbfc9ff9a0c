"""The driver's loop: take a search's points, farm them out, and send the values back."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial

import numpy as np

from rovedist.analysis import work
from rovedist.cluster.compute import Compute
from rovedist.cluster.packing import Costs, pack
from rovedist.cluster.pool import Pool
from rovedist.inference.search import Found, Request, Search, Value
from rovedist.model.likelihood import Layout, Part
from rovedist.progress import Progress
from rovedist.store import optimum
from rovedist.store.journal import Journal
from rovedist.store.run import Run


def _guess(layout: Layout, slopes: bool) -> list[float]:
    """Seconds per unit on an ordinary core, until they have been measured."""
    margin = 2 * layout.geometry.step_reach
    areas = [(np.ptp(r.rows) + margin) * (np.ptp(r.cols) + margin) for r in layout.regions]
    seconds = [1.5e-8 * area for area in areas] + [5e-6 * len(t.rows) for t in layout.tracks]
    return [float(part) * (4 if slopes else 1) + 2e-4 for part in seconds]


class Engine:
    """Evaluates points of one run on a pool. Values do not depend on how the work is packed."""

    def __init__(self, run: Run, pool: Pool, journal: Journal):
        self.run, self.pool, self.evaluations = run, pool, 0
        self.address = work.Address.of(run)
        self._journal, self._costs = journal, Costs()
        self._layout = cache(partial(work.layout_of, run))

    def solve(self, search: Search[Found]) -> Found:
        try:
            requests = next(search)
            while True:
                requests = search.send(self.evaluate(requests))
        except StopIteration as stop:
            return stop.value

    def evaluate(self, requests: Sequence[Request]) -> list[Value]:
        known = {i: value for i, r in enumerate(requests) if (value := self._journal.get(r))}
        fresh = [i for i in range(len(requests)) if i not in known]
        for index, value in self._farm([requests[i] for i in fresh]) if fresh else ():
            known[fresh[index]] = value
            self._journal.add(requests[fresh[index]], value)
        self.evaluations += len(requests)
        return [known[i] for i in range(len(requests))]

    def _farm(self, requests: Sequence[Request]) -> Iterator[tuple[int, Value]]:
        layouts = [self._layout(request.animals) for request in requests]
        # Points with the same fixed values, or without the same memory, cost about the same.
        kinds = [(r.animals, r.slopes, r.tolerance, len(r.parameters.values())) for r in requests]
        costs = [
            self._costs.of(kind, partial(_guess, layout, request.slopes))
            for kind, layout, request in zip(kinds, layouts, requests, strict=True)
        ]
        tasks = pack(costs, self.pool.cores())
        jobs = [
            work.Evaluation(self.address, tuple((requests[i], units) for i, units in task))
            for task in tasks
        ]
        label = Counter(request.label for request in requests).most_common(1)[0][0]
        waiting: dict[int, dict[int, Part]] = {}
        for task, results in self.pool.map(label, work.evaluate, jobs):
            for (point, units), (seconds, result) in zip(tasks[task], results, strict=True):
                self._costs.record(kinds[point], units, seconds)
                if isinstance(result, Value):
                    yield point, result
                    continue
                waiting.setdefault(point, {}).update(zip(units, result, strict=True))
                if len(waiting[point]) == layouts[point].units:
                    parts = [part for _, part in sorted(waiting.pop(point).items())]
                    yield point, work.value_of(layouts[point], parts, requests[point].parameters)

    def keep_optimum(self) -> None:
        """Have the store hold the memory maps and step log-likelihoods of the present fit."""
        if optimum.is_current(self.run):
            return
        fit, layout = self.run.finished_fit(), self._layout(None)
        optimum.prepare(self.run)
        jobs = [work.Keeping(self.address, fit.parameters, unit) for unit in range(layout.units)]
        parts = dict(self.pool.map("memory", work.keep, jobs))
        _, steps = layout.combine([parts[u] for u in range(layout.units)], fit.parameters.baseline)
        optimum.complete(self.run, fit.loglik, steps)


@contextmanager
def engine_for(
    run: Run, command: str, compute: Compute | Pool | None, progress: Progress
) -> Iterator[Engine]:
    """Start the workers for a command on a run that this process holds, or use a given pool."""
    journal = Journal(run, command)
    try:
        if compute is None or isinstance(compute, Compute):
            from rovedist.cluster.connect import connect  # Dask is slow to import

            with connect(compute or Compute(), run.folder, progress.say) as pool:
                yield Engine(run, pool, journal)
        else:
            yield Engine(run, compute, journal)
        journal.discard()
    finally:
        journal.flush()
