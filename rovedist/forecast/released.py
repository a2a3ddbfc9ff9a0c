"""The hindcast of releases: each animal from its first fix, by the fit to the others."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import starmap
from typing import NamedTuple

import numpy as np

from rovedist.fitting.refits import informing_animals, refit_without_each
from rovedist.fitting.work import Attributes, Work
from rovedist.forecast.calibration import Spread, calibration_of, moments
from rovedist.forecast.hindcast import plausible_draws, simulated
from rovedist.forecast.metrics import distance_and_area, settled
from rovedist.inference.draws import Draws
from rovedist.inference.jackknife import split_into_folds
from rovedist.inference.reduced import FULL
from rovedist.model.conditions import Conditions
from rovedist.model.grid import DAY, Floats, Ints, Track
from rovedist.results.hindcast import (
    LEVEL,
    MEASURES,
    Calibration,
    Hindcast,
    Horizon,
    Measure,
    interval_score,
    least_of,
)
from rovedist.simulation.pipeline import Start
from rovedist.simulation.range_area import FEWEST
from rovedist.simulation.terrain import Terrain
from rovedist.study.models import spaces_of

REPLICATES = 100
HORIZONS = (7, 14, 30, 60, 90, 180, 270, 360, 540, 720)
"""The days after an animal's first fix at which it is compared with its forecast."""


def _quantiles(values: Sequence[float] | Floats) -> list[float]:
    """The lower limit, the median and the upper limit.

    With Weibull's positions a further value lies between the limits as often as it should.
    """
    return [
        *map(float, np.quantile(values, [(1 - LEVEL) / 2, 0.5, (1 + LEVEL) / 2], method="weibull"))
    ]


class Outcome(NamedTuple):
    """What an animal did at one horizon, and the quantiles and spread of its replicates."""

    animal: str
    days: int
    measure: Measure
    observed: float
    quantiles: list[float]
    spread: Spread


def hindcast_releases(work: Work) -> Attributes:
    """The stage that scores forecasts of releases, and finds their calibration."""
    return scored([*_outcomes(work)]).to_json()


def scored(outcomes: Sequence[Outcome]) -> Hindcast:
    """The record, in which each animal's limits are calibrated by the other animals alone."""
    errors = defaultdict[Measure, defaultdict[str, list[float]]](lambda: defaultdict(list))
    seen = defaultdict[tuple[Measure, int], dict[str, float]](dict)
    for it in outcomes:
        errors[it.measure][it.animal].append(it.spread.error(it.observed))
        seen[it.measure, it.days][it.animal] = it.observed
    totals = {name: np.sum([*map(moments, it.values())], axis=0) for name, it in errors.items()}

    def row(it: Outcome) -> Horizon:
        others = calibration_of(totals[it.measure] - moments(errors[it.measure][it.animal]))
        (lower, upper), least = it.spread.calibrated(it.quantiles, others), it.spread.least
        rivals = [value for name, value in seen[it.measure, it.days].items() if name != it.animal]
        scores = [
            interval_score(it.observed, low, high, least)
            for low, high in ([(lower, upper), _quantiles(rivals)[::2]] if len(rivals) > 1 else [])
        ]
        width = max(upper, least) / max(lower, least)
        ratio = max(it.observed, least) / max(it.quantiles[1], least)
        return Horizon(*it[:4], lower, upper, it.quantiles[1], width, ratio, *scores)

    calibration: dict[str, Calibration] = {name: calibration_of(it) for name, it in totals.items()}
    return Hindcast([*map(row, outcomes)], calibration=calibration)


def _draws_without_each(work: Work) -> dict[int, Draws]:
    """For each animal, the draws of a fit without its fold. A lone animal has none.

    What does not vary between animals moves as a refit moves the pooled fit, if that is a part of
    the population's fit. Random effects move as `Draws.without` has them.
    """
    study, pooled = work.run.study, work.run.finished_fit()
    space = spaces_of(study)[FULL]
    informs = informing_animals(study, space)
    folds = split_into_folds(informs, work.run.seed)
    if len(folds) < 2:
        return {}
    draws = plausible_draws(work, REPLICATES)
    if draws.population.effects.only_habitat:
        with work.evaluator.counter.showing("leaving animals out", len(folds) + 2):
            refits = work.evaluator.solve(refit_without_each(space, pooled, folds, informs))
        shifts = [it.x - space.point(pooled.at_maximum.values()) for it in refits]
        varies = bool(draws.population.spreads)
        by_fold = [*(map(draws.without, folds, shifts) if varies else map(draws.moved, shifts))]
    else:
        by_fold = [*map(draws.without, folds)]
    return {animal: own for fold, own in zip(folds, by_fold, strict=True) for animal in fold}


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


def _outcomes(work: Work) -> Iterator[Outcome]:
    """In the order of the animals. Simulated ones are looked at only when the collar gave a fix."""
    study, seed, cell = work.run.study, work.run.seed, work.run.study.grid.cell
    horizons = [_horizons(track, study.interval) for track in study.tracks]
    draws = _draws_without_each(work) if any(horizons) else {}
    tested = [(animal, own) for animal, own in draws.items() if horizons[animal]]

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

    found = dict(simulated(work, "releases", starmap(start, tested), len(tested)))
    for animal, index in sorted((animal, index) for index, (animal, _) in enumerate(tested)):
        times, name = horizons[animal], study.tracks[animal].animal
        seen = _measures([*times.values()], cell, observed(animal)[0][:, None])
        replicates = np.concatenate(found[index], axis=2)
        for (at, days), measure in ((it, m) for it in enumerate(times) for m in MEASURES):
            values, value = (it[at, MEASURES.index(measure)] for it in (replicates, seen))
            spread = Spread.of(values, least_of(measure, cell))
            yield Outcome(name, days, measure, value.item(), _quantiles(values), spread)
