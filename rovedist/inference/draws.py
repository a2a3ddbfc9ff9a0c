"""The parameters of simulated animals: the one source for simulations, hindcasts and forecasts.

Each replicate has one draw of the population's means and spreads, and an animal from that
population.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import chdtri

from rovedist.inference.estimate import ROUGH
from rovedist.inference.interval_draws import means_within_intervals, spreads_within_intervals
from rovedist.inference.outcome import Fit
from rovedist.inference.population import Population
from rovedist.inference.random_effects import RandomEffects
from rovedist.inference.search import Search
from rovedist.inference.space import Space
from rovedist.inference.spreads import Restricted
from rovedist.model.grid import Floats
from rovedist.model.parameters import Parameters

IMPLAUSIBLE, TIMES_MEDIAN = 0.001, 25
"""A draw is rejected if its log-likelihood lies outside the joint confidence region of 1 minus the
first, by more than the second times the median draw's loss. Normal draws reach that once in 1,000,
however much the animals differ."""
SPARE = 2
"""The draws to make for each one that `plausible` is to keep."""


@dataclass(frozen=True, eq=False)
class Draws:
    """Draws of a `population`. `means` and `spreads` have a row each, on the search's scales."""

    population: Population
    means: Floats
    spreads: Floats

    @classmethod
    def at_estimates(cls, population: Population, count: int) -> "Draws":
        """Draws that all equal the estimates."""
        rows = population.fit.space.point(population.fit.values), population.effects.spreads
        return cls(population, *(np.tile(it, (count, 1)) for it in rows))

    @classmethod
    def within_intervals(cls, population: Population, count: int, seed: int) -> "Draws":
        """Draws that span the 95% intervals."""
        means = means_within_intervals(population.fit, count, seed)
        return cls(population, means, spreads_within_intervals(population.spreads, count, seed))

    @classmethod
    def from_posterior(
        cls, population: Population, values: Floats, count: int, seed: int
    ) -> "Draws":
        """Draws picked from `values`, whose rows have the free parameters and then the spreads."""
        space, order = population.fit.space, np.random.default_rng(seed).permutation(len(values))
        means, spreads = np.split(values[np.resize(order, count)], [len(space.axes)], axis=1)
        points = [space.point(dict(zip(space.names, row, strict=True))) for row in means]
        return cls(population, np.array(points), spreads)

    @cached_property
    def _space(self) -> Space:
        return self.population.fit.space

    @cached_property
    def median_animals(self) -> list[Parameters]:
        """Of each draw, the animal that does not deviate from the means."""
        return [*map(self._space.parameters, self.means)]

    def first(self, count: int) -> "Draws":
        return replace(self, means=self.means[:count], spreads=self.spreads[:count])

    def plausible(self, pooled: Fit, count: int) -> Search["Draws"]:
        """The first `count` that the pooled likelihood does not rule out, or else the estimates.

        The normal approximation can fail badly, as when a draw lets working memory cancel
        reference memory. Only the likelihood can tell. A draw is judged as far from the `pooled`
        estimates as it is from the population's.
        """
        space, estimates = self._space, Draws.at_estimates(self.population, count)
        centre = space.point(pooled.values)

        def logliks(points: Floats) -> Search[Floats]:
            values = yield [
                space.request(space.project(x), ROUGH.tolerance, False, "likelihood")
                for x in points
            ]
            return np.array([value.loglik for value in values])

        candidates = self.means - estimates.means[0] + centre
        best, *first = yield from logliks(np.vstack([centre, candidates[:count]]))
        losses = best - np.array(first)
        most = chdtri(max(pooled.df, 1), IMPLAUSIBLE) / 2 + TIMES_MEDIAN * max(np.median(losses), 0)
        while (lacking := count - np.sum(losses <= most)) and len(losses) < len(candidates):
            further = yield from logliks(candidates[len(losses) :][:lacking])
            losses = np.append(losses, best - further)
        kept = np.flatnonzero(losses <= most)
        means = np.vstack([self.means[kept], estimates.means])
        spreads = np.vstack([self.spreads[kept], estimates.spreads])
        return Draws(self.population, means, spreads).first(count)

    def moved(self, shift: Floats, widening: Floats | float = 0.0) -> "Draws":
        """The draws with `shift` added to the means and `widening` to the spreads."""
        means = np.array([self._space.project(x + shift) for x in self.means])
        return replace(self, means=means, spreads=(self.spreads + widening).clip(0))

    def without(self, animals: Sequence[int], refitted: Floats | None = None) -> "Draws":
        """The draws moved as the population moves, to first order, when animals are left out.

        The parameters that do not vary move by `refitted`, if that is known.
        """
        x, effects = self.population.x, self.population.effects
        everyone = Restricted(self.population.quadratics, x, effects)
        others = Restricted(self.population.quadratics.without(*animals), x, effects)
        spreads = others.best()
        shift = others.at(spreads).mean - everyone.at(effects.spreads).mean
        shift = shift if refitted is None else np.where(effects.varies, shift, refitted)
        return self.moved(shift, spreads - effects.spreads)

    def _effects(self, spreads: Floats) -> RandomEffects:
        return replace(self.population.effects, spreads=spreads)

    def _animals(self, deviations: Floats) -> list[Parameters]:
        if not deviations.any():  # which spares the work of finding the same animals again
            return self.median_animals
        points = self.means + deviations @ self.population.effects.design.T
        pairs = zip(points, self.spreads, strict=True)
        return [self._effects(spreads).parameters(x[None])[0] for x, spreads in pairs]

    def new_animals(self, seed: Sequence[int]) -> list[Parameters]:
        """From each draw, an animal that has not been tracked."""
        return self._animals(np.random.default_rng([*seed, 2]).normal(0, self.spreads))

    def tracked_animal(self, animal: int, seed: Sequence[int]) -> list[Parameters]:
        """What a tracked animal's own parameters may be, given its track, under each draw."""
        population, rng = self.population, np.random.default_rng([*seed, 3])
        own, deviations = population.quadratics.only(animal), np.zeros_like(self.spreads)
        correction = self._space.point(population.fit.values) - population.x
        for row in np.flatnonzero(self.spreads.any(axis=1)):
            found = own.marginal(self.means[row] - correction, self._effects(self.spreads[row]))
            deviations[row] = rng.multivariate_normal(
                found.deviations[0], found.covariances[0], method="eigh"
            )
        return self._animals(deviations)
