"""Fitting a population by its marginal likelihood, as Lindstrom and Bates (1990) do.

Each animal's likeliest deviations and its curvature are found on the workers, and give the spreads.
With those held, the means are an ordinary maximisation. The two take turns until neither gains.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from rovedist.inference.estimate import Watch
from rovedist.inference.laplace import Quadratics
from rovedist.inference.maximise import Stopping, corrected, maximise
from rovedist.inference.random_effects import RandomEffects
from rovedist.inference.search import Search, Value, together
from rovedist.inference.space import Axis, Space
from rovedist.inference.spreads import Restricted
from rovedist.model.grid import Floats
from rovedist.model.kernels.inputs import TOLERANCE

OWN = Stopping(enough=0.003, tolerance=1e-3, rounds=10, label="animals")
MEANS = Stopping(enough=0.02, tolerance=1e-3, rounds=10)
DAMPED_FROM = 4
SETTLED = 0.05
"""The gain in a round, from the spreads and the means, at which the turns end."""
SETBACK, MOST_SETBACKS = 1.0, 3
"""A round that loses this much is taken back by half. After so many, the best round stands."""
NEAR = 0.2
"""The gain in an animal's log-likelihood up to which a Newton step is trusted."""
FURTHEST = 12.0
"""Standard deviations from the mean."""
WIDEST_STEP = 0.5
"""On the search's scales, for measuring an animal's curvature."""


@dataclass(frozen=True, eq=False)
class _Deviations(Space):
    """One animal's, in standard deviations from the population's `mean`."""

    effects: RandomEffects = field(kw_only=True)
    mean: Floats = field(kw_only=True)

    def derivatives(
        self, x: Floats, tolerance: float, label: str, by_animal: bool = False
    ) -> Search[Value]:
        scaled = self.effects.design * self.effects.spreads
        point = self.mean + scaled @ x
        value = yield from self.effects.derivatives(point[None], tolerance, label, self.animals)
        with np.errstate(over="ignore", invalid="ignore"):
            information = scaled.T @ value.informations @ scaled + np.eye(len(x))
            return Value(value.logliks - x @ x / 2, value.gradients @ scaled - x, information)


def _likeliest(effects: RandomEffects, x: Floats, animal: int, start: Floats) -> Search[Floats]:
    """An animal's deviations, from those to `start` at."""
    axes = tuple(
        Axis(str(i), i, "linear", -FURTHEST, FURTHEST, 0.0, 1.0, 1.0) for i in range(len(start))
    )
    space = _Deviations(axes, {}, effects.space.learning, (animal,), effects=effects, mean=x)
    found = yield from maximise(space, start / np.where(effects.spreads, effects.spreads, 1), OWN)
    return found.x * effects.spreads


def quadratics_near(effects: RandomEffects, x: Floats, starts: Floats) -> Search[Quadratics]:
    """At each animal's likeliest deviations, along which the curvature is measured.

    The steps' information alone is the curvature only if the model is true.
    """
    deviations = yield from together([_likeliest(effects, x, *own) for own in enumerate(starts)])
    design, look = (
        effects.design,
        partial(effects.derivatives, tolerance=OWN.tolerance, label=OWN.label),
    )
    points = x + np.array(deviations) @ design.T
    value = yield from look(points)
    sizes, turns = np.linalg.eigh(design.T @ value.informations @ design)
    steps = np.moveaxis(design @ turns / np.sqrt(sizes.clip(0) + WIDEST_STEP**-2)[:, None], 2, 0)
    sides = yield from together([look(points + side * step) for step in steps for side in (-1, 1)])
    seen = np.array([it.gradients for it in sides])
    falls = (seen[::2] - seen[1::2]) / 2
    curvatures = [
        corrected(information, [*zip(steps[:, animal], falls[:, animal], strict=True)])
        for animal, information in enumerate(value.informations)
    ]
    return Quadratics(points, value.logliks, value.gradients, np.array(curvatures))


@dataclass(frozen=True, eq=False)
class MarginalSpace(Space):
    """The population's means, with the spreads and the integrals' volumes held.

    Each animal is evaluated where its quadratic puts its likeliest deviations, and a Newton step
    allows for the rest of the way. Only one that is far from there is maximised anew.
    """

    effects: RandomEffects = field(kw_only=True)
    quadratics: Quadratics = field(kw_only=True)

    @classmethod
    def of(cls, effects: RandomEffects, quadratics: Quadratics) -> "MarginalSpace":
        space, wider = effects.space, replace(effects, space=effects.space.widened())
        return cls(space.axes, space.fixed, space.learning, effects=wider, quadratics=quadratics)

    def loglik(self, x: Floats) -> Search[float]:
        return (yield from self.derivatives(x, TOLERANCE, "likelihood")).loglik

    def derivatives(
        self, x: Floats, tolerance: float, label: str, by_animal: bool = False
    ) -> Search[Value]:
        effects, expected = self.effects, self.quadratics.marginal(x, self.effects)
        deviations = expected.deviations.clip(
            -FURTHEST * effects.spreads, FURTHEST * effects.spreads
        )
        for again in (False, True):
            points = x + deviations @ effects.design.T
            value = yield from effects.derivatives(points, tolerance, label)
            if not np.isfinite(value.informations).all():
                return value
            found = Quadratics(points, *value).marginal(x, effects)
            standard = deviations / np.where(effects.spreads, effects.spreads, 1)
            reached = value.logliks - (standard**2).sum(axis=1) / 2
            far = np.flatnonzero(found.peaks - reached > NEAR).tolist()
            if again or not far:
                break
            deviations[far] = yield from together(
                [_likeliest(effects, x, it, deviations[it]) for it in far]
            )
        peaks = np.minimum(found.peaks, reached + NEAR)
        return Value(peaks + expected.volumes, found.gradients, found.informations)


def alternate(
    space: Space, names: Sequence[str], x: Floats, animals: int, rounds: int, watch: Watch
) -> Search[tuple[Restricted, bool]]:
    """From the pooled optimum x: the population at its own, and whether the turns settled."""
    effects = RandomEffects(space, names, np.zeros(len(names)))
    usual = np.array([axis.spread for axis in space.axes])
    effects = replace(effects, spreads=(effects.design.T * usual).max(axis=1) / 2)
    deviations, setbacks = np.zeros((animals, len(names))), 0
    best, highest = None, -np.inf
    for done in range(rounds):
        quadratics = yield from quadratics_near(effects, x, deviations)
        here = Restricted(quadratics, x, effects)
        loglik = here.at(effects.spreads)[0]
        if best and not loglik > highest - SETBACK:  # the quadratics misled, as they can at a bound
            if (setbacks := setbacks + 1) == MOST_SETBACKS or done == rounds - 1:
                return best, True
            effects = replace(effects, spreads=(effects.spreads + best.effects.spreads) / 2)
            x, deviations = best.x, best.quadratics.marginal(best.x, effects).deviations
            continue
        if loglik > highest:
            best, highest = here, loglik
        spreads = np.minimum(here.best(), 2 * effects.spreads + WIDEST_STEP)
        gained = here.at(spreads)[0] - loglik
        if done >= DAMPED_FROM and gained > SETTLED:
            spreads = (spreads + effects.spreads) / 2
        effects, reached = replace(effects, spreads=spreads), list[float]()
        x = (yield from maximise(MarginalSpace.of(effects, quadratics), x, MEANS, reached.append)).x
        watch("animals", max(reached, default=-np.inf))
        if reached and gained + np.ptp(reached) <= SETTLED:
            return Restricted(quadratics, x, effects), True
        deviations = quadratics.marginal(x, effects).deviations
    return Restricted(quadratics, x, effects), False
