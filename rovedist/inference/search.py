"""A search is a generator: it yields points to evaluate and is sent their values.

It never learns where or in what company they are evaluated, so searches can run side by side and
give the same result on any number of workers.
"""

from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from rovedist.model.grid import Floats
from rovedist.model.parameters import Parameters

Found = TypeVar("Found")


@dataclass(frozen=True)
class Request:
    """A point, the error allowed in each step, and whether derivatives are wanted.

    `label` names the work on the dashboard. `animals` are indices; None means all.
    """

    parameters: Parameters
    tolerance: float
    slopes: bool
    label: str
    animals: tuple[int, ...] | None = None


class Value(NamedTuple):
    """The log-likelihood, its gradient, and the sum of the steps' squared gradients."""

    loglik: float
    gradient: Floats
    information: Floats


Search = Generator[list[Request], list[Value], Found]


def together(searches: Sequence[Search[Found]]) -> Search[list[Found]]:
    """Run searches in step, with their requests in one batch."""
    found: dict[int, Found] = {}
    answers: dict[int, list[Value] | None] = dict.fromkeys(range(len(searches)))
    while True:
        asked = {}
        for index, answer in answers.items():
            try:
                asked[index] = searches[index].send(answer)  # type: ignore[arg-type]
            except StopIteration as stop:
                found[index] = stop.value
        if not asked:
            return [found[index] for index in range(len(searches))]
        values = iter((yield [request for requests in asked.values() for request in requests]))
        answers = {index: [next(values) for _ in requests] for index, requests in asked.items()}
