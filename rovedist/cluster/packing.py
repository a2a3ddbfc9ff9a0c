"""Packing the animals of a batch of points into tasks, by their measured cost."""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

TASK_COST = 0.001
"""Seconds that a task costs the driver, which handles one at a time."""
EFFICIENT_SECONDS = 0.05
"""Seconds of work beside which a task's overhead, a few milliseconds, matters little."""
MIN_SECONDS = 0.005
"""Seconds of work below which a task is not split further."""
MAX_SECONDS = 4.0
"""Seconds of work in a task at most, unless a split is costly. Progress moves when a task ends."""
_REPEATED_SHARE = 0.1
"""The share of a task that may go into doing a group's shared work once more."""

Piece = tuple[int, tuple[int, ...]]
"""A point, and those of its animals that are in one task."""


@dataclass
class CostGroup:
    """The measured costs, in seconds, of a group of animals that use the same regions of the map.

    `animals` has each animal's own cost. `shared` is the cost of the regions, which each task with
    any of the animals pays.
    """

    shared: float
    animals: dict[int, float]

    @property
    def seconds(self) -> float:
        return self.shared + sum(self.animals.values())

    def record(self, shared: float, animals: Mapping[int, float]) -> None:
        """Move the costs towards new timings.

        One slow timing counts for little, since the worker may have been compiling.
        """

        def updated(known: float, taken: float) -> float:
            return known + 0.3 * (min(taken, 4 * known) - known)

        self.shared = updated(self.shared, shared)
        self.animals |= {one: updated(self.animals[one], taken) for one, taken in animals.items()}


@dataclass
class _Task:
    """A task that is being filled, with `room` for so many seconds. `pieces` go by point."""

    room: float
    seconds: float = 0.0
    pieces: dict[int, list[int]] = field(default_factory=dict)

    def add(self, point: int, animals: Iterable[int], seconds: float) -> None:
        self.pieces.setdefault(point, []).extend(animals)
        self.seconds += seconds


def _filled(
    groups: Sequence[tuple[int, CostGroup]], room_of: Callable[[float], float], exact: bool
) -> list[_Task]:
    """Fill one task after another. Each has room for `room_of` the seconds that are left.

    A group that does not fit is split. Unless the room must be `exact`, that is only done to one
    that is larger than a task, and has little shared work.
    """
    left = sum(group.seconds for _, group in groups)
    tasks = [_Task(room_of(left))]
    for point, group in groups:
        task, whole = tasks[-1], group.seconds
        keep_whole = whole <= task.room or group.shared > _REPEATED_SHARE * task.room
        if task.seconds + whole <= task.room or (keep_whole and not exact):
            if task.pieces and task.seconds + whole / 2 > task.room:
                tasks.append(_Task(room_of(left)))
            tasks[-1].add(point, group.animals, whole)
            left -= whole
            continue
        animals = sorted(group.animals, key=group.animals.__getitem__)
        costs, shared = [group.animals[animal] for animal in animals], group.shared
        while animals:
            fitting = bisect_right(costs, task.room - task.seconds - shared)
            if not fitting and task.pieces:
                task, shared = _Task(room_of(left)), group.shared
                tasks.append(task)
                continue
            seconds = costs.pop(fitting - 1)  # the longest that fits, or else the longest of all
            task.add(point, [animals.pop(fitting - 1)], shared + seconds)
            left, shared = left - seconds, 0.0
        left -= group.shared
    return tasks


def useful_cores(points: Sequence[Sequence[CostGroup]]) -> int:
    """The most cores that are worth using for a batch of these points.

    On n cores a batch takes work / n + n × TASK_COST, which is least at n = √(work / TASK_COST).
    The last three in ten of those save only 6%, and are left out. Nor can a batch be shorter than
    its longest animal.
    """
    groups = [group for own in points for group in own]
    own = sum(sum(group.animals.values()) for group in groups)
    longest = max(max(group.animals.values()) for group in groups)
    return math.ceil(max(1, min(0.7 * math.sqrt(own / TASK_COST), own / max(longest, MIN_SECONDS))))


def pack(points: Sequence[Sequence[CostGroup]], cores: int) -> list[list[Piece]]:
    """Tasks that hold each animal of each point once, the longest first, for the `useful_cores`.

    With plenty of work, tasks start large and shrink to EFFICIENT_SECONDS, so that cores end
    together although the costs are rough. Otherwise each core gets at most one task, and all are
    as short as can be.
    """
    cores = min(cores, useful_cores(points))
    groups = [(point, group) for point, own in enumerate(points) for group in own]
    fair = sum(group.seconds for _, group in groups) / cores
    longest = max(group.shared + max(group.animals.values()) for _, group in groups)
    cheap_piece = max(min(group.seconds, group.shared / _REPEATED_SHARE) for _, group in groups)
    least = max(EFFICIENT_SECONDS, cores * TASK_COST)
    if fair > max(4 * EFFICIENT_SECONDS, least) and max(longest, cheap_piece) <= 0.6 * fair:
        most = max(MAX_SECONDS, 1.01 * cheap_piece)
        tasks = _filled(groups, lambda left: min(max(left / (2 * cores), least), most), exact=False)
    else:
        room = max(fair, MIN_SECONDS, longest)
        while len(tasks := _filled(groups, lambda _: room, exact=True)) > cores:  # noqa: B023
            room *= 1.03
    # Full tasks keep their order, so that a point's pieces end together and it can be saved.
    tasks.sort(key=lambda task: -min(task.seconds, MAX_SECONDS / 2))
    return [[(point, tuple(animals)) for point, animals in task.pieces.items()] for task in tasks]
