"""Parameter sets drawn from a fit's uncertainty."""

from collections.abc import Collection

import numpy as np

from rovedist.inference.outcome import Fit
from rovedist.inference.space import Space
from rovedist.model.parameters import Parameters

WIDEST = 0.5
"""The largest standard deviation, on the search's scales, that is drawn in any direction.

Further along a ridge the normal approximation leaves the values that fit the data, while the
values that do fit all move animals alike.
"""


def draw_parameters(
    fit: Fit, space: Space, rng: np.random.Generator, held: Collection[str] = ()
) -> Parameters:
    """One draw from the normal approximation, given that those named in `held` do not move.

    Parameters on a bound stay there, and a draw beyond a bound is moved onto it.
    """
    covariance = fit.matrix
    still = np.array([name in held for name in space.names], bool)
    if still.any():
        known = np.linalg.pinv(covariance[np.ix_(still, still)], rcond=1e-12, hermitian=True)
        covariance = covariance - covariance[:, still] @ known @ covariance[still]
    variances, axes = np.linalg.eigh(covariance)
    root = axes * np.sqrt(variances.clip(0, WIDEST**2)) @ axes.T
    shift = np.where(still, 0.0, root @ rng.normal(size=fit.df))
    drawn = space.parameters(space.project(space.point(fit.values) + shift)).values()
    kept = {name: value for name, value in fit.values.items() if name in held}
    return Parameters.from_values(drawn | kept, fit.learning)
