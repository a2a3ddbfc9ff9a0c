"""Fitting a population by its marginal likelihood, as Lindstrom and Bates (1990) do.

Each animal's likeliest deviations and its curvature are found on the workers, and give the spreads.
With those held, the means are an ordinary maximisation. The two take turns until neither gains.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from rovedist.inference.estimate import Watch
from rovedist.inference.laplace import Marginal, Quadratics
from rovedist.inference.maximise import Stopping, corrected, maximise
from rovedist.inference.random_effects import RandomEffects
from rovedist.inference.search import Request, Search, Value, together
from rovedist.inference.space import Axis, Space
from rovedist.inference.spreads import Restricted
from rovedist.model.grid import Floats

OWN = Stopping(enough=0.003, tolerance=1e-3, rounds=20, label="animals")
MEANS = Stopping(enough=0.02, tolerance=1e-3, rounds=10)
DAMPED_FROM = 4
SETTLED = 0.05
"""The gain in a round, from the spreads and the means, at which the turns end."""
WIDEST_STEP = 0.5
"""On the search's scales, for measuring an animal's curvature."""


@dataclass(frozen=True, eq=False)
class MarginalSpace(Space):
    """The population's means. A point costs one evaluation of each animal.

    That is made where the animal's quadratic puts its likeliest deviations, and a Newton step from
    there allows for the rest of the way.
    """

    effects: RandomEffects = field(kw_only=True)
    quadratics: Quadratics = field(kw_only=True)

    @classmethod
    def of(cls, effects: RandomEffects, quadratics: Quadratics) -> "MarginalSpace":
        space = effects.space
        return cls(
            space.axes,
            space.fixed,
            space.learning,
            spans=space.spans,
            effects=effects,
            quadratics=quadratics,
        )

    def _points(self, x: Floats) -> Floats:
        return x + self.quadratics.marginal(x, self.effects).deviations @ self.effects.design.T

    def _effects(self) -> RandomEffects:
        return replace(self.effects, space=self.effects.space.widened())

    def _marginal(self, x: Floats, value: Value) -> Marginal:
        found = self.quadratics.moved(self._points(x))._replace(logliks=value.logliks)
        if value.gradients.size:
            gradients, curvatures = self._effects().derivatives(found.points, value)
            found = found._replace(gradients=gradients, curvatures=curvatures)
        return found.marginal(x, self.effects)

    def request(self, x: Floats, tolerance: float, gradient: bool, label: str) -> Request:
        own = self._effects().parameters(self._points(x))
        return Request(own, tolerance, gradient, label, spans=self.spans, by_animal=True)

    def loglik(self, x: Floats, value: Value) -> float:
        volumes = self.quadratics.marginal(x, self.effects).volumes
        return float((self._marginal(x, value).peaks + volumes).sum())

    def by_animal(self, x: Floats, value: Value) -> tuple[Floats, Floats]:
        found = self._marginal(x, value)
        return found.gradients, found.informations


@dataclass(frozen=True, eq=False)
class _Deviations(Space):
    """One animal's, in standard deviations from the population's `mean`."""

    effects: RandomEffects = field(kw_only=True)
    mean: Floats = field(kw_only=True)

    @property
    def scaled(self) -> Floats:
        return self.effects.design * self.effects.spreads

    def points(self, x: Floats) -> Floats:
        return (self.mean + self.scaled @ x)[None]

    def request(self, x: Floats, tolerance: float, gradient: bool, label: str) -> Request:
        (own,) = self.effects.parameters(self.points(x))
        return Request(own, tolerance, gradient, label, self.animals, self.spans)

    def loglik(self, x: Floats, value: Value) -> float:
        return value.loglik - float(x @ x) / 2

    def by_animal(self, x: Floats, value: Value) -> tuple[Floats, Floats]:
        gradients, informations = self.effects.derivatives(self.points(x), value)
        return gradients @ self.scaled - x, self.scaled.T @ informations @ self.scaled + np.eye(
            len(x)
        )


def _likeliest(effects: RandomEffects, x: Floats, animal: int, start: Floats) -> Search[Floats]:
    """An animal's point, from deviations to `start` at."""
    axes = tuple(Axis(str(i), i, "linear", -20.0, 20.0, 0.0, 1.0, 1.0) for i in range(len(start)))
    spans = effects.space.spans and (effects.space.spans[animal],)
    space = _Deviations(axes, {}, effects.space.learning, (animal,), spans, effects=effects, mean=x)
    found = yield from maximise(space, start / np.where(effects.spreads, effects.spreads, 1), OWN)
    return space.points(found.x)[0]


def _quadratics_at(effects: RandomEffects, points: Floats) -> Search[Quadratics]:
    """The curvature along the deviations is measured, a standard error to each side.

    The steps' information alone is the curvature only if the model is true.
    """

    def ask(at: Floats) -> Request:
        return Request(
            effects.parameters(at),
            OWN.tolerance,
            True,
            OWN.label,
            spans=effects.space.spans,
            by_animal=True,
        )

    (value,) = yield [ask(points)]
    (gradients, informations), design = effects.derivatives(points, value), effects.design
    sizes, turns = np.linalg.eigh(design.T @ informations @ design)
    steps = np.moveaxis(design @ turns / np.sqrt(sizes.clip(0) + WIDEST_STEP**-2)[:, None], 2, 0)
    sides = [points + side * step for step in steps for side in (-1, 1)]
    values = yield [*map(ask, sides)]
    seen = np.array([effects.derivatives(*both)[0] for both in zip(sides, values, strict=True)])
    falls = (seen[::2] - seen[1::2]) / 2
    curvatures = [
        corrected(information, [*zip(steps[:, animal], falls[:, animal], strict=True)])
        for animal, information in enumerate(informations)
    ]
    return Quadratics(points, value.logliks, gradients, np.array(curvatures))


def alternate(
    space: Space, names: Sequence[str], x: Floats, animals: int, rounds: int, watch: Watch
) -> Search[tuple[Restricted, bool]]:
    """From the pooled optimum x: the population at its own, and whether the turns settled."""
    effects = RandomEffects(space, names, np.zeros(len(names)))
    usual = np.array([axis.spread for axis in space.axes])
    effects = replace(effects, spreads=(effects.design.T * usual).max(axis=1) / 2)
    deviations, gained = np.zeros((animals, len(names))), np.inf
    for done in range(rounds):
        searches = [_likeliest(effects, x, *own) for own in enumerate(deviations)]
        quadratics = yield from _quadratics_at(effects, np.array((yield from together(searches))))
        before = Restricted(quadratics, x, effects)
        spreads = before.best()
        gained = before.at(spreads)[0] - before.at(effects.spreads)[0]
        if done >= DAMPED_FROM and gained > SETTLED:
            spreads = (spreads + effects.spreads) / 2
        effects, reached = replace(effects, spreads=spreads), list[float]()
        x = (yield from maximise(MarginalSpace.of(effects, quadratics), x, MEANS, reached.append)).x
        watch("animals", max(reached, default=-np.inf))
        gained += np.ptp(reached) if reached else np.inf
        deviations = quadratics.marginal(x, effects).deviations
        if gained <= SETTLED:
            break
    return Restricted(quadratics, x, effects), bool(gained <= SETTLED)
