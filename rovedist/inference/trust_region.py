"""The steps that a search can take from a point.

Where working memory all but cancels reference memory, what counts is the gaps between their
parameters times learning over baseline. That ridge is straight only in the logarithm of the gaps,
and beside it, where they all close, is a cliff. So a step changes the gaps' sum by a factor, and
only their shares of it in a straight line.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from rovedist.inference.quadratic import best_step
from rovedist.inference.space import TOUCHING, Space
from rovedist.model.grid import Floats
from rovedist.model.parameters import contrast, ordered_pairs

MAX_GROWTH = 5.0


class Reached(NamedTuple):
    """Where a step leads, and the derivative of that by the step."""

    x: Floats
    jacobian: Floats


def _values(space: Space, x: Floats) -> dict[str, float]:
    free = {axis.name: axis.value(at) for axis, at in zip(space.axes, x, strict=True)}
    return {**free, **space.fixed}


def _fixed_likeness(space: Space, values: Mapping[str, float]) -> float:
    """The product of smaller over larger, in the pairs that have a fixed value."""
    pairs = (pair for pair in ordered_pairs(values) if space.fixed.keys() & pair)
    return math.prod(values[a] / values[b] for a, b in pairs if values[a] < values[b])


class TrustRegion:
    """The steps from the point `x`, their lengths and where they lead.

    `growth @ step` is the log of the factor by which a step scales the gaps. That growth counts in
    a step's length, of which `metric` is the matrix.
    """

    def __init__(self, space: Space, x: Floats):
        self._space, self._x = space, x
        self._slack, self._constraints = space.slack(x), space.constraints.copy()
        pairs = slice(2 * len(x), None)
        self._gaps, self._widening = self._slack[pairs], -space.constraints[pairs]
        self.growth = np.zeros(len(x))
        if space.pairs:
            # Steps are straight where the gaps are wide, or too narrow for memory to matter.
            values, total = _values(space, x), self._gaps.sum()
            negligible = 1 / contrast(values.items())
            likeness = math.exp(-total) * _fixed_likeness(space, values)
            self.growth = self._widening.sum(axis=0) * likeness / (total + negligible)
            self._constraints[pairs] += np.outer(self._gaps, self.growth)
        self.metric = np.eye(len(x)) + np.outer(self.growth, self.growth)

    def length(self, step: Floats) -> float:
        return math.sqrt(step @ self.metric @ step)

    def best_step(self, gradient: Floats, curvature: Floats, radius: float = math.inf) -> Floats:
        """The best step of a quadratic model, damped until it is no longer than `radius`."""
        damping = 0.0
        while True:
            damped = curvature + damping * self.metric
            step = best_step(gradient, damped, self._constraints, self._slack)
            if not (length := self.length(step)) > radius:
                return step
            damping = max(1e-5, damping) * max(2.0, length / radius)

    def after(self, step: Floats, held: int | None = None) -> Reached:
        """Where a step leads. The coordinate `held`, and any that reach a bound, move straight."""
        space, to, jacobian = self._space, self._x + step, np.eye(len(step))
        free = (to > space.lower + TOUCHING) & (to < space.upper - TOUCHING)
        free &= np.arange(len(to)) != held
        growth = min(float(self.growth @ step), MAX_GROWTH)
        factor = math.exp(growth)
        for gap, widening in zip(self._gaps, self._widening, strict=True):
            straight = gap + widening @ step
            curved = (straight - gap * growth) * factor
            shares = widening * free / max(np.abs(widening) @ free, 1)
            to += shares * (curved - straight)
            slopes = (factor - 1) * widening + (curved - gap * factor) * self.growth
            jacobian += np.outer(shares, slopes)
        return Reached(space.project(to), jacobian)
