"""Releases at all the points of a lattice, and the use that they add up to.

A task has all the replicates of some neighbouring points, and returns only their rows and a share
of their fixes. So the driver's work and memory hardly depend on what is simulated.
"""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rovedist.fitting.evaluator import Evaluator
from rovedist.forecast.forecaster import Forecaster, Summary, replicates_of
from rovedist.forecast.spooled_blocks import SpooledBlocks
from rovedist.forecast.summary import Row, site_summary
from rovedist.forecast.utilisation import Utilisation, Visits, kernels_of
from rovedist.model.grid import Blocks, Ints
from rovedist.progress import Progress
from rovedist.results.hindcast import Calibration
from rovedist.simulation.pipeline import Simulated, simulate_groups

MAPPED_FIXES = 1_000_000
"""About the most fixes that the summed use is made from. Beyond it, every nth counts."""
POINT_STEPS = 5_000_000
"""The most steps of one point's replicates, which a worker holds together."""
TASKS, TASK_STEPS = 2048, 100_000
"""The points are cut into about so many tasks, or into fewer that have this many steps each."""
BANDWIDTH = 1.5
"""The smoothing's standard deviation, over the side of the square that a released animal has."""


class Points(NamedTuple):
    """A task's result: its points' `columns` and (point, replicate, term) means of the `terms`.

    `visits` are counted from the grid's corner.
    """

    columns: list[Row]
    terms: NDArray[np.float32]
    visits: Visits
    unseen: set[tuple[str, float]]


def _every(nth: int, cells: Ints) -> Visits:
    """Every nth fix. Each replicate has its own first one, so that no time is favoured."""
    replicate, time = np.arange(cells.shape[1])[:, None], np.arange(cells.shape[2])
    kept = (time > 0) & ((time + replicate * nth // len(replicate)) % nth == 0)
    rows, cols = cells[:, kept].astype(np.int32)
    return Visits(rows, cols, np.ones(len(rows), np.int32))


def _combine(
    calibration: Mapping[str, Calibration], cell: float, points: Sequence[Simulated[Summary]]
) -> Points:
    """On a worker."""
    metrics = [*map(replicates_of, points)]
    return Points(
        [site_summary(it, calibration, cell) for it in metrics],
        np.array([[one.terms for one in some] for some in metrics], np.float32),
        Visits.total([visits for it in points for _, visits in it.summaries]),
        set().union(*(it.unseen for it in points)),
    )


def summed_use(
    forecaster: Forecaster, spacing: float, evaluator: Evaluator, progress: Progress
) -> Blocks:
    """Simulate from each point, give the forecaster its results, and map the use of all."""
    points, cell = len(forecaster.starts.cells), forecaster.starts.grid.cell
    steps = forecaster.replicates * forecaster.steps
    nth = min(math.ceil(points * steps / MAPPED_FIXES), forecaster.steps)
    plan = forecaster.plan(evaluator, progress, partial(_every, nth))
    size = min(max(math.ceil(points / TASKS), TASK_STEPS // steps), POINT_STEPS // steps)
    combine, parts = partial(_combine, forecaster.hindcast.calibration, cell), []
    for group, found in simulate_groups(
        forecaster.run, plan, size, combine, evaluator.pool, "forecast", progress
    ):
        for start, columns, terms in zip(group, found.columns, found.terms, strict=True):
            forecaster.columns[start] = columns
            forecaster.terms.add(start, terms)
        forecaster.unseen |= found.unseen
        parts.append(found.visits)
    progress.update("summing the use", 0, 1)
    visits = Visits.total(parts)
    width = max(BANDWIDTH * spacing / cell / math.sqrt(forecaster.replicates), 1.0)
    use = Utilisation(kernels_of(visits, (0, 0), width), forecaster.scores(points // 2))
    return SpooledBlocks(use.with_habitat_of(visits, (0, 0)), forecaster.folder)
