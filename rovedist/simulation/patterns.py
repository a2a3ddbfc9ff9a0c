"""Step lengths, turns, revisits and displacement, measured alike in real and simulated tracks.

A simulated track is looked at only where the animal's collar gave a fix, since missed fixes change
how many revisits are seen. A resident's patterns start where its burn-in ends.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rovedist.model.grid import DAY, Floats, Ints, Track
from rovedist.results.patterns import SECTORS, Patterns, Tally, compared
from rovedist.simulation.range_area import convex_areas, monthly_areas

WINDOW = 5 * DAY
BAND_SAMPLES = 1000
"""Draws of one replicate per animal, for the band around the mean displacement."""
POINTS = 400
"""The most times at which displacement is reported."""


def squared_steps(cells: Ints, seen: NDArray[np.bool_]) -> Ints:
    """Squared lengths, in cells, of steps with both ends seen. `cells` is (2, replicate, time)."""
    return (np.diff(cells)[..., seen[:-1] & seen[1:]] ** 2).sum(axis=0).ravel()


def turning_angles(cells: Ints, seen: NDArray[np.bool_]) -> Floats:
    """Turning angles in (-pi, pi], left turns positive; none beside a missed fix or a zero step."""
    steps, whole = np.diff(cells), seen[:-2] & seen[1:-1] & seen[2:]
    (south, east), (then_south, then_east) = steps[..., :-1][..., whole], steps[..., 1:][..., whole]
    across, along = south * then_east - east * then_south, south * then_south + east * then_east
    return np.arctan2(across, along)[(across != 0) | (along != 0)]


def revisits(cells: Ints, seen: NDArray[np.bool_]) -> tuple[Ints, Ints]:
    """The revisits to each cell that a track used, and the intervals since the last visit.

    A revisit is a fix in a cell that was last used more than one interval earlier.
    """
    rows, cols = (each[:, seen] - each[:, seen].min() for each in cells)
    places = rows * (cols.max() + 1) + cols
    order = np.argsort(places, kind="stable")
    first = np.diff(np.take_along_axis(places, order, 1), prepend=-1) != 0
    since = np.diff(np.flatnonzero(seen)[order], prepend=0)
    again = ~first & (since > 1)
    return np.bincount(np.cumsum(first) - 1, again.ravel()).astype(np.int64), since[again]


def squared_displacement(cells: Ints, seen: NDArray[np.bool_]) -> Floats:
    """(replicate, time) squared distances from the first fix, in cells; NaN where none is seen."""
    return np.where(seen, ((cells - cells[..., :1]).astype(float) ** 2).sum(axis=0), np.nan)


class RunningMean:
    """The mean over the animals that have a fix at each time, then over a centred window.

    The window is five days, or a fifth of the longest track if that is less.
    """

    def __init__(self, tracks: Sequence[Track], interval: float):
        self._animals = np.bincount(np.concatenate([np.flatnonzero(compared(t)) for t in tracks]))
        length, known = len(self._animals), np.flatnonzero(self._animals)
        self.half = round(min(WINDOW / interval, length / 5) / 2)
        self.times = known[np.unique(np.linspace(0, len(known) - 1, POINTS).round().astype(int))]
        self._known = self._window_sums(self._animals[None] > 0)

    def share(self, values: Floats) -> Floats:
        """One animal's contribution to the mean, for each (replicate, time) row; NaN adds 0."""
        animals = self._animals[: values.shape[1]].clip(1)
        return self._window_sums(np.nan_to_num(values[:, : len(animals)]) / animals) / self._known

    def _window_sums(self, values: NDArray[Any]) -> Floats:
        sums = np.pad(np.cumsum(values, axis=1, dtype=float), [(0, 0), (1, 0)])
        ends = np.clip([self.times - self.half, self.times + self.half + 1], 0, values.shape[1])
        return sums[:, ends[1]] - sums[:, ends[0]]


def patterns_of(
    tracks: Sequence[Track], replicates: Iterable[Ints], cell: float, interval: float, seed: int = 0
) -> Patterns:
    """Measure the patterns of tracks, at the times when their animals had a fix.

    `replicates` has each animal's (row or column, replicate, time) cells from `start_of` on.
    """
    running, rng = RunningMean(tracks, interval), np.random.default_rng(seed)
    mean, draws = np.zeros(len(running.times)), np.zeros((BAND_SAMPLES, len(running.times)))
    counters: list[Counter[int]] = [Counter() for _ in range(4)]
    monthly, whole = list[Floats](), []
    for track, cells in zip(tracks, replicates, strict=True):
        seen = compared(track)
        monthly += monthly_areas(cells, seen, interval)
        whole.append(convex_areas(*cells[..., seen]))
        sectors = np.round(turning_angles(cells, seen) * SECTORS / (2 * np.pi)).astype(int)
        sectors[sectors == -SECTORS // 2] = SECTORS // 2
        found = squared_steps(cells, seen), sectors, *revisits(cells, seen)
        for counter, values in zip(counters, found, strict=True):
            distinct, counts = np.unique(values, return_counts=True)
            counter.update(dict(zip(distinct.tolist(), counts.tolist(), strict=True)))
        shares = running.share(squared_displacement(cells, seen)) * (cell / 1000) ** 2
        mean += shares.mean(axis=0)
        draws += shares[rng.integers(len(shares), size=BAND_SAMPLES)]

    def tally(counter: Counter[int], unit: float, power: float = 1) -> Tally:
        values = sorted(counter)
        return Tally([value**power * unit for value in values], [counter[v] for v in values])

    return Patterns(
        tally(counters[0], cell, 0.5),
        tally(counters[1], 360 / SECTORS),
        tally(counters[2], 1),
        tally(counters[3], interval / DAY),
        2 * running.half * interval / DAY,
        (running.times * interval / DAY).tolist(),
        mean.tolist(),
        lower=np.quantile(draws, 0.05, axis=0).tolist(),
        upper=np.quantile(draws, 0.95, axis=0).tolist(),
        monthly_range=float(np.median(monthly)) * (cell / 1000) ** 2 if monthly else None,
        whole_range=float(np.median(whole)) * (cell / 1000) ** 2,
        months=len(monthly),
    )
