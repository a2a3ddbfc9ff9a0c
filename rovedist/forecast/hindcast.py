"""Forecasts of the study's own animals, from fits that have not seen what they went on to do."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import islice, starmap
from typing import Any

import numpy as np

from rovedist.fitting.work import Attributes, Work
from rovedist.forecast.choice import chosen
from rovedist.forecast.metrics import distance_and_area, settled
from rovedist.forecast.summary import RANGES
from rovedist.forecast.utilisation import Visits, thresholds, utilisation_of
from rovedist.forecast.widening import widened_ranges, widened_releases
from rovedist.inference.draws import SPARE, Draws
from rovedist.inference.estimate import FINE
from rovedist.inference.interval_draws import spreads_within_intervals
from rovedist.inference.jackknife import Fold
from rovedist.inference.maximise import maximise
from rovedist.inference.outcome import Fit
from rovedist.inference.population import Population, rough_population
from rovedist.inference.reduced import FULL
from rovedist.inference.space import Space
from rovedist.model.conditions import Conditions
from rovedist.model.grid import BLOCK, DAY, Blocks, Floats, Ints, Track, blocks_of
from rovedist.model.habitat import averaged
from rovedist.model.parameters import base_of
from rovedist.progress import Progress
from rovedist.results.hindcast import CHOSEN, LEVEL, MEASURES, Hindcast, Horizon, LaterFixes
from rovedist.results.population import population_of, write_population
from rovedist.results.validation import Refits, refits_of
from rovedist.simulation.pipeline import Layers, Plan, Start, remembered_since, simulate_plan
from rovedist.simulation.range_area import FEWEST
from rovedist.simulation.terrain import Terrain, extent_around

REPLICATES = 100
HORIZONS = (7, 14, 30, 60, 90, 180, 270, 360, 540, 720)
"""The days after an animal's first fix at which it is compared with its forecast."""
QUANTILES = ((1 - LEVEL) / 2, (1 + LEVEL) / 2, 0.5)
"""Of the replicates: the lower limit, the upper limit and the median."""
LATER, LATER_SHARE = 60 * DAY, 0.25
"""What is held out at the end of a track: at most this long, and this share of its steps."""
VARYING = ("step_rate", "baseline", "reference_decay", "reference_falloff")
"""What may also differ between a forecast's animals, if the study's differ at most in habitat."""
FEWEST_VARYING = 5
"""The number of animals from which that is tried."""
PLAN_ANIMALS, TASK_ANIMALS = 100, 6
"""The most animals that are simulated in one plan, and in one task."""


@dataclass(frozen=True)
class _Part(Progress):
    """Shows a part of a `stage` that has `total` to do, of which so much was done `before`."""

    whole: Progress
    stage: str
    before: int
    total: int

    def update(self, stage: str, done: int, expected: int, best: float | None = None) -> None:
        self.whole.update(self.stage, self.before + done, self.total)


def hindcast(work: Work) -> Attributes:
    """The record of the hindcasts, with the population that they chose for released animals."""
    run, fit, cell = work.run, work.run.finished_fit(), work.run.study.grid.cell
    population, refits = population_of(run), refits_of(run)
    draws = _draws(work, population)
    later, blur = _later(work, draws)
    releases: list[Horizon] = []
    if not population.effects.only_habitat:
        releases = _releases(work, refits.folds, _without_each(draws, refits.folds))
    elif refits.points:
        by_fold = _as_refitted(draws, fit, refits)
        releases, names = _releases(work, refits.folds, by_fold), _varying(fit.space)
        if names and len({it.animal for it in releases}) >= FEWEST_VARYING:
            tried = _population(work, fit.space, [*names, *population.spreads])
            by_fold = _without_each(_with_spreads(draws, tried, run.seed), refits.folds)
            releases, varies = chosen(releases, _releases(work, refits.folds, by_fold), cell)
            if varies:
                population, group = tried, work.group.create_group(CHOSEN)
                group.update_attributes(write_population(group, tried))
    releases, widening = widened_releases(releases, cell)
    return Hindcast(releases, later, [*population.spreads], widening, blur).to_json()


def _draws(work: Work, population: Population) -> Draws:
    """A draw from the population's intervals for each replicate, checked by the likelihood."""
    candidates = Draws.within_intervals(population, SPARE * REPLICATES, work.run.seed)
    with work.evaluator.counter.showing("drawing parameters", REPLICATES + 1):
        return work.evaluator.solve(candidates.plausible(work.run.finished_fit(), REPLICATES))


def _with_spreads(draws: Draws, population: Population, seed: int) -> Draws:
    """The draws, moved to a population that keeps their intervals, with its spreads."""
    before, after = (Draws.at_estimates(it, 1).means[0] for it in (draws.population, population))
    spreads = spreads_within_intervals(population.spreads, REPLICATES, seed)
    return Draws(population, draws.means, spreads).moved(after - before)


def _without_each(draws: Draws, folds: Sequence[Fold]) -> list[Draws]:
    """For each fold, the draws of the population without its animals."""
    return [*map(draws.without, folds)]


def _as_refitted(draws: Draws, pooled: Fit, refits: Refits) -> list[Draws]:
    """For each fold, the draws moved as its refit moved the `pooled` fit. The means and spreads of
    random effects move as `Draws.without` has them."""
    best = pooled.space.point(pooled.at_maximum.values())
    shifts = [x - best for x in np.array(refits.points[FULL])]
    if not draws.population.spreads:
        return [*map(draws.moved, shifts)]
    return [draws.without(fold, it) for fold, it in zip(refits.folds, shifts, strict=True)]


def _varying(space: Space) -> list[str]:
    """The free ones of VARYING. Under linear learning the learning rate replaces the baseline."""
    linear = space.learning == "linear"
    names = ("reference_learning" if linear and it == "baseline" else it for it in VARYING)
    return [name for name in names if name in map(base_of, space.names)]


def _population(work: Work, space: Space, names: Sequence[str]) -> Population:
    """A rough fit, to the steps of `space`, of animals that differ in these parameters."""
    search = rough_population(population_of(work.run), space, names)
    with work.evaluator.counter.showing("how the animals differ", 10 * len(names)):
        return work.evaluator.solve(search)


def _simulated(
    work: Work, stage: str, starts: Iterable[Start], count: int
) -> Iterator[tuple[int, list[Any]]]:
    """The index and the summaries of each of `count` starts, as soon as it is done.

    Every worker holds a plan with all its starts' draws, so a large study takes several plans.
    """
    run, starts = work.run, iter(starts)
    layers, estimates = Layers.of_study(run), run.finished_fit().parameters
    for first in range(0, count, PLAN_ANIMALS):
        some = [*islice(starts, PLAN_ANIMALS)]
        plan = Plan(
            layers,
            some,
            estimates,
            REPLICATES,
            run.seed,
            _visits,
            watch_edge=False,
            together=TASK_ANIMALS,
        )
        progress = _Part(work.progress, stage, first * REPLICATES, count * REPLICATES)
        for index, found in simulate_plan(run, plan, work.evaluator.pool, "hindcast", progress):
            yield first + index, found.summaries


def _measures(times: Sequence[Ints], cell: float, cells: Ints) -> Floats:
    """(horizon, measure, replicate) distances and areas of the fixes at each horizon's `times`."""
    return np.array([distance_and_area(*(cells[..., at] - cells[..., :1]) * cell) for at in times])


def _summarise(times: Sequence[Ints], terrain: Terrain, cells: Ints, conditions: object) -> Floats:
    """On a worker: what the driver needs of simulated releases."""
    return _measures(times, terrain.spec.cell, cells)


def _horizons(track: Track, interval: float) -> dict[int, Ints]:
    """By the days of each horizon that has enough fixes: the times of those, from the first fix."""
    first, last = np.flatnonzero(track.observed)[[0, -1]]
    seen, times = track.observed[first:], {}
    for days in HORIZONS:
        steps = np.arange(round(days * DAY / interval) + 1)
        steps = steps[settled(len(steps))]
        if len(steps) and steps[-1] <= last - first and seen[steps].sum() >= FEWEST:
            times[days] = steps[seen[steps]]
    return times


def _releases(work: Work, folds: Sequence[Fold], draws: Sequence[Draws]) -> list[Horizon]:
    """Each animal's record as a release, under the `draws` that go with its fold.

    Simulated animals are looked at only when the collar gave a fix.
    """
    study, seed = work.run.study, work.run.seed
    horizons = [_horizons(track, study.interval) for track in study.tracks]
    pairs = zip(folds, draws, strict=True)
    tested = [(animal, own) for fold, own in pairs for animal in fold if horizons[animal]]

    def observed(animal: int) -> tuple[Ints, Conditions]:
        track = study.tracks[animal]
        first = int(track.observed.argmax())
        return np.array([track.rows, track.cols])[:, first:], track.conditions[first:]

    def start(animal: int, own: Draws) -> Start:
        (cells, conditions), times = observed(animal), [*horizons[animal].values()]
        steps = int(times[-1][-1])
        return Start(
            cells[:, :1],
            steps,
            (0, animal),
            conditions=conditions[: steps + 1],
            draws=own.new_animals([seed, animal]),
            summarise=partial(_summarise, times),
        )

    rows: list[list[Horizon]] = [[] for _ in study.tracks]
    for index, summaries in _simulated(work, "releases", starmap(start, tested), len(tested)):
        animal = tested[index][0]
        times, name = horizons[animal], study.tracks[animal].animal
        seen = _measures([*times.values()], study.grid.cell, observed(animal)[0][:, None])
        # With these positions a further replicate lies between the limits as often as it should.
        limits = np.quantile(np.concatenate(summaries, axis=2), QUANTILES, axis=2, method="weibull")
        for days, both in zip(times, np.dstack([seen, *limits]).tolist(), strict=True):
            rows[animal] += [
                Horizon(name, days, measure, *it)
                for measure, it in zip(MEASURES, both, strict=True)
            ]
    return [row for own in rows for row in own]


def _cut(track: Track, interval: float) -> int | None:
    """The last fix before the stretch that is held out, unless too few fixes would follow it."""
    steps, fixes = np.flatnonzero(track.scored), np.flatnonzero(track.observed)
    latest = steps[int((1 - LATER_SHARE) * (len(steps) - 1))]
    cut = fixes[np.searchsorted(fixes, max(latest, fixes[-1] - LATER / interval))]
    return int(cut) if np.sum(fixes > cut) >= FEWEST else None


def _visits(terrain: Terrain, cells: Ints, conditions: object) -> Visits:
    """On a worker: what the driver needs of the simulations of a tracked animal."""
    return Visits.of(cells)


def _without_last_fixes(
    work: Work, draws: Draws, cuts: Sequence[int | None]
) -> tuple[Floats, Draws]:
    """The optimum and the draws of a fit to the steps before each track's cut."""
    study, fit = work.run.study, work.run.finished_fit()
    spans = tuple((0, cut or len(it.rows)) for it, cut in zip(study.tracks, cuts, strict=True))
    best, earlier = fit.space.point(fit.at_maximum.values()), replace(fit.space, spans=spans)
    if study.model.random:
        population = _population(work, earlier, study.model.random)
        return population.x, _with_spreads(draws, population, work.run.seed)
    with work.evaluator.counter.showing("leaving out the last fixes", 7):
        x = work.evaluator.solve(maximise(earlier, best, FINE)).x
    return x, draws.moved(x - best)


def _later(work: Work, draws: Draws) -> tuple[list[LaterFixes], float]:
    """Each animal's record as a tracked one, and the blur that forecasts of those need."""
    study = work.run.study
    cuts = [_cut(track, study.interval) for track in study.tracks]
    tested = [(animal, study.tracks[animal], cut) for animal, cut in enumerate(cuts) if cut]
    if not tested:
        return [], 0.0
    x, draws = _without_last_fixes(work, draws, cuts)
    estimates, visits = work.run.finished_fit().space.parameters(x), dict[int, Visits]()
    _, first, cut = tested[0]
    extent = extent_around(study, study.grid, int(first.rows[cut]), int(first.cols[cut]))
    terrain = Layers.of_study(work.run).terrain(study, extent)

    def start(index: int) -> Start:
        animal, track, cut = tested[index]
        own = draws.tracked_animal(animal, [work.run.seed])
        since = remembered_since(study, cut, own)
        history, steps = np.array([track.rows, track.cols])[:, since : cut + 1], len(track.rows) - 1
        return Start(
            history, steps - cut, (1, index), conditions=track.conditions[since:], draws=own
        )

    @cache
    def inside(index: int, blur: float) -> LaterFixes:
        if blur:
            work.progress.update(f"smoothing the maps by {blur}", index, len(tested))
        _, track, cut = tested[index]
        usual = averaged(study.model, estimates, [(track.conditions[cut:], len(track.rows) - cut)])
        here = int(track.rows[cut]), int(track.cols[cut])
        use = utilisation_of(visits[index], here, REPLICATES, partial(terrain.scores, usual), blur)
        at = cut + 1 + np.flatnonzero(track.observed[cut + 1 :])
        values = _values_at(use, track.rows[at], track.cols[at])
        shares = [
            float(np.mean(values >= it)) for it in thresholds(use, np.divide(RANGES, 100).tolist())
        ]
        return LaterFixes(
            track.animal, float(at[-1] - cut) * study.interval / DAY, len(at), *shares
        )

    starts = map(start, range(len(tested)))
    for index, summaries in _simulated(work, "tracked animals", starts, len(tested)):
        visits[index] = Visits.total(summaries)
        inside(index, 0.0)  # while the workers go on
    return widened_ranges(inside, len(tested))


def _values_at(blocks: Blocks, rows: Ints, cols: Ints) -> Floats:
    """A map's values in these cells, which are 0 outside its blocks."""
    values = np.zeros(len(rows))
    for block, members in blocks_of(rows, cols).items():
        if block in blocks:
            values[members] = blocks[block][rows[members] % BLOCK, cols[members] % BLOCK]
    return values
