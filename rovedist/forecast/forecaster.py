"""The driver's part of a forecast: simulate from each start, map the use, and summarise."""

import gc
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray

from rovedist.fitting.evaluator import Evaluator
from rovedist.forecast.metrics import Metrics, metrics_of
from rovedist.forecast.outlook import Outlook
from rovedist.forecast.ranges import range_of
from rovedist.forecast.spooled_blocks import SpooledBlocks
from rovedist.forecast.starts import Starts, day_of
from rovedist.forecast.summary import (
    BOOTSTRAP_SAMPLES,
    RANGES,
    Forecast,
    Row,
    ranking,
    site_summary,
    warnings_of,
)
from rovedist.forecast.utilisation import Visits, thresholds, utilisation_of
from rovedist.inference.draws import SPARE, Draws
from rovedist.model.conditions import Conditions
from rovedist.model.grid import DAY, Block, Blocks, Floats, Ints
from rovedist.model.habitat import averaged, coefficients_of, terms_at
from rovedist.model.parameters import Parameters
from rovedist.model.states import chance_later, stay_of
from rovedist.progress import Progress
from rovedist.results.hindcast import hindcast_of, released_population
from rovedist.results.population import population_of
from rovedist.results.posterior import posterior_of
from rovedist.simulation.pipeline import (
    Layers,
    Plan,
    Start,
    by_layer,
    remembered_since,
    simulate_plan,
)
from rovedist.simulation.terrain import Extent, Terrain
from rovedist.store import optimum
from rovedist.store.run import Run
from rovedist.study.likelihood import block_cache_of
from rovedist.study.study import Study

TERRAIN_BYTES, BATCH = 64 * 2**20, 64
"""The driver drops its cached landscape above TERRAIN_BYTES, checked every BATCH blocks."""


class SiteMap(NamedTuple):
    """The map of one start: its utilisation distribution and ranges.

    `levels` has the lowest utilisation within each range and `ranges` its outline, both by percent.
    `scores` reads the habitat scores of blocks, which are NaN or absent without data.
    """

    start: int
    utilisation: Blocks
    levels: dict[int, float]
    ranges: dict[int, shapely.MultiPolygon]
    scores: Callable[[list[Block]], Blocks]


def _summarise(
    boundary: bytes | None, terrain: Terrain, cells: Ints, conditions: Sequence[Conditions]
) -> tuple[list[Metrics], Visits]:
    """A worker's task: the metrics of each replicate, and the cells that they visited.

    The boundary comes as WKB, since threads cannot share a prepared geometry.
    """
    area = shapely.from_wkb(boundary)
    shapely.prepare(area)
    metrics = [
        metrics_of(rows, cols, terrain, area, own)
        for (rows, cols), own in zip(cells.swapaxes(0, 1), conditions, strict=True)
    ]
    return metrics, Visits.of(cells)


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
    its reference system.
    """

    run: Run
    starts: Starts
    outlook: Outlook
    layers: Layers
    steps: int
    replicates: int
    seed: int
    boundary: shapely.Geometry | None
    metrics: dict[int, list[Metrics]] = field(default_factory=dict)
    _columns: dict[int, Row] = field(default_factory=dict)
    _unseen: set[tuple[str, float]] = field(default_factory=set)

    def __post_init__(self) -> None:
        study, hindcast = self.run.study, hindcast_of(self.run)
        self._blur = hindcast.blur if hindcast and self.starts.tracked else 0.0
        self._widening = hindcast.widening if hindcast and not self.starts.tracked else {}
        self._terrain = lru_cache(maxsize=1)(partial(self.layers.terrain, study))
        population = (
            population_of(self.run) if self.starts.tracked else released_population(self.run)
        )
        posterior, count = posterior_of(self.run), max(SPARE * self.replicates, BOOTSTRAP_SAMPLES)
        self._posterior = posterior if posterior and posterior.serves_forecasts else None
        self._estimates = population.fit.parameters
        self._candidates = (
            Draws.from_posterior(population, self._posterior.values, count, self.seed)
            if self._posterior
            else Draws.within_intervals(population, count, self.seed)
        )

    def maps(self, evaluator: Evaluator, folder: Path, progress: Progress) -> Iterator[SiteMap]:
        """Simulate from each start, and yield its map as soon as it is ready.

        Every start gets the same draws of the parameters and the same random numbers. Maps that are
        too large for RAM are kept in `folder`.
        """
        progress.update("drawing parameters", 0, 1)
        if self._posterior:
            draws = self._candidates.first(self.replicates)
        else:
            draws = evaluator.solve(
                self._candidates.plausible(self.run.finished_fit(), self.replicates)
            )
        states = optimum.read_states(self.run) if self.starts.tracked else None
        plan = Plan(
            self.layers,
            [self._start(at, draws, states) for at in range(len(self.starts.cells))],
            self._estimates,
            self.replicates,
            self.seed,
            partial(_summarise, shapely.to_wkb(self.boundary)),
            draws.new_animals([self.seed]),
            self.outlook.groups,
        )
        for start, found in simulate_plan(self.run, plan, evaluator.pool, "forecast", progress):
            metrics = (one for some, _ in found.summaries for one in some)
            ends = zip(metrics, found.reached_end, strict=True)
            self.metrics[start] = [one._replace(reached_end=reached) for one, reached in ends]
            self._unseen |= found.unseen
            visits = Visits.total([visits for _, visits in found.summaries])
            extent = plan.extent(self.run.study, start)
            scores = partial(self._scores, self._average_parameters(start), extent, folder)
            yield self._map(start, visits, scores, folder)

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

    def _average_parameters(self, at: int) -> Parameters:
        """The estimates, with the habitat coefficients that hold on average from this start."""
        conditions, length = self.outlook.conditions[at], self.steps + 2
        steps = [(conditions.in_group(group, length), length) for group in self.outlook.groups[:50]]
        return averaged(self.run.study.model, self._estimates, steps)

    def _scores(
        self, parameters: Parameters, extent: Extent, folder: Path, blocks: list[Block]
    ) -> Blocks:
        """The habitat scores of these blocks, read in batches to bound the memory used."""

        def read() -> Iterator[tuple[Block, NDArray[np.float32]]]:
            for first in range(0, len(blocks), BATCH):
                yield from (
                    self._terrain(extent).scores(parameters, blocks[first : first + BATCH]).items()
                )
                if self._terrain(extent).block_cache.nbytes > TERRAIN_BYTES:
                    self._terrain.cache_clear()
                    gc.collect()  # a terrain is in a reference cycle

        return SpooledBlocks(read(), folder)

    def _map(
        self, start: int, visits: Visits, scores: Callable[[list[Block]], Blocks], folder: Path
    ) -> SiteMap:
        """Smooth a start's visits into its map, and record its ranges' areas for `conclude`."""
        grid, cell = self.starts.grid, self.starts.cells[start]
        keep = partial(SpooledBlocks, folder=folder)
        utilisation = utilisation_of(visits, cell, self.replicates, scores, self._blur, keep)
        least = thresholds(utilisation, np.divide(RANGES, 100).tolist())
        levels = dict(zip(RANGES, least, strict=True))
        ranges = {percent: range_of(utilisation, level, grid) for percent, level in levels.items()}
        columns: Row = {f"range_{percent}_km2": area.area / 1e6 for percent, area in ranges.items()}
        if self.boundary is not None:
            columns["starts_inside"] = bool(
                shapely.intersects_xy(self.boundary, *grid.centres(*cell))
            )
        self._columns[start] = columns | {"runs": self.replicates}
        return SiteMap(start, utilisation, levels, ranges, scores)

    def _habitat_columns(self) -> list[Row]:
        """The columns of each start's habitat score. Tracked animals are not ranked."""
        study = self.run.study
        drawn = self._candidates.first(BOOTSTRAP_SAMPLES).median_animals
        estimates, *others = (coefficients_of(study.model, it) for it in (self._estimates, *drawn))
        used = np.array([[one.terms for one in some] for _, some in sorted(self.metrics.items())])
        rows = ranking(used - _mean_terms_at_fixes(study), estimates, np.array(others), self.seed)
        if self.starts.tracked:
            return [row | {"rank": None, "chance_best": None} for row in rows]
        return rows

    def conclude(self, about: dict[str, Any], files: Sequence[str]) -> Forecast:
        """The forecast's table and warnings. `files` has the file name of each start's map."""
        study, habitat = self.run.study, self._habitat_columns()
        times = () if self.starts.tracked else self.starts.times
        rows = [
            {
                "site": name,
                **({"release_date": day_of(times[at])} if times else {}),
                **habitat[at],
                **site_summary(self.metrics[at], self._widening, study.grid.cell),
                **self._columns[at],
                "map": files[at],
            }
            for at, name in enumerate(self.starts.names)
        ]
        spreads = {name: it.estimate for name, it in self._candidates.population.spreads.items()}
        source = "posterior" if self._posterior else "intervals"
        about = about | {"spreads": spreads, "drawn_from": source}
        if self._posterior and hindcast_of(self.run):
            about["hindcast"] += " That was with draws from the intervals, not from the posterior."
        longest = max(len(track.rows) for track in study.tracks) * study.interval / DAY
        return Forecast(
            rows,
            about.get("assumed", []) + warnings_of(rows, by_layer(self._unseen), about, longest),
            about,
        )
