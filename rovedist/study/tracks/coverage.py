"""The stretches of a track that give no steps, and the interval that leaves the fewest."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rovedist.model.grid import DAY, Floats
from rovedist.study.tracks.schedule import TOLERANCE

FEWEST_FIXES = 10

MINOR = 0.1
"""The share of the tracks that is too small to lengthen the interval for all the rest."""


@dataclass(frozen=True)
class Stretch:
    """Times of its first and last fix, and the usual seconds between its fixes."""

    first: float
    last: float
    fixes: int
    gap: float


def without_steps(times: Floats, in_step: NDArray[np.bool_], interval: float) -> list[Stretch]:
    """Runs of fixes that are in no step, over at least ten intervals and a day."""
    edges = np.flatnonzero(np.diff(~in_step, prepend=False, append=False))
    starts, ends = edges[::2], edges[1::2]
    long = times[ends - 1] - times[starts] >= max(10 * interval, DAY)
    long &= ends - starts >= FEWEST_FIXES
    return [
        Stretch(times[start], times[end - 1], end - start, usual_gap(np.diff(times[start:end])))
        for start, end in zip(starts[long].tolist(), ends[long].tolist(), strict=True)
    ]


def usual_gap(gaps: Floats) -> float:
    """The round gap between fixes that fills the most time, among those that are common."""
    unit = np.select([gaps < 45, gaps < 1050, gaps < 6300, gaps < 72000], [1, 60, 300, 1800], 3600)
    values, counts = np.unique(np.maximum(np.round(gaps / unit), 1) * unit, return_counts=True)
    common = counts >= max(min(2, counts.max()), 0.25 * counts.max())
    return float(values[np.argmax(values * counts * common)])


def rhythms_of(tracks: Sequence[Floats]) -> dict[float, float]:
    """The animals, by their usual seconds between fixes. One whose collar changed its schedule
    is shared out by the time that it ran on each."""
    telling = [times for times in tracks if len(times) > FEWEST_FIXES] or tracks
    shares: dict[float, float] = defaultdict(float)
    for times in (each for each in telling if len(each) > 1):
        usual = usual_gap(np.diff(times))
        others: Counter[float] = Counter()
        for stretch in _lost(times, usual):
            others[stretch.gap] += round(stretch.last - stretch.first)
        tracked = np.minimum(np.diff(times), 10 * max([usual, *others])).sum()
        shares[usual] += 1
        for gap, seconds in others.items():
            if (share := min(float(seconds / tracked), 0.9)) >= MINOR:
                shares[gap] += share
                shares[usual] -= share
    return {gap: round(share, 2) for gap, share in sorted(shares.items()) if share >= 0.01}


def _lost(times: Floats, interval: float) -> list[Stretch]:
    """By whether a fix has another one interval later, which needs no schedule."""
    later = np.searchsorted(times, times + interval * (1 - TOLERANCE)).clip(max=len(times) - 1)
    in_step = np.abs(times[later] - times - interval) <= TOLERANCE * interval
    return without_steps(times, in_step, interval)


def common_interval(rhythms: Mapping[float, float]) -> float:
    """The interval that the most of the tracks can supply; a longer one must bring more of them.

    It is up to four times the commonest rhythm, or eight times for a fifth of the tracks.
    """
    total, commonest = sum(rhythms.values()), max(rhythms, key=lambda gap: (rhythms[gap], gap))

    def supplied(gap: float) -> float:
        return sum(share for own, share in rhythms.items() if gap % own == 0)

    def worthwhile(gap: float) -> bool:
        gain = (supplied(gap) - supplied(commonest)) / total
        return gap <= max(4 * commonest, 3600) or (gap <= 8 * commonest and gain >= 2 * MINOR)

    pairs = {float(math.lcm(int(a), int(b))) for a in rhythms for b in rhythms}
    choices = sorted(filter(worthwhile, pairs))
    most = max(map(supplied, choices))
    return next(gap for gap in choices if supplied(gap) >= most - MINOR / 2 * min(total, 10))
