"""The free parameters on the scales of the search, where all constraints are linear."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from rovedist.inference.search import Request, Search, Value
from rovedist.model.grid import Floats
from rovedist.model.kernels.inputs import TOLERANCE
from rovedist.model.parameters import (
    Learning,
    Parameters,
    Scale,
    base_of,
    levels_of,
    ordered_pairs,
    row_of,
    value_at,
)
from rovedist.model.route import Span

TOUCHING = 1e-7
"""A point this close to a constraint is on it."""


@dataclass(frozen=True)
class Axis:
    """One free parameter, on the `scale` and within the `Bounds` that its row of the table gives.

    `column` is its place among the likelihood's derivatives. One that stands for several levels
    `also` has theirs.
    """

    name: str
    column: int
    scale: Scale
    low: float
    high: float
    start: float
    spread: float
    unit: float = 0.0
    arbitrary: tuple[bool, bool] = (False, False)
    also: tuple[int, ...] = ()

    @property
    def linear(self) -> bool:
        return self.scale == "linear"

    def coordinate(self, value: float) -> float:
        """A value on the search's scale, after clipping it to the bounds."""
        value = min(max(value, self.low), self.high)
        if self.scale == "logit":
            return math.log(value / (1 - value))
        return value * self.unit if self.linear else math.log(value + self.unit)

    def value(self, coordinate: float) -> float:
        """A coordinate in the parameter's own units, clipped to the bounds."""
        if coordinate <= self.coordinate(self.low) + 1e-12:
            return self.low
        if coordinate >= self.coordinate(self.high) - 1e-12:
            return self.high
        if self.scale == "logit":
            return 1 / (1 + math.exp(-coordinate))
        return float(coordinate / self.unit if self.linear else math.exp(coordinate) - self.unit)

    def limit(self, coordinate: float) -> float | None:
        """The value that ends an interval; None at a bound that merely ends the search."""
        value = self.value(coordinate)
        ends = zip((self.low, self.high), self.arbitrary, strict=True)
        return None if (value, True) in ends else value

    def chain(self, coordinate: float) -> float:
        """The chain rule's factor from the likelihood's derivative to one by the coordinate."""
        if self.linear:
            return 1 / self.unit
        if self.scale == "logit":
            return 1 / (2 + 2 * math.cosh(coordinate))
        return math.exp(coordinate) if self.scale == "shifted_log" else 1.0


@dataclass(frozen=True)
class Space:
    """Free parameters and fixed values, and the steps to fit them to, as in a Request."""

    axes: tuple[Axis, ...]
    fixed: Mapping[str, float]
    learning: Learning
    animals: tuple[int, ...] | None = None
    spans: tuple[Span, ...] | None = None

    @cached_property
    def names(self) -> list[str]:
        return [axis.name for axis in self.axes]

    @cached_property
    def lower(self) -> Floats:
        return np.array([axis.coordinate(axis.low) for axis in self.axes])

    @cached_property
    def upper(self) -> Floats:
        return np.array([axis.coordinate(axis.high) for axis in self.axes])

    @cached_property
    def pairs(self) -> list[tuple[int, int]]:
        """The indices of the (smaller, larger) axes that must keep their order."""
        free = self.names
        return [(free.index(a), free.index(b)) for a, b in ordered_pairs(free)]

    @cached_property
    def constraints(self) -> Floats:
        """The bounds and orders as rows: a step is allowed if `constraints @ step <= slack(x)`."""
        unit = np.eye(len(self.axes))
        return np.vstack([unit, -unit, *(unit[a] - unit[b] for a, b in self.pairs)])

    def slack(self, x: Floats) -> Floats:
        """The distance from x to each constraint."""
        gaps = [x[larger] - x[smaller] for smaller, larger in self.pairs]
        return np.maximum(np.concatenate([self.upper - x, x - self.lower, gaps]), 0.0)

    def active(self, x: Floats) -> Floats:
        """The constraints that x is on."""
        return self.constraints[self.slack(x) <= TOUCHING]

    def free_directions(self, x: Floats) -> Floats:
        """An orthonormal basis, a column each, of the moves along the constraints that x is on."""
        from scipy.linalg import null_space  # slow to import, and few commands come here

        active = self.active(x)
        return null_space(active) if len(active) else np.eye(len(x))

    def on_bound(self, x: Floats) -> NDArray[np.bool_]:
        return np.abs(self.active(x)).sum(axis=0) > 0

    def bounds_at(self, x: Floats) -> list[str | None]:
        """For each parameter the bound that x is on, if any, as an equation.

        The order of two parameters counts as a bound of the one that gives way.
        """
        found: list[str | None] = [None] * len(x)
        for constraint in self.active(x)[::-1]:
            i, *other = sorted(
                np.flatnonzero(constraint), key=lambda i: not row_of(self.names[i]).limited_by
            )
            axis = self.axes[i]
            end = f"{axis.high if constraint[i] > 0 else axis.low:.3g}"
            found[i] = f"{axis.name} = {self.names[other[0]] if other else end}"
        return found

    def project(self, x: Floats) -> Floats:
        """The nearest allowed point."""
        x = np.clip(x, self.lower, self.upper)
        for smaller, larger in self.pairs:
            if x[smaller] > x[larger]:
                middle = (x[smaller] + x[larger]) / 2
                x[smaller] = x[larger] = np.clip(middle, self.lower[larger], self.upper[smaller])
        return x

    def point(self, values: Mapping[str, float]) -> Floats:
        """The allowed point nearest to these values; an absent memory is as weak as it can be."""
        absent = {name: 0.0 for name in self.names if row_of(name).is_learning_rate}
        found = {name: value_at(values, base_of(name), levels_of(name)) for name in self.names}
        given = absent | {name: value for name, value in found.items() if value is not None}
        x = [axis.coordinate(given.get(axis.name, axis.start)) for axis in self.axes]
        for smaller, larger in self.pairs:
            if self.names[smaller] not in given:
                x[smaller] = min(x[smaller], x[larger])
            elif self.names[larger] not in given:
                x[larger] = max(x[smaller], x[larger])
        return self.project(np.array(x))

    def typical(self) -> Floats:
        """The point at which searches start."""
        return self.point({axis.name: axis.start for axis in self.axes})

    def parameters(self, x: Floats) -> Parameters:
        values = {axis.name: axis.value(at) for axis, at in zip(self.axes, x, strict=True)}
        for smaller, larger in self.pairs:
            names = self.names[smaller], self.names[larger]
            values[names[0]] = min(values[names[0]], values[names[1]])
        return Parameters.from_values({**self.fixed, **values}, self.learning)

    def request(self, x: Floats, tolerance: float, gradient: bool, label: str) -> Request:
        return Request(self.parameters(x), tolerance, gradient, label, self.animals, self.spans)

    def loglik(self, x: Floats) -> Search[float]:
        """The log-likelihood at x, at the full accuracy."""
        (value,) = yield [self.request(x, TOLERANCE, False, "likelihood")]
        return value.loglik

    def derivatives(
        self, x: Floats, tolerance: float, label: str, by_animal: bool = False
    ) -> Search[Value]:
        """The value at x, by the coordinates. Its rows may be summed unless wanted `by_animal`."""
        (value,) = yield [replace(self.request(x, tolerance, True, label), by_animal=by_animal)]
        return self.by_coordinates(x, value)

    @np.errstate(over="ignore", invalid="ignore")
    def by_coordinates(self, x: Floats, value: Value) -> Value:
        """A value with its derivatives by the coordinates, from one with the likelihood's own."""
        gradients, informations = value.gradients.copy(), value.informations.copy()
        for axis in (axis for axis in self.axes if axis.also):
            for summed in (gradients, informations, informations.swapaxes(1, 2)):
                summed[..., axis.column] += summed[..., list(axis.also)].sum(axis=-1)
        columns = np.array([axis.column for axis in self.axes], int)
        chain = np.array([axis.chain(at) for axis, at in zip(self.axes, x, strict=True)])
        informations = informations[:, columns][:, :, columns] * np.outer(chain, chain)
        return Value(value.logliks, gradients[:, columns] * chain, informations)

    def widened(self) -> "Space":
        """The same coordinates, with a little room beyond the bounds that have no meaning."""

        def wider(axis: Axis) -> Axis:
            low, high = axis.low / 1.5, axis.high * 1.5
            if axis.linear:
                low, high = axis.low - 1 / axis.unit, axis.high + 1 / axis.unit
            if axis.scale == "logit":
                high = 1 - (1 - axis.high) / 1.5
            low, high = np.where(axis.arbitrary, (low, high), (axis.low, axis.high)).tolist()
            return replace(axis, low=low, high=high)

        return replace(self, axes=tuple(map(wider, self.axes)))

    def pinned(self, index: int, coordinate: float) -> "Space":
        """The same coordinates, with one of them held."""
        axes, value = list(self.axes), self.axes[index].value(coordinate)
        axes[index] = replace(axes[index], low=value, high=value)
        for smaller, larger in self.pairs:
            if index == larger:
                axes[smaller] = replace(axes[smaller], high=min(axes[smaller].high, value))
            elif index == smaller:
                axes[larger] = replace(axes[larger], low=max(axes[larger].low, value))
        return replace(self, axes=tuple(axes))
