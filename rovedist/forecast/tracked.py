"""The hindcast of tracked animals: from several cuts in each track, by a fit to earlier steps."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from rovedist.fitting.work import Attributes, Work
from rovedist.forecast.habitat_scores import HabitatScores
from rovedist.forecast.hindcast import plausible_draws, simulated
from rovedist.forecast.stacking import PRIOR, Past, log_score, stacked
from rovedist.forecast.summary import RANGES
from rovedist.forecast.utilisation import Utilisation, Visits, thresholds, values_at
from rovedist.inference.draws import Draws
from rovedist.inference.estimate import FINE
from rovedist.inference.interval_draws import spreads_within_intervals
from rovedist.inference.maximise import maximise
from rovedist.inference.population import rough_population
from rovedist.model.grid import DAY, Block, Blocks, Floats, Ints, Track, blocks_of
from rovedist.model.habitat import averaged
from rovedist.model.parameters import Parameters
from rovedist.results.hindcast import Hindcast, LaterFixes
from rovedist.simulation.pipeline import Layers, Start, remembered_since
from rovedist.simulation.range_area import FEWEST
from rovedist.simulation.terrain import Terrain, extent_around
from rovedist.study.study import Study

REPLICATES = 50
CUTS = (3 / 6, 4 / 6, 5 / 6)
"""The shares of a track's scored steps that lie before its cuts. The fit ends at the first."""
HORIZONS = (7, 30, 90)
"""The days that are forecast from each cut."""
MOST_ANIMALS, MOST_FIXES = 60, 360
"""The most animals that are tested, and fixes that a forecast is scored at; both evenly spaced."""
FOLDS = 10
"""The animals are dealt into so many, and each is scored with the weights of the other folds."""


@dataclass(frozen=True, eq=False)
class _Cut:
    """An `animal` at the scheduled `time`, with the times of the `later` fixes by horizon."""

    animal: int
    time: int
    later: dict[int, Ints]


def _evenly(values: Ints, most: int) -> Ints:
    """At most so many of the values. The golden ratio spaces them out of step with any cycle."""
    order = np.argsort(np.arange(len(values)) * (np.sqrt(5) - 1) / 2 % 1)
    return values[np.sort(order[:most])]


def _cuts(animal: int, track: Track, interval: float) -> Iterator[_Cut]:
    """A horizon needs FEWEST fixes and, unless it is the cut's first, some in its last half."""
    steps, fixes = np.flatnonzero(track.scored), np.flatnonzero(track.observed)
    for place in sorted({int(share * (len(steps) - 1)) for share in CUTS} - {0}):
        time, later = int(steps[place]), dict[int, Ints]()
        for days in HORIZONS:
            reach = round(days * DAY / interval)
            at = fixes[(fixes > time) & (fixes <= time + reach)]
            if len(at) >= FEWEST and (not later or at[-1] - time > reach / 2):
                later[days] = _evenly(at, MOST_FIXES)
        if later:
            yield _Cut(animal, time, later)


def _fit_before(work: Work, cuts: Sequence[_Cut]) -> tuple[Parameters, Draws]:
    """The estimates and the draws of a fit to the steps before each track's first cut."""
    study, fit = work.run.study, work.run.finished_fit()
    draws, ends = plausible_draws(work, REPLICATES), {it.animal: it.time for it in reversed(cuts)}
    spans = tuple((0, ends.get(animal, len(it.rows))) for animal, it in enumerate(study.tracks))
    best, earlier = fit.space.point(fit.at_maximum.values()), replace(fit.space, spans=spans)
    with work.evaluator.counter.showing("leaving out the later fixes", 10):
        if not study.model.random:
            x = work.evaluator.solve(maximise(earlier, best, FINE)).x
            return fit.space.parameters(x), draws.moved(x - best)
        found = work.evaluator.solve(
            rough_population(draws.population, earlier, study.model.random)
        )
    before, after = (Draws.at_estimates(it, 1).means[0] for it in (draws.population, found))
    spreads = spreads_within_intervals(found.spreads, REPLICATES, work.run.seed)
    return fit.space.parameters(found.x), Draws(found, draws.means, spreads).moved(after - before)


def _visits(lengths: Sequence[int], terrain: Terrain, cells: Ints, _: object) -> list[Visits]:
    """On a worker: the cells that were visited within each number of steps."""
    return [Visits.of(cells[..., : steps + 1]) for steps in lengths]


def _starts(work: Work, cuts: Sequence[_Cut], draws: Draws) -> Iterator[Start]:
    study, own_draws = work.run.study, cache(lambda it: draws.tracked_animal(it, [work.run.seed]))
    for cut in cuts:
        track, own = study.tracks[cut.animal], own_draws(cut.animal)
        since = remembered_since(study, cut.time, own)
        lengths = [int(at[-1]) - cut.time for at in cut.later.values()]
        yield Start(
            np.array([track.rows, track.cols])[:, since : cut.time + 1],
            max(lengths),
            (1, cut.animal, cut.time),
            conditions=track.conditions[since : cut.time + max(lengths) + 1],
            draws=own,
            summarise=partial(_visits, lengths),
        )


@dataclass(frozen=True, eq=False)
class _Forecasts:
    """The forecasts from one cut. `visits` are the simulated ones, by horizon."""

    study: Study
    cut: _Cut
    visits: dict[int, Visits]
    read: Callable[[list[Block]], Blocks]

    @property
    def _track(self) -> Track:
        return self.study.tracks[self.cut.animal]

    def _later(self, days: int) -> tuple[Ints, Ints]:
        return self._track.rows[self.cut.later[days]], self._track.cols[self.cut.later[days]]

    def densities(self) -> dict[int, tuple[Floats, Floats]]:
        """By horizon, as `stacked` takes them."""
        past, first = Past.of(self.study, self._track, self.cut.time), min(self.visits)
        wanted = {block for days in self.visits for block in blocks_of(*self._later(days))}

        @cache
        def component(source: int, width: int, days: int) -> Blocks:
            weights = np.zeros_like(PRIOR)
            weights[source, width] = 1
            kernels = past.kernels(self.visits[days], weights)
            return dict(Utilisation(kernels, self.read).blocks(only=wanted))

        def at_fixes(days: int) -> tuple[Floats, Floats]:
            # Only the simulated source depends on the horizon.
            maps = (component(i, j, first if i else days) for i, j in np.ndindex(PRIOR.shape))
            shares = np.reshape(
                [values_at(it, *self._later(days)) for it in maps], (*PRIOR.shape, -1)
            )
            places = self.study.positions(self._track)[self.cut.later[days]]
            return shares / past.cell**2, past.floor(places)

        return {days: at_fixes(days) for days in self.visits}

    def scored(self, days: int, weights: Floats) -> LaterFixes:
        """The record of the map that a forecast with these weights would have made."""
        track, time, at = self._track, self.cut.time, self.cut.later[days]
        past, places = Past.of(self.study, track, time), self.study.positions(track)[at]
        use = dict(Utilisation(past.kernels(self.visits[days], weights), self.read).blocks())
        values, floor = values_at(use, *self._later(days)), past.floor(places)
        levels = thresholds(use, np.divide(RANGES, 100).tolist())
        half, most = (float(np.mean(values >= it)) for it in levels)
        cells = [sum(int((it >= level).sum()) for it in use.values()) for level in levels]
        in_days = self.study.interval / DAY
        return LaterFixes(
            track.animal,
            float(at[-1] - time) * in_days,
            len(at),
            half,
            most,
            float(time - track.observed.argmax()) * in_days,
            days,
            cells[0] * past.cell**2 / 1e6,
            cells[1] * past.cell**2 / 1e6,
            log_score=log_score(values / past.cell**2, floor),
            naive_log_score=log_score(past.naive_density(places), floor),
        )


def hindcast_tracked(work: Work) -> Attributes:
    """The stage that finds the weights of tracked animals' maps, and scores such maps."""
    study = work.run.study
    by_animal = [[*_cuts(*it, study.interval)] for it in enumerate(study.tracks)]
    animals = _evenly(np.flatnonzero([*map(len, by_animal)]), MOST_ANIMALS).tolist()
    if not (cuts := [cut for animal in animals for cut in by_animal[animal]]):
        return Hindcast().to_json()
    estimates, draws = _fit_before(work, cuts)
    scores = HabitatScores(study, Layers.of_study(work.run), work.folder)
    forecasts, densities = dict[int, _Forecasts](), dict[int, dict[int, tuple[Floats, Floats]]]()
    for index, parts in simulated(work, "tracked animals", _starts(work, cuts, draws), len(cuts)):
        cut, track = cuts[index], study.tracks[cuts[index].animal]
        ahead = [(track.conditions[cut.time :], len(track.rows) - cut.time)]
        extent = extent_around(study, study.grid, track.rows[cut.time], track.cols[cut.time])
        read = partial(scores.read, averaged(study.model, estimates, ahead), extent)
        visits = dict(zip(cut.later, map(Visits.total, zip(*parts, strict=True)), strict=True))
        forecasts[index] = _Forecasts(study, cut, visits, read)
        densities[index] = forecasts[index].densities()
    folds = [animals.index(it.animal) % FOLDS for it in cuts]

    @cache
    def weights(days: int, without: int | None = None) -> Floats:
        kept = (densities[index] for index, fold in enumerate(folds) if fold != without)
        return stacked([it[days] for it in kept if days in it])

    rows = []
    for index, cut in enumerate(cuts):
        work.progress.update("scoring their maps", index, len(cuts))
        rows += [forecasts[index].scored(days, weights(days, folds[index])) for days in cut.later]
    tested = sorted({days for cut in cuts for days in cut.later})
    return Hindcast(later=rows, weights={it: weights(it).tolist() for it in tested}).to_json()
