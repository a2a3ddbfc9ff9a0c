"""What a fit found."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

import numpy as np

from rovedist.inference.space import Axis, Space
from rovedist.model.grid import Floats
from rovedist.model.parameters import Learning, Parameters

Status = Literal["determined", "at_bound", "undetermined", "fixed", "not_assessed", "unsupported"]
LIMITS = ("lower", "upper", "step_lower", "step_upper")


@dataclass(frozen=True)
class Estimate:
    """A value and its 95% limits, each None where the data give none.

    `lower` and `upper` take the animal as the independent unit, and `step_lower` and `step_upper`
    the step. `bound` names the bound that the value is on, as in "working_decay = 1".
    """

    estimate: float
    lower: float | None = None
    upper: float | None = None
    status: Status = "not_assessed"
    method: Literal["normal", "profile", "jackknife"] | None = None
    step_lower: float | None = None
    step_upper: float | None = None
    bound: str | None = None

    @property
    def at_bound(self) -> bool:
        return self.status == "at_bound"

    @property
    def by_steps(self) -> "Estimate":
        return replace(self, lower=self.step_lower, upper=self.step_upper)

    def with_steps_of(self, other: "Estimate | None") -> "Estimate":
        """The same, with the limits by steps of another estimate, or with none."""
        other = other or Estimate(self.estimate)
        return replace(self, step_lower=other.step_lower, step_upper=other.step_upper)

    def to_json(self) -> dict[str, Any]:
        """The fields as JSON values. JSON has no infinity, so it is spelled "inf"."""
        fields = asdict(self) | {"at_bound": self.at_bound}
        return {name: "inf" if value == math.inf else value for name, value in fields.items()}

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> "Estimate":
        given: Any = {name: math.inf if it == "inf" else it for name, it in fields.items()}
        return cls(**{name: given[name] for name in cls.__dataclass_fields__ if name in given})


@dataclass(frozen=True)
class BetweenAnimals:
    """How the estimates vary between samples of `animals`, on the search's scales.

    `covariance` includes Student's allowance for a small sample, of which `known` times the
    steps' covariance is not needed. `widening` is each parameter's interval over the one that
    treats steps as independent, and `degrees` are each one's degrees of freedom.
    """

    animals: int
    covariance: list[list[float]] = field(repr=False)
    widening: list[float] = field(repr=False)
    known: float = 0.0
    degrees: list[float] = field(default_factory=list, repr=False)


@dataclass(frozen=True)
class Fit:
    """One model at its optimum, with `estimates` by flat name, fixed ones included.

    `predicted_gain` is the log-likelihood that the measured curvature says is still to be gained.
    `covariance` is that of the free parameters, on the scales of `axes`. `edges` has, for
    each profiled parameter, the points on those scales at which its profile ended. Both treat
    steps as independent. If the estimates were corrected for missed fixes, `uncorrected` has the
    values at which the likelihood is `loglik`.
    """

    learning: Learning
    loglik: float
    converged: bool
    predicted_gain: float
    estimates: Mapping[str, Estimate]
    axes: tuple[Axis, ...] = field(repr=False)
    covariance: list[list[float]] = field(repr=False)
    edges: Mapping[str, list[list[float]]] = field(default_factory=dict, repr=False)
    between: BetweenAnimals | None = None
    uncorrected: Mapping[str, float] | None = None

    @property
    def values(self) -> dict[str, float]:
        return {name: estimate.estimate for name, estimate in self.estimates.items()}

    @property
    def parameters(self) -> Parameters:
        return Parameters.from_values(self.values, self.learning)

    @property
    def at_maximum(self) -> Parameters:
        """The parameters of the highest likelihood, before any correction for missed fixes."""
        return Parameters.from_values({**self.values, **(self.uncorrected or {})}, self.learning)

    @property
    def space(self) -> Space:
        """The space that was searched."""
        free = {axis.name for axis in self.axes}
        fixed = {name: value for name, value in self.values.items() if name not in free}
        return Space(self.axes, fixed, self.learning)

    @property
    def df(self) -> int:
        """The number of free parameters."""
        return len(self.covariance)

    @property
    def matrix(self) -> Floats:
        """The covariance as an array."""
        return np.array(self.covariance).reshape(self.df, self.df)

    @property
    def aic(self) -> float:
        return 2 * self.df - 2 * self.loglik

    def widening(self, gradient: Floats) -> float | None:
        """By how much animals widen the interval of a function with this gradient, if known."""
        if self.between is None:
            return None
        between = np.reshape(self.between.covariance, self.matrix.shape)
        by_steps = gradient @ self.matrix @ gradient
        ratio = gradient @ between @ gradient / by_steps if by_steps > 0 else 1.0
        return math.sqrt(max(ratio - self.between.known, 1))

    def to_json(self) -> dict[str, Any]:
        estimates = {name: estimate.to_json() for name, estimate in self.estimates.items()}
        return asdict(self) | {"estimates": estimates}

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> "Fit":
        estimates = {name: Estimate.from_json(item) for name, item in fields["estimates"].items()}
        axes = tuple(
            Axis(**it | {name: tuple(it.get(name, ())) for name in ("arbitrary", "also")})
            for it in fields["axes"]
        )
        between = BetweenAnimals(**fields["between"]) if fields.get("between") else None
        return cls(**{**fields, "estimates": estimates, "axes": axes, "between": between})


def status_of(axis: Axis, lower: float | None, upper: float | None, bound: str | None) -> Status:
    """How well a parameter with these limits, and on this bound if any, is known."""
    if bound:
        return "at_bound"
    vague = lower is None or upper is None or (lower, upper) == (axis.low, axis.high)
    return "undetermined" if vague else "determined"
