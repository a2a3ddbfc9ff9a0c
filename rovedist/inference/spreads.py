"""The spreads between animals, by restricted maximum likelihood (REML) on their quadratics.

The means are integrated out too, without which few animals would give too small a spread.
"""

import math
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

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
SCORING_STEPS, HALVINGS = 60, 12
"""The most steps of Fisher scoring, and the most halvings of one."""
ENOUGH, PROFILE_ENOUGH = 1e-4, 3e-3
"""The predicted gain that ends the scoring: at the best spreads, and along a profile."""


class Score(NamedTuple):
    """The restricted log-likelihood with its gradient and expected information by the variances,
    and the best `mean` for those variances."""

    loglik: float
    gradient: Floats
    information: Floats
    mean: Floats


@dataclass(frozen=True, eq=False)
class Restricted:
    """The restricted likelihood near the mean `x`, which stays on the bounds that it is on."""

    quadratics: Quadratics
    x: Floats
    effects: RandomEffects

    @cached_property
    def _free(self) -> Floats:
        return self.effects.space.free_directions(self.x)

    @cached_property
    def _by_deviations(self) -> tuple[float, Floats, Floats, Floats, Floats, Floats]:
        """The quadratics at x, by the free means and the deviations: the total log-likelihood,
        gradient and curvature by the means; and each animal's gradient and curvature by its
        deviations, and its curvature across the two."""
        _, logliks, gradients, curvatures = self.quadratics.moved(self.x)
        free, design = self._free, self.effects.design
        totals = logliks.sum(), gradients.sum(axis=0) @ free, free.T @ curvatures.sum(axis=0) @ free
        across = design.T @ curvatures
        return *totals, gradients @ design, across @ design, across @ free

    def at(self, spreads: Floats) -> Score:
        loglik, gradient, precision, scores, curvatures, across = self._by_deviations
        outer = np.outer(spreads, spreads)
        precisions = curvatures * outer + np.eye(len(spreads))
        covariances = np.linalg.inv(precisions) * outer
        modes, following = np.einsum("aij,aj->ai", covariances, scores), covariances @ across
        gradient = gradient - np.tensordot(modes, across, 2)
        precision = precision - np.tensordot(across, following, ((0, 1), (0, 1)))
        precision += np.eye(len(precision)) / TRUSTED_SD**2
        covariance = np.linalg.inv(precision)
        step = covariance @ gradient
        gained = (scores * modes).sum() + gradient @ step
        volumes = np.linalg.slogdet(precisions)[1].sum() + np.linalg.slogdet(precision)[1]
        across = across - curvatures @ following
        scores = scores - np.einsum("aij,aj->ai", curvatures, modes) - across @ step
        expected = curvatures - curvatures @ covariances @ curvatures
        expected -= across @ covariance @ across.mT
        return Score(
            float(loglik + (gained - volumes) / 2),
            (scores**2 - np.einsum("aii->ai", expected)).sum(axis=0) / 2,
            (expected**2).sum(axis=0) / 2,
            self.x + self._free @ step,
        )

    def _maximum(self, spreads: Floats, held: int | None, enough: float) -> tuple[Floats, float]:
        """The likeliest spreads and their log-likelihood, by Fisher scoring from these."""
        here = self.at(spreads)
        for _ in range(SCORING_STEPS):
            gradient, information = here.gradient, here.information
            free = np.where(gradient > 0, spreads < MAX_SPREAD, spreads > 0)
            free &= np.arange(len(spreads)) != held
            own, step = information[np.ix_(free, free)], np.zeros(len(spreads))
            step[free] = np.linalg.solve(own + np.diag(1e-6 * np.diag(own) + 1e-9), gradient[free])
            if gradient @ step / 2 < enough:
                break
            for share in 0.5 ** np.arange(HALVINGS):
                tried = np.sqrt((spreads**2 + share * step).clip(0, MAX_SPREAD**2))
                if (there := self.at(tried)).loglik > here.loglik:
                    break
            else:
                break
            spreads, here = tried, there
        return spreads, here.loglik

    def best(self) -> Floats:
        """The likeliest spreads."""
        spreads = self._maximum(self.effects.spreads, None, ENOUGH)[0]
        return np.where(spreads < MIN_SPREAD, 0.0, spreads)

    def _limit(self, index: int, end: float) -> float | None:
        """Where a spread's profile leaves its interval on the way to `end`, if it does."""
        best = self.effects.spreads
        top, last = self.at(best), best.copy()

        @cache
        def excess(value: float) -> float:
            last[index] = value
            last[:], loglik = self._maximum(last, index, PROFILE_ENOUGH)
            return math.sqrt(2 * max(top.loglik - loglik, 0.0)) - Z95

        inner, stride = best[index], max(top.information[index, index], 1e-4) ** -0.5
        while inner != end:  # outwards from the best, so that the other spreads have little to do
            stride *= 3
            outer = min(math.sqrt(inner**2 + stride), end) if end else 0.0
            if excess(outer) > 0:
                return brentq(excess, inner, outer, xtol=1e-4, rtol=1e-3)
            inner = outer
        return None

    def _profile(self, index: int) -> Estimate:
        spread = float(self.effects.spreads[index])
        lower, upper = self._limit(index, 0.0) or 0.0, self._limit(index, MAX_SPREAD)
        if spread == 0:
            bound = f"{SPREAD}{self.effects.names[index]} = 0"
            return Estimate(spread, lower, upper, "at_bound", "profile", bound=bound)
        return Estimate(spread, lower, upper, "determined" if upper else "undetermined", "profile")

    def intervals(self) -> dict[str, Estimate]:
        """The profile limits of the spreads, which must be the best."""
        return {name: self._profile(index) for index, name in enumerate(self.effects.names)}
