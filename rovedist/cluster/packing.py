"""Packing the animals of a batch of points into tasks, by their measured cost."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

WORTHWHILE = 0.1
"""Seconds of work beside which a task's overhead, a few milliseconds, does not matter."""
SMALLEST = 0.005

Piece = tuple[int, tuple[int, ...]]
"""A point, and those of its animals that are in one task."""


@dataclass
class Herd:
    """Seconds of each animal that shares regions of the map with the others, and of those regions.

    Each task that has any of the animals spends the `shared` seconds.
    """

    shared: float
    animals: dict[int, float]

    @property
    def seconds(self) -> float:
        return self.shared + sum(self.animals.values())

    def record(self, shared: float, animals: Mapping[int, float]) -> None:
        """One slow reading counts for little: the worker may have been compiling."""

        def updated(known: float, taken: float) -> float:
            return known + 0.3 * (min(taken, 4 * known) - known)

        self.shared = updated(self.shared, shared)
        self.animals |= {one: updated(self.animals[one], taken) for one, taken in animals.items()}


@dataclass
class _Task:
    room: float
    seconds: float = 0.0
    pieces: dict[int, list[int]] = field(default_factory=dict)

    def add(self, point: int, animals: Iterable[int], seconds: float) -> None:
        self.pieces.setdefault(point, []).extend(animals)
        self.seconds += seconds


def _shrinking(herds: Sequence[tuple[int, Herd]], left: float, cores: int) -> list[_Task]:
    tasks: list[_Task] = []
    for point, herd in herds:
        if not tasks or tasks[-1].seconds + herd.seconds / 2 > tasks[-1].room:
            tasks.append(_Task(max(left / (2 * cores), WORTHWHILE)))
        tasks[-1].add(point, herd.animals, herd.seconds)
        left -= herd.seconds
    return tasks


def _equal(herds: Sequence[tuple[int, Herd]], room: float) -> list[_Task]:
    tasks = [_Task(room)]
    for point, herd in herds:
        if tasks[-1].seconds + herd.seconds <= room:
            tasks[-1].add(point, herd.animals, herd.seconds)
            continue
        shared = herd.shared
        for animal, seconds in herd.animals.items():
            if tasks[-1].pieces and tasks[-1].seconds + shared + seconds > room:
                tasks, shared = [*tasks, _Task(room)], herd.shared
            tasks[-1].add(point, [animal], shared + seconds)
            shared = 0.0
    return tasks


def pack(points: Sequence[Sequence[Herd]], cores: int) -> list[list[Piece]]:
    """Tasks that hold each animal of each point once; longest first.

    With plenty of work, herds stay whole, in tasks that start large and shrink to WORTHWHILE, so
    that cores end together although the costs are rough. Otherwise each core gets at most one task,
    all as short as can be.
    """
    herds = [(point, herd) for point, own in enumerate(points) for herd in own]
    sizes = [herd.seconds for _, herd in herds]
    fair = sum(sizes) / cores
    if fair > 4 * WORTHWHILE and max(sizes) <= 0.6 * fair:
        tasks = _shrinking(herds, sum(sizes), cores)
    else:
        room = max(fair, SMALLEST, *(it.shared + max(it.animals.values()) for _, it in herds))
        while len(tasks := _equal(herds, room)) > cores:
            room *= 1.05
    tasks.sort(key=lambda task: -task.seconds)
    return [[(point, tuple(animals)) for point, animals in task.pieces.items()] for task in tasks]
