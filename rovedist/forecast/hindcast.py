"""Forecasts of the study's own animals, from fits that have not seen what they went on to do."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from rovedist.fitting.evaluator import Evaluator
from rovedist.fitting.validation import refits_of
from rovedist.fitting.work import Attributes, Work
from rovedist.forecast.choice import chosen
from rovedist.forecast.metrics import distance_and_area, settled
from rovedist.forecast.summary import RANGES
from rovedist.forecast.utilisation import Visits, thresholds, utilisation_of
from rovedist.forecast.widening import widened_ranges, widened_releases
from rovedist.inference.draws import SPARE, Draws
from rovedist.inference.estimate import FINE
from rovedist.inference.maximise import maximise
from rovedist.inference.population import Population, rough_population
from rovedist.inference.space import Space
from rovedist.model.grid import BLOCK, DAY, Blocks, Floats, Ints, Track, blocks_of
from rovedist.model.habitat import averaged
from rovedist.model.parameters import Parameters, base_of
from rovedist.progress import Progress
from rovedist.results.hindcast import CHOSEN, LEVEL, MEASURES, Hindcast, Horizon, LaterFixes
from rovedist.results.population import population_of, write_population
from rovedist.simulation.pipeline import Layers, Plan, Simulated, Start, simulate_plan
from rovedist.simulation.range_area import FEWEST
from rovedist.simulation.terrain import Terrain, extent_around

REPLICATES = 100
HORIZONS = (7, 14, 30, 60, 90, 180, 270, 360, 540, 720)
"""Days."""
LATER, LATER_SHARE = 60 * DAY, 0.25
"""What is held out at the end of a track: at most this long, and this share of its steps."""
VARYING = ("step_rate", "baseline", "reference_decay", "reference_falloff")
"""What may differ between a forecast's animals, unless the study has `random` parameters."""
FEWEST_VARYING = 5
"""Animals, from which that is tried."""


def hindcast(work: Work) -> Attributes:
    """The record of the hindcasts, with the population that they chose for released animals."""
    run, evaluator, progress = work.run, work.evaluator, work.progress
    fit, cell = run.finished_fit(), run.study.grid.cell
    progress.update("drawing parameters", 0, 1)
    population = population_of(run)
    draws = _draws(evaluator, population)
    later, blur = _later(evaluator, draws, progress)
    if population.spreads:
        releases = _releases(evaluator, _without_each(draws), progress)
    else:
        refits = next(iter(refits_of(run).values()), [])
        releases = _releases(
            evaluator, [draws.moved(it.x - population.x) for it in refits], progress
        )
        names = _varying(fit.space)
        if names and len({it.animal for it in releases}) >= FEWEST_VARYING:
            tried = _population(evaluator, fit.space, names, progress)
            varying = _releases(evaluator, _without_each(_draws(evaluator, tried)), progress)
            releases, varies = chosen(releases, varying, cell)
            if varies:
                population, group = tried, work.group.create_group(CHOSEN)
                group.update_attributes(write_population(group, tried))
    releases, widening = widened_releases(releases, cell)
    return Hindcast(releases, later, [*population.spreads], widening, blur).to_json()


def _draws(evaluator: Evaluator, population: Population) -> Draws:
    run = evaluator.run
    candidates = Draws.within_intervals(population, SPARE * REPLICATES, run.seed)
    return evaluator.solve(candidates.plausible(run.finished_fit(), REPLICATES))


def _without_each(draws: Draws) -> list[Draws]:
    return [*map(draws.without, range(len(draws.population.quadratics.points)))]


def _varying(space: Space) -> list[str]:
    """Under linear learning the learning rate takes the part of the baseline."""
    linear = space.learning == "linear"
    names = ("reference_learning" if linear and it == "baseline" else it for it in VARYING)
    return [name for name in names if name in map(base_of, space.names)]


def _population(
    evaluator: Evaluator, space: Space, names: Sequence[str], progress: Progress
) -> Population:
    progress.update("how the animals differ", 0, 1)
    run = evaluator.run
    return evaluator.solve(
        rough_population(run.finished_fit(), space, names, len(run.study.tracks))
    )


def _simulated(
    evaluator: Evaluator, starts: list[Start], summarise: Any, progress: Progress
) -> Iterator[tuple[int, Simulated[Any]]]:
    run = evaluator.run
    layers, estimates = Layers.of_study(run), run.finished_fit().parameters
    plan = Plan(layers, starts, estimates, REPLICATES, run.seed, summarise, watch_edge=False)
    return simulate_plan(run, plan, evaluator.pool, "hindcast", progress)


def _measures(times: Sequence[Ints], cell: float, cells: Ints) -> Floats:
    """(horizon, measure, replicate), from the fixes at each horizon's `times`."""
    return np.array([distance_and_area(*(cells[..., at] - cells[..., :1]) * cell) for at in times])


def _summarise(times: Sequence[Ints], terrain: Terrain, cells: Ints, conditions: object) -> Floats:
    return _measures(times, terrain.spec.cell, cells)


def _releases(evaluator: Evaluator, draws: Sequence[Draws], progress: Progress) -> list[Horizon]:
    """`draws` has each animal's, from the others."""
    found: list[Horizon] = []
    for animal, own in enumerate(draws):
        progress.update("hindcasts", animal, len(draws))
        found += _release(evaluator, animal, own.new_animals([evaluator.run.seed, animal]))
    return found


def _release(evaluator: Evaluator, animal: int, drawn: Sequence[Parameters]) -> Iterator[Horizon]:
    """Simulated animals are looked at only where the collar gave a fix."""
    run, track = evaluator.run, evaluator.run.study.tracks[animal]
    first, last = np.flatnonzero(track.observed)[[0, -1]]
    seen, cells, times = track.observed[first:], np.array([track.rows, track.cols])[:, first:], {}
    for days in HORIZONS:
        steps = np.arange(round(days * DAY / run.study.interval) + 1)
        steps = steps[settled(len(steps))]
        if len(steps) and steps[-1] <= last - first and seen[steps].sum() >= FEWEST:
            times[days] = steps[seen[steps]]
    if not times:
        return
    length = int(times[max(times)][-1])
    start = Start(
        cells[:, :1],
        length,
        (0, animal),
        conditions=track.conditions[first : first + length + 1],
        draws=drawn,
    )
    ((_, found),) = _simulated(
        evaluator, [start], partial(_summarise, [*times.values()]), Progress()
    )
    # With these positions a further replicate lies between the limits just as often as it should.
    tails = [(1 - LEVEL) / 2, (1 + LEVEL) / 2, 0.5]
    limits = np.quantile(np.concatenate(found.summaries, axis=2), tails, axis=2, method="weibull")
    values = np.dstack([_measures([*times.values()], run.study.grid.cell, cells[:, None]), *limits])
    for days, both in zip(times, values.tolist(), strict=True):
        yield from (
            Horizon(track.animal, days, name, *it) for name, it in zip(MEASURES, both, strict=True)
        )


def _cut(track: Track, interval: float) -> int | None:
    """The last fix before the stretch that is held out, unless too few fixes would follow it."""
    steps, fixes = np.flatnonzero(track.scored), np.flatnonzero(track.observed)
    latest = steps[int((1 - LATER_SHARE) * (len(steps) - 1))]
    cut = fixes[np.searchsorted(fixes, max(latest, fixes[-1] - LATER / interval))]
    return int(cut) if np.sum(fixes > cut) >= FEWEST else None


def _visits(terrain: Terrain, cells: Ints, conditions: object) -> Visits:
    return Visits.of(cells)


def _later(
    evaluator: Evaluator, draws: Draws, progress: Progress
) -> tuple[list[LaterFixes], float]:
    run, study, fit = evaluator.run, evaluator.run.study, evaluator.run.finished_fit()
    cuts = [_cut(track, study.interval) for track in study.tracks]
    tested = [(animal, study.tracks[animal], cut) for animal, cut in enumerate(cuts) if cut]
    if not tested:
        return [], 0.0
    progress.update("leaving out the last fixes", 0, 1)
    spans = tuple((0, cut or len(it.rows)) for it, cut in zip(study.tracks, cuts, strict=True))
    best, earlier = fit.space.point(fit.at_maximum.values()), replace(fit.space, spans=spans)
    if study.model.random:
        population = _population(evaluator, earlier, study.model.random, progress)
        x, draws = population.x, _draws(evaluator, population)
    else:
        x = evaluator.solve(maximise(earlier, best, FINE)).x
        draws = draws.moved(x - best)
    starts = [
        Start(
            np.array([it.rows, it.cols])[:, : cut + 1],
            len(it.rows) - 1 - cut,
            (1, key),
            conditions=it.conditions,
            draws=draws.tracked_animal(animal, [run.seed]),
        )
        for key, (animal, it, cut) in enumerate(tested)
    ]
    extent = extent_around(study, study.grid, *starts[0].history[:, -1].tolist())
    terrain = Layers.of_study(run).terrain(study, extent)
    visits = {
        i: Visits.total(it.summaries) for i, it in _simulated(evaluator, starts, _visits, progress)
    }

    def inside(index: int, blur: float) -> LaterFixes:
        _, track, cut = tested[index]
        usual = averaged(
            study.model, fit.space.parameters(x), [(track.conditions[cut:], len(track.rows) - cut)]
        )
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

    return widened_ranges(inside, len(tested))


def _values_at(blocks: Blocks, rows: Ints, cols: Ints) -> Floats:
    values = np.zeros(len(rows))
    for block, members in blocks_of(rows, cols).items():
        if block in blocks:
            values[members] = blocks[block][rows[members] % BLOCK, cols[members] % BLOCK]
    return values
