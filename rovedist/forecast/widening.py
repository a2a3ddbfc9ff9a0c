"""Widening a forecast whose hindcast is poor, by as much as that calls for.

In the record each animal is widened by what the others call for, so it has no part in its own
score.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rovedist.inference.between_animals import FEWEST
from rovedist.results.hindcast import (
    HOLDS,
    HOLDS_50,
    HOLDS_95,
    LEVEL,
    MEASURES,
    Horizon,
    LaterFixes,
    Measure,
    least_of,
)

MOST_FACTOR = 5.0
BLURS = (0.0, 0.25, 0.5, 1.0, 2.0)
"""Added smoothing of a map, over the root mean squared distance of its fixes from their centre."""
ENOUGH_50, ENOUGH_95 = 0.45, 0.92


def stretched(limit: float, median: float, factor: float, least: float) -> float:
    """A limit, `factor` times as far from the median on the log scale."""
    if factor == 1 or limit < least:
        return limit
    return max(median, least) * (limit / max(median, least)) ** factor


def _needed(row: Horizon, least: float) -> float:
    """The factor at which the interval would just have held."""
    assert row.median is not None
    observed, median, lower, upper = (
        math.log(max(it, least)) for it in (row.observed, row.median, row.lower, row.upper)
    )
    side = (upper if observed > median else lower) - median
    return min((observed - median) / side, MOST_FACTOR) if side else MOST_FACTOR * (not row.held)


def widened_releases(
    rows: Sequence[Horizon], cell: float
) -> tuple[list[Horizon], dict[str, float]]:
    """The record, and by measure the factor for forecasts, where that is more than 1."""

    @cache
    def columns(measure: Measure) -> tuple[NDArray[Any], ...]:
        own, least = [it for it in rows if it.measure == measure], least_of(measure, cell)
        each = ((it.animal, it.held, _needed(it, least)) for it in own)
        return tuple(map(np.array, zip(*each, strict=True)))

    @cache
    def factor(measure: Measure, without: str | None) -> float:
        animals, held, needed = columns(measure)
        kept = slice(None) if without is None else animals != without
        if held[kept].mean() >= HOLDS:
            return 1.0
        return max(float(np.quantile(needed[kept], LEVEL, method="weibull")), 1.0)

    def widened(row: Horizon) -> Horizon:
        assert row.median is not None
        how = row.median, factor(row.measure, row.animal), least_of(row.measure, cell)
        return replace(row, lower=stretched(row.lower, *how), upper=stretched(row.upper, *how))

    if len({it.animal for it in rows}) < FEWEST:
        return [*rows], {}
    factors: dict[str, float] = {it: factor(it, None) for it in MEASURES if factor(it, None) > 1}
    return [*map(widened, rows)], factors


def widened_ranges(
    inside: Callable[[int, float], LaterFixes], count: int
) -> tuple[list[LaterFixes], float]:
    """The record, and the blur for forecasts. `inside` gives an animal's record under a blur."""
    record = cache(inside)

    def blur(without: int | None) -> float:
        for tried in BLURS:
            others = [record(it, tried) for it in range(count) if it != without]
            shares = np.mean([(it.inside_50, it.inside_95) for it in others], axis=0)
            if (shares >= ((ENOUGH_50, ENOUGH_95) if tried else (HOLDS_50, HOLDS_95))).all():
                break
        return tried

    if count < FEWEST:
        return [record(it, 0.0) for it in range(count)], 0.0
    return [record(it, blur(it)) for it in range(count)], blur(None)
