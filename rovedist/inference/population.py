"""A fit with random effects: the population's means and spreads, and each animal's values."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rovedist.inference.between_animals import Varying, cluster_robust_intervals
from rovedist.inference.estimate import CONVERGED, Watch, estimate
from rovedist.inference.laplace import Quadratics
from rovedist.inference.marginal import MEANS, MarginalSpace, OffsetSpace, alternate, first_effects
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
NEAR_POOLED = 0.5
"""How far a parameter may move from the pooled fit, on its scale, for its profile to hold."""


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


def _with_random_habitat(
    pooled: Fit, found: Restricted, steps: Floats, watch: Watch
) -> Search[tuple[Fit, Quadratics]]:
    """The fit of the means where only habitat coefficients vary, and the animals' quadratics there.

    No profile of the marginal likelihood is needed. The intervals by steps are the pooled fit's,
    moved to the new estimates, and they are widened by how the animals move those. If the fit has
    gone far along the memories' ridge, it is profiled again with the animals' deviations held.
    """
    effects, space = found.effects, MarginalSpace.of(found.effects, found.quadratics)
    if not effects.spreads.any():
        return pooled, found.quadratics
    best = yield from maximise(space, found.x, LAST_MEANS)
    x, by_steps, of_steps = best.x, pooled, pooled.space
    held = OffsetSpace.of(effects, found.quadratics.marginal(x, effects).deviations)
    moves = x - pooled.space.point(pooled.at_maximum.values())
    if np.abs(moves[~effects.varies]).max(initial=0) > NEAR_POOLED:
        by_steps = yield from estimate(held, [x], True, lambda stage, _: watch(stage, best.loglik))
        of_steps = held
        x = np.where(effects.varies, x, held.point(by_steps.values))
        by_steps = _corrected(by_steps, pooled)
    value = yield from held.derivatives(x, LAST_MEANS.tolerance, LAST_MEANS.label)
    quadratics = Quadratics(x + held.offsets, *value[:2], found.quadratics.curvatures)
    marginal = quadratics.marginal(x, effects)
    varying = Varying(effects.varies, x, marginal.gradients, marginal.informations)
    fit = yield from cluster_robust_intervals(of_steps, by_steps, steps, varying)
    return replace(
        _moved(fit, x),
        loglik=(yield from MarginalSpace.of(effects, quadratics).loglik(x)),
        converged=fit.converged and bool(LAST_MEANS.is_reached(best)),
    ), quadratics


def _by_marginal_profiles(
    pooled: Fit, found: Restricted, settled: bool, steps: Floats, watch: Watch
) -> Search[Fit]:
    """The fit of the means, for any random parameters.

    Where the spreads gain next to nothing, the two likelihoods are alike and the means keep the
    pooled intervals, which count animals too. That spares the smallest studies, whose profiles are
    the longest, from finding them all again.
    """
    space = MarginalSpace.of(found.effects, found.quadratics)
    marginal = found.quadratics.marginal(found.x, found.effects)
    gained = (marginal.peaks + marginal.volumes).sum() - pooled.loglik
    is_alike = pooled.between is not None and gained < LOGLIK_DROP
    # The volumes were measured here, so a profile that rises far away is no better optimum.
    fit = yield from estimate(space, [found.x], settled and not is_alike, watch, restart=False)
    if is_alike and fit.converged:
        moved = _moved(pooled, space.point(fit.values))
        return replace(moved, loglik=fit.loglik, predicted_gain=fit.predicted_gain)
    return _corrected((yield from cluster_robust_intervals(space, fit, steps)), pooled)


def _unconverged(fit: Fit) -> Fit:
    """The fit without its intervals."""
    bare = {
        name: Estimate(
            it.estimate, status="at_bound" if it.bound else "not_assessed", bound=it.bound
        )
        for name, it in fit.estimates.items()
        if it.status != "fixed"
    }
    return replace(fit, converged=False, estimates={**fit.estimates, **bare})


def fit_population(
    pooled: Fit, names: Sequence[str], steps: Floats, watch: Watch
) -> Search[Population]:
    """Fit the random parameters `names`, from the pooled fit. `steps` has each animal's number."""
    start = pooled.space.point(pooled.at_maximum.values())
    first = first_effects(pooled.space, names, {})
    found, settled = yield from alternate(first, start, len(steps), MAX_ROUNDS, watch)
    quadratics = found.quadratics
    if first.only_habitat and pooled.between:
        fit, quadratics = yield from _with_random_habitat(pooled, found, steps, watch)
    else:
        fit = yield from _by_marginal_profiles(pooled, found, settled, steps, watch)
    if fit.converged and settled:
        return Population(fit, found.intervals(), quadratics)
    spreads = {n: Estimate(float(it)) for n, it in zip(names, found.effects.spreads, strict=True)}
    return Population(_unconverged(fit), spreads, quadratics)


def rough_population(known: Population, space: Space, names: Sequence[str]) -> Search[Population]:
    """A population that is good enough for a forecast, from the steps of `space`.

    It is searched from a `known` one, whose intervals the means keep.
    """
    first = first_effects(space, names, {n: it.estimate for n, it in known.spreads.items()})
    animals = len(known.quadratics.points)
    found, _ = yield from alternate(first, known.x, animals, ROUGH_ROUNDS, lambda *_: None)
    best = Restricted(found.quadratics, found.x, replace(found.effects, spreads=found.best()))
    return Population(_moved(known.fit, found.x), best.intervals(), found.quadratics)
