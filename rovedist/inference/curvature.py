"""The observed information at a summit, from differences of the exact gradient."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import null_space

from rovedist.inference.climb import Effort, Summit, promise
from rovedist.inference.search import Search
from rovedist.inference.space import Space
from rovedist.model.grid import Floats

VAGUE = 10.0
"""The standard deviation, about the width of the bounds, of a direction without information."""


@dataclass(frozen=True, eq=False)
class Curvature:
    """The summit with its measured curvature, and the covariance along the walls that it is on."""

    summit: Summit
    covariance: Floats


def _longest(space: Space, x: Floats, direction: Floats) -> float:
    speeds = space.walls @ direction
    return float((space.room(x)[speeds > 1e-9] / speeds[speeds > 1e-9]).min(initial=np.inf))


def measure(bounded: Space, summit: Summit, effort: Effort) -> Search[Curvature]:
    """Take a fifth of a standard error along each principal direction, all in one batch.

    Along the coordinates instead, errors in the large curvatures would drown a ridge's small one.
    A bound that merely ends the search holds nothing still here, or a ridge that runs into it
    would seem to be determined.
    """
    space = bounded.widened()
    x, touched = summit.x, space.touched(summit.x)
    free = null_space(touched) if len(touched) else np.eye(len(x))
    sizes, turns = np.linalg.eigh(free.T @ summit.curvature @ free)
    steps = (free @ turns * 0.2 / np.sqrt(np.maximum(sizes, 4.0))).T
    for step in steps:
        ahead, behind = _longest(space, x, step), _longest(space, x, -step)
        step *= min(ahead, 1.0) if ahead >= min(behind, 1.0) else -min(behind, 1.0)
    values = yield [space.request(x + step, effort.tolerance, True, "intervals") for step in steps]
    falls = [
        summit.gradient - space.slopes(x + step, value)[0]
        for step, value in zip(steps, values, strict=True)
    ]

    lengths = np.linalg.norm(steps, axis=1)
    basis = steps / lengths[:, None]
    # Entry (i, j) is the fall along i from a step along j. Of the two estimates of each mixed
    # term, the one from the step in the stiffer direction has the smaller error.
    seen = np.triu(basis @ np.reshape(falls, steps.shape).T / lengths)
    sizes, turns = np.linalg.eigh(seen + np.triu(seen, 1).T)
    axes = basis.T @ turns
    covariance = axes / (np.maximum(sizes, 0) + VAGUE**-2) @ axes.T

    # Across the walls only the climb's estimate is known; keep its coupling to the free directions.
    across = null_space(free.T) if free.size else np.eye(len(x))
    old = summit.curvature + np.eye(len(x)) * VAGUE**-2
    follow = across - free @ np.linalg.solve(free.T @ old @ free, free.T @ old @ across)
    back = np.linalg.inv(np.hstack([axes, follow]))
    blocks = np.diag(np.append(np.abs(sizes), np.zeros(across.shape[1])))
    blocks[len(sizes) :, len(sizes) :] = follow.T @ old @ follow
    curvature = back.T @ blocks @ back
    left = promise(bounded, x, summit.gradient, curvature)
    return Curvature(replace(summit, curvature=curvature, promise=left), covariance)
