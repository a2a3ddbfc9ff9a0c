"""The driver's part of a forecast: farm out the runs, map each site as it comes in, and sum up."""

from collections.abc import Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from rovedist.analysis import forecast_work as work
from rovedist.analysis.engine import Engine
from rovedist.analysis.fates import Fate
from rovedist.analysis.models import atlas_of
from rovedist.analysis.prospects import (
    RANGES,
    RESAMPLES,
    Forecast,
    Row,
    outlook,
    ranking,
    warnings_of,
)
from rovedist.analysis.terrain import bands_at, district_of, term_values
from rovedist.analysis.use import Blocks, Visits, expected_use, thresholds
from rovedist.model.grid import Block, Floats
from rovedist.progress import Progress
from rovedist.report import forecast_figure, forecast_tables
from rovedist.report.geotiff import write_geotiff
from rovedist.report.ranges import range_of, ranges_suffix, write_ranges
from rovedist.store.outputs import distinct_names
from rovedist.store.run import Run
from rovedist.study.study import Study

DAY = 86_400
TASK_STEPS, TASK_RUNS = 30_000, 25
"""The most of each in one task, unless a single run is longer."""


def tracked_terms(study: Study) -> Floats:
    """The mean of each habitat term at the tracked animals' fixes."""
    cells = np.hstack([[t.rows[t.observed], t.cols[t.observed]] for t in study.tracks])
    return term_values(study.terms, bands_at(atlas_of(study), *cells)).mean(axis=1)


class Forecaster:
    """Call `simulate` and then `conclude`, which between them write `files` to a folder."""

    def __init__(self, run: Run, plan: work.Plan, names: Sequence[str]) -> None:
        self._run, self._plan, self._names = run, plan, names
        self._stems = distinct_names(names)
        suffixes = ".tif", ranges_suffix(plan.grid)
        self.files = [stem + suffix for stem in self._stems for suffix in suffixes]
        self.files += [*forecast_figure.FILES, *forecast_tables.FILES]
        self._terrain = lru_cache(maxsize=1)(partial(plan.terrain, run))
        self._fates: dict[int, list[Fate]] = {}
        self._panels: dict[int, forecast_figure.Panel] = {}
        self._columns: dict[int, Row] = {}
        self._unseen: dict[str, set[float]] = {}

    def simulate(self, engine: Engine, progress: Progress, folder: Path) -> None:
        """Neighbouring sites go one after another, so that workers read their landscape once."""
        progress.update("checking the drawn parameters", 0, 1)
        plan = engine.solve(self._plan.screened(self._run))
        size = min(max(TASK_STEPS // plan.steps, 1), TASK_RUNS)
        batches = [range(plan.runs)[first : first + size] for first in range(0, plan.runs, size)]
        order = sorted(range(len(plan.starts)), key=lambda at: district_of(*plan.starts[at][:2]))
        waiting: dict[int, dict[int, work.Released]] = {}
        done, total = 0, plan.runs * len(order)
        with work.posted(self._run, plan) as where:
            jobs = [work.Release(where, start, numbers) for start in order for numbers in batches]
            progress.update("simulated animals", done, total)
            for index, released in engine.pool.map("forecast", work.release, jobs):
                start, done = jobs[index].start, done + len(released.fates)
                progress.update("simulated animals", done, total)
                for layer, codes in released.unseen.items():
                    self._unseen.setdefault(layer, set()).update(codes)
                waiting.setdefault(start, {})[index] = released
                if len(waiting[start]) == len(batches):
                    parts = [part for _, part in sorted(waiting.pop(start).items())]
                    self._fates[start] = [fate for part in parts for fate in part.fates]
                    self._map(start, Visits.total([part.visits for part in parts]), folder)

    def _map(self, start: int, visits: Visits, folder: Path) -> None:
        plan, stem = self._plan, self._stems[start]
        grid, (row, col, _) = plan.grid, plan.starts[start]

        def scores(blocks: list[Block]) -> Blocks:
            return self._terrain(district_of(row, col)).scores(blocks)

        use = expected_use(visits, (row, col), plan.runs, scores)
        write_geotiff(folder / f"{stem}.tif", grid, use, None)
        levels = dict(zip(RANGES, thresholds(use, np.divide(RANGES, 100).tolist()), strict=True))
        ranges = {percent: range_of(use, level, grid) for percent, level in levels.items()}
        write_ranges(folder / f"{stem}{ranges_suffix(grid)}", self._names[start], ranges, grid)

        columns: Row = {f"range_{percent}_km2": area.area / 1e6 for percent, area in ranges.items()}
        if plan.boundary is not None:
            inside = shapely.intersects_xy(plan.boundary, *grid.centres(row, col))
            columns["starts_inside"] = bool(inside)
        self._columns[start] = columns | {"runs": plan.runs, "map": f"{stem}.tif"}
        self._panels[start] = forecast_figure.Panel(
            folder / f"{stem}.tif", row, col, levels, ranges[RANGES[-1]].bounds, scores
        )

    def _habitat(self) -> list[Row]:
        study, plan = self._run.study, self._plan
        drawn = [parameters for parameters, _ in plan.draws(self._run, range(RESAMPLES))]
        estimates, *draws = (
            np.array([parameters.habitat.get(term.name, 0.0) for term in study.terms])
            for parameters in (self._run.finished_fit().parameters, *drawn)
        )
        used = np.array(
            [[fate.terms for fate in fates] for _, fates in sorted(self._fates.items())]
        )
        return ranking(used - tracked_terms(study), estimates, np.array(draws), plan.seed)

    def conclude(self, about: dict[str, Any], folder: Path) -> Forecast:
        study, plan, habitat = self._run.study, self._plan, self._habitat()
        fates = [self._fates[start] for start in range(len(self._names))]
        rows = [
            {"site": name, **habitat[start], **outlook(fates[start]), **self._columns[start]}
            for start, name in enumerate(self._names)
        ]
        longest = max(len(track.rows) for track in study.tracks) * study.interval / DAY
        warnings = warnings_of(rows, self._unseen, about, longest)
        found = Forecast(rows, warnings, about)
        panels = [self._panels[start] for start in range(len(rows))]
        forecast_figure.draw(found, panels, plan.grid, plan.boundary, folder)
        forecast_tables.write_tables(found, fates, folder)
        return found
