"""The driver's part of a forecast: simulate from each start, map the use, and summarise."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray

from rovedist.fitting.evaluator import Evaluator
from rovedist.forecast.habitat_scores import HabitatScores
from rovedist.forecast.metrics import Metrics, metrics_of_all
from rovedist.forecast.outlook import Outlook
from rovedist.forecast.ranges import range_of
from rovedist.forecast.spooled_blocks import SpooledBlocks
from rovedist.forecast.stacking import PRIOR, Past
from rovedist.forecast.starts import Starts, day_of
from rovedist.forecast.summary import (
    BOOTSTRAP_SAMPLES,
    RANGES,
    UNRANKED,
    Forecast,
    Row,
    ranking,
    site_summary,
    warnings_of,
)
from rovedist.forecast.utilisation import Utilisation, Visits, thresholds, widening_kernels
from rovedist.inference.draws import SPARE, Draws
from rovedist.model.conditions import Conditions
from rovedist.model.grid import DAY, Block, Blocks, Floats, Ints
from rovedist.model.habitat import averaged, coefficients_of, terms_at
from rovedist.model.states import chance_later, stay_of
from rovedist.progress import Progress
from rovedist.results.hindcast import Hindcast
from rovedist.results.population import population_of
from rovedist.results.posterior import Posterior
from rovedist.simulation.pipeline import (
    Layers,
    Plan,
    Simulated,
    Start,
    by_layer,
    remembered_since,
    simulate_plan,
)
from rovedist.simulation.terrain import Terrain, extent_around
from rovedist.store import optimum
from rovedist.store.run import Run
from rovedist.study.likelihood import block_cache_of
from rovedist.study.study import Study

Summary = tuple[list[Metrics], Visits]
"""Of a task's replicates from one start: the metrics of each, and the cells that they visited."""


class SiteMap(NamedTuple):
    """The map of one start: its utilisation distribution and ranges.

    `levels` has the lowest utilisation within each range and `ranges` its outline, both by percent.
    """

    start: int
    utilisation: Blocks
    levels: dict[int, float]
    ranges: dict[int, shapely.MultiPolygon]


def _summarise(
    boundary: bytes | None,
    count: Callable[[Ints], Visits],
    terrain: Terrain,
    cells: Ints,
    conditions: Sequence[Conditions],
) -> Summary:
    """A worker's task. The boundary comes as WKB, since threads cannot share a prepared one."""
    area = shapely.from_wkb(boundary)
    shapely.prepare(area)
    return metrics_of_all(cells, terrain, area, conditions), count(cells)


def replicates_of(found: Simulated[Summary]) -> list[Metrics]:
    """The metrics of all of a start's replicates."""
    metrics = (one for some, _ in found.summaries for one in some)
    return [
        it._replace(reached_end=end) for it, end in zip(metrics, found.reached_end, strict=True)
    ]


def _mean_terms_at_fixes(study: Study) -> Floats:
    """The mean of each habitat term at the tracked animals' fixes."""
    block_cache, found = block_cache_of(study), []
    for track in study.tracks:
        at = np.flatnonzero(track.observed)
        conditions = track.conditions[np.maximum(at - 1, 0)]
        found.append(terms_at(block_cache, study.model, track.rows[at], track.cols[at], conditions))
    return np.hstack(found).mean(axis=1)


@dataclass
class Forecaster:
    """Simulates `replicates` animals for `steps` steps from each start.

    Exhaust `maps`, and then call `conclude`. `layers` are on the starts' grid, and `boundary` is in
    its reference system. The parameters come from the `posterior` if there is one. What is too
    large for RAM is kept in `folder`.

    By start, `columns` collects its part of sites.csv, and `terms` its (replicate, term) means of
    the habitat terms. `unseen` collects the classes that the fit lacks.
    """

    run: Run
    starts: Starts
    outlook: Outlook
    layers: Layers
    steps: int
    replicates: int
    seed: int
    boundary: shapely.Geometry | None
    hindcast: Hindcast
    posterior: Posterior | None
    folder: Path
    metrics: dict[int, list[Metrics]] = field(default_factory=dict)
    columns: dict[int, Row] = field(default_factory=dict)
    unseen: set[tuple[str, float]] = field(default_factory=set)

    def __post_init__(self) -> None:
        population, count = population_of(self.run), max(SPARE * self.replicates, BOOTSTRAP_SAMPLES)
        self.terms = SpooledBlocks[int]((), self.folder)
        self._scores = HabitatScores(self.run.study, self.layers, self.folder)
        self._estimates = population.fit.parameters
        self._candidates = (
            Draws.from_posterior(population, self.posterior.values, count, self.seed)
            if self.posterior
            else Draws.within_intervals(population, count, self.seed)
        )

    def plan(
        self, evaluator: Evaluator, progress: Progress, count: Callable[[Ints], Visits] = Visits.of
    ) -> Plan[Summary]:
        """Every start gets the same draws of the parameters and the same random numbers."""
        progress.update("drawing parameters", 0, 1)
        if self.posterior:
            draws = self._candidates.first(self.replicates)
        else:
            draws = evaluator.solve(
                self._candidates.plausible(self.run.finished_fit(), self.replicates)
            )
        states = optimum.read_states(self.run) if self.starts.tracked else None
        return Plan(
            self.layers,
            [self._start(at, draws, states) for at in range(len(self.starts.cells))],
            self._estimates,
            self.replicates,
            self.seed,
            partial(_summarise, shapely.to_wkb(self.boundary), count),
            draws.new_animals([self.seed]),
            self.outlook.groups,
        )

    def maps(self, evaluator: Evaluator, progress: Progress) -> Iterator[SiteMap]:
        """Simulate from each start, and yield its map as soon as it is ready."""
        plan, cell = self.plan(evaluator, progress), self.starts.grid.cell
        for start, found in simulate_plan(self.run, plan, evaluator.pool, "forecast", progress):
            self.metrics[start] = own = replicates_of(found)
            self.columns[start] = site_summary(own, self.hindcast.calibration, cell)
            self.terms.add(start, np.array([it.terms for it in own]))
            self.unseen |= found.unseen
            yield self._map(start, Visits.total([visits for _, visits in found.summaries]))

    def _start(self, at: int, draws: Draws, states: Sequence[Floats] | None) -> Start:
        """Where and in what conditions the replicates of one start begin.

        A tracked animal first learns its track, with each replicate's own parameters. It keeps its
        heading and, as far as that is known, its state.
        """
        conditions, tracked = self.outlook.conditions[at], self.starts.tracked
        if not tracked:
            return Start(
                np.array(self.starts.cells[at])[:, None], self.steps, conditions=conditions[1:]
            )
        track, chance = self.run.study.tracks[tracked[at]], None
        last = np.flatnonzero(track.observed)[-1]
        if (stay := stay_of(self._estimates)) and states:
            step = np.flatnonzero(track.scored)[-1]
            chance = chance_later(stay, states[tracked[at]][1, step], int(last - step))
        own = draws.tracked_animal(tracked[at], [self.seed])
        since = remembered_since(self.run.study, last, own)
        history = np.array([track.rows, track.cols])[:, since : last + 1]
        # Learning depends only on the animal's own levels, which are the same at all times.
        conditions = conditions[np.arange(since + 1 - last, self.steps + 2).clip(1)]
        return Start(history, self.steps, conditions=conditions, chance=chance, draws=own)

    def scores(self, start: int) -> Callable[[list[Block]], Blocks]:
        """Reads blocks' habitat scores, with the coefficients that hold on average from a start."""
        study, conditions, length = self.run.study, self.outlook.conditions[start], self.steps + 2
        steps = [(conditions.in_group(group, length), length) for group in self.outlook.groups[:50]]
        extent = extent_around(study, self.starts.grid, *self.starts.cells[start])
        return partial(self._scores.read, averaged(study.model, self._estimates, steps), extent)

    def past(self, start: int) -> Past | None:
        """The fixes of a start's animal, if it is a tracked one."""
        if not self.starts.tracked:
            return None
        track = self.run.study.tracks[self.starts.tracked[start]]
        return Past.of(self.run.study, track, np.flatnonzero(track.observed)[-1])

    def _smoothed(self, start: int, visits: Visits) -> Iterator[tuple[Block, NDArray[np.float32]]]:
        if past := self.past(start):
            weights = self.hindcast.weights_for(self.steps * self.run.study.interval / DAY)
            kernels = past.kernels(visits, np.array(weights or PRIOR))
            return Utilisation(kernels, self.scores(start)).blocks()
        cell = self.starts.cells[start]
        kernels = widening_kernels(visits, cell, self.replicates)
        return Utilisation(kernels, self.scores(start)).with_habitat_of(visits, cell)

    def _map(self, start: int, visits: Visits) -> SiteMap:
        """Smooth a start's visits into its map, and record its ranges' areas."""
        use, grid = SpooledBlocks(self._smoothed(start, visits), self.folder), self.starts.grid
        levels = dict(zip(RANGES, thresholds(use, np.divide(RANGES, 100).tolist()), strict=True))
        ranges = {percent: range_of(use, level, grid) for percent, level in levels.items()}
        self.columns[start] |= {f"range_{it}_km2": area.area / 1e6 for it, area in ranges.items()}
        return SiteMap(start, use, levels, ranges)

    def _habitat_columns(self) -> Iterator[Row]:
        """The columns of each start's habitat score. Tracked animals are not ranked."""
        study = self.run.study
        drawn = self._candidates.first(BOOTSTRAP_SAMPLES).median_animals
        estimates, *others = (coefficients_of(study.model, it) for it in (self._estimates, *drawn))
        usual = _mean_terms_at_fixes(study)
        for row in ranking(self.terms, usual, estimates, np.array(others), self.seed):
            yield row | UNRANKED if self.starts.tracked else row

    def conclude(self, about: dict[str, Any], further: Mapping[str, Sequence[Any]]) -> Forecast:
        """The forecast's table and warnings. `further` has more columns, with a value by start."""
        study, starts, rows = self.run.study, self.starts, []
        for at, habitat in enumerate(self._habitat_columns()):
            row: Row = {"site": starts.names[at]}
            if starts.times and not starts.tracked:
                row["release_date"] = day_of(starts.times[at])
            row |= habitat | self.columns.pop(at)
            if self.boundary is not None:
                place = starts.grid.centres(*starts.cells[at])
                row["starts_inside"] = bool(shapely.intersects_xy(self.boundary, *place))
            rows.append(row | {"runs": self.replicates} | {n: it[at] for n, it in further.items()})
        spreads = {name: it.estimate for name, it in self._candidates.population.spreads.items()}
        source = "posterior" if self.posterior else "intervals"
        about = about | {"spreads": spreads, "drawn_from": source}
        longest = max(len(track.rows) for track in study.tracks) * study.interval / DAY
        warnings = warnings_of(rows, by_layer(self.unseen), about, longest)
        return Forecast(rows, about.get("assumed", []) + warnings, about)
