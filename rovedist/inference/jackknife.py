"""Intervals that take the animal as the independent unit, from fits that each leave out a fold."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from rovedist.inference.between_animals import FEWEST
from rovedist.inference.outcome import Estimate, Fit, Status
from rovedist.inference.space import Space
from rovedist.model.grid import Floats, Ints

MAX_FOLDS = 20

Fold = Sequence[int]
"""The indices of animals that are left out together."""
Informs = NDArray[np.bool_]
"""(parameter, animal): whether the animal has steps at the parameter's levels."""


def split_into_folds(informs: Informs, seed: int) -> list[list[int]]:
    """A fold for each animal, or else MAX_FOLDS random ones whose sizes differ by one at most.

    The animals of a rare level are dealt out in a row, so that they do not go missing together.
    """
    count = informs.shape[1]
    if count <= MAX_FOLDS:
        return [[animal] for animal in range(count)]
    sizes = informs.sum(axis=1)
    rarest_last = [informs[i] for i in np.argsort(-sizes, kind="stable") if sizes[i] <= MAX_FOLDS]
    order = np.lexsort([np.random.default_rng(seed).permutation(count), *rarest_last]).tolist()
    return [sorted(order[first::MAX_FOLDS]) for first in range(MAX_FOLDS)]


def informing_folds(informs: Informs, folds: Sequence[Fold]) -> Ints:
    """For each parameter, the number of folds that have steps at its levels."""
    return np.sum([informs[:, fold].any(axis=1) for fold in folds], axis=0)


def between_animals(
    fit: Fit, space: Space, refits: Floats, counts: Ints, sizes: Sequence[int] | int = 1
) -> dict[str, Estimate]:
    """The jackknife's 95% intervals. `refits` has the point without each fold, as a row.

    The folds have these `sizes`. With n animals, of which fold k has m, the variance on the
    search's scales is the mean over the folds of (n / m - 1) (refit k - estimate)^2. Student's t
    has one degree of freedom less than the `counts` of folds that inform each parameter.

    A parameter gets no interval if the pooled data do not determine it, or if it moves onto a bound
    in a refit: the spread of the refits then understates its uncertainty.
    """
    if len(refits) < FEWEST:
        return {}
    x, animals = space.point(fit.values), np.broadcast_to(sizes, len(refits))
    moves = refits - space.point(fit.at_maximum.values())
    errors = np.sqrt((animals.sum() / animals - 1) @ moves**2 / len(refits))
    halves = stdtrit(np.maximum(counts, FEWEST) - 1, 0.975) * errors
    bounded = np.any([space.on_bound(point) for point in refits], axis=0)
    found = {}
    for i, axis in enumerate(space.axes):
        pooled = fit.estimates[axis.name]
        lower, upper = axis.value(x[i] - halves[i]), axis.value(x[i] + halves[i])
        reached = np.array([lower == axis.low, upper == axis.high])
        vague = reached.all() or (reached & axis.arbitrary).any()
        if pooled.status == "determined" and not bounded[i] and not vague and counts[i] >= FEWEST:
            found[axis.name] = replace(pooled, lower=lower, upper=upper, method="jackknife")
        else:
            status: Status = "at_bound" if pooled.at_bound else "undetermined"
            found[axis.name] = Estimate(pooled.estimate, status=status, bound=pooled.bound)
    return found
