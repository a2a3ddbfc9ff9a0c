"""The patterns that emerge from movement, by one code for observed and simulated tracks.

A simulated track is looked at only where the animal's collar gave a fix, since missed fixes change
how many revisits are seen. A resident's patterns start where its burn-in ends.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rovedist.model.grid import Floats, Ints, Track

DAY = 86400.0
WINDOW = 5 * DAY
RESAMPLES = 1000
POINTS = 400
"""The most times at which displacement is reported."""
SECTORS = 8
"""Of turning angles. Short steps on a lattice turn by multiples of 45 degrees: their centres."""


def start_of(track: Track) -> int:
    """The first fix after the burn-in, or the last fix if there is none after it."""
    fixes = np.flatnonzero(track.observed)
    return int(fixes[min(int(np.searchsorted(fixes, track.burn_in)), len(fixes) - 1)])


def compared(track: Track) -> NDArray[np.bool_]:
    """Whether each scheduled time from `start_of` on has a fix."""
    return track.observed[start_of(track) :]


def squared_steps(cells: Ints, seen: NDArray[np.bool_]) -> Ints:
    """Squared lengths, in cells, of steps with both ends seen. `cells` is (2, run, time)."""
    return (np.diff(cells)[..., seen[:-1] & seen[1:]] ** 2).sum(axis=0).ravel()


def turning_angles(cells: Ints, seen: NDArray[np.bool_]) -> Floats:
    """Radians in (-pi, pi], left turns positive; none beside a missed fix or a zero step."""
    steps, whole = np.diff(cells), seen[:-2] & seen[1:-1] & seen[2:]
    (south, east), (then_south, then_east) = steps[..., :-1][..., whole], steps[..., 1:][..., whole]
    across, along = south * then_east - east * then_south, south * then_south + east * then_east
    return np.arctan2(across, along)[(across != 0) | (along != 0)]


def revisits(cells: Ints, seen: NDArray[np.bool_]) -> tuple[Ints, Ints]:
    """The revisits to each cell that a run used, and the intervals since the last visit at each.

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
    """(run, time) squared distances from the first fix, in cells; NaN where none is seen."""
    return np.where(seen, ((cells - cells[..., :1]).astype(float) ** 2).sum(axis=0), np.nan)


@dataclass(frozen=True)
class Tally:
    """How often each value occurs; `values` ascend."""

    values: list[float]
    counts: list[int]

    def mean(self) -> float:
        return float(np.average(self.values, weights=self.counts))

    def quantile(self, level: float) -> float:
        ends = np.cumsum(self.counts)
        place = level * (ends[-1] - 1)
        around = np.searchsorted(ends, [np.floor(place), np.ceil(place)], side="right")
        return float(np.interp(place % 1, [0, 1], np.array(self.values)[around]))


@dataclass(frozen=True)
class Patterns:
    """Pooled over animals and runs. Steps are in metres, angles in degrees and times in days.

    `displacement` is the running mean, in square kilometres, of the mean over animals at the times
    `days`. `lower` and `upper` are its 5% and 95% bounds over draws of one run per animal.
    """

    steps: Tally
    turning_angles: Tally
    revisits_per_cell: Tally
    days_since_visit: Tally
    window_days: float
    days: list[float]
    displacement: list[float]
    lower: list[float]
    upper: list[float]

    def summary(self) -> dict[str, float]:
        cells = self.revisits_per_cell
        return {
            "median_step": self.steps.quantile(0.5),
            "mean_step": self.steps.mean(),
            "revisited_share": float(np.average(np.array(cells.values) > 0, weights=cells.counts)),
        }

    def to_json(self) -> dict[str, Any]:
        return {name: vars(it) if isinstance(it, Tally) else it for name, it in vars(self).items()}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Patterns":
        read: dict[str, Any] = {n: Tally(**it) for n, it in fields.items() if isinstance(it, dict)}
        return cls(**fields | read)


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
        """What each of an animal's runs, (run, time) with NaN where unseen, adds to the mean."""
        animals = self._animals[: values.shape[1]].clip(1)
        return self._window_sums(np.nan_to_num(values[:, : len(animals)]) / animals) / self._known

    def _window_sums(self, values: NDArray[Any]) -> Floats:
        sums = np.pad(np.cumsum(values, axis=1, dtype=float), [(0, 0), (1, 0)])
        ends = np.clip([self.times - self.half, self.times + self.half + 1], 0, values.shape[1])
        return sums[:, ends[1]] - sums[:, ends[0]]


def patterns_of(
    tracks: Sequence[Track], runs: Iterable[Ints], cell: float, interval: float, seed: int = 0
) -> Patterns:
    """`runs` gives each animal's (row or column, run, time) cells from its `start_of` on."""
    running, rng = RunningMean(tracks, interval), np.random.default_rng(seed)
    mean, draws = np.zeros(len(running.times)), np.zeros((RESAMPLES, len(running.times)))
    counters: list[Counter[int]] = [Counter() for _ in range(4)]
    for track, cells in zip(tracks, runs, strict=True):
        seen = compared(track)
        sectors = np.round(turning_angles(cells, seen) * SECTORS / (2 * np.pi)).astype(int)
        sectors[sectors == -SECTORS // 2] = SECTORS // 2
        found = squared_steps(cells, seen), sectors, *revisits(cells, seen)
        for counter, values in zip(counters, found, strict=True):
            distinct, counts = np.unique(values, return_counts=True)
            counter.update(dict(zip(distinct.tolist(), counts.tolist(), strict=True)))
        shares = running.share(squared_displacement(cells, seen)) * (cell / 1000) ** 2
        mean += shares.mean(axis=0)
        draws += shares[rng.integers(len(shares), size=RESAMPLES)]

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
        *np.quantile(draws, [0.05, 0.95], axis=0).tolist(),
    )


def observed_cells(track: Track) -> Ints:
    """A track as the one run of its animal."""
    return np.array([[track.rows], [track.cols]])[..., start_of(track) :]
