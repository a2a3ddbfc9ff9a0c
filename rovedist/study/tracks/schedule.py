"""Which fix stands for each scheduled time."""

from bisect import bisect_left
from dataclasses import dataclass

import numpy as np

from rovedist.errors import InputError
from rovedist.model.grid import Floats, Ints
from rovedist.study import limits
from rovedist.study.tracks.fixes import KEPT, REASONS, Fixes

TOLERANCE = 0.1
"""The default tolerance, as a share of the interval."""

LOOKAHEAD = 3
"""Steps in a row that show that a fix is on the collar's schedule."""


@dataclass(frozen=True, eq=False)
class Schedule:
    """One animal's chosen rows of the Fixes, and the number of each one's scheduled time."""

    rows: Ints
    slots: Ints

    def kept(self, fixes: Fixes) -> "Schedule":
        kept = fixes.reason[self.rows] == KEPT
        return Schedule(self.rows[kept], self.slots[kept])

    def steps(self) -> tuple[Ints, Ints]:
        """The rows at the start and at the end of each step."""
        joined = np.diff(self.slots) == 1
        return self.rows[:-1][joined], self.rows[1:][joined]


def schedule_fixes(fixes: Fixes, interval: float, tolerance: float) -> list[Schedule]:
    """A Schedule for each animal. Without times, every row is a scheduled time."""
    if fixes.time is None:
        everything = np.ones(len(fixes.row), dtype=bool)
        worn = [_while_worn(fixes, rows) for rows in fixes.by_animal(everything)]
        return [Schedule(rows, np.arange(len(rows))) for rows in worn]
    schedules = []
    for rows in fixes.by_animal(fixes.kept):
        chosen, slots = choose(fixes.time[rows], interval, tolerance)
        fixes.drop(np.delete(rows, chosen), "off_schedule")
        schedules.append(Schedule(rows[chosen], slots))
    if (total := sum(int(each.slots[-1]) + 1 for each in schedules)) > limits.SCHEDULED_TIMES:
        longest = max(schedules, key=lambda each: each.slots[-1])
        raise InputError(
            f"The tracks span {total:,} scheduled times; the limit is {limits.SCHEDULED_TIMES:,}. "
            f"The longest runs from {fixes.where(longest.rows[0])} to "
            f"{fixes.where(longest.rows[-1])}. Lengthen tracks.interval, or set tracks.start and "
            "tracks.end if one of these dates is wrong."
        )
    return schedules


def _while_worn(fixes: Fixes, rows: Ints) -> Ints:
    """Without an end at which the collar lay still: its rows are not missed fixes."""
    kept = np.flatnonzero(fixes.reason[rows] == KEPT)
    still = np.flatnonzero(fixes.reason[rows] == list(REASONS).index("stationary"))
    if not (len(kept) and len(still)):
        return rows
    start = kept[0] if still[0] < kept[0] else 0
    return rows[start : kept[-1] + 1 if still[-1] > kept[-1] else len(rows)]


def choose(times: Floats, interval: float, tolerance: float) -> tuple[Ints, Ints]:
    """The indices of the fixes to keep, and their slots, from strictly increasing times.

    Each scheduled time takes the nearest fix within the tolerance. Failing that, a fix one
    interval after the last one moves the schedule to itself, which follows a drifting clock.
    Otherwise there is a gap, after which the schedule goes on or restarts at a fix that begins a
    step. Two fixes get adjacent slots only if they are about one interval apart.
    """
    collar = _Collar(times, interval, tolerance)
    t = collar.times
    origin = t[collar.resume(-1, None) or 0]
    chosen: list[int] = []
    slots: list[int] = []
    last, slot = -1, 0
    while True:
        following = None
        if chosen:
            following = collar.nearest(t[last] - collar.offset(last, origin) + interval)
            if following is None and (following := collar.successor[last]) is not None:
                origin = t[following]
            slot += 1
        if following is None:
            following = collar.resume(last, origin)
            if following is None:
                return np.array(chosen, dtype=np.int64), np.array(slots, dtype=np.int64)
            if abs(collar.offset(following, origin)) > tolerance:
                origin = t[following]
            if chosen:
                slot = slots[-1] + max(2, round((t[following] - t[last]) / interval))
        last = following
        chosen.append(last)
        slots.append(slot)


class _Collar:
    """One animal's times, with each fix's successor an interval later and the run that follows."""

    def __init__(self, times: Floats, interval: float, tolerance: float) -> None:
        self.times: list[float] = times.tolist()
        self.interval, self.tolerance = interval, tolerance
        self.successor = [self.nearest(time + interval) for time in self.times]
        self.run = [0] * len(times)
        for index in reversed(range(len(times))):
            if (successor := self.successor[index]) is not None:
                self.run[index] = min(LOOKAHEAD, self.run[successor] + 1)

    def nearest(self, target: float) -> int | None:
        t = self.times
        index = bisect_left(t, target)
        if index == len(t) or (index and target - t[index - 1] <= t[index] - target):
            index -= 1
        return index if abs(t[index] - target) <= self.tolerance else None

    def offset(self, index: int, origin: float) -> float:
        """Seconds from the nearest time of the schedule that passes through `origin`."""
        return (self.times[index] - origin + self.interval / 2) % self.interval - self.interval / 2

    def resume(self, last: int, origin: float | None) -> int | None:
        """The fix that ends the gap after `last`: the best in the first interval that has one."""
        t = self.times
        best, best_rank, until = None, (-1, 0.0), np.inf
        for index in range(last + 1, len(t)):
            if t[index] >= until:
                break
            # Within an interval of the last fix, only a collar that has shifted starts again.
            early = last >= 0 and t[index] - t[last] < self.interval
            if early and self.successor[index] != index + 1:
                continue
            miss = np.inf if origin is None else abs(self.offset(index, origin))
            on_time = miss <= self.tolerance
            if on_time or self.run[index]:
                rank = (self.run[index], -miss if on_time else -np.inf)
                until = min(until, t[index] + self.interval - 2 * self.tolerance)
                if rank > best_rank:
                    best, best_rank = index, rank
        return best
