"""Priors: normal on the search's scales, within the bounds and the order of the memories."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from rovedist.errors import InputError
from rovedist.inference.profile import Z95
from rovedist.inference.random_effects import SPREAD
from rovedist.inference.space import Axis
from rovedist.model.grid import Floats
from rovedist.model.parameters import base_of, levels_of, value_at

DEFAULT_SD, DEFAULT_SPREAD_SD = 2.5, 1.0
"""The default priors' standard deviations. On a log scale 2.5 puts 95% within a factor of 134."""


@dataclass(frozen=True, eq=False)
class Priors:
    """A mean and a standard deviation for each axis."""

    means: Floats
    deviations: Floats

    def limits(self, axes: Sequence[Axis]) -> dict[str, list[float]]:
        """The values that hold 95% of each, as far as its bounds allow."""
        ends = self.means + np.outer([-Z95, Z95], self.deviations)
        return {
            axis.name: [*map(axis.value, both)] for axis, both in zip(axes, ends.T, strict=True)
        }

    def log_density(self, points: Floats) -> Floats:
        """The log density at each point, up to a constant."""
        return -(((points - self.means) / self.deviations) ** 2).sum(axis=-1) / 2


def _normal(axis: Axis, limits: tuple[float, float] | None) -> tuple[float, float]:
    is_spread = axis.name.startswith(SPREAD)
    if limits is None:
        return (0.0, DEFAULT_SPREAD_SD) if is_spread else (axis.coordinate(axis.start), DEFAULT_SD)
    if not axis.low <= limits[0] < limits[1] <= axis.high:
        raise InputError(
            f"The prior of {axis.name} must be [lower, upper], from {axis.low:.3g} to "
            f"{axis.high:.3g}, and not {list(limits)}."
        )
    lower, upper = map(axis.coordinate, limits)
    if is_spread and lower == 0:
        return 0.0, upper / Z95
    return (lower + upper) / 2, (upper - lower) / (2 * Z95)


def priors_of(axes: Sequence[Axis], given: Mapping[str, tuple[float, float]]) -> Priors:
    """The priors of these axes.

    `given` has the limits that hold 95% of those that the user chose. A name without levels is for
    all of them.
    """
    names = [axis.name for axis in axes]
    for name in given:
        if not any(
            base_of(it) == base_of(name) and levels_of(name).items() <= levels_of(it).items()
            for it in names
        ):
            raise InputError(
                f"{name} has a prior, but is not sampled. Choose from {', '.join(names)}."
            )
    found = [_normal(it, value_at(given, base_of(it.name), levels_of(it.name))) for it in axes]
    return Priors(*np.reshape(found, (-1, 2)).T)
