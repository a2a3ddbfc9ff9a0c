"""The observed information at an optimum, from differences of the exact gradient."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import null_space

from rovedist.inference.maximise import Optimum, Stopping, predicted_gain
from rovedist.inference.search import Search, together
from rovedist.inference.space import Space
from rovedist.model.grid import Floats

VAGUE = 10.0
"""The standard deviation, about the width of the bounds, of a direction without information."""


@dataclass(frozen=True, eq=False)
class Curvature:
    """The optimum with its measured curvature, and the covariance along its active constraints."""

    optimum: Optimum
    covariance: Floats


def _longest(space: Space, x: Floats, direction: Floats) -> float:
    speeds = space.constraints @ direction
    return float((space.slack(x)[speeds > 1e-9] / speeds[speeds > 1e-9]).min(initial=np.inf))


def measure(bounded: Space, optimum: Optimum, stopping: Stopping) -> Search[Curvature]:
    """Take a fifth of a standard error along each principal direction, all in one batch.

    Along the coordinates instead, errors in the large curvatures would drown a ridge's small one.
    A bound that merely ends the search holds nothing still here, or a ridge that runs into it
    would seem to be determined.
    """
    space = bounded.widened()
    x = optimum.x
    free = space.free_directions(x)
    sizes, turns = np.linalg.eigh(free.T @ optimum.curvature @ free)
    steps = (free @ turns * 0.2 / np.sqrt(np.maximum(sizes, 4.0))).T
    for step in steps:
        ahead, behind = _longest(space, x, step), _longest(space, x, -step)
        step *= min(ahead, 1.0) if ahead >= min(behind, 1.0) else -min(behind, 1.0)
    values = yield from together(
        [space.derivatives(x + step, stopping.tolerance, "intervals") for step in steps]
    )
    falls = [optimum.gradient - value.gradient for value in values]
    lengths = np.linalg.norm(steps, axis=1)
    basis = steps / lengths[:, None]
    # Entry (i, j) is the fall along i from a step along j. Of the two estimates of each mixed
    # term, the one from the step in the stiffer direction has the smaller error.
    seen = np.triu(basis @ np.reshape(falls, steps.shape).T / lengths)
    sizes, turns = np.linalg.eigh(seen + np.triu(seen, 1).T)
    axes = basis.T @ turns
    covariance = axes / (np.maximum(sizes, 0) + VAGUE**-2) @ axes.T

    # Across the constraints only the search's estimate is known; keep its coupling to the rest.
    across = null_space(free.T) if free.size else np.eye(len(x))
    old = optimum.curvature + np.eye(len(x)) * VAGUE**-2
    follow = across - free @ np.linalg.solve(free.T @ old @ free, free.T @ old @ across)
    back = np.linalg.inv(np.hstack([axes, follow]))
    blocks = np.diag(np.append(np.abs(sizes), np.zeros(across.shape[1])))
    blocks[len(sizes) :, len(sizes) :] = follow.T @ old @ follow
    curvature = back.T @ blocks @ back
    left = predicted_gain(bounded, x, optimum.gradient, curvature)
    return Curvature(replace(optimum, curvature=curvature, predicted_gain=left), covariance)
