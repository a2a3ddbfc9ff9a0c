"""The free parameters on the scales of the search, where all constraints are linear."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from rovedist.inference.search import Request, Value
from rovedist.model.grid import Floats
from rovedist.model.parameters import HABITAT, ORDERED, Learning, Parameters

TOUCHING = 1e-7
"""A point this close to a constraint is on it."""


@dataclass(frozen=True)
class Axis:
    """One free parameter, between `low` and `high`.

    A habitat coefficient is searched as `value * unit`, any other as `log(value + unit)`; the
    unit lets a decay rate reach 0. `column` is its place among the likelihood's derivatives.
    Swarms start around `typical`, with a standard deviation of `spread` on the search's scale.
    `arbitrary` says of each bound whether it merely ends the search and has no meaning.
    """

    name: str
    column: int
    low: float
    high: float
    unit: float
    typical: float
    spread: float
    arbitrary: tuple[bool, bool] = (False, False)

    @property
    def linear(self) -> bool:
        return self.name.startswith(HABITAT)

    def coordinate(self, value: float) -> float:
        value = min(max(value, self.low), self.high)
        return value * self.unit if self.linear else math.log(value + self.unit)

    def value(self, coordinate: float) -> float:
        if coordinate <= self.coordinate(self.low) + 1e-12:
            return self.low
        if coordinate >= self.coordinate(self.high) - 1e-12:
            return self.high
        return float(coordinate / self.unit if self.linear else math.exp(coordinate) - self.unit)

    def chain(self, coordinate: float) -> float:
        """What turns the likelihood's derivative into one by the coordinate."""
        if self.linear:
            return 1 / self.unit
        return math.exp(coordinate) if self.name.endswith("_decay") else 1.0


@dataclass(frozen=True)
class Space:
    """A model to fit to some animals (None for all): free parameters and fixed values."""

    axes: tuple[Axis, ...]
    fixed: Mapping[str, float]
    learning: Learning
    animals: tuple[int, ...] | None = None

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
        """(smaller, larger) axes."""
        free = self.names
        return [(free.index(a), free.index(b)) for a, b in ORDERED if a in free and b in free]

    @cached_property
    def walls(self) -> Floats:
        """The constraints are `walls @ step <= room(x)`."""
        unit = np.eye(len(self.axes))
        return np.vstack([unit, -unit, *(unit[a] - unit[b] for a, b in self.pairs)])

    def room(self, x: Floats) -> Floats:
        gaps = [x[larger] - x[smaller] for smaller, larger in self.pairs]
        return np.maximum(np.concatenate([self.upper - x, x - self.lower, gaps]), 0.0)

    def touched(self, x: Floats) -> Floats:
        """The walls that x is on."""
        return self.walls[self.room(x) <= TOUCHING]

    def on_bound(self, x: Floats) -> NDArray[np.bool_]:
        return np.abs(self.touched(x)).sum(axis=0) > 0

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
        absent = {name: 0.0 for name in self.names if name.endswith("_learning")}
        given = absent | dict(values)
        x = [axis.coordinate(given.get(axis.name, axis.typical)) for axis in self.axes]
        for smaller, larger in self.pairs:
            if self.names[smaller] not in given:
                x[smaller] = min(x[smaller], x[larger])
            elif self.names[larger] not in given:
                x[larger] = max(x[smaller], x[larger])
        return self.project(np.array(x))

    def typical(self) -> Floats:
        return self.point({axis.name: axis.typical for axis in self.axes})

    def parameters(self, x: Floats) -> Parameters:
        values = {axis.name: axis.value(at) for axis, at in zip(self.axes, x, strict=True)}
        for smaller, larger in self.pairs:
            names = self.names[smaller], self.names[larger]
            values[names[0]] = min(values[names[0]], values[names[1]])
        return Parameters.from_values({**self.fixed, **values}, self.learning)

    def request(self, x: Floats, tolerance: float, slopes: bool, label: str) -> Request:
        return Request(self.parameters(x), tolerance, slopes, label, self.animals)

    def slopes(self, x: Floats, value: Value) -> tuple[Floats, Floats]:
        """The gradient and the information by the coordinates."""
        columns = np.array([axis.column for axis in self.axes], int)
        chain = np.array([axis.chain(at) for axis, at in zip(self.axes, x, strict=True)])
        information = value.information[np.ix_(columns, columns)] * np.outer(chain, chain)
        return value.gradient[columns] * chain, information

    def widened(self) -> "Space":
        """The same coordinates, with a little room beyond the bounds that have no meaning."""

        def wider(axis: Axis) -> Axis:
            low, high = axis.low / 1.5, axis.high * 1.5
            if axis.linear:
                low, high = axis.low - 1 / axis.unit, axis.high + 1 / axis.unit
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
