"""A fit with random effects: the population's means and spreads, and each animal's values."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rovedist.inference.between_animals import cluster_robust_intervals
from rovedist.inference.estimate import Watch, estimate
from rovedist.inference.laplace import Quadratics
from rovedist.inference.marginal import MarginalSpace, alternate
from rovedist.inference.outcome import Estimate, Fit, status_of
from rovedist.inference.profile import Z95
from rovedist.inference.random_effects import SPREAD, RandomEffects
from rovedist.inference.search import Search
from rovedist.inference.shift import shifted
from rovedist.inference.space import Space
from rovedist.inference.spreads import Restricted
from rovedist.model.grid import Floats

MAX_ROUNDS, ROUGH_ROUNDS = 16, 2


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

    def reported(self, estimate: Estimate) -> Estimate:
        """An estimate as it is shown: with limits by steps only where all animals are alike."""
        return estimate.by_animals if self.spreads else estimate

    @property
    def estimates(self) -> dict[str, Estimate]:
        """The means, and then the spreads."""
        means = {name: self.reported(it) for name, it in self.fit.estimates.items()}
        return means | {SPREAD + name: it for name, it in self.spreads.items()}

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
                for i in np.flatnonzero(design.any(axis=1)).tolist()
            }
            for rows in zip(points, halves, leaning, strict=True)
        ]

    def _shrunken(self, index: int, at: float, half: float, leaning: float) -> Estimate:
        axis = self.fit.axes[index]
        mean = self.fit.estimates[axis.name]

        def limit(end: float | None, side: int) -> float | None:
            if end is None:
                return None
            shared = leaning * (axis.coordinate(end) - axis.coordinate(mean.estimate))
            return axis.limit(at + side * math.hypot(half, shared))

        lower, upper = limit(mean.lower, -1), limit(mean.upper, 1)
        return Estimate(axis.value(at), lower, upper, status_of(axis, lower, upper, None), "normal")


def _corrected(fit: Fit, pooled: Fit) -> Fit:
    """The fit corrected for missed fixes, by as much as the pooled fit was."""
    if not (pooled.uncorrected and fit.converged):
        return fit
    space = pooled.space
    return shifted(fit, space.point(pooled.values) - space.point(pooled.at_maximum.values()))


def fit_population(
    pooled: Fit, names: Sequence[str], steps: Floats, watch: Watch
) -> Search[Population]:
    """Fit the random parameters `names`, from the pooled fit. `steps` has each animal's number."""
    start = pooled.space.point(pooled.at_maximum.values())
    found, settled = yield from alternate(pooled.space, names, start, len(steps), MAX_ROUNDS, watch)
    space = MarginalSpace.of(found.effects, found.quadratics)
    # The volumes were measured here, so a profile that rises far away is no better optimum.
    fit = yield from estimate(space, [found.x], settled, watch, restart=False)
    fit = yield from cluster_robust_intervals(
        space, replace(fit, converged=fit.converged and settled), steps
    )
    spreads = {
        name: Estimate(float(it)) for name, it in zip(names, found.effects.spreads, strict=True)
    }
    if fit.converged:
        spreads = found.intervals()
    return Population(_corrected(fit, pooled), spreads, found.quadratics)


def rough_population(
    pooled: Fit, space: Space, names: Sequence[str], animals: int
) -> Search[Population]:
    """A population that is good enough for a forecast, from the steps of `space`.

    The means keep the pooled intervals.
    """
    start = space.point(pooled.at_maximum.values())
    found, _ = yield from alternate(space, names, start, animals, ROUGH_ROUNDS, lambda *_: None)
    fit = replace(shifted(pooled, found.x - start), uncorrected=space.parameters(found.x).values())
    best = Restricted(found.quadratics, found.x, replace(found.effects, spreads=found.best()))
    return Population(fit, best.intervals(), found.quadratics)
