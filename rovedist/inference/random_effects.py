"""Parameters that vary between animals: normal on the search's scales, and independent."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rovedist.inference.search import Request, Search, Value
from rovedist.inference.space import Space
from rovedist.model.grid import Floats
from rovedist.model.parameters import Parameters, base_of

SPREAD = "spread."
"""Prefix of the name of a standard deviation between animals."""
ROUNDING = 0.1
"""The share of a spread over which the corner at a bound is rounded, so that it has a gradient."""
NARROWEST = 0.002
"""The least of that rounding, on the search's scales."""


def _at_least(values: Floats, least: Floats, width: Floats | float) -> Floats:
    """Unchanged where the width is 0."""
    scale = np.where(width > 0, width, 1.0)
    return np.where(width > 0, scale * np.logaddexp(values / scale, least / scale), values)


@dataclass(frozen=True, eq=False)
class RandomEffects:
    """An animal's point is the population's plus its deviations, which have these `spreads`.

    It has one deviation for each of `names`, which holds at all the parameter's levels.
    """

    space: Space
    names: Sequence[str]
    spreads: Floats

    @cached_property
    def design(self) -> Floats:
        """(axis, random parameter): 1 where the deviation applies.

        What attracts an animal is the small difference between its memories, so working memory
        keeps its ratio to the learning rate of reference memory.
        """
        moved = [
            {it, "working_learning"} if it == "reference_learning" else {it} for it in self.names
        ]
        rows = [[base_of(it) in own for own in moved] for it in self.space.names]
        return np.array(rows, float).reshape(len(rows), len(moved))

    def allowed(self, points: Floats) -> Floats:
        """A value beyond a bound is the bound. Working memory gives way to reference memory."""
        space, rounding = self.space, np.maximum(ROUNDING * self.spreads, NARROWEST)
        widths = self.design @ rounding
        points = -_at_least(-_at_least(points, space.lower, widths), -space.upper, widths)
        for smaller, larger in space.pairs:
            width = float(np.linalg.norm((self.design[smaller] - self.design[larger]) * rounding))
            low, high = points[..., smaller], points[..., larger]
            if space.names[smaller].startswith("working"):
                points[..., smaller] = -_at_least(-low, -high, width)
            else:
                points[..., larger] = _at_least(high, low, width)
        return points

    def parameters(self, points: Floats) -> tuple[Parameters, ...]:
        """Of animals, whose points are rows."""
        return tuple(map(self.space.parameters, self.allowed(points)))

    def derivatives(
        self, points: Floats, tolerance: float, label: str, animals: tuple[int, ...] | None = None
    ) -> Search[Value]:
        """The values of these animals, or of all, by their points."""
        spans = self.space.spans
        spans = tuple(spans[it] for it in animals) if spans and animals else spans
        (value,) = yield [
            Request(self.parameters(points), tolerance, True, label, animals, spans, True)
        ]
        own = [
            self.space.by_coordinates(point, Value(*(rows[[animal]] for rows in value)))
            for animal, point in enumerate(self.allowed(points))
        ]
        _, gradients, informations = map(np.concatenate, zip(*own, strict=True))
        nudges = 1e-6 * np.eye(points.shape[1])
        ahead, behind = (self.allowed(points[:, None] + it) for it in (nudges, -nudges))
        slopes = (ahead - behind) / 2e-6
        with np.errstate(over="ignore", invalid="ignore"):
            return Value(
                value.logliks,
                np.einsum("aij,aj->ai", slopes, gradients),
                slopes @ informations @ slopes.mT,
            )
