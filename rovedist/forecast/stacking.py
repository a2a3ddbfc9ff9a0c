"""A tracked animal's map: a mixture of its simulated future and of its own past.

Each source of fixes is smoothed at each of several widths. The weights of these components are
those that best predicted the later fixes in hindcasts, which is the stacking of predictive
distributions (Yao et al. 2018).
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rovedist.forecast.utilisation import Kernels, Visits, kernels_of
from rovedist.model.grid import DAY, Floats, Ints, Track
from rovedist.study.study import Study

SOURCES = ("simulated", "last_days", "last_month", "whole_track")
FADING = (2.0, 30.0, math.inf)
"""For each source of past fixes, the days in which a fix's weight falls to 1 / e."""
WIDTHS = np.array([0.5, 2.0, 8.0, 32.0])
"""Standard deviations, in the animal's median steps."""
NARROWEST, WIDEST = 0.4, 256.0
"""In cells: about the blur of a fix within its cell, and the most that is worth the time."""
PRIOR = np.outer(np.ones(len(SOURCES)), [8, 4, 2, 1]) / 15 / len(SOURCES)
"""(source, width) weights without any hindcast: the sources alike, and less for wider kernels."""
PRIOR_CUTS = 2.0
"""The number of hindcasts that the prior counts as."""
FLOOR, FLOOR_WIDTH = 0.01, 200.0
"""A map is scored with this share of a Gaussian of so many median steps, so that no fix has a
density of 0."""


def _gaussian(distance: Floats, width: Floats | float) -> Floats:
    return np.exp(-((distance / width) ** 2) / 2) / (2 * np.pi * width**2)


class Past(NamedTuple):
    """An animal's fixes up to some time: their `cells`, `places` as x + iy, and `ages` in days.

    `step` is its median step and `cell` the side of a cell, both in metres.
    """

    cells: Ints
    places: NDArray[np.complex128]
    ages: Floats
    step: float
    cell: float

    @classmethod
    def of(cls, study: Study, track: Track, last: int) -> "Past":
        """Up to the fix at the scheduled time `last`."""
        at, places = np.flatnonzero(track.observed[: last + 1]), study.positions(track)
        step = float(np.median(np.abs(np.diff(places[at]))[np.diff(at) == np.diff(at).min()]))
        cells, ages = np.array([track.rows[at], track.cols[at]]), (last - at) * study.interval / DAY
        return cls(cells, places[at], ages, max(step, study.grid.cell / 2), study.grid.cell)

    def kernels(self, simulated: Visits, weights: Floats) -> list[Kernels]:
        """The mixture with these (source, width) weights."""
        rows, cols = self.cells - self.cells[:, -1:]
        sources = [simulated, *(Visits(rows, cols, np.exp(-self.ages / it)) for it in FADING)]
        widths = np.hypot(WIDTHS * self.step / self.cell, NARROWEST).clip(max=WIDEST)
        found = []
        for width, shares in zip(widths.tolist(), weights.T, strict=True):
            parts = [
                it._replace(counts=share * it.counts / it.counts.sum())
                for it, share in zip(sources, shares, strict=True)
            ]
            fixes = Visits(*map(np.concatenate, zip(*parts, strict=True)))
            counted = Visits(*(it[fixes.counts > 1e-12] for it in fixes))
            found += kernels_of(counted, (self.cells[0, -1], self.cells[1, -1]), width)
        return found

    def naive_density(self, places: NDArray[np.complex128]) -> Floats:
        """Per square metre, of the rival: the last month's source, with even weights."""
        weights, widths = np.exp(-self.ages / FADING[1]), WIDTHS[:, None] * self.step
        by_fix = (_gaussian(np.abs(it - self.places), widths).mean(axis=0) for it in places)
        return np.array([it @ weights for it in by_fix]) / weights.sum()

    def floor(self, places: NDArray[np.complex128]) -> Floats:
        """What is added to every map's density before it is scored."""
        return FLOOR * _gaussian(np.abs(places - self.places[-1]), FLOOR_WIDTH * self.step)


def log_score(density: Floats, floor: Floats) -> float:
    """The mean log density, per square metre, at some fixes. Higher is better."""
    return float(np.log(np.maximum((1 - FLOOR) * density + floor, 1e-300)).mean())


def stacked(hindcasts: Sequence[tuple[Floats, Floats]]) -> Floats:
    """The (source, width) weights with the best mean log score, drawn a little towards PRIOR.

    Each hindcast has the (source, width, fix) densities at its later fixes, and the floor there.
    The weights are found by expectation-maximisation.
    """
    if not hindcasts:
        return PRIOR
    densities = np.hstack([it.reshape(PRIOR.size, -1) for it, _ in hindcasts])
    floor = np.concatenate([it for _, it in hindcasts]).clip(1e-300)
    shares = np.concatenate([np.full(len(it), 1 / len(it)) for _, it in hindcasts])
    weights = prior = PRIOR.ravel()
    for _ in range(100):
        # Not matrix products, whose last digits depend on the number of threads.
        mixed = (1 - FLOOR) * np.einsum("c,cf->f", weights, densities) + floor
        weights = weights * np.einsum("cf,f->c", densities, shares / mixed) + PRIOR_CUTS * prior
        weights /= weights.sum()
    return weights.reshape(PRIOR.shape)
