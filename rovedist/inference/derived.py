"""Quantities in plain units that follow from the estimates, with their intervals."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from rovedist.inference.outcome import LIMITS, Estimate, Fit, Status
from rovedist.inference.profile import Z95
from rovedist.inference.space import Axis
from rovedist.model.attraction import attraction
from rovedist.model.grid import DAY
from rovedist.model.parameters import (
    MEMORIES,
    TABLE,
    Parameters,
    levels_of,
    log_mean_step,
    with_levels,
)
from rovedist.model.spec import ModelSpec, combinations


@dataclass(frozen=True)
class Derived:
    """A quantity in plain units.

    A distance that is `under_cell` depends on the grid more than on the animals.
    """

    label: str
    unit: str
    value: Estimate
    under_cell: bool = False


@dataclass(frozen=True)
class Curve:
    """A band with a linear and a square term, each the sum of these coefficients.

    Its own value is `center + scale * z`.
    """

    name: str
    linear: tuple[str, ...]
    square: tuple[str, ...]
    center: float
    scale: float
    low: float
    high: float
    unit: str = ""


Limits = tuple[float | None, float | None]
MAX_LOG_SIDE = 3.0
"""The widest side of an interval, as a logarithm, that counts as determined."""


def with_limits(
    value: float, limits: Callable[[float], Limits], widening: float | None
) -> Estimate:
    """An estimate with its limits by steps and, if the `widening` is known, by animals.

    `limits` takes the factor by which to widen the interval that treats steps as independent.
    """
    by_steps, by_animals = limits(1.0), limits(widening) if widening else (None, None)
    if None in by_steps:
        return Estimate(value, status="undetermined")
    status: Status = "undetermined" if widening and None in by_animals else "determined"
    return Estimate(value, *by_animals, status, "normal", *by_steps)


def _decreasing(source: Estimate, function: Callable[[float], float]) -> Estimate:
    """The estimate of a decreasing function of one parameter, whose interval maps over exactly."""
    ends = (getattr(source, name) for name in LIMITS)
    upper, lower, step_upper, step_lower = (None if end is None else function(end) for end in ends)
    found = replace(source, estimate=function(source.estimate), lower=lower, upper=upper)
    return replace(found, step_lower=step_lower, step_upper=step_upper)


def halving(rate: float) -> float:
    """The half-life, in intervals, of something that loses this share in each."""
    return math.inf if rate == 0 else 0.0 if rate == 1 else math.log(0.5) / math.log1p(-rate)


def _delta_method(
    fit: Fit, function: Callable[[Parameters], float], least: float = 0.0
) -> Estimate:
    """A function of several parameters that is at least `least`, given as its log.

    The delta method sees only the gradient at the optimum, so its interval is widened to the
    function's values at the ends of the profiles. The covariance holds a parameter on a bound
    still, so what that one's profile shows is added to it.
    """
    values, space = fit.values, fit.space
    wider = space.widened()

    def at(axis: Axis, shift: float) -> float:
        moved = {axis.name: axis.value(axis.coordinate(values[axis.name]) + shift)}
        return function(Parameters.from_values(values | moved, fit.learning))

    middle = function(fit.parameters)
    bare = Estimate(math.exp(middle) if middle < 700 else math.inf, status="undetermined")
    if not fit.converged or math.isinf(middle):
        return replace(bare, status="not_assessed")
    gradient = np.array([(at(axis, 1e-5) - at(axis, -1e-5)) / 2e-5 for axis in wider.axes])
    if np.count_nonzero(gradient) == 1 and (only := wider.axes[np.abs(gradient).argmax()]):
        source = fit.estimates[only.name]
        if source.status == "determined" and gradient.sum() < 0:
            return _decreasing(
                source,
                lambda it: math.exp(
                    function(Parameters.from_values(values | {only.name: it}, fit.learning))
                ),
            )
    squares, seen = (
        np.full(2, Z95**2 * max(float(gradient @ fit.matrix @ gradient), 0)),
        np.zeros(2),
    )
    for name, held in zip(space.names, wider.on_bound(space.point(values)), strict=True):
        ends = [function(space.parameters(np.array(x))) for x in fit.edges.get(name, [])]
        shifts = np.array([middle - min([middle, *ends]), max([middle, *ends]) - middle])
        squares, seen = squares + held * shifts**2, np.maximum(seen, shifts)
    below, above = np.maximum(np.sqrt(squares), seen)
    if max(below, above) > 1:
        return bare

    def limits(ratio: float) -> Limits:
        if ratio * max(below, above) > MAX_LOG_SIDE:
            return None, None
        return max(math.exp(middle - ratio * below), least), math.exp(middle + ratio * above)

    found = with_limits(bare.estimate, limits, fit.widening(gradient))
    return found if below + above else replace(found, status="fixed")


def _preferred(fit: Fit, curve: Curve) -> Estimate | None:
    """The peak of the curve, with Fieller's interval; None unless it peaks within the data."""
    both, names = (curve.linear, curve.square), curve.linear + curve.square
    linear, square = (sum(fit.values[name] for name in own) for own in both)
    if square >= 0 or not curve.low <= -linear / (2 * square) <= curve.high:
        return None
    peak = Estimate(curve.center - curve.scale * linear / (2 * square), status="undetermined")
    if not all(fit.estimates[name].status in ("determined", "fixed") for name in names):
        return peak
    pick = np.array([[(axis.name in own) / (axis.unit or 1) for axis in fit.axes] for own in both])

    def limits(ratio: float) -> Limits:
        """The z at which the slope, linear + 2 square z, is not told from 0."""
        (v11, v12), (_, v22) = (ratio * Z95) ** 2 * pick @ fit.matrix @ pick.T
        a, b, c = 4 * (square**2 - v22), 4 * (linear * square - v12), linear**2 - v11
        if a <= 0:
            return None, None
        half = math.sqrt(max(b * b - 4 * a * c, 0.0))
        lower, upper = (curve.center + curve.scale * (root - b) / (2 * a) for root in (-half, half))
        return lower, upper

    return with_limits(peak.estimate, limits, fit.widening(pick[0] - linear / square * pick[1]))


def derive(
    fit: Fit, spec: ModelSpec, interval: float, curves: Sequence[Curve]
) -> Mapping[str, Derived]:
    """All the quantities of a fit, by name. `interval` is in seconds."""

    def days(rate: float) -> float:
        return halving(rate) * interval / DAY

    def metres(falloff: float) -> float:
        return math.log(2) / falloff if falloff else math.inf

    def log_attraction(p: Parameters, cells: int) -> float:
        return math.log(attraction(p, spec.cell, spec.max_learning_distance)[0, cells])

    found = {}
    for memory in MEMORIES:
        rows = [
            ("half_learnt", "time to half of full memory", "days", "learning", days),
            ("half_life", "half-life", "days", "decay", days),
            ("half_distance", "distance at which learning halves", "m", "falloff", metres),
        ]
        for key, label, unit, trait, function in rows[fit.learning == "linear" :]:
            for name in filter(fit.estimates.get, spec.names_of(f"{memory}_{trait}")):
                title = with_levels(f"{memory.capitalize()} memory: {label} ", levels_of(name))
                value = _decreasing(fit.estimates[name], function)
                found[with_levels(f"{memory}_{key}", levels_of(name))] = Derived(
                    title.strip(), unit, value
                )

    def add(
        key: str,
        label: str,
        unit: str,
        log: Callable[[Parameters], float],
        least: float,
        bases: Sequence[str],
    ) -> None:
        for at in combinations(spec.factors_of(*bases)):
            value = _delta_method(fit, lambda p, at=at: log(spec.parameters_at(p, at)), least)  # type: ignore[misc]
            found[with_levels(key, at)] = Derived(with_levels(label + " ", at).strip(), unit, value)

    if fit.parameters.has_memory:
        bases = [name for name, row in TABLE.items() if row.weight or row.memory]
        add(
            "attraction",
            "Attraction of a cell after one visit",
            "fold",
            partial(log_attraction, cells=0),
            1.0,
            bases,
        )
        add(
            "attraction_beside",
            "Attraction of the cell next to it",
            "fold",
            partial(log_attraction, cells=1),
            1.0,
            bases,
        )
    add(
        "mean_step",
        "Mean step of the movement kernel alone",
        "m",
        log_mean_step,
        0.0,
        ["step_rate", "step_shape"],
    )
    for name in filter(fit.estimates.get, spec.names_of("stay")):
        ends = {
            end: it
            for end in ("estimate", *LIMITS)
            if (it := getattr(fit.estimates[name], end)) is not None
        }
        hours: dict[str, Any] = {
            end: interval / 3600 / (1 - it) if it < 1 else math.inf for end, it in ends.items()
        }
        title = with_levels("Mean length of a bout ", levels_of(name))
        found[name.replace("stay", "bout")] = Derived(
            title, "hours", replace(fit.estimates[name], **hours)
        )
    for name, it in found.items():
        found[name] = replace(it, under_cell=it.unit == "m" and it.value.estimate < spec.cell)
    for curve in curves:
        if peak := _preferred(fit, curve):
            found[f"preferred.{curve.name}"] = Derived(f"Preferred {curve.name}", curve.unit, peak)
    return found
