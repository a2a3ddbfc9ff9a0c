"""Intervals that take the animal as the independent unit, from the fits that leave one out."""

from dataclasses import replace

import numpy as np
from scipy.special import stdtrit

from rovedist.inference.between_animals import FEWEST
from rovedist.inference.outcome import Estimate, Fit, Status
from rovedist.inference.space import Space
from rovedist.model.grid import Floats, Ints


def between_animals(fit: Fit, space: Space, left_out: Floats, counts: Ints) -> dict[str, Estimate]:
    """The jackknife with Student's t, on the search's scales; `left_out` has a row per animal.

    A parameter gets none if the pooled data do not determine it, or if it moves onto a bound
    when an animal is left out: the spread of the refits then understates its uncertainty. `counts`
    has the animals that each parameter rests on.
    """
    count, x = len(left_out), space.point(fit.values)
    if count < FEWEST:
        return {}
    errors = np.sqrt(
        (count - 1) / count * ((left_out - space.point(fit.at_maximum.values())) ** 2).sum(axis=0)
    )
    halves = stdtrit(np.maximum(counts, FEWEST) - 1, 0.975) * errors
    bounded = np.any([space.on_bound(point) for point in left_out], axis=0)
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
