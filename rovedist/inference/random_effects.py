"""Parameters that vary between animals: normal on the search's scales, and independent."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from rovedist.inference.search import Request, Search, Value
from rovedist.inference.space import Space
from rovedist.model.grid import Floats
from rovedist.model.parameters import HABITAT, LEARNING_RATES, Parameters, base_of, row_of

SPREAD = "spread."
"""Prefix of the name of a standard deviation between animals."""
CORNER_SHARE = 0.1
"""The share of a spread over which the corner at a bound is rounded, so that it has a gradient."""
MIN_CORNER = 0.002
"""The least width of that corner, on the search's scales."""


def _soft_maximum(values: Floats, least: Floats, width: Floats | float) -> Floats:
    """The larger of two values, with the corner rounded over `width`. Unchanged where that is 0."""
    scale = np.where(width > 0, width, 1.0)
    return np.where(width > 0, scale * np.logaddexp(values / scale, least / scale), values)


@dataclass(frozen=True, eq=False)
class RandomEffects:
    """The parameters that vary between animals, and their standard deviations, the `spreads`.

    An animal's point is the population's plus one deviation for each of `names`, which holds at all
    the parameter's levels.
    """

    space: Space
    names: Sequence[str]
    spreads: Floats

    @cached_property
    def design(self) -> Floats:
        """(axis, random parameter): 1 where the deviation applies.

        What attracts an animal is the small difference between its memories, so a learning rate
        keeps its ratio to the one that limits it.
        """
        moved = [
            {name, *(rate for rate in LEARNING_RATES if row_of(rate).at_most == name)}
            for name in self.names
        ]
        rows = [[base_of(it) in own for own in moved] for it in self.space.names]
        return np.array(rows, float).reshape(len(rows), len(moved))

    @property
    def only_habitat(self) -> bool:
        """Whether only habitat coefficients vary. Each animal's log-likelihood is then concave in
        its deviations, and close to a quadratic, and all the animals have the same memory."""
        return all(name.startswith(HABITAT) for name in self.names)

    @property
    def all_habitat(self) -> bool:
        """Whether all the free habitat coefficients vary, and nothing else."""
        return {*self.names} == {base_of(it) for it in self.space.names if it.startswith(HABITAT)}

    @property
    def varies(self) -> NDArray[np.bool_]:
        """For each axis, whether a deviation applies to it."""
        return np.asarray(self.design.any(axis=1))

    def allowed(self, points: Floats) -> Floats:
        """The points within the bounds and orders. In an ordered pair the limited one gives way."""
        space, corners = self.space, np.maximum(CORNER_SHARE * self.spreads, MIN_CORNER)
        widths = self.design @ corners
        points = -_soft_maximum(-_soft_maximum(points, space.lower, widths), -space.upper, widths)
        for smaller, larger in space.pairs:
            width = float(np.linalg.norm((self.design[smaller] - self.design[larger]) * corners))
            low, high = points[..., smaller], points[..., larger]
            if row_of(space.names[smaller]).at_most:
                points[..., smaller] = -_soft_maximum(-low, -high, width)
            else:
                points[..., larger] = _soft_maximum(high, low, width)
        return points

    def parameters(self, points: Floats) -> tuple[Parameters, ...]:
        """The parameters of the animals whose points are these rows."""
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
