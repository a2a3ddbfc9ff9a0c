"""Local refinement: a trust-region Newton method within the constraints.

The curvature is the sum of the steps' squared gradients (Berndt, Hall, Hall and Hausman 1974),
which is free but exact only if the model is true, corrected by the last few changes in the
gradient. The climb ends when that quadratic model promises no more, not when a step gains little:
along a ridge small steps can go on for a long time before a large gain.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from rovedist.inference.quadratic import best_step, gain
from rovedist.inference.search import Search
from rovedist.inference.space import Space
from rovedist.model.grid import Floats

SECANTS = 6
WIDEST = 4.0


@dataclass(frozen=True, eq=False)
class Summit:
    """Where a climb ended. `promise` is what the quadratic model says is still to be gained."""

    x: Floats
    loglik: float
    gradient: Floats
    curvature: Floats
    promise: float


@dataclass(frozen=True)
class Effort:
    """A climb ends at a promise of `enough`, or after `rounds`. `tolerance` is the likelihood's."""

    enough: float
    tolerance: float
    rounds: int
    label: str = "refinement"


def promise(space: Space, x: Floats, gradient: Floats, curvature: Floats) -> float:
    """The most that the quadratic model gains anywhere within the constraints."""
    best = gain(gradient, curvature, best_step(gradient, curvature, space.walls, space.room(x)))
    # On a log scale the surface flattens as a learning rate nears 0, even if more learning would
    # help. The gain on the rate's own scale does not vanish.
    blocked = space.walls[space.room(x) < 1].max(axis=0, initial=0) > 0
    for i, name in enumerate(space.names):
        if name.endswith("_learning") and not blocked[i] and gradient[i] > curvature[i, i] > 0:
            best = max(best, gradient[i] ** 2 / (2 * curvature[i, i]))
    return best


def _corrected(information: Floats, secants: Sequence[tuple[Floats, Floats]]) -> Floats:
    """BFGS updates, damped as Powell's so that the curvature stays positive."""
    curvature = information
    for step, fall in secants:
        expected = curvature @ step
        modelled, seen = step @ expected, step @ fall
        if modelled > 1e-9 and seen < 30 * modelled:
            trust = 1.0 if seen >= 0.2 * modelled else 0.8 * modelled / (modelled - seen)
            fall = trust * fall + (1 - trust) * expected
            curvature = curvature - np.outer(expected, expected) / modelled
            curvature = curvature + np.outer(fall, fall) / (step @ fall)
    return curvature


def _step_within(space: Space, at: Summit, radius: float) -> Floats:
    """The model's best step, damped until it is no longer than `radius`."""
    room, unit = space.room(at.x), np.eye(len(at.x))
    damping = 0.0
    while True:
        step = best_step(at.gradient, at.curvature + damping * unit, space.walls, room)
        length = float(np.linalg.norm(step))
        if not length > radius:
            return step
        damping = max(1e-5, damping) * max(2.0, length / radius)


def climb(
    space: Space, start: Floats, effort: Effort, watch: Callable[[float], None] = lambda _: None
) -> Search[Summit]:
    """Climb from `start`; `watch` is told the best log-likelihood after each round."""
    secants: list[tuple[Floats, Floats]] = []

    def look(x: Floats) -> Search[tuple[float, Floats, Floats]]:
        (value,) = yield [space.request(x, effort.tolerance, True, effort.label)]
        if not np.isfinite(value.information).all():  # so steep that the slopes overflow
            return -np.inf, np.zeros(len(x)), np.eye(len(x))
        return value.loglik, *space.slopes(x, value)

    x, radius = space.project(start), 1.0
    loglik, gradient, information = yield from look(x)
    if loglik == -np.inf:
        return Summit(x, loglik, gradient, information, np.inf)
    rounds = 0
    while True:
        curvature = _corrected(information, secants)
        here = Summit(x, loglik, gradient, curvature, promise(space, x, gradient, curvature))
        watch(loglik)
        rounds += 1
        if here.promise <= effort.enough or rounds > effort.rounds or radius < 1e-6:
            return here
        trial = space.project(x + _step_within(space, here, radius))
        step = trial - x
        new_loglik, new_gradient, new_information = yield from look(trial)
        gained, expected = new_loglik - loglik, gain(gradient, curvature, step)
        by_slopes = float((gradient + new_gradient) @ step / 2)
        if max(abs(gained), abs(by_slopes), expected) < 0.01:
            gained = by_slopes  # so small a change is lost in the values' error, not the slopes'
        length = float(np.linalg.norm(step))
        if gained < 0.25 * expected or gained <= 0:
            radius = length / 2.5
        elif gained > 0.6 * expected:
            radius = min(max(radius, 2.5 * length), WIDEST)
        if gained > -max(expected, 1.0):
            secants = [*secants, (step, gradient - new_gradient)][-SECANTS:]
        if expected > 30:
            secants = []  # the surface is another one so far away
        if gained > 0:
            x, loglik, gradient, information = trial, new_loglik, new_gradient, new_information
