"""The driver's part of a forecast: simulate from each start, map it as it comes in, and sum up."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely

from rovedist.fitting.evaluator import Evaluator
from rovedist.forecast.metrics import Metrics, metrics_of
from rovedist.forecast.ranges import range_of
from rovedist.forecast.starts import Starts
from rovedist.forecast.summary import (
    RANGES,
    RESAMPLES,
    Forecast,
    Row,
    ranking,
    site_summary,
    warnings_of,
)
from rovedist.forecast.utilisation import Blocks, Visits, thresholds, utilisation_of
from rovedist.inference.draws import draws, plausible_draws
from rovedist.inference.outcome import Fit
from rovedist.model.grid import DAY, Block, Floats, Ints
from rovedist.model.habitat import scores_in, terms_at
from rovedist.model.parameters import MEMORIES
from rovedist.progress import Progress
from rovedist.simulation.pipeline import Plan, Start, by_layer, simulate_plan
from rovedist.simulation.terrain import Extent, Terrain
from rovedist.store.run import Run
from rovedist.study.models import block_cache_of
from rovedist.study.study import Study


class SiteMap(NamedTuple):
    """A start's utilisation distribution, and by percent the least value and outline of its ranges.

    `scores` reads the habitat score of blocks around it, which is NaN or absent without data.
    """

    start: int
    utilisation: Blocks
    levels: dict[int, float]
    ranges: dict[int, shapely.MultiPolygon]
    scores: Callable[[list[Block]], Blocks]


def _summarise(
    boundary: bytes | None, terrain: Terrain, cells: Ints
) -> tuple[list[Metrics], Visits]:
    """On a worker. Each task has its own boundary, since threads cannot share a prepared one."""
    area = shapely.from_wkb(boundary)
    shapely.prepare(area)
    metrics = [metrics_of(rows, cols, terrain, area) for rows, cols in cells.swapaxes(0, 1)]
    rows, cols = (cells[..., 1:] - cells[..., :1]).reshape(2, -1)
    return metrics, Visits.total([Visits(rows, cols, np.ones(len(rows), np.int64))])


def tracked_terms(study: Study) -> Floats:
    """The mean of each habitat term at the tracked animals' fixes."""
    cells = np.hstack([[t.rows[t.observed], t.cols[t.observed]] for t in study.tracks])
    return terms_at(block_cache_of(study), study.model, *cells).mean(axis=1)


@dataclass
class Forecaster:
    """`replicates` animals take `steps` from each start. Go through `maps`, and then `conclude`.

    `sources` describes the layers, as in a Study. `boundary` is in the system of the starts' grid.
    """

    run: Run
    fit: Fit
    starts: Starts
    sources: Mapping[str, Any]
    steps: int
    replicates: int
    seed: int
    boundary: shapely.Geometry | None
    metrics: dict[int, list[Metrics]] = field(default_factory=dict)
    _columns: dict[int, Row] = field(default_factory=dict)
    _unseen: set[tuple[str, float]] = field(default_factory=set)

    def __post_init__(self) -> None:
        study = self.run.study
        self._terrain = lru_cache(maxsize=1)(
            partial(Terrain, study, self.starts.grid, self.sources)
        )

    def maps(self, evaluator: Evaluator, folder: Path, progress: Progress) -> Iterator[SiteMap]:
        """Every start gets the same draws of the parameters, and the same random numbers."""
        progress.update("drawing parameters", 0, 1)
        fit, tracked = self.fit, self.starts.tracked
        # A tracked animal's stored maps were built with these, so they are not drawn anew for it.
        held = [name for name in fit.values if tracked and name.startswith(("baseline", *MEMORIES))]
        drawn = evaluator.solve(plausible_draws(fit, self.seed, self.replicates, held))
        starts = [
            Start(np.array(cell)[:, None], self.steps, memory_of=tracked[at] if tracked else None)
            for at, cell in enumerate(self.starts.cells)
        ]
        summarise = partial(_summarise, shapely.to_wkb(self.boundary))
        layers = self.starts.grid, self.sources
        plan = Plan(*layers, starts, fit.parameters, self.replicates, self.seed, summarise, drawn)
        for start, found in simulate_plan(
            self.run, plan, evaluator.pool, folder, "forecast", progress
        ):
            metrics = (one for some, _ in found.summaries for one in some)
            ends = zip(metrics, found.reached_end, strict=True)
            self.metrics[start] = [one._replace(reached_end=reached) for one, reached in ends]
            self._unseen |= found.unseen
            visits = Visits.total([visits for _, visits in found.summaries])
            yield self._map(
                start, visits, partial(self._scores, plan.extent(self.run.study, start))
            )

    def _scores(self, extent: Extent, blocks: list[Block]) -> Blocks:
        terrain = self._terrain(extent)
        batches = (blocks[first : first + 256] for first in range(0, len(blocks), 256))
        found = (
            scores_in(terrain.block_cache, terrain.spec, self.fit.parameters, b) for b in batches
        )
        return {block: it.astype(np.float32) for some in found for block, it in some.items()}

    def _map(self, start: int, visits: Visits, scores: Callable[[list[Block]], Blocks]) -> SiteMap:
        grid, cell = self.starts.grid, self.starts.cells[start]
        utilisation = utilisation_of(visits, cell, self.replicates, scores)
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

    def _habitat(self) -> list[Row]:
        study = self.run.study
        drawn = islice(draws(self.fit, self.seed), RESAMPLES)
        estimates, *others = (
            np.array([parameters.habitat.get(term.name, 0.0) for term in study.terms])
            for parameters in (self.fit.parameters, *drawn)
        )
        used = np.array([[one.terms for one in some] for _, some in sorted(self.metrics.items())])
        return ranking(used - tracked_terms(study), estimates, np.array(others), self.seed)

    def conclude(self, about: dict[str, Any], files: Sequence[str]) -> Forecast:
        """`files` names each start's map."""
        study, habitat = self.run.study, self._habitat()
        rows = [
            {
                "site": name,
                **habitat[at],
                **site_summary(self.metrics[at]),
                **self._columns[at],
                "map": files[at],
            }
            for at, name in enumerate(self.starts.names)
        ]
        longest = max(len(track.rows) for track in study.tracks) * study.interval / DAY
        return Forecast(rows, warnings_of(rows, by_layer(self._unseen), about, longest), about)
