"""The likelihood that a posterior is drawn from: pooled, or with random effects."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import logsumexp

from rovedist.inference.marginal import MarginalSpace, quadratics_near
from rovedist.inference.outcome import Fit
from rovedist.inference.population import Population
from rovedist.inference.profile import Z95
from rovedist.inference.random_effects import SPREAD, RandomEffects
from rovedist.inference.search import Request, Search, together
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

    @cached_property
    def _pooled(self) -> Space:
        return self.fit.space

    def space_at(self, point: Floats) -> Space:
        """That of the fit's coordinates, with this point's spreads. It only guides the
        proposals."""
        if not self.population.spreads:
            return self._pooled
        return MarginalSpace.of(self._effects(point), self.population.quadratics, sides=(0,))

    def _effects(self, point: Floats) -> RandomEffects:
        return replace(self.population.effects, spreads=point[self.fit.df :])

    def _ratios(
        self, population: Population, point: Floats, pairs: int, rng: np.random.Generator
    ) -> Search[Floats]:
        """(pair, animal): the logs of estimates of each animal's marginal likelihood."""
        effects, x = self._effects(point), point[: self.fit.df]
        found = population.quadratics.marginal(x, effects)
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
                value.logliks - population.quadratics.moved(it).logliks
                for it, value in zip(points, values, strict=True)
            ]
        )
        return (
            found.peaks + found.volumes + np.logaddexp(errors[:pairs], errors[pairs:]) - np.log(2)
        )

    def tuned(self, point: Floats, rng: np.random.Generator) -> Search["Target"]:
        """The target with quadratics that hold near this point, and enough pairs for the noise
        there.
        """
        if not self.population.spreads:
            return self
        effects, x = self._effects(point), point[: self.fit.df]
        starts = self.population.quadratics.marginal(x, effects).deviations
        near = replace(self.population, quadratics=(yield from quadratics_near(effects, x, starts)))
        logs = yield from self._ratios(near, point, TRIAL_PAIRS, rng)
        pairs = np.clip(np.ceil(logs.var(axis=0, ddof=1).sum() / MAX_NOISE), 1, MAX_PAIRS)
        return replace(self, population=near, pairs=int(pairs))

    def logliks(self, points: Floats, rng: np.random.Generator) -> Search[Floats]:
        if not self.population.spreads:
            values = yield [self._pooled.request(x, STEP_TOLERANCE, False, LABEL) for x in points]
            return np.array([value.loglik for value in values])
        found = yield from together(
            [self._ratios(self.population, it, self.pairs, rng) for it in points]
        )
        return (logsumexp(found, axis=1) - np.log(self.pairs)).sum(axis=1)
