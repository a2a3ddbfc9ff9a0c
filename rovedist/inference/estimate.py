"""From starting points to an optimum that has passed its tests, with intervals."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from rovedist.inference.curvature import Curvature, measure
from rovedist.inference.levels import LevelSpace, small_levels
from rovedist.inference.maximise import Optimum, Stopping, maximise
from rovedist.inference.outcome import Estimate, Fit, Status, status_of
from rovedist.inference.profile import Z95, Limit, limit
from rovedist.inference.search import Search, together
from rovedist.inference.space import VAGUE_SD, Axis, Space
from rovedist.inference.state_order import in_order
from rovedist.model.grid import Floats
from rovedist.model.parameters import TABLE, base_of, row_of

ROUGH = Stopping(enough=0.1, tolerance=1e-2, rounds=80)
FINE = Stopping(enough=1e-3, tolerance=1e-4, rounds=80)
CONVERGED = 0.01
"""The most log-likelihood that the measured curvature may predict as a gain at an optimum."""
MAX_NORMAL, MAX_NORMAL_LINEAR = 0.2, 0.5
"""The widest half-intervals, on the search's scales, for which the normal approximation serves.

The likelihood is lopsided in the memory parameters: wider normal intervals cover about 90%.
"""
MAX_RESTARTS = 12

Limits = dict[int, tuple[Limit, Limit]]
Watch = Callable[[str, float], None]
"""A callback that is told the stage and a log-likelihood that has been reached."""


def best_of(
    space: Space, starts: Sequence[Floats], watch: Watch = lambda *_: None
) -> Search[Floats]:
    """The highest of the rough optima that these starts lead to."""
    optima = yield from together(
        [maximise(space, x, ROUGH, partial(watch, "refinement")) for x in starts]
    )
    return max(optima, key=lambda optimum: optimum.loglik).x


def _polish(space: Space, x: Floats, watch: Watch) -> Search[Curvature]:
    """Maximise until the measured curvature, too, predicts no gain."""
    for enough in (FINE.enough, FINE.enough / 10, FINE.enough / 100):
        stopping = replace(FINE, enough=enough, near=2 * ROUGH.enough)
        optimum = yield from maximise(space, x, stopping, lambda best: watch("refinement", best))
        if optimum.predicted_gain == np.inf:
            return Curvature(optimum, VAGUE_SD**2 * np.eye(len(x)))
        levels = yield from small_levels(space, optimum.x, stopping)
        measured = yield from measure(space, optimum, stopping, levels)
        if measured.optimum.predicted_gain <= CONVERGED:
            break
        x = optimum.x
    return measured


def _normal_limits(space: Space, measured: Curvature) -> Limits:
    """Normal limits, for the parameters whose interval is narrow and clear of their bounds."""
    x, half = measured.optimum.x, Z95 * np.sqrt(np.diag(measured.covariance))
    widest = [MAX_NORMAL_LINEAR if axis.linear else MAX_NORMAL for axis in space.axes]
    regular = (half <= widest) & (x - half > space.lower) & (x + half < space.upper)
    regular &= ~space.on_bound(x)
    return {int(i): (Limit(x[i] - half[i]), Limit(x[i] + half[i])) for i in np.flatnonzero(regular)}


def _with_callback(
    search: Search[list[Limit]], callback: Callable[[], None]
) -> Search[list[Limit]]:
    """The same search, with a call before each of its batches."""
    try:
        requests = next(search)
        while True:
            callback()
            requests = search.send((yield requests))
    except StopIteration as stop:
        return stop.value


class _BetterOptimum(Exception):
    """A profile has found a point above the optimum."""

    def __init__(self, x: Floats):
        self.x = x


def _level_limit(own: LevelSpace, optimum: Optimum, index: int, side: int) -> Search[Limit]:
    """`limit` within a level. The index, and the points found, are of the whole space."""
    end = yield from limit(own, optimum, own.kept.tolist().index(index), side)
    furthest, better = (None if x is None else own.whole(x) for x in (end.furthest, end.better))
    return replace(end, furthest=furthest, better=better)


def _profiles(
    space: Space, measured: Curvature, indices: Sequence[int], watch: Watch, restart: bool
) -> Search[Limits]:
    """Both profile limits of each of these parameters."""

    def beats(end: Limit) -> bool:
        return restart and end.better is not None

    optimum, levels = measured.optimum, measured.levels
    finders = dict.fromkeys(indices, partial(limit, space, optimum))
    for level in (level for level in levels if finders.keys() & level.axes.tolist()):
        finder = partial(_level_limit, *LevelSpace.of(space, optimum, level, levels))
        finders |= dict.fromkeys(level.axes.tolist(), finder)
    searches = together([finders[i](i, side) for i in indices for side in (-1, 1)], beats)
    found = yield from _with_callback(searches, lambda: watch("intervals", optimum.loglik))
    if found and restart and found[0].better is not None:
        raise _BetterOptimum(found[0].better)
    return dict(zip(indices, zip(found[::2], found[1::2], strict=True), strict=True))


def _limits(
    space: Space, measured: Curvature, watch: Watch, restart: bool
) -> Search[tuple[Limits, Limits]]:
    """The normal limits and the profiled ones.

    A normal interval gives way to a profile if another parameter's profile shows it too narrow,
    by carrying the parameter outside it; or half-way there, if the covariance held that other
    parameter still on its bound.
    """
    optimum, normal = measured.optimum, _normal_limits(space, measured)
    others = [i for i in range(len(optimum.x)) if i not in normal]
    profiled = yield from _profiles(space, measured, others, watch, restart)
    half, held = Z95 * np.sqrt(np.diag(measured.covariance)), space.widened().on_bound(optimum.x)
    carried = np.zeros(len(half), bool)
    for i, ends in profiled.items():
        for end in ends:
            if end.furthest is not None:
                carried |= np.abs(end.furthest - optimum.x) > (0.5 if held[i] else 1.2) * half
    profiled |= yield from _profiles(
        space, measured, [i for i in normal if carried[i]], watch, restart
    )
    return {i: ends for i, ends in normal.items() if not carried[i]}, profiled


def _within_profiles(measured: Curvature, profiled: Limits) -> Floats:
    """The covariance, with no parameter's spread beyond the wider side of its profile interval.

    Where the surface is far from quadratic, a flat direction can leak into parameters that are
    well known. What their profiles show is added as a measurement of them, the worst first.
    """
    covariance, x = measured.covariance, measured.optimum.x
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


def _estimate(axis: Axis, value: float, bound: str | None, limits: Sequence[Limit]) -> Estimate:
    lower, upper = (
        None if end.coordinate is None or end.at_bound and arbitrary else axis.value(end.coordinate)
        for end, arbitrary in zip(limits, axis.arbitrary, strict=True)
    )
    status = status_of(axis, lower, upper, bound)
    return Estimate(value, lower, upper, status, "profile", lower, upper, bound)


def estimate(
    space: Space, starts: Sequence[Floats], intervals: bool, watch: Watch, restart: bool = True
) -> Search[Fit]:
    """Maximise from each start and refine the best. Only a converged fit gets intervals.

    They treat each step as independent, which `cluster_robust_intervals` then mends. A
    profile that rises above the optimum leads to a `restart` from there, or else gives no limit.
    """
    x = (yield from best_of(space, starts, watch)) if len(starts) > 1 else starts[0]
    for _ in range(MAX_RESTARTS):
        measured = yield from _polish(space, in_order(space, x), watch)
        if (x := in_order(space, measured.optimum.x)) is not measured.optimum.x:
            measured = yield from _polish(space, x, watch)
        optimum = measured.optimum
        normal: Limits = {}
        profiled: Limits = {}
        converged = optimum.predicted_gain <= CONVERGED
        try:
            if converged and intervals:
                normal, profiled = yield from _limits(space, measured, watch, restart)
            break
        except _BetterOptimum as better:
            x, converged = better.x, False

    values, bounds = space.parameters(optimum.x).values(), space.bounds_at(optimum.x)
    estimates = {name: Estimate(value, status="fixed") for name, value in space.fixed.items()}
    for i, (name, bound) in enumerate(zip(space.names, bounds, strict=True)):
        if converged and intervals:
            found = _estimate(space.axes[i], values[name], bound, (normal | profiled)[i])
            estimates[name] = replace(found, method="normal") if i in normal else found
        else:
            status: Status = "at_bound" if bound else "not_assessed"
            estimates[name] = Estimate(values[name], status=status, bound=bound)
    if not space.parameters(optimum.x).has_memory:
        estimates = {name: it for name, it in estimates.items() if not row_of(name).is_baseline}
    order = sorted(estimates, key=lambda name: [*TABLE, base_of(name)].index(base_of(name)))
    loglik = yield from space.loglik(optimum.x)
    return Fit(
        space.learning,
        loglik,
        bool(converged),
        min(float(optimum.predicted_gain), 1e300),
        {name: estimates[name] for name in order},
        space.axes,
        _within_profiles(measured, profiled).tolist(),
        {
            space.names[i]: [end.furthest.tolist() for end in ends if end.furthest is not None]
            for i, ends in profiled.items()
        },
    )
