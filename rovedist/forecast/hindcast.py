"""What the hindcasts of releases and of tracked animals share.

A hindcast is a forecast of the study's own animals, by a fit that has not seen what they went on
to do.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from rovedist.fitting.work import Attributes, Work
from rovedist.inference.draws import SPARE, Draws
from rovedist.progress import Progress
from rovedist.results.hindcast import hindcast_of
from rovedist.results.population import population_of
from rovedist.simulation.pipeline import Layers, Plan, Start, simulate_plan
from rovedist.store.groups import LATER_FIXES, RELEASES

PLAN_STARTS, TASK_STARTS = 100, 6
"""The most starts that are simulated in one plan, and in one task."""


@dataclass(frozen=True)
class _Part(Progress):
    """Shows a part of a `stage` that has `total` to do, of which so much was done `before`."""

    whole: Progress
    stage: str
    before: int
    total: int

    def update(self, stage: str, done: int, expected: int, best: float | None = None) -> None:
        self.whole.update(self.stage, self.before + done, self.total)


def both_hindcasts(work: Work) -> Attributes:
    """The stage that joins the two kinds, for a run's tables and report."""
    released, tracked = (hindcast_of(work.run, it) for it in (RELEASES, LATER_FIXES))
    assert released and tracked
    return replace(released, later=tracked.later, weights=tracked.weights).to_json()


def plausible_draws(work: Work, count: int) -> Draws:
    """Draws from the population's intervals, checked by the likelihood."""
    candidates = Draws.within_intervals(population_of(work.run), SPARE * count, work.run.seed)
    with work.evaluator.counter.showing("drawing parameters", count + 1):
        return work.evaluator.solve(candidates.plausible(work.run.finished_fit(), count))


def simulated(
    work: Work, stage: str, starts: Iterable[Start], count: int
) -> Iterator[tuple[int, list[Any]]]:
    """The index and the summaries of each of `count` starts, as soon as it is done.

    Each start has its own `summarise`, and a replicate for each of its own `draws`. Every worker
    holds a plan with all its starts' draws, so a large study takes several plans.
    """
    run, starts = work.run, iter(starts)
    layers, estimates = Layers.of_study(run), run.finished_fit().parameters
    for first in range(0, count, PLAN_STARTS):
        some = [*islice(starts, PLAN_STARTS)]
        each, summarise = len(some[0].draws), some[0].summarise
        assert summarise
        plan = Plan(
            layers,
            some,
            estimates,
            each,
            run.seed,
            summarise,
            watch_edge=False,
            together=TASK_STARTS,
        )
        progress = _Part(work.progress, stage, first * each, count * each)
        for index, found in simulate_plan(run, plan, work.evaluator.pool, "hindcast", progress):
            yield first + index, found.summaries
