"""Laplace's approximation: each animal's log-likelihood as a quadratic, with its deviations
integrated out."""

from typing import NamedTuple

import numpy as np

from rovedist.inference.random_effects import RandomEffects
from rovedist.model.grid import Floats


class Marginal(NamedTuple):
    """Each animal's marginal likelihood and its parts, at one mean of the population.

    `peaks` are the log-likelihood less the deviations' penalty, at the likeliest `deviations`;
    `volumes` are what the integral adds to that. `gradients` and `informations` are by the mean.
    `covariances` are those of the deviations, given the animal's track.
    """

    peaks: Floats
    volumes: Floats
    gradients: Floats
    informations: Floats
    deviations: Floats
    covariances: Floats


class Quadratics(NamedTuple):
    """By animal: a point, and the log-likelihood there with its gradient and curvature."""

    points: Floats
    logliks: Floats
    gradients: Floats
    curvatures: Floats

    def moved(self, points: Floats) -> "Quadratics":
        """The same quadratics, about other points."""
        steps = points - self.points
        gradients = self.gradients - np.einsum("aij,aj->ai", self.curvatures, steps)
        logliks = self.logliks + ((self.gradients + gradients) * steps).sum(axis=1) / 2
        return Quadratics(self.points + steps, logliks, gradients, self.curvatures)

    def without(self, *animals: int) -> "Quadratics":
        return Quadratics(*(np.delete(rows, animals, axis=0) for rows in self))

    def only(self, *animals: int) -> "Quadratics":
        return Quadratics(*(rows[[*animals]] for rows in self))

    def marginal(self, x: Floats, effects: RandomEffects) -> Marginal:
        """The integrals over the deviations around the mean x. A spread may be 0."""
        _, logliks, gradients, curvatures = self.moved(x)
        spreads, scaled = effects.spreads, effects.design * effects.spreads
        across, scores = curvatures @ scaled, gradients @ scaled
        precisions = scaled.T @ across + np.eye(len(spreads))
        covariances = np.linalg.inv(precisions)
        modes = np.einsum("aij,aj->ai", covariances, scores)
        return Marginal(
            logliks + (scores * modes).sum(axis=1) / 2,
            -np.linalg.slogdet(precisions)[1] / 2,
            gradients - np.einsum("aij,aj->ai", across, modes),
            curvatures - across @ covariances @ across.mT,
            modes * spreads,
            covariances * np.outer(spreads, spreads),
        )
