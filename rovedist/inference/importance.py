"""Importance sampling from a growing mixture, and how far its sample can be trusted."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import solve_triangular
from scipy.special import logsumexp
from scipy.stats import genpareto

from rovedist.model.grid import Floats, Ints

T_DEGREES = 30
"""The degrees of freedom of each component's Student's t."""
MAX_TRIES = 200
"""The most draws for each point that is wanted within the bounds."""


class Component(NamedTuple):
    """A multivariate Student's t. `root` is the Cholesky factor of its inverse scale matrix."""

    mean: Floats
    root: Floats

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        normal = solve_triangular(self.root.T, rng.normal(size=(len(self.mean), count)))
        return self.mean + (normal / np.sqrt(rng.chisquare(T_DEGREES, count) / T_DEGREES)).T

    def log_density(self, points: Floats) -> Floats:
        """The log density at each point, up to a constant that all components share."""
        squares = (((points - self.mean) @ self.root) ** 2).sum(axis=1)
        power = (T_DEGREES + len(self.mean)) / 2
        return np.log(np.diag(self.root)).sum() - power * np.log1p(squares / T_DEGREES)


class Mixture:
    """The proposal so far, and its points.

    Every point is weighed against all the components so far (Cornuet et al. 2012).
    """

    def __init__(self, size: int):
        self.points, self._proposal = np.empty((0, size)), np.empty(0)
        self._counted: list[tuple[Component, int]] = []

    def grow(
        self,
        components: Sequence[Component],
        count: int,
        allowed: Callable[[Floats], NDArray[np.bool_]],
        rng: np.random.Generator,
    ) -> Floats:
        """Draw about `count` more points. Those out of bounds count as drawn, with no weight."""
        kept, each = list[Floats](), -(-count // (8 * len(components)))
        while sum(map(len, kept)) < count and len(kept) < 8 * MAX_TRIES:
            drawn = np.vstack([it.draw(each, rng) for it in components])
            kept.append(drawn[allowed(drawn)])
        new, points = [(it, each * len(kept)) for it in components], np.vstack(kept)
        self._counted += new
        earlier = np.logaddexp(self._proposal, _log_density(new, self.points))
        self._proposal = np.append(earlier, _log_density(self._counted, points))
        self.points = np.vstack([self.points, points])
        return points

    def weights(self, log_target: Floats) -> Floats:
        logs = log_target - self._proposal
        return np.exp(logs - logsumexp(logs))


def _log_density(counted: Sequence[tuple[Component, int]], points: Floats) -> Floats:
    total = np.full(len(points), -np.inf)
    for component, count in counted:
        total = np.logaddexp(total, np.log(count) + component.log_density(points))
    return total


def resample(weights: Floats, count: int, rng: np.random.Generator) -> Ints:
    """Indices picked by systematic resampling, in a random order.

    Repeats lie together, where other programs' estimates of the effective sample size see them.
    """
    order = rng.permutation(len(weights))
    places = (np.arange(count) + rng.random()) / count
    return order[np.searchsorted(np.cumsum(weights[order]), places).clip(max=len(order) - 1)]


def effective_size(points: Floats, weights: Floats) -> float:
    """The effective sample size: the smallest of Kish's and of those for each column's mean."""
    squares = (points - weights @ points) ** 2
    by_column = (weights @ squares) / (weights**2 @ squares).clip(1e-300)
    return float(np.clip(by_column.min(), 1, 1 / (weights @ weights)))


def smoothed(weights: Floats) -> tuple[Floats, float]:
    """Pareto smoothing (Vehtari et al. 2024), and the shape k of the largest weights' tail.

    Those are replaced by the quantiles of a generalised Pareto distribution that is fitted to them.
    Above a k of 0.7 they are too wild for that.
    """
    length = int(min(len(weights) / 5, 3 * np.sqrt(len(weights))))
    order = np.argsort(weights, kind="stable")
    tail, least = order[-length:], weights[order[-length - 1]]
    excess, found = weights[tail] - least, weights.copy()
    shape, _, scale = genpareto.fit(excess / excess.mean(), 0.1, floc=0)
    quantiles = genpareto.ppf((np.arange(length) + 0.5) / length, shape, scale=scale)
    found[tail] = np.minimum(least + excess.mean() * quantiles, weights.max())
    return found / found.sum(), float(shape)
