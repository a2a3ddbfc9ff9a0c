"""Packing units of work into tasks by their measured cost."""

from collections.abc import Callable, Hashable, Sequence

WORTHWHILE = 0.1
"""Seconds of work beside which a task's overhead, a few milliseconds, does not matter."""
SMALLEST = 0.005

Piece = tuple[int, tuple[int, ...]]
"""A point, and those of its units that are in one task."""


class Costs:
    """Seconds that each unit of each kind of evaluation has taken lately."""

    def __init__(self) -> None:
        self._seconds: dict[Hashable, list[float]] = {}

    def of(self, kind: Hashable, guess: Callable[[], list[float]]) -> list[float]:
        if kind not in self._seconds:
            self._seconds[kind] = guess()
        return self._seconds[kind]

    def record(self, kind: Hashable, units: Sequence[int], seconds: Sequence[float]) -> None:
        """One slow reading counts for little: the worker may have been compiling."""
        known = self._seconds[kind]
        for unit, taken in zip(units, seconds, strict=True):
            known[unit] += 0.3 * (min(taken, 4 * known[unit]) - known[unit])


def pack(costs: Sequence[Sequence[float]], cores: int) -> list[list[Piece]]:
    """Tasks that hold each unit once, given the seconds by point and unit; longest first.

    With plenty of work, tasks start large and shrink to WORTHWHILE, so that cores end together
    although the costs are rough. With little, each core gets one equal share. A point stays whole
    where it fits, since its units share their set-up and can then be added up on the worker.
    """
    left = sum(map(sum, costs))
    plenty = left > 4 * cores * WORTHWHILE
    tasks: list[list[Piece]] = []
    sizes: list[float] = []

    def share() -> float:
        if plenty:
            return max(left / (2 * cores), WORTHWHILE)
        return max(left / max(cores - len(tasks), 1), SMALLEST)

    room, fair = 0.0, left / cores
    for point, units in enumerate(costs):
        fits = sum(units) <= (0.6 if plenty else 0.3) * fair
        for group in [tuple(range(len(units)))] if fits else [(u,) for u in range(len(units))]:
            cost = sum(units[unit] for unit in group)
            if not tasks or cost / 2 > room:
                room = share()
                tasks.append([])
                sizes.append(0.0)
            if tasks[-1] and tasks[-1][-1][0] == point:
                group = tasks[-1].pop()[1] + group
            tasks[-1].append((point, group))
            sizes[-1] += cost
            room, left = room - cost, left - cost
    return [tasks[i] for i in sorted(range(len(tasks)), key=lambda i: -sizes[i])]
