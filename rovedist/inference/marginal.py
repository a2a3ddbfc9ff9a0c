"""Fitting a population by its marginal likelihood, as Lindstrom and Bates (1990) do.

Each animal's likeliest deviations and its curvature are found on the workers, and give the spreads.
With those held, the means are an ordinary maximisation. The two take turns until neither gains.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from rovedist.inference.estimate import Watch
from rovedist.inference.laplace import Marginal, Quadratics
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
STALE_GAIN = 0.1
"""The gain for each animal after which the curvatures are measured again."""
SETBACK, MAX_SETBACKS = 1.0, 3
"""A round that loses this much is taken back by half. After so many, the best round stands."""
TRUSTED_GAIN, NEWTON_STEPS = 0.5, 2
"""The gain in an animal's log-likelihood up to which a Newton step is trusted, and the most
steps that are taken to get there."""
MAX_DEVIATION = 12.0
"""The furthest that an animal lies from the mean, in standard deviations."""
MAX_STEP = 0.5
"""The longest step, on the search's scales, over which an animal's curvature is measured."""
SHORT_STEP = 0.25
"""The share of that step, or of a standard error, which is taken to one side only."""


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
    """An animal's likeliest deviations, searched from `start`."""
    axes = tuple(
        Axis(str(i), i, "linear", -MAX_DEVIATION, MAX_DEVIATION, 0.0, 1.0, 1.0)
        for i in range(len(start))
    )
    space = _Deviations(axes, {}, effects.space.learning, (animal,), effects=effects, mean=x)
    found = yield from maximise(
        space, start / np.where(effects.spreads, effects.spreads, 1), ONE_ANIMAL
    )
    return found.x * effects.spreads


def _updated(information: Floats, design: Floats, steps: Floats, changes: Floats) -> Floats:
    """An animal's curvature, from its information and the gradient's changes over these steps.

    The update trusts no change that is far from what it expects, and an animal that always shuns a
    class has a curvature there but almost no information. So both are padded while it is made.
    """
    padding = design @ design.T
    padded = bfgs_updated(
        information + padding, [*zip(steps, changes + steps @ padding, strict=True)]
    )
    eigenvalues, eigenvectors = np.linalg.eigh(padded - padding)
    return eigenvectors * eigenvalues.clip(0) @ eigenvectors.T


def quadratics_near(effects: RandomEffects, x: Floats, starts: Floats) -> Search[Quadratics]:
    """Each animal's quadratic at its likeliest deviations, with the curvature measured along them.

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
    if effects.only_habitat:  # a short step to one side is enough
        steps = SHORT_STEP * steps
        ahead = yield from together([evaluate(points + step) for step in steps])
        changes = value.gradients - np.array([it.gradients for it in ahead])
    else:
        sides = yield from together(
            [evaluate(points + side * step) for step in steps for side in (-1, 1)]
        )
        seen = np.array([it.gradients for it in sides])
        changes = (seen[::2] - seen[1::2]) / 2
    curvatures = [
        _updated(information, design, steps[:, animal], changes[:, animal])
        for animal, information in enumerate(value.informations)
    ]
    return Quadratics(points, value.logliks, value.gradients, np.array(curvatures))


def recentred(
    quadratics: Quadratics, effects: RandomEffects, x: Floats
) -> Search[tuple[Quadratics, Floats]]:
    """The same curvatures, with new values where they put the animals around the mean x.

    The second result has the animals' informations there.
    """
    points = x + quadratics.marginal(x, effects).deviations @ effects.design.T
    value = yield from effects.derivatives(points, ONE_ANIMAL.tolerance, ONE_ANIMAL.label)
    return Quadratics(
        points, value.logliks, value.gradients, quadratics.curvatures
    ), value.informations


@dataclass(frozen=True, eq=False)
class MarginalSpace(Space):
    """The population's means, with the spreads held.

    Each animal is evaluated around where its quadratic puts its likeliest deviations, and unless
    only habitat varies a Newton step allows for the rest of the way.

    The mean of two `sides`, a standard error away in every direction with the animal's own `signs`,
    shows to first order how the integral's volume changes. Without that the search would drift to
    where the likelihood has sharp peaks of no volume, as when the memories nearly cancel.
    """

    effects: RandomEffects = field(kw_only=True)
    quadratics: Quadratics = field(kw_only=True)
    sides: tuple[int, ...] = field(kw_only=True)
    signs: Floats = field(kw_only=True)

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
            signs=np.random.default_rng(0).choice(
                [-1, 1], (len(quadratics.points), len(effects.names))
            ),
        )

    def of_animals(self, places: Sequence[int]) -> "MarginalSpace":
        quadratics, signs = self.quadratics.only(*places), self.signs[[*places]]
        animals = super().of_animals(places).animals
        return replace(self, animals=animals, quadratics=quadratics, signs=signs)

    def loglik(self, x: Floats) -> Search[float]:
        return (yield from self.derivatives(x, TOLERANCE, "likelihood")).loglik

    def _around(
        self, points: Floats, covariances: Floats, tolerance: float, label: str
    ) -> Search[Value]:
        eigenvalues, eigenvectors = np.linalg.eigh(covariances)
        roots = eigenvectors * np.sqrt(eigenvalues.clip(0))[:, None] @ eigenvectors.mT
        offsets = np.einsum("ij,ajk,ak->ai", self.effects.design, roots, self.signs)
        values = yield from together(
            [
                self.effects.derivatives(points + it * offsets, tolerance, label, self.animals)
                for it in self.sides
            ]
        )
        expected_drop = np.einsum("ai,aij,aj->a", offsets, self.quadratics.curvatures, offsets) / 2
        with np.errstate(over="ignore", invalid="ignore"):
            mean = Value(*(np.mean(rows, axis=0) for rows in zip(*values, strict=True)))
        return mean._replace(logliks=mean.logliks + expected_drop * np.mean(np.square(self.sides)))

    def _where_expected(
        self, x: Floats, expected: Marginal, tolerance: float, label: str
    ) -> Search[Value]:
        """The quadratics' marginal likelihood, plus their error where they put each animal.

        This takes no Newton step, so its gradient is exact however poor the steps' information is.
        """
        design = self.effects.design
        there = self.quadratics.moved(x + expected.deviations @ design.T)
        value = yield from self._around(there.points, expected.covariances, tolerance, label)
        following = np.eye(len(x)) - design @ expected.covariances @ design.T @ there.curvatures
        with np.errstate(over="ignore", invalid="ignore"):
            errors = value.gradients - there.gradients, value.informations - there.curvatures
            return Value(
                expected.peaks + expected.volumes + value.logliks - there.logliks,
                expected.gradients + np.einsum("ai,aij->aj", errors[0], following),
                expected.informations + following.mT @ errors[1] @ following,
            )

    def derivatives(
        self, x: Floats, tolerance: float, label: str, by_animal: bool = False
    ) -> Search[Value]:
        effects, expected = self.effects, self.quadratics.marginal(x, self.effects)
        if effects.only_habitat:
            return (yield from self._where_expected(x, expected, tolerance, label))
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


@dataclass(frozen=True, eq=False)
class OffsetSpace(Space):
    """The population's means, with each animal held at its own `offsets` from them."""

    effects: RandomEffects = field(kw_only=True)
    offsets: Floats = field(kw_only=True)

    @classmethod
    def of(cls, effects: RandomEffects, deviations: Floats) -> "OffsetSpace":
        space, offsets = effects.space, deviations @ effects.design.T
        wider = replace(effects, space=space.widened())
        return cls(space.axes, space.fixed, space.learning, effects=wider, offsets=offsets)

    def of_animals(self, places: Sequence[int]) -> "OffsetSpace":
        animals = super().of_animals(places).animals
        return replace(self, animals=animals, offsets=self.offsets[[*places]])

    def loglik(self, x: Floats) -> Search[float]:
        return (yield from self.derivatives(x, TOLERANCE, "likelihood")).loglik

    def derivatives(
        self, x: Floats, tolerance: float, label: str, by_animal: bool = False
    ) -> Search[Value]:
        return self.effects.derivatives(x + self.offsets, tolerance, label, self.animals)


def first_effects(space: Space, names: Sequence[str], known: Mapping[str, float]) -> RandomEffects:
    """Random effects to start from: with the `known` spreads, and small ones for the rest."""
    effects = RandomEffects(space, names, np.zeros(len(names)))
    small = (effects.design.T * [axis.spread for axis in space.axes]).max(axis=1) / 2
    return replace(effects, spreads=np.array([*map(known.get, names, small)]))


def alternate(
    effects: RandomEffects, x: Floats, animals: int, rounds: int, watch: Watch
) -> Search[tuple[Restricted, bool]]:
    """The population, searched from these spreads and the mean x, and whether it settled."""
    quadratics = yield from quadratics_near(effects, x, np.zeros((animals, len(effects.names))))
    setbacks = 0
    best, highest, since_measured = None, -np.inf, 0.0
    for done in range(rounds):
        if since_measured > STALE_GAIN * animals:
            deviations = quadratics.marginal(x, effects).deviations
            quadratics, since_measured = (yield from quadratics_near(effects, x, deviations)), 0.0
        elif done:
            quadratics, _ = yield from recentred(quadratics, effects, x)
        here = Restricted(quadratics, x, effects)
        loglik = here.at(effects.spreads).loglik
        if best and not loglik > highest - SETBACK:  # the quadratics misled, as they can at a bound
            if (setbacks := setbacks + 1) == MAX_SETBACKS or done == rounds - 1:
                return best, True
            effects = replace(effects, spreads=(effects.spreads + best.effects.spreads) / 2)
            x, quadratics, since_measured = best.x, best.quadratics, np.inf
            continue
        if loglik > highest:
            best, highest = here, loglik
        spreads = np.minimum(here.best(), 2 * effects.spreads + MAX_STEP)
        gained = here.at(spreads).loglik - loglik
        if done >= DAMPED_FROM and gained > SETTLED:
            spreads = (spreads + effects.spreads) / 2
        effects, reached = replace(effects, spreads=spreads), list[float]()
        x = (yield from maximise(MarginalSpace.of(effects, quadratics), x, MEANS, reached.append)).x
        watch("animals", max(reached, default=-np.inf))
        gained += np.ptp(reached) if reached else np.inf
        since_measured += gained
        if gained <= SETTLED:
            return Restricted(quadratics, x, effects), True
    return Restricted(quadratics, x, effects), False
