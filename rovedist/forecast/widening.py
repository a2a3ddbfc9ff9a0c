"""Widening a forecast whose hindcast is poor, by as much as that calls for.

In the record each animal is widened by what the others call for, so it has no part in its own
score.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from rovedist.inference.between_animals import FEWEST
from rovedist.model.grid import Floats
from rovedist.results.hindcast import (
    HOLDS,
    HOLDS_50,
    HOLDS_95,
    LEVEL,
    MEASURES,
    Horizon,
    LaterFixes,
    least_of,
)

MAX_FACTOR = 5.0
"""The most that an interval is widened, on the log scale."""
BLURS = (0.0, 0.25, 0.5, 1.0, 2.0)
"""Added smoothing of a map, over the root mean squared distance of its fixes from their centre."""
ENOUGH_50, ENOUGH_95 = 0.45, 0.92
"""The mean shares of the later fixes that smoothed 50% and 95% ranges must hold."""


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
    return min((observed - median) / side, MAX_FACTOR) if side else MAX_FACTOR * (not row.held)


def _quantile_without(ascending: Sequence[float], left_out: Sequence[int]) -> float:
    """The LEVEL quantile, at Weibull's positions, without the values at these ascending places."""

    def value(rank: int) -> float:
        for place in left_out:
            rank += place <= rank
        return ascending[rank]

    count = len(ascending) - len(left_out)
    position = min(LEVEL * (count + 1), count) - 1
    below, above = value(math.floor(position)), value(math.ceil(position))
    return below + (position % 1) * (above - below)


def _factors(rows: Sequence[Horizon], least: float) -> dict[str | None, float]:
    """The factor that one measure's rows call for: without each animal, and under None with all."""
    rows = sorted(rows, key=lambda row: _needed(row, least))
    needed, held = [_needed(row, least) for row in rows], sum(row.held for row in rows)
    places: dict[str | None, list[int]] = {None: []}
    for place, row in enumerate(rows):
        places.setdefault(row.animal, []).append(place)
    factors = {}
    for animal, own in places.items():
        share = (held - sum(rows[place].held for place in own)) / (len(rows) - len(own))
        factors[animal] = 1.0 if share >= HOLDS else max(_quantile_without(needed, own), 1.0)
    return factors


def widened_releases(
    rows: Sequence[Horizon], cell: float
) -> tuple[list[Horizon], dict[str, float]]:
    """The record, and by measure the factor for forecasts, where that is more than 1."""
    if len({it.animal for it in rows}) < FEWEST:
        return [*rows], {}
    factors = {
        measure: _factors([it for it in rows if it.measure == measure], least_of(measure, cell))
        for measure in MEASURES
    }

    def widened(row: Horizon) -> Horizon:
        assert row.median is not None
        how = row.median, factors[row.measure][row.animal], least_of(row.measure, cell)
        return replace(row, lower=stretched(row.lower, *how), upper=stretched(row.upper, *how))

    return [*map(widened, rows)], {name: it[None] for name, it in factors.items() if it[None] > 1}


def widened_ranges(
    inside: Callable[[int, float], LaterFixes], count: int
) -> tuple[list[LaterFixes], float]:
    """The record, and the blur for forecasts. `inside` gives an animal's record under a blur."""

    @cache
    def under(blur: float) -> tuple[list[LaterFixes], Floats, Floats]:
        records = [inside(animal, blur) for animal in range(count)]
        shares = np.array([(it.inside_50, it.inside_95) for it in records])
        return records, shares, shares.sum(axis=0)

    def least_blur(left_out: list[int]) -> float:
        for blur in BLURS:
            _, shares, total = under(blur)
            means = (total - shares[left_out].sum(axis=0)) / (count - len(left_out))
            if (means >= ((ENOUGH_50, ENOUGH_95) if blur else (HOLDS_50, HOLDS_95))).all():
                break
        return blur

    if count < FEWEST:
        return [inside(animal, 0.0) for animal in range(count)], 0.0
    return [under(least_blur([animal]))[0][animal] for animal in range(count)], least_blur([])
