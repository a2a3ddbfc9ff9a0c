"""Draws from the posterior, by adaptive importance sampling in a few wide batches.

In each round some points are picked by their weights, and the gradient and information at each give
a local normal approximation. Their mixture follows a curved ridge, and proposes the next batch.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from numpy.typing import NDArray

from rovedist.inference.curvature import measure
from rovedist.inference.estimate import FINE
from rovedist.inference.importance import Component, Mixture, effective_size, resample, smoothed
from rovedist.inference.maximise import Optimum, Stopping, maximise
from rovedist.inference.priors import Priors
from rovedist.inference.quadratic import best_step
from rovedist.inference.search import Search, Value, together
from rovedist.inference.space import Space
from rovedist.inference.state_order import in_order
from rovedist.inference.targets import LABEL, STEP_TOLERANCE, Target
from rovedist.model.grid import Floats

CENTRES, FIRST_BATCH = 32, 256
REACHES = (0.5, 0.5, 1.5)
"""How far, on the search's scales, each of a centre's components may reach where the likelihood is
flat. A ridge bends over about 1."""
KERNEL_WIDTH = 0.7
"""A component's width in a spread, over the posterior's."""
WANTED_ESS, MIN_ESS_SHARE, MAX_ESS_SHARE = 400, 0.2, 0.8
"""The effective sample that is wanted; and at least, and at most, this share of the draws."""
MODE = Stopping(enough=0.1, tolerance=STEP_TOLERANCE, rounds=40, label=LABEL)
PRIOR_CONFLICT = 2.0
"""An estimate this many standard deviations from its prior's mean may hide another mode."""
MAX_PARETO_K = 0.7
MAX_POINTS_PER_ESS = 150


@dataclass(frozen=True, eq=False)
class Sample:
    """Draws from a posterior, with their effective size and the Pareto k of their weights.

    `points` are on the search's scales, and are resampled from `proposed` weighted ones.
    """

    points: Floats
    ess: float
    pareto_k: float
    proposed: int

    @property
    def sound(self) -> bool:
        return self.ess >= wanted_size(len(self.points)) and self.pareto_k <= MAX_PARETO_K


def wanted_size(draws: int) -> float:
    return min(max(WANTED_ESS, MIN_ESS_SHARE * draws), MAX_ESS_SHARE * draws)


def _allowed(target: Target, points: Floats) -> NDArray[np.bool_]:
    """Which points are within the constraints, with any hidden states in their order."""
    space = target.space
    found = np.asarray(((points >= space.lower) & (points <= space.upper)).all(axis=1))
    for smaller, larger in space.pairs:
        found &= points[:, smaller] <= points[:, larger]
    if target.fit.parameters.has_states:
        pooled = target.fit.space
        found[found] = [in_order(pooled, x) is x for x in points[found, : target.fit.df]]
    return found


def _derivatives(target: Target, point: Floats) -> Search[Value]:
    return target.space_at(point).derivatives(point[: target.fit.df], STEP_TOLERANCE, LABEL)


@dataclass(frozen=True, eq=False)
class _WithPriors(Space):
    inner: Space = field(kw_only=True)
    priors: Priors = field(kw_only=True)

    def derivatives(
        self, x: Floats, tolerance: float, label: str, by_animal: bool = False
    ) -> Search[Value]:
        value = (yield from self.inner.derivatives(x, tolerance, label)).summed()
        precisions = self.priors.deviations**-2
        return Value(
            value.logliks + self.priors.log_density(x),
            value.gradients + precisions * (self.priors.means - x),
            value.informations + np.diag(precisions),
        )


def _spreads(target: Target, priors: Priors) -> Floats:
    """Rough posterior means and standard deviations of the spreads."""
    (usual, widths), size = target.spreads, target.fit.df
    own, prior = widths**-2, priors.deviations[size:] ** -2
    widths = (own + prior) ** -0.5
    usual = (own * usual + prior * priors.means[size:]) * widths**2
    return np.array([usual.clip(0.8 * widths), widths])  # at least a half-normal's mean


def _mode(target: Target, priors: Priors) -> Search[Floats]:
    """The posterior's mode, searched from the estimates and, if the priors doubt those, from
    theirs.
    """
    size = target.fit.df
    point = np.append(target.best[:size], _spreads(target, priors)[0])
    inner, own = target.space_at(point), Priors(priors.means[:size], priors.deviations[:size])
    space = _WithPriors(inner.axes, inner.fixed, inner.learning, inner=inner, priors=own)
    doubted = (np.abs(point[:size] - own.means) > PRIOR_CONFLICT * own.deviations).any()
    starts = [point[:size], *[own.means] * bool(doubted)]
    optima = yield from together([maximise(space, x, MODE) for x in starts])
    point[:size] = max(optima, key=lambda optimum: optimum.loglik).x
    return point


@dataclass(frozen=True, eq=False)
class _Proposer:
    """Makes the mixture's components, each a local approximation of the posterior.

    `adjustment` turns the steps' information into the curvature, as it does at the optimum.
    """

    target: Target
    priors: Priors
    adjustment: Floats

    def component(self, point: Floats, value: Value, spreads: Floats, reach: float) -> Component:
        """`spreads` has their means and standard deviations in the posterior, as far as known."""
        space, size = self.target.space, self.target.fit.df
        prior, (usual, widths) = self.priors.deviations[:size] ** -2, spreads
        curvature = np.diag(np.append(prior, (KERNEL_WIDTH * widths) ** -2))
        curvature[:size, :size] += (
            self.adjustment @ (value.information + np.eye(size) / reach**2) @ self.adjustment.T
        )
        gradient = value.gradient + prior * (self.priors.means - point)[:size]
        inwards = (1 - np.sqrt(1 - KERNEL_WIDTH**2)) * (
            usual - point[size:]
        )  # Liu and West's kernel
        gradient = np.append(gradient, inwards / (KERNEL_WIDTH * widths) ** 2)
        step = best_step(gradient, curvature, space.constraints, space.slack(point))
        # Away from a bound that it presses on, the posterior falls exponentially.
        active = space.active(point + step)
        multipliers = np.linalg.lstsq(active.T, gradient - curvature @ step)[0]
        return Component(
            point + step, np.linalg.cholesky(curvature + active.T * (multipliers / 2) ** 2 @ active)
        )

    def components(self, points: Floats, spreads: Floats) -> Search[list[Component]]:
        found = yield from together([_derivatives(self.target, point) for point in points])
        return [
            self.component(point, value, spreads, reach)
            for point, value in zip(points, found, strict=True)
            if np.isfinite(value.informations).all()
            for reach in REACHES
        ]


def _start(target: Target, priors: Priors, point: Floats) -> Search[tuple[_Proposer, Component]]:
    """The proposer, and the normal approximation at this point."""
    value = yield from _derivatives(target, point)
    gradient, information = value.gradient, value.information
    optimum = Optimum(point[: target.fit.df], 0.0, gradient, information, 0.0)
    measured = yield from measure(target.space_at(point), optimum, FINE)
    damping = np.eye(len(gradient)) / min(REACHES) ** 2
    root = np.linalg.cholesky(information + damping)
    inverse = np.linalg.inv(root)
    ratios, eigenvectors = np.linalg.eigh(
        inverse @ (measured.optimum.curvature + damping) @ inverse.T
    )
    proposer = _Proposer(
        target,
        priors,
        root @ eigenvectors * np.sqrt(ratios.clip(0.1, 10)) @ eigenvectors.T @ inverse,
    )
    return proposer, proposer.component(point, value, _spreads(target, priors), max(REACHES))


def sample_posterior(
    target: Target, priors: Priors, draws: int, seed: int, watch: Callable[[float, float], None]
) -> Search[Sample]:
    """Draw from the posterior, until the sample is sound or too many points have been tried.

    `watch` is told the effective size so far, and the wanted one.
    """
    rng, space, wanted = np.random.default_rng(seed), target.space, wanted_size(draws)
    size, spreads = target.fit.df, _spreads(target, priors)
    best = yield from _mode(target, priors)
    target = yield from target.tuned(best, rng)
    proposer, first = yield from _start(target, priors, best)
    centres = np.array([*map(space.project, first.draw(CENTRES, rng))])
    mixture, logs, count = Mixture(len(best)), np.empty(0), FIRST_BATCH
    while True:
        components = yield from proposer.components(centres, spreads)
        new = mixture.grow(components or [first], count, partial(_allowed, target), rng)
        logs = np.append(logs, (yield from target.logliks(new, rng)) + priors.log_density(new))
        points, weights = mixture.points, mixture.weights(logs)
        steady, shape = smoothed(weights)
        chosen = resample(steady, draws, rng)
        ess = effective_size(points, np.bincount(chosen, minlength=len(points)) / draws)
        found = Sample(points[chosen], ess, shape, len(points))
        watch(min(ess, wanted), wanted)
        if found.sound or len(points) >= MAX_POINTS_PER_ESS * max(wanted, WANTED_ESS):
            return found
        count = int(len(points) * np.clip(1.1 * wanted / ess - 1, 0.25, 1.0))
        centres, spreads = _centres(points, weights, size, rng)


def _centres(
    points: Floats, weights: Floats, size: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """The next centres and the spreads' moments, by weights that are flattened until enough
    count."""
    while weights @ weights > 1 / CENTRES and np.count_nonzero(weights) > 2 * CENTRES:
        weights = weights**0.8 / (weights**0.8).sum()
    usual = weights @ points[:, size:]
    widths = np.sqrt(weights @ (points[:, size:] - usual) ** 2).clip(1e-4)
    return points[resample(weights, CENTRES, rng)], np.array([usual, widths])
