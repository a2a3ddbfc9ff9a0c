"""The patterns in observed or simulated tracks, and the fixes that they are taken over."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rovedist.model.grid import Ints, Track

SECTORS = 8
"""Bins of turning angles, centred on the multiples of 45 degrees that short steps turn by."""


def start_of(track: Track) -> int:
    """The scheduled time at which simulations and patterns of a track start.

    It is the first fix after the burn-in, or the last fix if there is none after it.
    """
    fixes = np.flatnonzero(track.observed)
    return int(fixes[min(int(np.searchsorted(fixes, track.burn_in)), len(fixes) - 1)])


def compared(track: Track) -> NDArray[np.bool_]:
    """Whether each scheduled time from `start_of` on has a fix."""
    return track.observed[start_of(track) :]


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
    """The patterns of a set of tracks, pooled over animals and replicates.

    Steps are in metres, angles in degrees and times in days. `displacement` is the running mean, in
    square kilometres, of the mean over animals at the times `days`. `lower` and `upper` are its 5%
    and 95% bounds over draws of one replicate per animal. The ranges are median areas in square
    kilometres, of so many `months` and of whole tracks.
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
    monthly_range: float | None = None
    whole_range: float | None = None
    months: int = 0

    def summary(self) -> dict[str, float]:
        """The numbers that patterns.json gives."""
        cells = self.revisits_per_cell
        ranges = {"monthly_range_km2": self.monthly_range, "whole_range_km2": self.whole_range}
        return {
            "median_step": self.steps.quantile(0.5),
            "mean_step": self.steps.mean(),
            "revisited_share": float(np.average(np.array(cells.values) > 0, weights=cells.counts)),
        } | {name: area for name, area in ranges.items() if area is not None}

    def to_json(self) -> dict[str, Any]:
        return {name: vars(it) if isinstance(it, Tally) else it for name, it in vars(self).items()}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Patterns":
        read: dict[str, Any] = {n: Tally(**it) for n, it in fields.items() if isinstance(it, dict)}
        return cls(**fields | read)


def observed_cells(track: Track) -> Ints:
    """A track's cells from `start_of` on, as (row or column, 1, time) like one replicate."""
    return np.array([[track.rows], [track.cols]])[..., start_of(track) :]
