"""Parameters drawn from a fit's uncertainty, so that they span its intervals.

The parameters are drawn one after another, each from its normal regression on those before it, and
each side is then made a half-normal that reaches its limit. A parameter without limits comes last,
and follows the others along their ridge.
"""

from collections.abc import Mapping

import numpy as np
from scipy.special import ndtri

from rovedist.inference.outcome import Estimate, Fit
from rovedist.inference.profile import Z95
from rovedist.inference.spreads import MAX_SPREAD
from rovedist.model.grid import Floats

BATCH = 4000
"""Draws are made, and scaled, this many at a time."""
MAX_RESIDUAL_SD = 0.5
"""The standard deviation, on the search's scale, of what the others leave open in a parameter
without limits. Further along a ridge the normal approximation leaves the values that fit the data,
while the values that do fit all move animals alike."""


def _sides(fit: Fit, x: Floats) -> Floats:
    """The distances from the estimates to their limits, by (parameter, side); NaN for none."""
    ends = [(fit.estimates[name].lower, fit.estimates[name].upper) for name in fit.space.names]
    found = [
        [np.nan if end is None else axis.coordinate(end) for end in both]
        for axis, both in zip(fit.axes, ends, strict=True)
    ]
    return np.abs(np.reshape(found, (-1, 2)) - x[:, None])


def _covariance(fit: Fit, x: Floats, sides: Floats) -> Floats:
    """The covariance that gives the draws their correlations.

    Few animals span few directions, so the steps' covariance is added to theirs. A parameter on its
    bound has no variance in either, and moves along its profile.
    """
    covariance = (
        fit.matrix + np.reshape(fit.between.covariance, (fit.df, fit.df))
        if fit.between
        else fit.matrix
    )
    for i in np.flatnonzero((np.diag(covariance) < 1e-12) & np.isfinite(sides).all(axis=1)):
        for edge in fit.edges.get(fit.axes[i].name, []):
            covariance = covariance + np.outer(edge - x, edge - x) / Z95**2
    return covariance


def _shifts(fit: Fit, x: Floats, rng: np.random.Generator) -> Floats:
    """A batch of draws, as differences from the estimates x."""
    sides = _sides(fit, x)
    covariance, limited = _covariance(fit, x, sides), np.isfinite(sides.sum(axis=1))
    free = np.flatnonzero(np.diag(covariance) > 1e-12).tolist()
    order = sorted(free, key=lambda i: (not limited[i], sides[i].min() > 0, covariance[i, i]))
    shifts = np.zeros((BATCH, fit.df))
    for place, i in enumerate(order):
        before = order[:place]
        slopes = np.linalg.lstsq(covariance[np.ix_(before, before)], covariance[before, i])[0]
        rest = np.sqrt(max(covariance[i, i] - slopes @ covariance[before, i], 0.0))
        drawn = shifts[:, before] @ slopes + rng.normal(
            0, rest if limited[i] else min(rest, MAX_RESIDUAL_SD), BATCH
        )
        if limited[i]:  # those before it may be skewed, and it is not to inherit that
            drawn = ndtri((drawn.argsort().argsort() + 0.5) / BATCH)
        drawn -= np.median(drawn)
        scales = sides[i] / np.abs(np.quantile(drawn, [0.025, 0.975])).clip(1e-12)
        below, above = scales if limited[i] else np.fmin(scales, 1.0)
        shifts[:, i] = drawn * np.where(drawn < 0, below, above)
    return shifts


def means_within_intervals(fit: Fit, count: int, seed: int) -> Floats:
    """Draws of the means, a row each on the search's scales, clipped to the bounds."""
    space, rng = fit.space, np.random.default_rng(seed)
    x = space.point(fit.values)
    shifts = np.vstack([_shifts(fit, x, rng) for _ in range(0, count, BATCH)])
    return np.array([space.project(x + shift) for shift in shifts[:count]])


def spreads_within_intervals(spreads: Mapping[str, Estimate], count: int, seed: int) -> Floats:
    """Draws of the spreads, a row each. Each side is a half-normal that reaches its limit."""
    ends = [(it.lower or 0.0, it.estimate, it.upper or MAX_SPREAD) for it in spreads.values()]
    lower, middle, upper = np.reshape(ends, (-1, 3)).T
    normal = np.random.default_rng([seed, 1]).normal(size=(count, len(ends))) / Z95
    return (middle + normal * np.where(normal < 0, middle - lower, upper - middle)).clip(0)
