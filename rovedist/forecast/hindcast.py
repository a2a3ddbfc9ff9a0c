"""Forecasts of the study's own animals, from fits that have not seen what they went on to do."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from rovedist.fitting.evaluator import Evaluator
from rovedist.forecast.metrics import distance_and_area, settled
from rovedist.forecast.summary import RANGES
from rovedist.forecast.utilisation import Blocks, Visits, thresholds, utilisation_of
from rovedist.inference.draws import plausible_draws
from rovedist.inference.estimate import FINE
from rovedist.inference.maximise import maximise
from rovedist.inference.outcome import Fit
from rovedist.model.grid import BLOCK, DAY, Floats, Ints, Track, blocks_of
from rovedist.model.habitat import averaged
from rovedist.model.parameters import Parameters
from rovedist.progress import Progress
from rovedist.results.hindcast import LEVEL, MEASURES, Hindcast, Horizon, LaterFixes
from rovedist.simulation.pipeline import Plan, Start, simulate_plan
from rovedist.simulation.range_area import FEWEST
from rovedist.simulation.terrain import Terrain
from rovedist.store.run import Run

REPLICATES = 100
HORIZONS = (7, 14, 30, 60, 90, 180, 270, 360, 540, 720)
"""Days."""
LATER, LATER_SHARE = 60 * DAY, 0.25
"""What is held out at the end of a track: at most this long, and this share of its steps."""


def hindcast(evaluator: Evaluator, without_each: Sequence[Floats], progress: Progress) -> Hindcast:
    """`without_each` has the optimum of the other animals for each, or is empty for a lone one."""
    run = evaluator.run
    fit = run.finished_fit()
    progress.update("drawing parameters", 0, 1)
    drawn = evaluator.solve(plausible_draws(fit, run.seed, REPLICATES))
    releases: list[Horizon] = []
    for animal, x in enumerate(without_each):
        progress.update("hindcasts", animal, len(without_each))
        releases += _release(evaluator, animal, _moved(fit, drawn, x))
    return Hindcast(releases, list(_later(evaluator, fit, drawn, progress)))


def _moved(fit: Fit, drawn: Sequence[Parameters], x: Floats) -> list[Parameters]:
    """The draws, moved as the optimum moves to `x` when some data are left out."""
    space = fit.space
    shift = x - space.point(fit.at_maximum.values())
    return [space.parameters(space.project(space.point(it.values()) + shift)) for it in drawn]


def _plan(run: Run, starts: list[Start], drawn: Sequence[Parameters], summarise: Any) -> Plan[Any]:
    land = run.study.grid, run.study.sources
    return Plan(*land, starts, drawn[0], REPLICATES, run.seed, summarise, drawn, watch_edge=False)


def _measures(times: Sequence[Ints], cell: float, cells: Ints) -> Floats:
    """(horizon, measure, replicate), from the fixes at each horizon's `times`."""
    return np.array([distance_and_area(*(cells[..., at] - cells[..., :1]) * cell) for at in times])


def _summarise(times: Sequence[Ints], terrain: Terrain, cells: Ints, conditions: object) -> Floats:
    return _measures(times, terrain.spec.cell, cells)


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
        cells[:, :1], length, (0, animal), conditions=track.conditions[first : first + length + 1]
    )
    plan = _plan(run, [start], drawn, partial(_summarise, [*times.values()]))
    ((_, found),) = simulate_plan(run, plan, evaluator.pool, run.folder, "hindcast", Progress())
    # With these positions a further replicate lies between the limits just as often as it should.
    tails = [(1 - LEVEL) / 2, (1 + LEVEL) / 2]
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
    evaluator: Evaluator, fit: Fit, drawn: Sequence[Parameters], progress: Progress
) -> Iterator[LaterFixes]:
    run, study = evaluator.run, evaluator.run.study
    cuts = [_cut(track, study.interval) for track in study.tracks]
    tested = [(track, cut) for track, cut in zip(study.tracks, cuts, strict=True) if cut]
    if not tested:
        return
    progress.update("leaving out the last fixes", 0, 1)
    spans = tuple((0, cut or len(it.rows)) for it, cut in zip(study.tracks, cuts, strict=True))
    best = fit.space.point(fit.at_maximum.values())
    x = evaluator.solve(maximise(replace(fit.space, spans=spans), best, FINE)).x
    starts = [
        Start(
            np.array([it.rows, it.cols])[:, : cut + 1],
            len(it.rows) - 1 - cut,
            (1, key),
            conditions=it.conditions,
        )
        for key, (it, cut) in enumerate(tested)
    ]
    plan, found = _plan(run, starts, _moved(fit, drawn, x), _visits), {}
    terrain = Terrain(study, study.grid, study.sources, plan.extent(study, 0))
    for index, simulated in simulate_plan(
        run, plan, evaluator.pool, run.folder, "hindcast", progress
    ):
        (track, cut), visits = tested[index], Visits.total(simulated.summaries)
        usual = averaged(
            study.model, fit.space.parameters(x), [(track.conditions[cut:], len(track.rows) - cut)]
        )
        here = int(track.rows[cut]), int(track.cols[cut])
        use = utilisation_of(visits, here, REPLICATES, partial(terrain.scores, usual))
        at = cut + 1 + np.flatnonzero(track.observed[cut + 1 :])
        values = _values_at(use, track.rows[at], track.cols[at])
        shares = [
            float(np.mean(values >= it)) for it in thresholds(use, np.divide(RANGES, 100).tolist())
        ]
        found[index] = LaterFixes(
            track.animal, float(at[-1] - cut) * study.interval / DAY, len(at), *shares
        )
    yield from (found[index] for index in sorted(found))


def _values_at(blocks: Blocks, rows: Ints, cols: Ints) -> Floats:
    values = np.zeros(len(rows))
    for block, members in blocks_of(rows, cols).items():
        if block in blocks:
            values[members] = blocks[block][rows[members] % BLOCK, cols[members] % BLOCK]
    return values
