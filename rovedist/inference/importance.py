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
KNOTS = (0.005, 0.05, 0.25, 0.5, 0.75, 0.95, 0.995)
"""The quantiles of each coordinate at which a screen's regression can bend."""
LOG_RANGE, SHRINKAGE = 4.0, 3.0
"""That regression sees the log weights clipped to this far from their median, with this ridge
penalty."""
ALWAYS_KEPT, MIN_CHANCE = 0.03, 0.03
"""The share of the points that a screen is sure to keep, and the least chance of any other."""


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


class Screen(NamedTuple):
    """The chance that a drawn point is kept, to be evaluated.

    It follows a regression of the log weights on each coordinate, which is linear between `knots`
    and flat beyond them. So the points that are kept have more equal weights, and a poor regression
    costs only efficiency. `effects` has its values at the knots.
    """

    knots: Floats
    effects: Floats

    @classmethod
    def fitted(cls, points: Floats, log_weights: Floats) -> "Screen":
        knots = np.quantile(points, KNOTS, axis=0).T
        design = np.array(
            [
                np.interp(column, own, unit)
                for column, own in zip(points.T, knots, strict=True)
                for unit in np.eye(len(KNOTS))
            ]
        )
        usual = np.median(log_weights[np.isfinite(log_weights)])
        response = (log_weights - usual).clip(-LOG_RANGE, LOG_RANGE)
        precision = design @ design.T + SHRINKAGE * np.eye(len(design))
        effects = np.linalg.solve(precision, design @ (response - response.mean()))
        effects -= np.quantile(effects @ design, 1 - ALWAYS_KEPT) / len(knots)
        return cls(knots, effects.reshape(knots.shape))

    def log_chance(self, points: Floats) -> Floats:
        predicted = sum(map(np.interp, points.T, self.knots, self.effects), np.zeros(len(points)))
        return predicted.clip(np.log(MIN_CHANCE), 0)


KEEP_ALL = Screen(np.empty((0, 1)), np.empty((0, 1)))


class _Batch(NamedTuple):
    """So many points were drawn from `each` of the components, and screened."""

    components: Sequence[Component]
    each: int
    screen: Screen

    def log_density(self, points: Floats) -> Floats:
        drawn = np.log(self.each) + log_density(self.components, points)
        return drawn + self.screen.log_chance(points)


class Mixture:
    """The proposal so far, and its points.

    Every point is weighed against all the batches so far (Cornuet et al. 2012).
    """

    def __init__(self, size: int):
        self.points, self._proposal = np.empty((0, size)), np.empty(0)
        self._batches: list[_Batch] = []

    def grow(
        self,
        components: Sequence[Component],
        screen: Screen,
        count: int,
        allowed: Callable[[Floats], NDArray[np.bool_]],
        rng: np.random.Generator,
    ) -> tuple[Floats, Ints]:
        """About `count` more points, and the index of each one's component.

        Those out of bounds count as drawn, with no weight.
        """
        kept, sources, each = list[Floats](), list[Ints](), -(-count // (8 * len(components)))
        while sum(map(len, kept)) < count and len(kept) < 8 * MAX_TRIES:
            drawn = np.vstack([it.draw(each, rng) for it in components])
            passed = np.flatnonzero(np.log(rng.random(len(drawn))) < screen.log_chance(drawn))
            passed = passed[allowed(drawn[passed])]
            kept.append(drawn[passed])
            sources.append(passed // each)
        batch, points = _Batch(components, each * len(kept), screen), np.vstack(kept)
        self._batches.append(batch)
        earlier = np.logaddexp(self._proposal, batch.log_density(self.points))
        new = np.logaddexp.reduce([it.log_density(points) for it in self._batches])
        self.points, self._proposal = np.vstack([self.points, points]), np.append(earlier, new)
        return points, np.concatenate(sources)

    def weights(self, log_target: Floats) -> Floats:
        logs = log_target - self._proposal
        return np.exp(logs - logsumexp(logs))


def log_density(components: Sequence[Component], points: Floats) -> Floats:
    """The log of the sum of the components' densities at each point."""
    total = np.full(len(points), -np.inf)
    for component in components:
        total = np.logaddexp(total, component.log_density(points))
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
