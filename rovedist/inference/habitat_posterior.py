"""The posterior of a population whose animals differ only in their habitat coefficients.

Each spread adds a dimension, and importance sampling fails in many. But in the coefficients the
animals' log-likelihoods are close to their quadratics, so those and the spreads come from a Gibbs
sampler that evaluates nothing. The other parameters come from the pooled posterior, moved as their
estimates moved.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from rovedist.inference.outcome import Fit
from rovedist.inference.population import Population
from rovedist.inference.posterior import Sample, sample_posterior, wanted_size
from rovedist.inference.priors import Priors
from rovedist.inference.search import Search
from rovedist.inference.spreads import MAX_SPREAD, TRUSTED_SD
from rovedist.inference.targets import Target
from rovedist.model.grid import Floats
from rovedist.model.parameters import HABITAT

WARM_UP, MAX_THINNING = 100, 32
"""The sweeps that are dropped at first, and the most sweeps that are made for each draw."""


def _shrunk_onto(
    accepts: Callable[[float], bool], at: float, low: float, high: float, rng: np.random.Generator
) -> float:
    """A value that is accepted, from an interval that shrinks towards `at` (Neal 2003)."""
    while high - low > 1e-12:
        if accepts(tried := rng.uniform(low, high)):
            return tried
        low, high = (tried, high) if tried < at else (low, tried)
    return at


def _within_bounds(
    now: Floats, middle: Floats, noise: Floats, bounds: Floats, rng: np.random.Generator
) -> Floats:
    """The next draw of a truncated normal: `middle + noise` if that is within the bounds, or else
    a point of an ellipse through `now` (Murray, Adams and MacKay 2010). `noise` has two rows."""

    def is_inside(point: Floats) -> bool:
        return bool(((bounds[0] <= point) & (point <= bounds[1])).all())

    def on_ellipse(angle: float) -> Floats:
        return middle + (now - middle) * math.cos(angle) + noise[1] * math.sin(angle)

    if is_inside(middle + noise[0]):
        return middle + noise[0]
    high = rng.uniform(0, 2 * math.pi)
    return on_ellipse(
        _shrunk_onto(lambda it: is_inside(on_ellipse(it)), 0.0, high - 2 * math.pi, high, rng)
    )


def _next_spread(
    now: float, scores: Floats, informations: Floats, prior: Floats, rng: np.random.Generator
) -> float:
    """A slice sampler's step, from each animal's marginal score and information at `now`."""

    def log_density(spread: float) -> float:
        added = spread**2 - now**2
        ratios = (1 + added * informations).clip(1e-300)
        loglik = (added * scores**2 / ratios - np.log(ratios)).sum()
        return float(loglik - ((spread - prior[0]) / prior[1]) ** 2) / 2

    level = log_density(now) - rng.exponential()
    return _shrunk_onto(lambda it: log_density(it) > level, now, 0.0, MAX_SPREAD, rng)


def _sweeps(
    population: Population, habitat: NDArray[np.bool_], priors: Priors, rng: np.random.Generator
) -> Iterator[Floats]:
    """A Markov chain of the `habitat` coefficients' means and then the spreads, with the animals'
    deviations integrated out."""
    x, effects, space = population.x, population.effects, population.fit.space
    size, count = len(x), int(habitat.sum())
    others = space.free_directions(x, np.flatnonzero(~habitat))
    basis = np.hstack([np.eye(size)[:, habitat], others])
    extra = np.zeros(others.shape[1])
    wanted = np.append((priors.means[:size] - x)[habitat], extra)
    weights = np.append(priors.deviations[:size][habitat], extra + TRUSTED_SD) ** -2
    bounds = np.array(
        [
            np.append((ends - x)[habitat], extra + side * np.inf)
            for ends, side in ((space.lower, -1), (space.upper, 1))
        ]
    )
    of_spreads = np.array([priors.means, priors.deviations]).T[size:]
    step, spreads, design = np.zeros(len(wanted)), effects.spreads.copy(), effects.design
    while True:
        found = population.quadratics.marginal(x, replace(effects, spreads=spreads))
        precision = basis.T @ found.informations.sum(axis=0) @ basis + np.diag(weights)
        middle = np.linalg.solve(precision, found.gradients.sum(axis=0) @ basis + weights * wanted)
        root = np.linalg.inv(np.linalg.cholesky(precision))
        step = _within_bounds(step, middle, rng.normal(size=(2, len(step))) @ root, bounds, rng)
        scores = (found.gradients - found.informations @ (basis @ step)) @ design
        informations = design.T @ found.informations @ design
        for i, (before, prior) in enumerate(zip(spreads.tolist(), of_spreads, strict=True)):
            column = informations[:, i].copy()
            spreads[i] = _next_spread(before, scores[:, i], column[:, i], prior, rng)
            added = spreads[i] ** 2 - before**2
            shares = column * (added / (1 + added * column[:, i]))[:, None]
            scores -= shares * scores[:, [i]]
            informations -= shares[:, :, None] * column[:, None]
        yield np.append(x[habitat] + step[:count], spreads)


def _effective_size(chain: Floats) -> float:
    """The least over the columns, from their autocorrelations up to the first negative one."""
    power = np.abs(np.fft.rfft(chain - chain.mean(axis=0), 2 * len(chain), axis=0)) ** 2
    covariances = np.fft.irfft(power, axis=0)[: len(chain)]
    correlations = covariances[1:] / covariances[0].clip(1e-300)
    positive = np.logical_and.accumulate(correlations > 0)
    return len(chain) / float(1 + 2 * (correlations * positive).sum(axis=0).max())


def sample_in_two_parts(
    population: Population,
    pooled: Fit,
    priors: Priors,
    draws: int,
    seed: int,
    watch: Callable[[float, float], None],
) -> Search[Sample]:
    """As `sample_posterior` of the population, from the posterior of its `pooled` fit."""
    alike, size = Population.alike(pooled, len(population.quadratics.points)), pooled.df
    shift = population.x - alike.x
    moved = Priors(priors.means[:size] - shift, priors.deviations[:size])
    found = yield from sample_posterior(Target(alike), moved, draws, seed, watch)
    habitat = np.array([name.startswith(HABITAT) for name in pooled.space.names])
    sweeps = _sweeps(population, habitat, priors, np.random.default_rng([seed, 1]))
    chain, thinning = [*islice(sweeps, WARM_UP, WARM_UP + draws)], 1
    while (ess := _effective_size(np.array(chain[::thinning]))) < wanted_size(draws):
        if thinning == MAX_THINNING:
            break
        chain += islice(sweeps, len(chain))
        thinning *= 2
    points = np.pad(found.points + shift, ((0, 0), (0, len(population.spreads))))
    points[:, np.append(habitat, np.ones(len(population.spreads), bool))] = chain[::thinning]
    return replace(found, points=points, ess=min(found.ess, ess))
