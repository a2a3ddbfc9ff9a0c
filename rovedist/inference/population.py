"""A fit with random effects: the population's means and spreads, and each animal's values."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rovedist.inference.between_animals import Varying, cluster_robust_intervals
from rovedist.inference.estimate import CONVERGED, Watch, estimate
from rovedist.inference.laplace import Quadratics
from rovedist.inference.marginal import MEANS, MarginalSpace, alternate, first_effects
from rovedist.inference.maximise import maximise
from rovedist.inference.outcome import Estimate, Fit, status_of
from rovedist.inference.profile import LOGLIK_DROP, Z95
from rovedist.inference.random_effects import SPREAD, RandomEffects
from rovedist.inference.search import Search
from rovedist.inference.shift import shifted
from rovedist.inference.space import VAGUE_SD, Axis, Space
from rovedist.inference.spreads import Restricted
from rovedist.model.grid import Floats

MAX_ROUNDS, ROUGH_ROUNDS = 16, 2
LAST_MEANS = replace(MEANS, enough=CONVERGED, rounds=40)


@dataclass(frozen=True, eq=False)
class Population:
    """Animals whose parameters vary around the means of `fit`, by `spreads` for each random one.

    The fit's log-likelihood is the marginal one. A pooled fit is a population without spreads.
    """

    fit: Fit
    spreads: Mapping[str, Estimate]
    quadratics: Quadratics

    @classmethod
    def alike(cls, pooled: Fit, animals: int) -> "Population":
        """The population of a pooled fit. Its animals cannot deviate, so it needs no curvature."""
        shapes = (pooled.df,), (), (pooled.df,), (pooled.df, pooled.df)
        return cls(pooled, {}, Quadratics(*(np.broadcast_to(0.0, (animals, *it)) for it in shapes)))

    @cached_property
    def effects(self) -> RandomEffects:
        spreads = np.array([it.estimate for it in self.spreads.values()])
        return RandomEffects(self.fit.space, [*self.spreads], spreads)

    @cached_property
    def x(self) -> Floats:
        """The maximum, before any correction for missed fixes."""
        return self.fit.space.point(self.fit.at_maximum.values())

    @property
    def df(self) -> int:
        return self.fit.df + len(self.spreads)

    @property
    def aic(self) -> float:
        return 2 * self.df - 2 * self.fit.loglik

    @property
    def estimates(self) -> dict[str, Estimate]:
        """The means, and then the spreads."""
        return {**self.fit.estimates} | {SPREAD + name: it for name, it in self.spreads.items()}

    def animals(self) -> list[dict[str, Estimate]]:
        """Each animal's shrunken values.

        The limits have what its track leaves open, at no less than half the spreads' upper limits,
        and the means' intervals as far as it leans on the means.
        """
        effects, space, design = self.effects, self.fit.space, self.effects.design
        deviations = self.quadratics.marginal(self.x, effects).deviations
        points = effects.allowed(space.point(self.fit.values) + deviations @ design.T)
        wider = np.maximum(effects.spreads, [(it.upper or 0) / 2 for it in self.spreads.values()])
        found = self.quadratics.marginal(self.x, replace(effects, spreads=wider))
        own = design @ found.covariances @ design.T
        halves = Z95 * np.sqrt(np.einsum("aii->ai", own))
        leaning = 1 - np.einsum("aij,aji->ai", own, self.quadratics.curvatures)
        return [
            {
                space.names[i]: self._shrunken(i, *np.array(rows)[:, i])
                for i in np.flatnonzero(effects.varies).tolist()
            }
            for rows in zip(points, halves, leaning, strict=True)
        ]

    def _shrunken(self, index: int, at: float, half: float, leaning: float) -> Estimate:
        axis = self.fit.axes[index]
        mean = self.fit.estimates[axis.name]

        def side(end: float | None, sign: int) -> float | None:
            if end is None:
                return None
            shared = leaning * (axis.coordinate(end) - axis.coordinate(mean.estimate))
            return sign * math.hypot(half, shared)

        return _normal(axis, at, side(mean.lower, -1), side(mean.upper, 1))

    def unshrunken(self) -> list[dict[str, Estimate]]:
        """Each animal's values as its own track has them, but for those that it says nothing of.

        One parameter at a time is freed from the population, and the others stay tied to it. So a
        shrunken value lies between this one and the mean. An animal's own fit frees them all at
        once, and where they trade off it can lie on the other side of the mean.
        """
        effects, space, design = self.effects, self.fit.space, self.effects.design
        found = self.quadratics.marginal(self.x, effects)
        informations = np.einsum("ij,aik,kj->aj", design, found.informations, design)
        informed = informations > VAGUE_SD**-2
        variances = 1 / np.where(informed, informations, 1.0)
        deviations = found.gradients @ design * variances
        points = space.point(self.fit.values) + deviations @ design.T
        halves = Z95 * np.sqrt((variances - effects.spreads**2).clip(0) @ design.T)
        return [
            {
                space.names[i]: _normal(space.axes[i], at[i], -half[i], half[i])
                for i in np.flatnonzero(design @ known).tolist()
            }
            for at, half, known in zip(points, halves, informed, strict=True)
        ]


def _normal(axis: Axis, at: float, *sides: float | None) -> Estimate:
    """The estimate at a coordinate, with its limits these signed distances away."""
    lower, upper = (None if side is None else axis.limit(at + side) for side in sides)
    return Estimate(axis.value(at), lower, upper, status_of(axis, lower, upper, None), "normal")


def _corrected(fit: Fit, pooled: Fit) -> Fit:
    """The fit corrected for missed fixes, by as much as the pooled fit was."""
    if not pooled.uncorrected:
        return fit
    space = pooled.space
    return shifted(fit, space.point(pooled.values) - space.point(pooled.at_maximum.values()))


def _moved(fit: Fit, x: Floats) -> Fit:
    """The fit, with its intervals, moved so that its maximum is at x."""
    space = fit.space
    moved = shifted(fit, x - space.point(fit.at_maximum.values()))
    return replace(moved, uncorrected=fit.uncorrected and space.parameters(x).values())


def _on_pooled_profiles(pooled: Fit, found: Restricted, steps: Floats) -> Search[Fit]:
    """The fit of the means, with the pooled intervals by steps moved to it and then widened."""
    effects, space = found.effects, MarginalSpace.of(found.effects, found.quadratics)
    if not effects.spreads.any():
        return pooled
    best = yield from maximise(space, found.x, LAST_MEANS)
    if effects.only_habitat:
        marginal = found.quadratics.marginal(best.x, effects)
        varying = Varying(effects.varies, best.x, marginal.gradients, marginal.informations)
        pooled = yield from cluster_robust_intervals(pooled.space, pooled, steps, varying)
    return replace(
        _moved(pooled, best.x),
        loglik=(yield from space.loglik(best.x)),
        converged=bool(LAST_MEANS.is_reached(best)),
        predicted_gain=min(float(best.predicted_gain), 1e300),
    )


def fit_population(
    pooled: Fit, names: Sequence[str], steps: Floats, watch: Watch
) -> Search[Population]:
    """Fit the random parameters `names`, from the pooled fit. `steps` has each animal's number.

    The means are profiled again only if the animals clearly differ in more than habitat. Otherwise
    the likelihood keeps its shape along the memories' ridge, and the pooled profiles serve.
    """
    start = pooled.space.point(pooled.at_maximum.values())
    first = first_effects(pooled.space, names, {})
    found, settled = yield from alternate(first, start, len(steps), MAX_ROUNDS, watch)
    marginal = found.quadratics.marginal(found.x, found.effects)
    gained = (marginal.peaks + marginal.volumes).sum() - pooled.loglik
    if settled and pooled.between and (first.only_habitat or gained < LOGLIK_DROP):
        fit = yield from _on_pooled_profiles(pooled, found, steps)
    else:
        space = MarginalSpace.of(found.effects, found.quadratics)
        # The volumes were measured here, so a profile that rises far away is no better optimum.
        fit = yield from estimate(space, [found.x], settled, watch, restart=False)
        fit = _corrected((yield from cluster_robust_intervals(space, fit, steps)), pooled)
    if fit.converged and settled:
        return Population(fit, found.intervals(), found.quadratics)
    bare = {
        name: Estimate(
            it.estimate, status="at_bound" if it.bound else "not_assessed", bound=it.bound
        )
        for name, it in fit.estimates.items()
        if it.status != "fixed"
    }
    spreads = {n: Estimate(float(it)) for n, it in zip(names, found.effects.spreads, strict=True)}
    fit = replace(fit, converged=False, estimates={**fit.estimates, **bare})
    return Population(fit, spreads, found.quadratics)


def rough_population(known: Population, space: Space, names: Sequence[str]) -> Search[Population]:
    """A population that is good enough for a forecast, from the steps of `space`.

    It is searched from a `known` one, whose intervals the means keep.
    """
    first = first_effects(space, names, {n: it.estimate for n, it in known.spreads.items()})
    animals = len(known.quadratics.points)
    found, _ = yield from alternate(first, known.x, animals, ROUGH_ROUNDS, lambda *_: None)
    best = Restricted(found.quadratics, found.x, replace(found.effects, spreads=found.best()))
    return Population(_moved(known.fit, found.x), best.intervals(), found.quadratics)
