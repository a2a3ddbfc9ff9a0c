"""Numbering the hidden states from the shorter steps to the longer."""

from statistics import fmean

from rovedist.inference.space import Space
from rovedist.model.grid import Floats
from rovedist.model.parameters import (
    STATE,
    Parameters,
    base_of,
    levels_of,
    log_mean_step,
    with_levels,
)


def _partner(name: str) -> str:
    """Its name in the other state."""
    levels = dict(levels_of(name))
    if STATE in levels:
        levels[STATE] = "2" if levels[STATE] == "1" else "1"
    return with_levels(base_of(name), levels)


def in_order(space: Space, x: Floats) -> Floats:
    """The same model with its states swapped, or `x` itself if they are in order.

    The user's fixed values and bounds may tell the states apart, and then those number them.
    """
    values, linear = space.parameters(x).values(), space.learning == "linear"
    spans = {it.name: (it.low, it.high) for it in space.axes} | {
        n: (v, v) for n, v in space.fixed.items()
    }
    alike = (
        spans[it] == spans[_partner(it)] or (linear and base_of(it) == "baseline") for it in spans
    )
    if space.parameters(x).stay is None or not all(alike):
        return x

    def mean_step(state: str) -> float:
        rates, shapes = (
            [v for n, v in values.items() if base_of(n) == base and levels_of(n)[STATE] == state]
            for base in ("step_rate", "step_shape")
        )
        return fmean(log_mean_step(Parameters(rate, shape)) for rate in rates for shape in shapes)

    if mean_step("1") <= mean_step("2"):
        return x
    swapped = {_partner(name): value for name, value in values.items()}
    if linear:  # the baseline that is fixed stays 1
        unit = next(swapped[it] for it in space.fixed if base_of(it) == "baseline")
        swapped |= {
            n: v / unit
            for n, v in swapped.items()
            if base_of(n).endswith(("baseline", "_learning"))
        }
    return space.point(swapped)
