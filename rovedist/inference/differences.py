"""How a parameter differs between levels: each against its factor's first level."""

import math

import numpy as np

from rovedist.inference.between_animals import student_factor
from rovedist.inference.derived import Derived, Limits, with_limits
from rovedist.inference.outcome import Estimate, Fit
from rovedist.model.grid import Floats
from rovedist.model.parameters import base_of, levels_of, row_of, with_levels
from rovedist.model.spec import ModelSpec

DIFFERENCE = "difference."


def _sides(fit: Fit, name: str, widening: float) -> list[float]:
    """The distances from an estimate to its limits by steps, widened on the search's scale; NaN for
    none.
    """
    found, axis = fit.estimates[name], next((it for it in fit.axes if it.name == name), None)
    if axis is None:
        return [0.0, 0.0]
    middle, sides = axis.coordinate(found.estimate), []
    for end in (found.step_lower, found.step_upper):
        limit = (
            None if end is None else axis.limit(middle + widening * (axis.coordinate(end) - middle))
        )
        sides.append(math.nan if limit is None else abs(limit - found.estimate))
    return sides


def _widening(fit: Fit, pick: Floats) -> float | None:
    """By how much animals widen the difference of two picked axes, with Welch's degrees of
    freedom."""
    between = fit.between
    if between is None or not between.degrees or not pick.any(axis=1).all():
        return fit.widening(pick[0] - pick[1])
    degrees, most = pick @ between.degrees, max(between.degrees)
    scales = np.sqrt(student_factor(degrees))
    plain = pick @ np.array(between.covariance) @ pick.T / np.outer(scales, scales)
    variances = np.diag(plain).clip(1e-100)
    welch = student_factor(min(variances.sum() ** 2 / (variances**2 / degrees).sum(), most))
    by_steps = max((pick[0] - pick[1]) @ fit.matrix @ (pick[0] - pick[1]), 1e-100)
    known = between.known * (welch - 1) / (student_factor(most) - 1)
    return math.sqrt(max(welch * (variances.sum() - 2 * plain[0, 1]) / by_steps - known, 1))


def _difference(fit: Fit, names: tuple[str, str]) -> Estimate:
    """The first parameter minus the second.

    Each side of the interval is made from the sides of their own intervals that move it that way
    (Zou and Donner 2008), so it keeps the shape of lopsided profiles.
    """
    middle = fit.values[names[0]] - fit.values[names[1]]
    pick = np.array([[axis.name == name for axis in fit.axes] for name in names], float)
    if not (pick.any() and fit.converged):
        return Estimate(middle, status="not_assessed" if pick.any() else "fixed")
    (first, both), (_, second) = pick @ fit.matrix @ pick.T
    correlation = both / math.sqrt(first * second) if min(first, second) > 1e-12 else 0.0

    def limits(widening: float) -> Limits:
        one = np.array(_sides(fit, names[0], widening))
        other = np.array(_sides(fit, names[1], widening)[::-1])
        below, above = np.sqrt((one**2 + other**2 - 2 * correlation * one * other).clip(0)).tolist()
        return (None, None) if math.isnan(below + above) else (middle - below, middle + above)

    return with_limits(middle, limits, _widening(fit, pick))


def differences(fit: Fit, spec: ModelSpec) -> dict[str, Derived]:
    """The differences, by names such as `difference.reference_decay[sex=m]-[sex=f]`.

    The hidden states have none.
    """
    found = {}
    for factor in spec.observed_factors:
        for name in (name for base in factor.parameters for name in spec.names_of(base)):
            first = with_levels("", {**levels_of(name), factor.name: factor.levels[0]})
            names = name, base_of(name) + first
            if name != names[1] and all(
                math.isfinite(fit.values.get(it, math.inf)) for it in names
            ):
                value = _difference(fit, names)
                found[f"{DIFFERENCE}{name}-{first}"] = Derived(
                    f"{name} minus {first}", row_of(name).unit, value
                )
    return found
