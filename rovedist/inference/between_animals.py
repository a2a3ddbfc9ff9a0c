"""Intervals that take the animal as the independent unit, without a refit for each animal.

Leaving an animal out would move the estimates by one Newton step along its gradient. The spread of
those moves is the jackknife, which here is the cluster-robust covariance CR3 (Mancl and DeRouen
2001; Bell and McCaffrey 2002). With Student's t it says how much to widen each side of an interval
that treats steps as independent, which keeps the shape of a lopsided profile.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import eigh
from scipy.optimize import brentq
from scipy.special import stdtrit

from rovedist.inference.estimate import FINE
from rovedist.inference.outcome import BetweenAnimals, Estimate, Fit, status_of
from rovedist.inference.profile import Z95
from rovedist.inference.search import Search
from rovedist.inference.space import VAGUE_SD, Axis, Space
from rovedist.model.grid import Floats
from rovedist.model.parameters import levels_of

FEWEST = 3
"""The fewest animals that show a population. With fewer, intervals describe only those."""
NEARLY_ALL = 0.97
"""The share of the steps whose animals count towards that number."""
LOPSIDED = 1.2
"""The ratio of an interval's sides from which its shape is carried beyond its limits."""
MAX_LEVERAGE = 0.75
"""The most that one animal counts for in any direction (Fay and Graubard 2001). Beyond that, a
Newton step without it overshoots."""


class Varying(NamedTuple):
    """The `axes` that are means of random effects, and each animal's derivatives of the marginal
    likelihood at its optimum `x`."""

    axes: NDArray[np.bool_]
    x: Floats
    gradients: Floats
    informations: Floats


def _newton_steps(gradients: Floats, informations: Floats, basis: Floats) -> tuple[Floats, Floats]:
    """The move from leaving out each animal, a row each, and the information of all; in a basis."""
    gradients, informations = gradients @ basis, basis.T @ informations @ basis
    total = informations.sum(axis=0) + np.eye(basis.shape[1]) / VAGUE_SD**2
    gradients = gradients - informations @ np.linalg.solve(total, gradients.sum(axis=0))
    moves = np.empty(gradients.shape)
    for move, gradient, information in (
        zip(moves, gradients, informations, strict=True) if basis.size else ()
    ):
        leverages, directions = eigh(information, total)
        move[:] = directions @ (directions.T @ gradient / (1 - leverages.clip(0, MAX_LEVERAGE)))
    return moves - moves.mean(axis=0), total


def _degrees(steps: Floats) -> float:
    """The degrees of freedom between animals with these numbers of steps."""
    return float(max(steps.sum() ** 2 / (steps @ steps), FEWEST) - 1)


def student_factor(degrees: Any) -> Any:
    """The square of Student's quantile over the normal one."""
    return (stdtrit(degrees, 0.975) / Z95) ** 2


def _between(
    fit: Fit,
    x: Floats,
    gradients: Floats,
    informations: Floats,
    steps: Floats,
    varying: Varying | None,
) -> BetweenAnimals:
    """The cluster-robust covariance, from each animal's gradient and information at x."""
    count = len(gradients)
    # A parameter of one level rests on that level's animals.
    by_level = [
        (own > 0) | (not levels_of(it.name))
        for it, own in zip(fit.axes, np.einsum("aii->ia", informations), strict=True)
    ]
    degrees = [_degrees(steps[own] if own.any() else steps) for own in by_level]
    student = student_factor(np.array(degrees))
    factor = (count - 1) / count * student
    free = fit.space.widened().free_directions(x)
    moves, total = _newton_steps(gradients, informations, free)
    moves = moves @ total @ free.T @ fit.matrix  # by the measured curvature, not by the steps'
    if varying:
        free = fit.space.widened().free_directions(varying.x)
        own = _newton_steps(varying.gradients, varying.informations, free)[0] @ free.T
        moves = np.where(varying.axes, own, moves)
    covariance = np.sqrt(np.outer(factor, factor)) * (moves.T @ moves)
    # A parameter on a bound has no variance, so it is judged as if it could cross the bound.
    moves, total = _newton_steps(gradients, informations, np.eye(len(x)))
    unbounded = factor * (moves**2).sum(axis=0) / np.diag(np.linalg.inv(total))
    by_steps = np.diag(fit.matrix)
    ratios = np.divide(np.diag(covariance), by_steps, out=unbounded, where=by_steps > 1e-12)
    # The steps' share of the variance is known, and needs no allowance for a small sample. That
    # share is 1 over the design effect, which all the parameters together measure.
    effect = max(float((ratios / student).mean()), 1.0)
    known = float(student_factor(_degrees(steps)) - 1) / effect
    return BetweenAnimals(
        count, covariance.tolist(), np.sqrt((ratios - known).clip(1)).tolist(), known, degrees
    )


def _stretched(below: float, above: float, ratio: float, usual: float) -> tuple[float, float]:
    """Widen the sides of an interval by `ratio`, and the longer one at least as its profile would.

    A lopsided profile flattens on its longer side, as it does along a ridge, and gradients at the
    optimum say little about how animals differ out there. So that side is also widened by the
    `usual` ratio of all parameters, on the Box-Cox scale that makes the sides equal. Its limit may
    then vanish.
    """
    if below < above:
        return _stretched(above, below, ratio, usual)[::-1]
    if below < LOPSIDED * above:
        return ratio * below, ratio * above
    power = brentq(
        lambda p: math.expm1(p * above) + math.expm1(-p * below), 1e-3 / below, 1 / above
    )
    reach = usual * math.expm1(power * above)
    flattened = -math.log1p(-reach) / power if reach < 1 else math.inf
    return max(flattened, ratio * below), ratio * above


def _widened(found: Estimate, axis: Axis, middle: float, ratio: float, usual: float) -> Estimate:
    """An estimate whose limits by animals are those by steps, widened by `ratio`."""
    ends = lower, upper = found.step_lower, found.step_upper
    if max(ratio, usual) > 1:
        below, above = (0.0 if end is None else abs(axis.coordinate(end) - middle) for end in ends)
        free = min(below, above) > 0 and not {*ends} & {axis.low, axis.high}
        below, above = (
            _stretched(below, above, ratio, usual) if free else (ratio * below, ratio * above)
        )
        lower = None if lower is None else axis.limit(middle - below)
        upper = None if upper is None else axis.limit(middle + above)
    return replace(
        found, lower=lower, upper=upper, status=status_of(axis, lower, upper, found.bound)
    )


def cluster_robust_intervals(
    space: Space, fit: Fit, steps: Floats, varying: Varying | None = None
) -> Search[Fit]:
    """The fit with intervals for the population. `steps` has each animal's number of steps.

    Animals with few steps count for less in the degrees of freedom. No interval becomes narrower.
    """
    if not fit.converged:
        return fit
    x = space.point(fit.values)
    # If two animals have nearly all the steps, the others show nothing of a population.
    shares = np.cumsum(np.sort(steps)[::-1]) / steps.sum()
    count = int(np.searchsorted(shares, NEARLY_ALL)) + 1
    between = BetweenAnimals(
        count if count < FEWEST else len(steps), fit.covariance, [1.0] * fit.df
    )
    if count >= FEWEST and fit.df:
        best = space.point(fit.at_maximum.values())
        value = yield from space.derivatives(best, FINE.tolerance, "intervals", by_animal=True)
        between = _between(fit, best, value.gradients, value.informations, steps, varying)
    usual = math.sqrt(np.mean(np.square(between.widening or [1.0])))
    widened = {
        axis.name: _widened(fit.estimates[axis.name], axis, middle, ratio, usual)
        for axis, middle, ratio in zip(space.axes, x, between.widening, strict=True)
    }
    return replace(fit, estimates={**fit.estimates, **widened}, between=between)
