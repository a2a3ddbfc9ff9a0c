"""A search is a generator: it yields points to evaluate and is sent their values.

It never learns where or in what company they are evaluated, so searches can run side by side and
give the same result on any number of workers.
"""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from rovedist.model.grid import Floats
from rovedist.model.parameters import Parameters
from rovedist.model.route import Span

Found = TypeVar("Found")


@dataclass(frozen=True)
class Request:
    """A point, the error allowed in each step, and whether derivatives are wanted.

    `animals` are indices; None means all. `parameters` are common to them, or a set for each.
    `spans` may narrow each one's scored steps. The animals' values are summed into one
    row unless they are wanted `by_animal`. `label` names the work on the dashboard.
    """

    parameters: Parameters | tuple[Parameters, ...]
    tolerance: float
    gradient: bool
    label: str
    animals: tuple[int, ...] | None = None
    spans: tuple[Span, ...] | None = None
    by_animal: bool = False


class Value(NamedTuple):
    """By animal: the log-likelihood, its gradient, and the sum of the steps' squared gradients."""

    logliks: Floats
    gradients: Floats
    informations: Floats

    @property
    def loglik(self) -> float:
        return float(self.logliks.sum())

    @property
    def gradient(self) -> Floats:
        return self.gradients.sum(axis=0)

    @property
    def information(self) -> Floats:
        return self.informations.sum(axis=0)

    def summed(self) -> "Value":
        """The same with one row for all the animals."""
        with np.errstate(over="ignore", invalid="ignore"):
            return Value(*(rows.sum(axis=0, keepdims=True) for rows in self))


Search = Generator[list[Request], list[Value], Found]


def together(
    searches: Sequence[Search[Found]], decides: Callable[[Found], bool] = lambda _: False
) -> Search[list[Found]]:
    """Run searches in step, with their requests in one batch.

    If what one finds `decides` the matter, that is returned alone and at once.
    """
    found: dict[int, Found] = {}
    answers: dict[int, list[Value] | None] = dict.fromkeys(range(len(searches)))
    while True:
        asked = {}
        for index, answer in answers.items():
            try:
                asked[index] = searches[index].send(answer)  # type: ignore[arg-type]
            except StopIteration as stop:
                found[index] = stop.value
                if decides(stop.value):
                    return [stop.value]
        if not asked:
            return [found[index] for index in range(len(searches))]
        values = iter((yield [request for requests in asked.values() for request in requests]))
        answers = {index: [next(values) for _ in requests] for index, requests in asked.items()}


def solve(search: Search[Found], evaluate: Callable[[list[Request]], list[Value]]) -> Found:
    """Run a search to its end, with `evaluate` for each batch of its requests."""
    try:
        requests = next(search)
        while True:
            requests = search.send(evaluate(requests))
    except StopIteration as stop:
        return stop.value
