"""From starting points to an optimum that has passed its tests, with intervals."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from rovedist.inference.climb import Effort, Summit, climb
from rovedist.inference.curvature import VAGUE, Curvature, measure
from rovedist.inference.outcome import Estimate, Fit, Status
from rovedist.inference.profile import Z95, Limit, limit
from rovedist.inference.search import Search, together
from rovedist.inference.space import Space
from rovedist.model.grid import Floats
from rovedist.model.parameters import HABITAT, NAMES
from rovedist.model.tables import TOLERANCE

ROUGH = Effort(enough=0.1, tolerance=1e-2, rounds=80)
FINE = Effort(enough=1e-3, tolerance=1e-4, rounds=80)
CONVERGED = 0.01
"""The most log-likelihood that the measured curvature may promise at an optimum."""
NARROW, NARROW_HABITAT = 0.2, 0.5
"""The widest half-intervals, on the search's scales, for which the normal approximation serves.

The likelihood is lopsided in the memory parameters: wider normal intervals cover about 90%.
"""
RESTARTS = 6

Limits = dict[int, tuple[Limit, Limit]]
Watch = Callable[[str, float], None]
"""Is told the stage and a log-likelihood that has been reached."""


def _polish(space: Space, x: Floats, watch: Watch) -> Search[Curvature]:
    """Climb until the measured curvature, too, promises nothing."""
    for enough in (FINE.enough, FINE.enough / 10, FINE.enough / 100):
        effort = replace(FINE, enough=enough)
        summit = yield from climb(space, x, effort, lambda best: watch("refinement", best))
        if summit.promise == np.inf:
            return Curvature(summit, VAGUE**2 * np.eye(len(x)))
        measured = yield from measure(space, summit, effort)
        if measured.summit.promise <= CONVERGED:
            break
        x = summit.x
    return measured


def _normal_limits(space: Space, measured: Curvature) -> Limits:
    """For the parameters whose normal interval is narrow and clear of their bounds."""
    x, half = measured.summit.x, Z95 * np.sqrt(np.diag(measured.covariance))
    widest = [NARROW_HABITAT if axis.linear else NARROW for axis in space.axes]
    regular = (half <= widest) & (x - half > space.lower) & (x + half < space.upper)
    regular &= ~space.on_bound(x)
    return {int(i): (Limit(x[i] - half[i]), Limit(x[i] + half[i])) for i in np.flatnonzero(regular)}


def _watched(search: Search[list[Limit]], tell: Callable[[], None]) -> Search[list[Limit]]:
    try:
        requests = next(search)
        while True:
            tell()
            requests = search.send((yield requests))
    except StopIteration as stop:
        return stop.value


def _profiles(space: Space, summit: Summit, indices: Sequence[int], watch: Watch) -> Search[Limits]:
    searches = together([limit(space, summit, i, side) for i in indices for side in (-1, 1)])
    found = yield from _watched(searches, lambda: watch("intervals", summit.loglik))
    return dict(zip(indices, zip(found[::2], found[1::2], strict=True), strict=True))


def _limits(space: Space, measured: Curvature, watch: Watch) -> Search[tuple[Limits, Limits]]:
    """The normal limits and the profiled ones.

    A normal interval gives way to a profile if another parameter's profile shows it too narrow,
    by carrying the parameter outside it; or half-way there, if the covariance held that other
    parameter still on its bound.
    """
    summit, normal = measured.summit, _normal_limits(space, measured)
    others = [i for i in range(len(summit.x)) if i not in normal]
    profiled = yield from _profiles(space, summit, others, watch)
    half, held = Z95 * np.sqrt(np.diag(measured.covariance)), space.widened().on_bound(summit.x)
    carried = np.zeros(len(half), bool)
    for i, ends in profiled.items():
        for end in ends:
            if end.furthest is not None:
                carried |= np.abs(end.furthest - summit.x) > (0.5 if held[i] else 1.2) * half
    profiled |= yield from _profiles(space, summit, [i for i in normal if carried[i]], watch)
    return {i: ends for i, ends in normal.items() if not carried[i]}, profiled


def _within_profiles(measured: Curvature, profiled: Limits) -> Floats:
    """The covariance, with no parameter's spread beyond the wider side of its profile interval.

    Where the surface is far from quadratic, a flat direction can leak into parameters that are
    well known. What their profiles show is added as a measurement of them, the worst first.
    """
    covariance, x = measured.covariance, measured.summit.x
    most = {
        i: (max(abs(end.coordinate - x[i]) for end in ends) / Z95) ** 2
        for i, ends in profiled.items()
        if not any(end.coordinate is None or end.at_bound for end in ends)
    }
    for i in sorted(most, key=lambda i: -measured.covariance[i, i] / most[i]):
        excess = max(covariance[i, i] - most[i], 0.0)
        if excess:
            shares = covariance[i] / covariance[i, i]
            covariance = covariance - excess * np.outer(shares, shares)
    return covariance


def _estimate(space: Space, x: Floats, index: int, limits: Sequence[Limit]) -> Estimate:
    axis = space.axes[index]
    lower, upper = (
        None if end.coordinate is None or end.at_bound and arbitrary else axis.value(end.coordinate)
        for end, arbitrary in zip(limits, axis.arbitrary, strict=True)
    )
    status: Status = "determined"
    if space.on_bound(x)[index]:
        status = "at_bound"
    elif lower is None or upper is None or all(end.at_bound for end in limits):
        status = "undetermined"
    return Estimate(space.parameters(x).values()[axis.name], lower, upper, status, "profile")


def estimate(space: Space, starts: Sequence[Floats], intervals: bool, watch: Watch) -> Search[Fit]:
    """Climb from each start and refine the best. A fit that did not converge gets no intervals."""
    summits = yield from together(
        [climb(space, x, ROUGH, lambda best: watch("refinement", best)) for x in starts]
    )
    x = max(summits, key=lambda summit: summit.loglik).x
    for _ in range(RESTARTS):
        measured = yield from _polish(space, x, watch)
        summit = measured.summit
        normal: Limits = {}
        profiled: Limits = {}
        converged = summit.promise <= CONVERGED
        if converged and intervals:
            normal, profiled = yield from _limits(space, measured, watch)
        better = [
            end.better for ends in profiled.values() for end in ends if end.better is not None
        ]
        if not better:
            break
        summits = yield from together([climb(space, start, FINE) for start in better])
        x, converged = max(summits, key=lambda summit: summit.loglik).x, False

    values = space.parameters(summit.x).values()
    estimates = {name: Estimate(value, status="fixed") for name, value in space.fixed.items()}
    for i, name in enumerate(space.names):
        if converged and intervals:
            found = _estimate(space, summit.x, i, (normal | profiled)[i])
            estimates[name] = replace(found, method="normal") if i in normal else found
        else:
            bound = space.on_bound(summit.x)[i]
            estimates[name] = Estimate(values[name], status="at_bound" if bound else "not_assessed")
    if "reference_learning" not in estimates:
        del estimates["baseline"]
    order = [*NAMES, *(name for name in estimates if name.startswith(HABITAT))]
    (exact,) = yield [space.request(summit.x, TOLERANCE, False, "likelihood")]
    return Fit(
        space.learning,
        exact.loglik,
        bool(converged),
        min(float(summit.promise), 1e300),
        {name: estimates[name] for name in order if name in estimates},
        _within_profiles(measured, profiled).tolist(),
        {
            space.names[i]: [end.furthest.tolist() for end in ends if end.furthest is not None]
            for i, ends in profiled.items()
        },
    )
