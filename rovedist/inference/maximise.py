"""Local refinement: a trust-region Newton method within the constraints.

The curvature is the sum of the steps' squared gradients (Berndt, Hall, Hall and Hausman 1974),
which is free but exact only if the model is true, bfgs_updated by the last few changes in the
gradient. It ends when that quadratic model predicts no more gain, not when a step gains little:
along a ridge small steps can go on for a long time before a large gain.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from rovedist.inference.quadratic import best_step, gain
from rovedist.inference.search import Search
from rovedist.inference.space import Space
from rovedist.inference.trust_region import TrustRegion
from rovedist.model.grid import Floats
from rovedist.model.parameters import row_of

SECANTS = 6
"""The number of recent steps whose changes in the gradient correct the curvature."""
STALE_GAIN, STALE_GROWTH = 30.0, 0.1
"""The secants are dropped after such a gain, such growth of the memories' gaps, or a correction."""
MAX_RADIUS = 4.0
MAX_CORRECTIONS, CORRECTION_SHARE = 2, 0.3
"""A step that has slid off a ridge may climb back so often, by this share of its length."""


@dataclass(frozen=True, eq=False)
class Optimum:
    """Where a maximisation ended, and the gain that the quadratic model still predicts."""

    x: Floats
    loglik: float
    gradient: Floats
    curvature: Floats
    predicted_gain: float


@dataclass(frozen=True)
class Stopping:
    """Stop at a predicted gain of `enough`, or after `rounds`. `tolerance` is the likelihood's.

    From a start whose predicted gain is under `near`, the first step may be of any length. That
    spares a crawl along a flat ridge to the bound that ends it.
    """

    enough: float
    tolerance: float
    rounds: int
    label: str = "refinement"
    near: float = 0.0

    def is_reached(self, at: Optimum) -> bool:
        return at.predicted_gain <= self.enough


def predicted_gain(space: Space, x: Floats, gradient: Floats, curvature: Floats) -> float:
    """The most that the quadratic model gains anywhere within the constraints."""
    best = gain(
        gradient, curvature, best_step(gradient, curvature, space.constraints, space.slack(x))
    )
    # On a log scale the surface flattens as a learning rate nears 0, even if more learning would
    # help. The gain on the rate's own scale does not vanish.
    blocked = space.constraints[space.slack(x) < 1].max(axis=0, initial=0) > 0
    for i, name in enumerate(space.names):
        if row_of(name).is_learning_rate and not blocked[i] and gradient[i] > curvature[i, i] > 0:
            best = max(best, gradient[i] ** 2 / (2 * curvature[i, i]))
    return best


def bfgs_updated(information: Floats, secants: Sequence[tuple[Floats, Floats]]) -> Floats:
    """The information after a BFGS update for each secant, with Powell's damping to keep it
    positive.

    A secant is a step, and the gradient before it less the gradient after it.
    """
    curvature = information
    for step, gradient_change in secants:
        expected = curvature @ step
        modelled, seen = step @ expected, step @ gradient_change
        if modelled > 1e-9 and seen < 30 * modelled:
            trust = 1.0 if seen >= 0.2 * modelled else 0.8 * modelled / (modelled - seen)
            gradient_change = trust * gradient_change + (1 - trust) * expected
            curvature = curvature - np.outer(expected, expected) / modelled
            curvature = curvature + np.outer(gradient_change, gradient_change) / (
                step @ gradient_change
            )
    return curvature


def maximise(
    space: Space,
    start: Floats,
    stopping: Stopping,
    watch: Callable[[float], None] = lambda _: None,
    prior: float = 0.0,
) -> Search[Optimum]:
    """Maximise from `start`; `watch` is told the best log-likelihood after each round.

    `prior` is the precision of a normal prior around the start.
    """
    secants: list[tuple[Floats, Floats]] = []

    def evaluate(x: Floats) -> Search[tuple[float, Floats, Floats]]:
        value = yield from space.derivatives(x, stopping.tolerance, stopping.label)
        if not np.isfinite(value.informations).all():  # so steep that the gradient overflows
            return -np.inf, np.zeros(len(x)), np.eye(len(x))
        prior_gradient = prior * (start - x)
        loglik = value.loglik - float(prior_gradient @ (start - x)) / 2
        return loglik, value.gradient + prior_gradient, value.information + prior * np.eye(len(x))

    x, radius = space.project(start), 1.0
    loglik, gradient, information = yield from evaluate(x)
    if loglik == -np.inf:
        return Optimum(x, loglik, gradient, information, np.inf)
    rounds = 0
    while True:
        curvature = bfgs_updated(information, secants)
        here = Optimum(
            x, loglik, gradient, curvature, predicted_gain(space, x, gradient, curvature)
        )
        watch(loglik)
        rounds += 1
        if stopping.is_reached(here) or rounds > stopping.rounds or radius < 1e-6:
            return here
        if rounds == 1 and here.predicted_gain < stopping.near:
            radius = np.inf
        region = TrustRegion(space, x)
        step = region.best_step(gradient, curvature, radius)
        length, expected = region.length(step), gain(gradient, curvature, step)
        stale = expected > STALE_GAIN or abs(region.growth @ step) > STALE_GROWTH
        trial, jacobian = region.after(step)
        new_loglik, new_gradient, new_information = yield from evaluate(trial)
        for _ in range(MAX_CORRECTIONS):
            if not 0.01 < (shortfall := loglik + expected / 2 - new_loglik) < np.inf:
                break
            there = TrustRegion(space, trial)
            back = there.best_step(new_gradient, new_information, CORRECTION_SHARE * length)
            if gain(new_gradient, new_information, back) < shortfall:
                break
            trial, further = there.after(back)
            stale = True
            step, jacobian = step + np.linalg.lstsq(jacobian, back)[0], further @ jacobian
            new_loglik, new_gradient, new_information = yield from evaluate(trial)
        gained, gradient_after = new_loglik - loglik, new_gradient @ jacobian
        by_gradient = float((gradient + gradient_after) @ step / 2)
        # So small a change is lost in the values' error, but not in the gradient's.
        if max(abs(gained), abs(by_gradient), expected) < 0.01:
            gained = by_gradient
        if gained < 0.25 * expected or gained <= 0:
            radius = length / 2.5
        elif gained > 0.6 * expected:
            radius = min(max(radius, 2.5 * length), MAX_RADIUS)
        if stale:
            secants = []
        elif gained > -max(expected, 1.0):
            secants = [*secants, (step, gradient - gradient_after)][-SECANTS:]
        if gained > 0:
            x, loglik, gradient, information = trial, new_loglik, new_gradient, new_information
            inverse = np.linalg.pinv(jacobian)
            secants = [
                (jacobian @ moved, gradient_change @ inverse) for moved, gradient_change in secants
            ]
