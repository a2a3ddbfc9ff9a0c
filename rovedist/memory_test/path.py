"""A track reduced to its moves, in units of the animal's own median step."""

from dataclasses import dataclass

import numpy as np

from rovedist.memory_test.plane import Indices, Points

MIN_MOVES = 12


@dataclass(frozen=True)
class Path:
    """The fixes that differ from the one before. Lengths are in `scale`s, from `origin`.

    `times` counts intervals from the start of the track, and `gaps` those since the last fix,
    whether or not that one moved. `on_grid` says that the places are centres of square cells.
    """

    places: Points
    times: Indices
    gaps: Indices
    origin: complex
    scale: float
    cell: float
    on_grid: bool

    @property
    def resolution(self) -> float:
        """The shortest distance over which places are told apart."""
        return max(self.cell / 2, 0.1)


def path_of(track: Points, cell: float, rng: np.random.Generator) -> Path | None:
    """Reduce a track to its moves. None if the animal moved too seldom to be tested.

    Coordinates rounded to more than a cell repeat exactly, which is no sign of memory. Their own
    spacing then stands for the cell, and unless it is square they are jittered.
    """
    times = np.flatnonzero(np.isfinite(track))
    moved = np.flatnonzero(abs(np.diff(track[times], prepend=np.inf)) > cell / 1000)
    if len(moved) < MIN_MOVES:
        return None
    origin = complex(track[times[0]])
    places = track[times[moved]] - origin
    lengths = abs(np.diff(places))
    rounded = len(np.unique(places[:10_000])) < 0.98 * len(places[:10_000])
    if rounded:
        cell = max(cell, float(lengths.min()))
    on_grid = bool(abs(places / cell - np.round(places / cell)).max() < 0.02)
    if rounded and not on_grid:
        places = places + rng.normal(0, lengths.min() / 2, 2 * len(places)).view(complex)
    scale = max(float(np.median(lengths)), cell / 1000)
    gaps = np.diff(times, prepend=times[0])[moved]
    return Path(places / scale, times[moved], gaps, origin, scale, cell / scale, on_grid)


def running_median(places: Points) -> Points:
    """The median of each place and the two before it, which one wild fix cannot move."""
    padded = np.concatenate([places[:1], places[:1], places]).view(float).reshape(-1, 2)
    a, b, c = padded[:-2], padded[1:-1], padded[2:]
    return np.clip(c, np.minimum(a, b), np.maximum(a, b)).view(complex).ravel()
