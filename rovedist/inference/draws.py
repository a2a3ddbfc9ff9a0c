"""Parameter sets drawn from a fit's uncertainty."""

from collections.abc import Callable, Collection

import numpy as np
from scipy.special import chdtri

from rovedist.inference.estimate import ROUGH
from rovedist.inference.outcome import Fit
from rovedist.inference.search import Request, Search
from rovedist.model.parameters import Parameters

WIDEST = 0.5
"""The largest standard deviation, on the search's scales, that is drawn in any direction.

Further along a ridge the normal approximation leaves the values that fit the data, while the
values that do fit all move animals alike.
"""
IMPLAUSIBLE = 0.001
"""A draw is held to the likelihood's joint confidence region of 1 minus this."""
HALVINGS = 8


def _draw(
    fit: Fit, rng: np.random.Generator, held: Collection[str] = (), share: float = 1.0
) -> Parameters:
    """One draw from the normal approximation, given that those named in `held` do not move.

    Parameters on a bound stay there, and a draw beyond a bound is moved onto it. The draw goes
    only `share` of its way from the estimates.
    """
    covariance, space = fit.matrix, fit.space
    still = np.array([name in held for name in space.names], bool)
    if still.any():
        known = np.linalg.pinv(covariance[np.ix_(still, still)], rcond=1e-12, hermitian=True)
        covariance = covariance - covariance[:, still] @ known @ covariance[still]
    variances, axes = np.linalg.eigh(covariance)
    root = axes * np.sqrt(variances.clip(0, WIDEST**2)) @ axes.T
    shift = np.where(still, 0.0, share * root @ rng.normal(size=fit.df))
    drawn = space.parameters(space.project(space.point(fit.values) + shift)).values()
    kept = {name: value for name, value in fit.values.items() if name in held}
    return Parameters.from_values(drawn | kept, fit.learning)


def _plausible_shares(
    fit: Fit, draw: Callable[[int, float], Parameters], count: int
) -> Search[list[float]]:
    """For each `draw(number, share)`, the share of its way, by halves, that the data allow.

    The normal approximation can fail badly, as when a draw lets working memory cancel reference
    memory. Only the likelihood can tell.
    """

    def request(parameters: Parameters) -> Request:
        return Request(parameters, ROUGH.tolerance, False, "likelihood")

    (best,) = yield [request(fit.parameters)]
    least = best.loglik - chdtri(max(fit.df, 1), IMPLAUSIBLE) / 2
    shares, doubtful = [0.0] * count, list(range(count))
    for share in (0.5**halvings for halvings in range(HALVINGS)):
        values = yield [request(draw(number, share)) for number in doubtful]
        for number, value in zip(doubtful, values, strict=True):
            shares[number] = share if value.loglik >= least else 0.0
        doubtful = [number for number in doubtful if not shares[number]]
        if not doubtful:
            break
    return shares


def draw_parameters(fit: Fit, seed: int, count: int) -> list[Parameters]:
    return [_draw(fit, np.random.default_rng([seed, number])) for number in range(count)]


def plausible_draws(
    fit: Fit, seed: int, count: int, held: Collection[str] = ()
) -> Search[list[Parameters]]:
    def draw(number: int, share: float) -> Parameters:
        return _draw(fit, np.random.default_rng([seed, number]), held, share)

    shares = yield from _plausible_shares(fit, draw, count)
    return [draw(number, share) for number, share in enumerate(shares)]
