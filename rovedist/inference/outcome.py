"""What a fit found."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

import numpy as np

from rovedist.inference.space import Axis, Space
from rovedist.model.grid import Floats
from rovedist.model.parameters import Learning, Parameters

Status = Literal["determined", "at_bound", "undetermined", "fixed", "not_assessed"]


@dataclass(frozen=True)
class Estimate:
    """A value and its 95% limits, each None where the data give none."""

    estimate: float
    lower: float | None = None
    upper: float | None = None
    status: Status = "not_assessed"
    method: Literal["normal", "profile", "jackknife"] | None = None

    @property
    def at_bound(self) -> bool:
        return self.status == "at_bound"

    def to_json(self) -> dict[str, Any]:
        """JSON has no infinity, so it is spelled "inf"."""
        fields = asdict(self) | {"at_bound": self.at_bound}
        return {name: "inf" if value == math.inf else value for name, value in fields.items()}

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> "Estimate":
        estimate, lower, upper = (
            math.inf if fields[name] == "inf" else fields[name]
            for name in ("estimate", "lower", "upper")
        )
        return cls(estimate, lower, upper, fields["status"], fields["method"])


@dataclass(frozen=True)
class Fit:
    """One model at its optimum, with `estimates` by flat name, fixed ones included.

    `predicted_gain` is the log-likelihood that the measured curvature says is still to be gained.
    `covariance` is that of the free parameters, on the scales of `axes`. `edges` has, for
    each profiled parameter, the points on those scales at which its profile ended.
    """

    learning: Learning
    loglik: float
    converged: bool
    predicted_gain: float
    estimates: Mapping[str, Estimate]
    axes: tuple[Axis, ...] = field(repr=False)
    covariance: list[list[float]] = field(repr=False)
    edges: Mapping[str, list[list[float]]] = field(default_factory=dict, repr=False)

    @property
    def values(self) -> dict[str, float]:
        return {name: estimate.estimate for name, estimate in self.estimates.items()}

    @property
    def parameters(self) -> Parameters:
        return Parameters.from_values(self.values, self.learning)

    @property
    def space(self) -> Space:
        """The space that was searched."""
        free = {axis.name for axis in self.axes}
        fixed = {name: value for name, value in self.values.items() if name not in free}
        return Space(self.axes, fixed, self.learning)

    @property
    def df(self) -> int:
        return len(self.covariance)

    @property
    def matrix(self) -> Floats:
        """The covariance as an array."""
        return np.array(self.covariance).reshape(self.df, self.df)

    @property
    def aic(self) -> float:
        return 2 * self.df - 2 * self.loglik

    def to_json(self) -> dict[str, Any]:
        estimates = {name: estimate.to_json() for name, estimate in self.estimates.items()}
        return vars(self) | {"estimates": estimates, "axes": [*map(asdict, self.axes)]}

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> "Fit":
        estimates = {name: Estimate.from_json(item) for name, item in fields["estimates"].items()}
        axes = tuple(Axis(**it | {"arbitrary": tuple(it["arbitrary"])}) for it in fields["axes"])
        return cls(**{**fields, "estimates": estimates, "axes": axes})
