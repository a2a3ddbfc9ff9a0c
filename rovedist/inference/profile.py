"""Profile-likelihood limits: how far a parameter can go, the others following, at 95%."""

import math
from dataclasses import asdict, dataclass, replace

import numpy as np

from rovedist.inference.maximise import Optimum, Stopping, maximise
from rovedist.inference.quadratic import gain
from rovedist.inference.search import Search
from rovedist.inference.space import TOUCHING, Space
from rovedist.inference.trust_region import TrustRegion
from rovedist.model.grid import Floats

Z95 = 1.959964
LOGLIK_DROP = Z95**2 / 2
BETTER_BY = 0.1
"""A profile that rises this far above the optimum has found a better one."""
MAX_POINTS = 20
PROFILE = Stopping(enough=0.04, tolerance=1e-3, rounds=25, label="intervals")
PROFILE_FINE = replace(PROFILE, enough=0.004, rounds=6)
"""A closer search, for a point that seems cornered and may only be short of the ridge."""


@dataclass(frozen=True, eq=False)
class Limit:
    """One end of a profile interval.

    `coordinate` is None if there is no limit, and `at_bound` says that the bound itself is within
    95%. `furthest` is the profile's last point that is about within 95%. If the profile found a
    point above the optimum, that is `better`, and there is no limit.
    """

    coordinate: float | None
    at_bound: bool = False
    furthest: Floats | None = None
    better: Floats | None = None


@dataclass(frozen=True)
class _Stopping(Stopping):
    """When to stop at a point of a profile.

    Only near the limit does it matter just how far the profile is below the optimum, `top`.
    """

    top: float = 0.0

    def is_settled(self, at: Optimum) -> bool:
        return at.predicted_gain <= max(
            self.enough, min(abs(self.top - LOGLIK_DROP - at.loglik) / 4, 5)
        )

    def is_reached(self, at: Optimum) -> bool:
        """Also true well within the limit, unless the point may lead to a better optimum."""
        inside = self.top - 1 < at.loglik < self.top + 3 * BETTER_BY - at.predicted_gain
        return inside or at.loglik > self.top + BETTER_BY or self.is_settled(at)


def _cornered(space: Space, pinned: Space, at: Optimum, index: int) -> bool:
    """Whether another parameter presses on a bound that merely ends the search.

    The profile then falls because of that bound, and not because of the data.
    """
    arbitrary = np.array([axis.arbitrary for axis in space.axes]).T
    touching = np.array([at.x - space.lower, space.upper - at.x]) <= TOUCHING
    step = TrustRegion(pinned, at.x).best_step(at.gradient, at.curvature)
    multipliers = at.gradient - at.curvature @ step
    pressing = np.array([-multipliers, multipliers]) > 0.3 * min(abs(multipliers[index]), 1)
    return bool(np.delete(arbitrary & touching & pressing, index, axis=1).any())


def _follow(space: Space, at: Optimum, index: int, shift: float) -> Floats:
    """The quadratic model's best step among those that shift one coordinate."""
    region = TrustRegion(space, at.x)
    gradient, curvature = at.gradient.copy(), at.curvature + 0.02 * region.metric
    stiff = 1e4 * (curvature[index, index] + abs(gradient[index]) / abs(shift))
    curvature[index, index] += stiff
    gradient[index] += stiff * shift
    return region.best_step(gradient, curvature)


def _first_guess(space: Space, optimum: Optimum, index: int, side: int) -> float:
    """The distance to the limit by the quadratic model, and at most 1."""
    distance = 1.0
    for _ in range(8):
        step = _follow(space, optimum, index, side * distance)
        z = math.sqrt(max(-2 * gain(optimum.gradient, optimum.curvature, step), 1e-9))
        distance = min(abs(step[index]) * Z95 / z + TOUCHING, 1.0)
    return distance


def limit(space: Space, optimum: Optimum, index: int, side: int) -> Search[Limit]:
    """A parameter's lower (`side` -1) or upper (1) limit: where the root deviance, z, is 1.96."""
    origin = optimum.x[index]
    slack = space.upper[index] - origin if side > 0 else origin - space.lower[index]
    if slack <= TOUCHING:
        return Limit(origin, at_bound=True)
    inner, inner_z, inner_optimum = 0.0, 0.0, optimum
    outer: tuple[float, float] | None = None
    sound, doubted, stopping = False, 0.0, _Stopping(**asdict(PROFILE), top=optimum.loglik)
    last, distance = (0.0, 0.0), min(_first_guess(space, optimum, index, side), slack)
    for _ in range(MAX_POINTS):
        # Start from the inside, so that the others stay on the ridge that leads to the optimum.
        step = _follow(space, inner_optimum, index, side * (distance - inner))
        pinned = space.pinned(index, origin + side * distance)
        start = TrustRegion(space, inner_optimum.x).after(step, index).x
        found = yield from maximise(pinned, start, stopping)
        if not stopping.is_reached(found):  # the ridge may have led into a corner
            afresh = yield from maximise(pinned, optimum.x, stopping)
            found = max(found, afresh, key=lambda reached: reached.loglik)
        if abs(optimum.loglik - LOGLIK_DROP - found.loglik) < 1 and _cornered(
            space, pinned, found, index
        ):
            found = yield from maximise(pinned, found.x, PROFILE_FINE)
        highest = found
        floor = inner_optimum.loglik + inner_optimum.predicted_gain + BETTER_BY
        if floor < found.loglik <= optimum.loglik + BETTER_BY:
            # The profile rises again, so there is another summit, which the next point may skip.
            highest = yield from maximise(space, found.x, replace(PROFILE, rounds=15))
        if highest.loglik > optimum.loglik + BETTER_BY:
            return Limit(None, better=highest.x)
        settled = stopping.is_settled(found)
        drop = optimum.loglik - found.loglik - (found.predicted_gain if settled else 0.0)
        z = math.sqrt(max(2 * drop, 0.0))
        if z > Z95 and not settled:  # proves nothing: the others might yet make up for it
            distance = (inner + distance) / 2
            continue
        cornered = _cornered(space, pinned, found, index)
        slope = (z - last[1]) / (distance - last[0]) if distance != last[0] else 0.0
        if not cornered and abs(z - Z95) < 0.12 and abs(z - Z95) < 0.08 * distance * slope:
            reached = distance + (Z95 - z) / slope
            if reached < slack:
                return Limit(origin + side * reached, furthest=found.x)
        last = distance, z
        if z > Z95:
            outer, sound = last, not cornered
        elif distance >= slack:
            return Limit(origin + side * slack, at_bound=True, furthest=found.x)
        else:
            inner, inner_z, inner_optimum = distance, z, found
        if outer and outer[0] != doubted and z + 4 * max(slope, 0) * (outer[0] - inner) < Z95:
            # The profile does not lead there, so that search may have stopped short: try from here.
            distance = doubted = outer[0]
            outer = None
        elif outer is None:
            wanted = (Z95 - z) / slope if slope > 0 else math.inf
            distance = min(distance + min(1.05 * wanted, 2 * distance), slack)
        elif outer[0] - inner < (0.03 * outer[0] if sound else min(0.2 * outer[0], 0.5)):
            break
        else:
            share = (Z95 - inner_z) / (outer[1] - inner_z)
            distance = inner + (min(max(share, 0.1), 0.9) if sound else 0.5) * (outer[0] - inner)
    return Limit(origin + side * outer[0] if outer and sound else None, furthest=inner_optimum.x)
