"""Fixes that the animal cannot have reached: out and straight back, or at an end of its track.

A jump is judged by the animal's own long steps, and by its speed. A long step that leads on, or
an excursion that the animal could have walked, is no spike.
"""

import numpy as np

from rovedist.model.grid import Floats, Ints
from rovedist.study.tracks.stationary import WORST_ERROR, Places, scatter

LONGEST_SPIKE = 3
"""Wrong fixes in a row that are still taken for an error, and not for a real move."""

SHORTEST_JUMP = 500.0

ONE_FIX = ((3, 50.0, 0), (10, 1.5, 0), (20, 0.4, 0), (50, 0.0, 0))
SEVERAL_FIXES = ((3, 50.0, 0), (10, 3.0, 0), (100, 0.0, 10_000))
"""A jump is impossible if it exceeds all three of a row: times the animal's long steps, metres a
second, and metres. A track's end, from which nothing returns, is judged like several fixes."""


def spikes(times: Floats, places: Places) -> Ints:
    """The indices of the wrong fixes, from strictly increasing times."""
    if len(times) < 4:
        return np.empty(0, dtype=np.int64)
    track = _Track(times, places)
    wrong = np.zeros(len(times), dtype=bool)
    for out, back in track.excursions:
        limits = ONE_FIX if back == out + 1 else SEVERAL_FIXES
        if track.impossible(out, limits) and track.impossible(back, limits):
            wrong[out + 1 : back + 1] = True
    if wrong.any():
        kept = np.flatnonzero(~wrong)
        return np.union1d(np.flatnonzero(wrong), kept[_wrong_ends(times[kept], places[kept])])
    return track.wrong_ends()


def _wrong_ends(times: Floats, places: Places) -> Ints:
    return _Track(times, places).wrong_ends() if len(times) >= 4 else np.empty(0, dtype=np.int64)


class _Track:
    """Step i leads from fix i to the next. `paces` are metres in the usual time between fixes."""

    def __init__(self, times: Floats, places: Places) -> None:
        self.places, self.seconds = places, np.diff(times)
        self.metres = np.abs(np.diff(places))
        self.paces = self.metres / np.maximum(1, self.seconds / np.median(self.seconds))
        usual = np.quantile(self.paces, 0.6, method="lower")
        self.jumps = np.flatnonzero((self.paces > 5 * usual) & (self.metres > SHORTEST_JUMP))
        self.excursions = self._excursions()
        # What an animal does often is its way of life, as with a bird that flies from its nest.
        ordinary = np.ones(len(self.paces), dtype=bool)
        if len(self.excursions) <= max(3, 0.1 * len(times)):
            ordinary[np.array(self.excursions, dtype=np.int64).ravel()] = False
        paces = self.paces[ordinary] if ordinary.sum() > 1 else self.paces
        self.long_step = max(float(np.quantile(paces, 0.99, method="lower")), 10.0)

    def _excursions(self) -> list[tuple[int, int]]:
        """The step out and the step back, around a few fixes or around copies of one."""
        found: list[tuple[int, int]] = []
        moves = np.append(0, np.cumsum(self.metres > 0))
        for out in self.jumps.tolist():
            if found and out <= found[-1][1]:
                continue
            last = int(np.searchsorted(moves, moves[out + 1] + LONGEST_SPIKE))
            distances = np.abs(self.places[out + 2 : last + 1] - self.places[out])
            if (returned := distances < self.metres[out] / 3).any():
                found.append((out, out + 1 + int(returned.argmax())))
        return found

    def impossible(self, step: int, limits: tuple[tuple[float, float, float], ...]) -> bool:
        metres, speed = self.metres[step], self.metres[step] / self.seconds[step]
        return any(
            self.paces[step] > times * self.long_step and speed > fastest and metres > farthest
            for times, fastest, farthest in limits
        )

    def wrong_ends(self) -> Ints:
        """A few fixes beyond an impossible jump, or a collar that lay where it was carried from
        or to. The larger part of the track is the animal's."""
        n, wrong = len(self.places), np.zeros(len(self.places), dtype=bool)
        for step in self.jumps.tolist():
            if self.impossible(step, SEVERAL_FIXES):
                end = slice(0, step + 1) if 2 * (step + 1) < n else slice(step + 1, n)
                wrong[end] |= len(wrong[end]) <= LONGEST_SPIKE or self._lay(self.places[end])
        return np.flatnonzero(wrong)

    def _lay(self, places: Places) -> bool:
        centre, error = scatter(places)
        small = error <= min(WORST_ERROR, float(np.median(self.metres)) / 4)
        return small and bool(np.mean(np.abs(places - centre) <= max(4 * error, 20)) >= 0.85)
