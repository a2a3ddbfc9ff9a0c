"""Moving a fit, with its intervals, by an estimate of its bias."""

from dataclasses import replace

import numpy as np

from rovedist.inference.outcome import LIMITS, Fit, status_of
from rovedist.model.grid import Floats


def shifted(fit: Fit, shift: Floats) -> Fit:
    """The fit moved by `shift`, on the search's scales. A limit on a bound stays there."""
    space, estimates = fit.space, dict(fit.estimates)
    before = space.point(fit.values)
    after = space.project(before + shift)
    values, bounds = space.parameters(after).values(), space.bounds_at(after)
    for axis, move, bound in zip(space.axes, after - before, bounds, strict=True):
        found = estimates[axis.name]
        limits = {
            name: axis.limit(axis.coordinate(end) + move)
            for name in LIMITS
            if (end := getattr(found, name)) not in (None, axis.low, axis.high)
        }
        found = replace(found, estimate=values[axis.name], bound=bound, **limits)  # type: ignore[arg-type]
        estimates[axis.name] = replace(
            found, status=status_of(axis, found.lower, found.upper, bound)
        )
    edges = {
        name: [space.project(np.add(x, after - before)).tolist() for x in points]
        for name, points in fit.edges.items()
    }
    uncorrected = {name: fit.values[name] for name in space.names}
    return replace(fit, estimates=estimates, edges=edges, uncorrected=uncorrected)
