"""Parameter sets drawn from a fit's uncertainty, so that they span its intervals.

The parameters are drawn one after another, each from its normal regression on those before it, and
each side of its spread is then scaled to its interval. A parameter without limits comes last, and
follows the others along their ridge.
"""

from collections.abc import Collection, Iterator

import numpy as np
from scipy.special import chdtri

from rovedist.inference.estimate import ROUGH
from rovedist.inference.outcome import Fit
from rovedist.inference.profile import Z95
from rovedist.inference.search import Request, Search
from rovedist.model.grid import Floats
from rovedist.model.parameters import Parameters

SAMPLE = 4000
"""Draws are made, and scaled, this many at a time."""
OPEN = 0.5
"""The standard deviation, on the search's scale, of what the others leave open in a parameter
without limits. Further along a ridge the normal approximation leaves the values that fit the data,
while the values that do fit all move animals alike."""
IMPLAUSIBLE, TIMES_MEDIAN = 0.001, 25
"""A draw is rejected if its log-likelihood lies outside the joint confidence region of 1 minus the
first, by more than the second times the median draw's loss. Normal draws reach that once in 1,000,
however much the animals differ."""
ROUNDS = 8


def _sides(fit: Fit, x: Floats) -> Floats:
    """(parameter, side): from the estimate to each limit, or NaN."""
    ends = [(fit.estimates[name].lower, fit.estimates[name].upper) for name in fit.space.names]
    found = [
        [np.nan if end is None else axis.coordinate(end) for end in both]
        for axis, both in zip(fit.axes, ends, strict=True)
    ]
    return np.abs(np.reshape(found, (-1, 2)) - x[:, None])


def _covariance(fit: Fit, x: Floats, sides: Floats) -> Floats:
    """Few animals span few directions, so the steps' covariance is added to theirs.

    A parameter on its bound has no variance in either. It moves along its profile.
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


def _shifts(fit: Fit, x: Floats, held: Collection[str], rng: np.random.Generator) -> Floats:
    sides = _sides(fit, x)
    covariance, limited = _covariance(fit, x, sides), np.isfinite(sides.sum(axis=1))
    free = [
        i for i, axis in enumerate(fit.axes) if axis.name not in held and covariance[i, i] > 1e-12
    ]
    order = sorted(free, key=lambda i: (not limited[i], sides[i].min() > 0, covariance[i, i]))
    shifts = np.zeros((SAMPLE, fit.df))
    for place, i in enumerate(order):
        before = order[:place]
        slopes = np.linalg.lstsq(covariance[np.ix_(before, before)], covariance[before, i])[0]
        rest = np.sqrt(max(covariance[i, i] - slopes @ covariance[before, i], 0.0))
        drawn = shifts[:, before] @ slopes + rng.normal(
            0, rest if limited[i] else min(rest, OPEN), SAMPLE
        )
        drawn -= np.median(drawn)
        scales = sides[i] / np.abs(np.quantile(drawn, [0.025, 0.975])).clip(1e-12)
        below, above = scales if limited[i] else np.fmin(scales, 1.0)
        shifts[:, i] = drawn * np.where(drawn < 0, below, above)
    return shifts


def draws(fit: Fit, seed: int, held: Collection[str] = ()) -> Iterator[Parameters]:
    """Without end. Those named in `held` do not move; a draw beyond a bound is moved onto it."""
    space, rng = fit.space, np.random.default_rng(seed)
    x, kept = space.point(fit.values), {name: fit.values[name] for name in held}
    while True:
        for shift in _shifts(fit, x, held, rng):
            drawn = space.parameters(space.project(x + shift)).values()
            yield Parameters.from_values(drawn | kept, fit.learning)


def plausible_draws(
    fit: Fit, seed: int, count: int, held: Collection[str] = ()
) -> Search[list[Parameters]]:
    """The first draws that the likelihood does not rule out.

    The normal approximation can fail badly, as when a draw lets working memory cancel reference
    memory. Only the likelihood can tell.
    """
    stream, kept, most = draws(fit, seed, held), list[Parameters](), None
    (best,) = yield [Request(fit.parameters, ROUGH.tolerance, False, "likelihood")]
    for _ in range(ROUNDS):
        drawn = [next(stream) for _ in range(count - len(kept))]
        values = yield [Request(one, ROUGH.tolerance, False, "likelihood") for one in drawn]
        losses = [best.loglik - value.loglik for value in values]
        if most is None:
            most = chdtri(max(fit.df, 1), IMPLAUSIBLE) / 2 + TIMES_MEDIAN * max(
                np.median(losses), 0
            )
        kept += [one for one, loss in zip(drawn, losses, strict=True) if loss <= most]
        if len(kept) == count:
            break
    return kept + [fit.parameters] * (count - len(kept))
