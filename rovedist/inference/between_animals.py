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
from rovedist.inference.search import Search, Value
from rovedist.inference.space import VAGUE_SD, Axis, Space
from rovedist.model.grid import Floats

FEWEST = 3
"""The fewest animals that show a population. With fewer, intervals describe only those."""
NEARLY_ALL = 0.97
"""The share of the steps, or of the information, whose animals count towards that number."""
LOPSIDED = 1.2
"""The ratio of an interval's sides from which its shape is carried beyond its limits."""
NEGLIGIBLE = 1e-3
"""An animal with under this share of another's information on a parameter does not count for it,
as if it is never at the parameter's level or never meets its term."""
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


def animals_that_count(weights: Floats) -> int:
    """The fewest animals that have nearly all of these weights between them."""
    return int(np.searchsorted(np.cumsum(np.sort(weights)[::-1]), NEARLY_ALL * weights.sum())) + 1


def _between(
    fit: Fit, x: Floats, value: Value, steps: Floats, varying: Varying | None
) -> tuple[BetweenAnimals, float]:
    """The cluster-robust covariance, from each animal's gradient and information at x; and the
    root mean square of the factors by which the animals widen the fit's own intervals."""
    count, space, by_steps = len(steps), fit.space.widened(), np.diag(fit.matrix)
    degrees = [
        _degrees(steps[own >= NEGLIGIBLE * own.max()])
        for own in np.einsum("aii->ia", value.informations)
    ]
    student, free = student_factor(np.array(degrees)), space.free_directions(x)
    scales, is_free = np.sqrt((count - 1) / count * student), by_steps > 1e-12
    moves, total = _newton_steps(value.gradients, value.informations, free)
    moves = moves @ total @ free.T @ fit.matrix * scales  # by the measured curvature
    # The steps' share of the variance is known, and needs no allowance for a small sample. That
    # share is 1 over the design effect, which all the parameters together measure.
    effects = ((moves**2).sum(axis=0) / student)[is_free] / by_steps[is_free]
    effect = max(float(effects.mean()), 1.0) if len(effects) else 1.0
    known = float(student_factor(_degrees(steps)) - 1) / effect

    def widening(covariance: Floats) -> Floats:
        """A parameter on a bound has no variance, so it takes the design effect of the others."""
        ratios = np.divide(np.diag(covariance), by_steps, out=effect * student, where=is_free)
        return np.sqrt((ratios - known).clip(1))

    covariance = moves.T @ moves
    usual = math.sqrt(np.mean(widening(covariance) ** 2))
    if varying:
        free = space.free_directions(varying.x)
        own, total = _newton_steps(varying.gradients, varying.informations, free)
        moves = np.where(varying.axes, own @ free.T * scales, moves)
        # Animals that all shun a class have no gradient, however much they may differ.
        least = np.diag(free @ np.linalg.solve(total, free.T)) + known * by_steps
        lacking = varying.axes * (least - (moves**2).sum(axis=0)).clip(0)
        covariance = moves.T @ moves + np.diag(lacking)
    found = BetweenAnimals(
        count, covariance.tolist(), widening(covariance).tolist(), known, degrees
    )
    return found, usual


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

    Animals with few steps count for less in the degrees of freedom. No interval becomes narrower,
    and that of a `varying` mean is at least as wide as its spread implies.
    """
    if not fit.converged:
        return fit
    # If two animals have nearly all the steps, the others show nothing of a population.
    count = len(steps) if varying else animals_that_count(steps)
    between, usual = BetweenAnimals(len(steps), fit.covariance, [1.0] * fit.df), 1.0
    if count < FEWEST:
        between = replace(between, animals=count)
    elif fit.df:
        best = space.point(fit.at_maximum.values())
        value = yield from space.derivatives(best, FINE.tolerance, "intervals", by_animal=True)
        between, usual = _between(fit, best, value, steps, varying)
    # What a spread adds to its mean's interval is normal, and does not follow the profile.
    usuals = np.where(varying.axes if varying else np.zeros(fit.df, bool), 1.0, usual).tolist()
    rows = zip(space.axes, space.point(fit.values), between.widening, usuals, strict=True)
    widened = {axis.name: _widened(fit.estimates[axis.name], axis, *row) for axis, *row in rows}
    return replace(fit, estimates={**fit.estimates, **widened}, between=between)
