"""A fit with random effects: the population's means and spreads, and each animal's values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rovedist.inference.between_animals import count_animals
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

ROUNDS, ROUGH_ROUNDS = 16, 2


@dataclass(frozen=True, eq=False)
class Population:
    """`fit` has the means, and the marginal log-likelihood. `spreads` go by parameter."""

    fit: Fit
    spreads: Mapping[str, Estimate]
    quadratics: Quadratics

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
        """No interval of a population treats steps as independent."""
        means = {name: it.by_animals for name, it in self.fit.estimates.items()}
        return means | {SPREAD + name: it for name, it in self.spreads.items()}

    def animals(self) -> list[dict[str, Estimate]]:
        """Each one's shrunken values. The limits allow for the uncertainty of the means."""
        effects, space, design = self.effects, self.fit.space, self.effects.design
        found = self.quadratics.marginal(self.x, effects)
        points = space.point(self.fit.values) + found.deviations @ design.T
        own = design @ found.covariances @ design.T
        follows = np.eye(len(self.x)) - own @ self.quadratics.curvatures
        errors = np.sqrt(np.einsum("aii->ai", own + follows @ self.fit.matrix @ follows.mT))
        rows = []
        for values, half in zip(effects.parameters(points), Z95 * errors, strict=True):
            row = {}
            for i in np.flatnonzero(design.any(axis=1)):
                axis, value = space.axes[i], values.values()[space.names[i]]
                middle = axis.coordinate(value)
                lower, upper = (axis.limit(middle + side * half[i]) for side in (-1, 1))
                row[axis.name] = Estimate(
                    value, lower, upper, status_of(axis, lower, upper, None), "normal"
                )
            rows.append(row)
        return rows


def _corrected(fit: Fit, pooled: Fit) -> Fit:
    """For missed fixes, by as much as the pooled fit was."""
    if not (pooled.uncorrected and fit.converged):
        return fit
    space = pooled.space
    return shifted(fit, space.point(pooled.values) - space.point(pooled.at_maximum.values()))


def fit_population(
    pooled: Fit, names: Sequence[str], steps: Floats, watch: Watch
) -> Search[Population]:
    """`names` are the random parameters, and `steps` has each animal's number of steps."""
    start = pooled.space.point(pooled.at_maximum.values())
    found, settled = yield from alternate(pooled.space, names, start, len(steps), ROUNDS, watch)
    space = MarginalSpace.of(found.effects, found.quadratics)
    # The volumes were measured here, so a profile that rises far away is no better optimum.
    fit = yield from estimate(space, [found.x], settled, watch, restart=False)
    fit = yield from count_animals(space, replace(fit, converged=fit.converged and settled), steps)
    spreads = {
        name: Estimate(float(it)) for name, it in zip(names, found.effects.spreads, strict=True)
    }
    if fit.converged:
        spreads = found.intervals()
    return Population(_corrected(fit, pooled), spreads, found.quadratics)


def rough_population(
    pooled: Fit, space: Space, names: Sequence[str], animals: int
) -> Search[Population]:
    """Enough for a forecast, from the steps of `space`. The means keep the pooled intervals."""
    start = space.point(pooled.at_maximum.values())
    found, _ = yield from alternate(space, names, start, animals, ROUGH_ROUNDS, lambda *_: None)
    fit = replace(shifted(pooled, found.x - start), uncorrected=space.parameters(found.x).values())
    best = Restricted(found.quadratics, found.x, replace(found.effects, spreads=found.best()))
    return Population(fit, best.intervals(), found.quadratics)
