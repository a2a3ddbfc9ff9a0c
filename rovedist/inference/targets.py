"""The likelihood that a posterior is drawn from: pooled, or with random effects."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rovedist.inference.laplace import Quadratics
from rovedist.inference.marginal import MarginalSpace, quadratics_near, recentred
from rovedist.inference.outcome import Fit
from rovedist.inference.population import Population
from rovedist.inference.profile import Z95
from rovedist.inference.random_effects import SPREAD, RandomEffects
from rovedist.inference.search import Request, Search, Value
from rovedist.inference.space import Axis, Space
from rovedist.inference.spreads import MAX_SPREAD
from rovedist.model.grid import Floats

STEP_TOLERANCE, LABEL = 1e-3, "posterior"
TRIAL_PAIRS, MAX_PAIRS = 12, 64
MAX_NOISE = 1.0
"""The variance that an estimated log-likelihood may have (Tran et al. 2013)."""


@dataclass(frozen=True, eq=False)
class Target:
    """A population's likelihood, at points that have the fit's coordinates and then the spreads.

    Where animals differ, it is estimated without bias from `pairs` of antithetic draws of each
    animal's deviations, so the posterior does not rest on Laplace's approximation.
    """

    population: Population
    pairs: int = 1

    @property
    def fit(self) -> Fit:
        return self.population.fit

    @cached_property
    def space(self) -> Space:
        """The fit's space, with an axis for each spread."""
        names = self.population.spreads
        spreads = (Axis(SPREAD + it, -1, "linear", 0.0, MAX_SPREAD, 0.0, 1.0, 1.0) for it in names)
        return replace(self.fit.space, axes=(*self.fit.axes, *spreads))

    @property
    def spreads(self) -> Floats:
        """(middle or standard deviation, random parameter), from their intervals."""
        found = self.population.spreads.values()
        ends = [(it.lower or 0.0, it.upper or MAX_SPREAD) for it in found]
        rows = [((lower + upper) / 2, (upper - lower) / (2 * Z95)) for lower, upper in ends]
        return np.reshape(rows, (-1, 2)).T

    @property
    def best(self) -> Floats:
        """Where the likelihood is highest."""
        return np.append(self.population.x, self.population.effects.spreads)

    @property
    def _quadratics(self) -> Quadratics:
        return self.population.quadratics

    @cached_property
    def _pooled(self) -> Space:
        return self.fit.space

    def space_at(self, point: Floats) -> Space:
        """The space of the means at this point's spreads. It only guides the proposals."""
        if not self.population.spreads:
            return self._pooled
        return MarginalSpace.of(self._effects(point), self.population.quadratics, sides=(0,))

    def _effects(self, point: Floats) -> RandomEffects:
        return replace(self.population.effects, spreads=point[self.fit.df :])

    def _ratios(self, point: Floats, pairs: int, rng: np.random.Generator) -> Search[Floats]:
        """The logs of estimates of each animal's marginal likelihood, by (pair, animal)."""
        effects, x, quadratics = self._effects(point), point[: self.fit.df], self._quadratics
        found = quadratics.marginal(x, effects)
        variances, eigenvectors = np.linalg.eigh(found.covariances)
        normal = rng.normal(size=(pairs, *variances.shape)) * np.sqrt(variances.clip(0))
        offsets = np.einsum("aij,paj->pai", eigenvectors, normal)
        points = x + (found.deviations + np.vstack([offsets, -offsets])) @ effects.design.T
        values = yield [
            Request(effects.parameters(it), STEP_TOLERANCE, False, LABEL, by_animal=True)
            for it in points
        ]
        errors = np.array(
            [
                value.logliks - quadratics.moved(it).logliks
                for it, value in zip(points, values, strict=True)
            ]
        )
        return (
            found.peaks + found.volumes + np.logaddexp(errors[:pairs], errors[pairs:]) - np.log(2)
        )

    def _with(self, quadratics: Quadratics) -> "Target":
        return replace(self, population=replace(self.population, quadratics=quadratics))

    def tuned(self, point: Floats, rng: np.random.Generator) -> Search["Target"]:
        """The target with curvatures measured at this point, and enough pairs for its noise."""
        if not self.population.spreads:
            return self
        effects, x = self._effects(point), point[: self.fit.df]
        starts = self._quadratics.marginal(x, effects).deviations
        near = self._with((yield from quadratics_near(effects, x, starts)))
        logs = yield from near._ratios(point, TRIAL_PAIRS, rng)
        pairs = np.clip(np.ceil(logs.var(axis=0, ddof=1).sum() / MAX_NOISE), 1, MAX_PAIRS)
        return replace(near, pairs=int(pairs))

    def around(self, point: Floats) -> Search[tuple["Target", Value]]:
        """The target for points near this one, and the derivatives by the fit's coordinates here.

        Its quadratics have the animals' gradients here. Carried far along a curved ridge, those of
        the optimum would put each animal in the wrong place, and give a few points huge weights.
        """
        x = point[: self.fit.df]
        if not self.population.spreads:
            return self, (yield from self._pooled.derivatives(x, STEP_TOLERANCE, LABEL))
        effects = self._effects(point)
        near, informations = yield from recentred(self._quadratics, effects, x)
        if not np.isfinite(informations).all():
            return self, Value(near.logliks, near.gradients, informations)
        found = near._replace(curvatures=informations).marginal(x, effects)
        return self._with(near), Value(found.peaks, found.gradients, found.informations)

    def loglik(self, point: Floats, rng: np.random.Generator) -> Search[float]:
        """The log-likelihood at a point, or the log of an unbiased estimate of the likelihood."""
        if not self.population.spreads:
            (value,) = yield [self._pooled.request(point, STEP_TOLERANCE, False, LABEL)]
            return value.loglik
        logs = yield from self._ratios(point, self.pairs, rng)
        return float((np.logaddexp.reduce(logs) - np.log(self.pairs)).sum())
