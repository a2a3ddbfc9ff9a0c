"""The spreads between animals, by restricted maximum likelihood (REML) on their quadratics.

The means are integrated out too, without which few animals would give too small a spread.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.optimize import brentq, minimize

from rovedist.inference.laplace import Quadratics
from rovedist.inference.outcome import Estimate
from rovedist.inference.profile import Z95
from rovedist.inference.random_effects import SPREAD, RandomEffects
from rovedist.model.grid import Floats

MAX_SPREAD = 4.0
MIN_SPREAD = 0.005
"""A spread below this is 0."""
TRUSTED_SD = 3.0
"""How far the quadratics hold along a direction without information, as a standard deviation."""


@dataclass(frozen=True, eq=False)
class Restricted:
    """The restricted likelihood near the mean `x`, which stays on the bounds that it is on."""

    quadratics: Quadratics
    x: Floats
    effects: RandomEffects

    @cached_property
    def _free(self) -> Floats:
        return self.effects.space.free_directions(self.x)

    def at(self, spreads: Floats) -> tuple[float, Floats, Floats]:
        """The log-likelihood, its gradient by the variances, and the best mean."""
        found = self.quadratics.marginal(self.x, replace(self.effects, spreads=spreads))
        free, design, gradient = self._free, self.effects.design, found.gradients.sum(axis=0)
        precision = free.T @ found.informations.sum(axis=0) @ free
        precision += np.eye(len(precision)) / TRUSTED_SD**2
        covariance = free @ np.linalg.solve(precision, free.T)
        step = covariance @ gradient
        loglik = (found.peaks + found.volumes).sum()
        loglik += (gradient @ step - np.linalg.slogdet(precision)[1]) / 2
        scores = (found.gradients - found.informations @ step) @ design
        across = found.informations @ design
        expected = ((design - covariance @ across) * across).sum(axis=1)
        return float(loglik), (scores**2 - expected).sum(axis=0) / 2, self.x + step

    def best(self, held: tuple[int, float] | None = None) -> Floats:
        """The likeliest spreads, if need be with one of them held at a value."""
        base, bounds = (
            self.at(self.effects.spreads)[0],
            [(0.0, MAX_SPREAD**2)] * len(self.effects.names),
        )
        if held:
            bounds[held[0]] = held[1] ** 2, held[1] ** 2

        def loss(variances: Floats) -> tuple[float, Floats]:
            loglik, gradient, _ = self.at(np.sqrt(variances))
            return base - loglik, -gradient

        found = minimize(loss, self.effects.spreads**2, jac=True, bounds=bounds, method="L-BFGS-B")
        return np.where(found.x < MIN_SPREAD**2, 0.0, np.sqrt(found.x))

    def _profile(self, index: int) -> Estimate:
        spread, top = float(self.effects.spreads[index]), self.at(self.effects.spreads)[0]

        def excess(value: float) -> float:
            return self.at(self.best((index, value)))[0] - top + Z95**2 / 2

        lower = brentq(excess, 0.0, spread, xtol=1e-4) if excess(0.0) < 0 else 0.0
        upper = brentq(excess, spread, MAX_SPREAD, xtol=1e-4) if excess(MAX_SPREAD) < 0 else None
        if spread == 0:
            bound = f"{SPREAD}{self.effects.names[index]} = 0"
            return Estimate(spread, lower, upper, "at_bound", "profile", bound=bound)
        return Estimate(spread, lower, upper, "determined" if upper else "undetermined", "profile")

    def intervals(self) -> dict[str, Estimate]:
        """The profile limits of the spreads, which must be the best."""
        return {name: self._profile(index) for index, name in enumerate(self.effects.names)}
