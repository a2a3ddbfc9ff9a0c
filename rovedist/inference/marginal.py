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
from rovedist.inference.maximise import Stopping, bfgs_updated, maximise
from rovedist.inference.random_effects import RandomEffects
from rovedist.inference.search import Search, Value, together
from rovedist.inference.space import Axis, Space
from rovedist.inference.spreads import Restricted
from rovedist.model.grid import Floats
from rovedist.model.kernels.inputs import TOLERANCE

ONE_ANIMAL = Stopping(enough=0.003, tolerance=1e-3, rounds=10, label="animals")
MEANS = Stopping(enough=0.02, tolerance=1e-3, rounds=10)
DAMPED_FROM = 4
SETTLED = 0.05
"""The gain in a round, from the spreads and the means, at which the turns end."""
SETBACK, MAX_SETBACKS = 1.0, 3
"""A round that loses this much is taken back by half. After so many, the best round stands."""
TRUSTED_GAIN, NEWTON_STEPS = 0.5, 2
"""The gain in an animal's log-likelihood up to which a Newton step is trusted, and the most
steps that are taken to get there."""
MAX_DEVIATION = 12.0
"""The furthest that an animal lies from the mean, in standard deviations."""
MAX_STEP = 0.5
"""The longest step, on the search's scales, over which an animal's curvature is measured."""


@dataclass(frozen=True, eq=False)
class _Deviations(Space):
    """One animal's deviations from the population's `mean`, in standard deviations."""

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
        Axis(str(i), i, "linear", -MAX_DEVIATION, MAX_DEVIATION, 0.0, 1.0, 1.0)
        for i in range(len(start))
    )
    space = _Deviations(axes, {}, effects.space.learning, (animal,), effects=effects, mean=x)
    found = yield from maximise(
        space, start / np.where(effects.spreads, effects.spreads, 1), ONE_ANIMAL
    )
    return found.x * effects.spreads


def quadratics_near(effects: RandomEffects, x: Floats, starts: Floats) -> Search[Quadratics]:
    """At each animal's likeliest deviations, along which the curvature is measured.

    The steps' information alone is the curvature only if the model is true.
    """
    deviations = yield from together([_likeliest(effects, x, *own) for own in enumerate(starts)])
    design, evaluate = (
        effects.design,
        partial(effects.derivatives, tolerance=ONE_ANIMAL.tolerance, label=ONE_ANIMAL.label),
    )
    points = x + np.array(deviations) @ design.T
    value = yield from evaluate(points)
    eigenvalues, eigenvectors = np.linalg.eigh(design.T @ value.informations @ design)
    steps = np.moveaxis(
        design @ eigenvectors / np.sqrt(eigenvalues.clip(0) + MAX_STEP**-2)[:, None], 2, 0
    )
    sides = yield from together(
        [evaluate(points + side * step) for step in steps for side in (-1, 1)]
    )
    seen = np.array([it.gradients for it in sides])
    gradient_changes = (seen[::2] - seen[1::2]) / 2
    curvatures = [
        bfgs_updated(
            information, [*zip(steps[:, animal], gradient_changes[:, animal], strict=True)]
        )
        for animal, information in enumerate(value.informations)
    ]
    return Quadratics(points, value.logliks, value.gradients, np.array(curvatures))


@dataclass(frozen=True, eq=False)
class MarginalSpace(Space):
    """The population's means, with the spreads held.

    Each animal is evaluated around where its quadratic puts its likeliest deviations, and a Newton
    step allows for the rest of the way. The mean of two `sides`, a standard error away in every
    direction, shows to first order how the integral's volume changes. Without that the search would
    drift to where the likelihood has sharp peaks of no volume, as when the memories nearly cancel.
    """

    effects: RandomEffects = field(kw_only=True)
    quadratics: Quadratics = field(kw_only=True)
    sides: tuple[int, ...] = field(kw_only=True)

    @classmethod
    def of(
        cls, effects: RandomEffects, quadratics: Quadratics, sides: tuple[int, ...] = (-1, 1)
    ) -> "MarginalSpace":
        space, wider = effects.space, replace(effects, space=effects.space.widened())
        return cls(
            space.axes,
            space.fixed,
            space.learning,
            effects=wider,
            quadratics=quadratics,
            sides=sides,
        )

    def loglik(self, x: Floats) -> Search[float]:
        return (yield from self.derivatives(x, TOLERANCE, "likelihood")).loglik

    def _around(
        self, points: Floats, covariances: Floats, tolerance: float, label: str
    ) -> Search[Value]:
        eigenvalues, eigenvectors = np.linalg.eigh(covariances)
        signs = np.random.default_rng(0).choice([-1, 1], eigenvalues.shape)
        roots = eigenvectors * np.sqrt(eigenvalues.clip(0))[:, None] @ eigenvectors.mT
        offsets = np.einsum("ij,ajk,ak->ai", self.effects.design, roots, signs)
        values = yield from together(
            [self.effects.derivatives(points + it * offsets, tolerance, label) for it in self.sides]
        )
        expected_drop = np.einsum("ai,aij,aj->a", offsets, self.quadratics.curvatures, offsets) / 2
        with np.errstate(over="ignore", invalid="ignore"):
            mean = Value(*(np.mean(rows, axis=0) for rows in zip(*values, strict=True)))
        return mean._replace(logliks=mean.logliks + expected_drop * np.mean(np.square(self.sides)))

    def derivatives(
        self, x: Floats, tolerance: float, label: str, by_animal: bool = False
    ) -> Search[Value]:
        effects, expected = self.effects, self.quadratics.marginal(x, self.effects)
        units = np.where(effects.spreads, effects.spreads, 1)
        deviations = expected.deviations.clip(-MAX_DEVIATION * units, MAX_DEVIATION * units)
        for _ in range(NEWTON_STEPS):
            points = x + deviations @ effects.design.T
            value = yield from self._around(points, expected.covariances, tolerance, label)
            if not np.isfinite(value.informations).all():
                return value
            found = Quadratics(points, *value).marginal(x, effects)
            gains = found.peaks - value.logliks + ((deviations / units) ** 2).sum(axis=1) / 2
            if gains.max() <= TRUSTED_GAIN:
                break
            deviations = deviations + (found.deviations - deviations).clip(-units, units)
        peaks = found.peaks - (gains - TRUSTED_GAIN).clip(0)
        return Value(peaks + expected.volumes, found.gradients, found.informations)


def alternate(
    space: Space, names: Sequence[str], x: Floats, animals: int, rounds: int, watch: Watch
) -> Search[tuple[Restricted, bool]]:
    """The population, searched from the pooled optimum x, and whether the search settled."""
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
            if (setbacks := setbacks + 1) == MAX_SETBACKS or done == rounds - 1:
                return best, True
            effects = replace(effects, spreads=(effects.spreads + best.effects.spreads) / 2)
            x, deviations = best.x, best.quadratics.marginal(best.x, effects).deviations
            continue
        if loglik > highest:
            best, highest = here, loglik
        spreads = np.minimum(here.best(), 2 * effects.spreads + MAX_STEP)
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
