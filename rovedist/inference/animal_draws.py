"""The parameters of simulated animals: each from one draw of the population, and its own place in
it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rovedist.inference.outcome import Fit
from rovedist.inference.population import Population
from rovedist.inference.profile import Z95
from rovedist.inference.random_effects import RandomEffects
from rovedist.inference.space import Space
from rovedist.inference.spreads import WIDEST, Restricted
from rovedist.model.grid import Floats
from rovedist.model.parameters import Parameters


@dataclass(frozen=True, eq=False)
class Draws:
    """`means` and `spreads` have a row for each replicate. Without `population` animals are
    alike."""

    space: Space
    means: Floats
    spreads: Floats
    population: Population | None = None

    @classmethod
    def of(cls, space: Space, drawn: Sequence[Parameters]) -> "Draws":
        """Of animals that are alike."""
        return cls(
            space, np.array([space.point(it.values()) for it in drawn]), np.empty((len(drawn), 0))
        )

    @classmethod
    def at_estimates(cls, population: Population, count: int) -> "Draws":
        space = population.fit.space
        rows = space.point(population.fit.values), population.effects.spreads
        means, spreads = (np.tile(it, (count, 1)) for it in rows)
        return cls(space, means, spreads, population)

    def around(self, population: Population, pooled: Fit, seed: int) -> "Draws":
        """The pooled fit's draws, moved to a population's means. Spreads span their intervals."""
        ends = [
            (it.lower or 0.0, it.estimate, it.upper or WIDEST) for it in population.spreads.values()
        ]
        lower, middle, upper = np.transpose(ends)
        normal = np.random.default_rng([seed, 1]).normal(size=(len(self.means), len(ends))) / Z95
        spreads = middle + normal * np.where(normal < 0, middle - lower, upper - middle)
        shift = self.space.point(population.fit.values) - self.space.point(pooled.values)
        return replace(self, spreads=spreads, population=population).moved(shift)

    def moved(self, shift: Floats, widening: Floats | float = 0.0) -> "Draws":
        means = np.array([self.space.project(x + shift) for x in self.means])
        return replace(self, means=means, spreads=(self.spreads + widening).clip(0))

    def without(self, animal: int) -> "Draws":
        """Moved as the population moves when an animal is left out of it."""
        assert self.population is not None
        x, effects = self.population.x, self.population.effects
        everyone = Restricted(self.population.quadratics, x, effects)
        others = Restricted(self.population.quadratics.without(animal), x, effects)
        spreads = others.best()
        shift = others.at(spreads)[2] - everyone.at(effects.spreads)[2]
        return self.moved(shift, spreads - effects.spreads)

    def _effects(self, spreads: Floats) -> RandomEffects:
        return RandomEffects(
            self.space, [*self.population.spreads] if self.population else [], spreads
        )

    def new_animals(self, seed: Sequence[int]) -> list[Parameters]:
        deviations = np.random.default_rng([*seed, 2]).normal(0, self.spreads)
        return [*map(self._animal, self.means, self.spreads, deviations)]

    def like(self, animal: int, seed: Sequence[int]) -> list[Parameters]:
        """What a tracked animal's own parameters may be, given its track."""
        if self.population is None:
            return self.new_animals(seed)
        population, rng, found = self.population, np.random.default_rng([*seed, 3]), []
        correction = self.space.point(population.fit.values) - population.x
        for x, spreads in zip(self.means, self.spreads, strict=True):
            own = population.quadratics.only(animal).marginal(
                x - correction, self._effects(spreads)
            )
            deviations = rng.multivariate_normal(
                own.deviations[0], own.covariances[0], method="eigh"
            )
            found.append(self._animal(x, spreads, deviations))
        return found

    def _animal(self, x: Floats, spreads: Floats, deviations: Floats) -> Parameters:
        effects = self._effects(spreads)
        return effects.parameters((x + effects.design @ deviations)[None])[0]
