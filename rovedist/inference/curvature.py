"""The observed information at an optimum, from differences of the exact gradient."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import null_space

from rovedist.inference.maximise import Optimum, Stopping, predicted_gain
from rovedist.inference.search import Search, together
from rovedist.inference.space import Space
from rovedist.model.grid import Floats

VAGUE_SD = 10.0
"""The standard deviation, about the width of the bounds, of a direction without information."""


@dataclass(frozen=True, eq=False)
class Curvature:
    """The optimum with its measured curvature, and the covariance along its active constraints."""

    optimum: Optimum
    covariance: Floats


def _room_along(space: Space, x: Floats, direction: Floats) -> float:
    """The largest multiple of a direction that stays within the constraints."""
    speeds = space.constraints @ direction
    return float((space.slack(x)[speeds > 1e-9] / speeds[speeds > 1e-9]).min(initial=np.inf))


def measure(bounded: Space, optimum: Optimum, stopping: Stopping) -> Search[Curvature]:
    """The curvature, from steps of a fifth of a standard error along its principal directions.

    Along the coordinates instead, errors in the large curvatures would drown a ridge's small one.
    A bound that merely ends the search holds nothing still here, or a ridge that runs into it
    would seem to be determined.
    """
    space = bounded.widened()
    x = optimum.x
    free = space.free_directions(x)
    eigenvalues, eigenvectors = np.linalg.eigh(free.T @ optimum.curvature @ free)
    steps = (free @ eigenvectors * 0.2 / np.sqrt(np.maximum(eigenvalues, 4.0))).T
    for step in steps:
        ahead, behind = _room_along(space, x, step), _room_along(space, x, -step)
        step *= min(ahead, 1.0) if ahead >= min(behind, 1.0) else -min(behind, 1.0)
    values = yield from together(
        [space.derivatives(x + step, stopping.tolerance, "intervals") for step in steps]
    )
    gradient_changes = [optimum.gradient - value.gradient for value in values]
    lengths = np.linalg.norm(steps, axis=1)
    basis = steps / lengths[:, None]
    # Entry (i, j) is the gradient's change along i from a step along j. Of the two estimates of
    # each mixed term, the one from the step in the stiffer direction has the smaller error.
    seen = np.triu(basis @ np.reshape(gradient_changes, steps.shape).T / lengths)
    eigenvalues, eigenvectors = np.linalg.eigh(seen + np.triu(seen, 1).T)
    axes = basis.T @ eigenvectors
    covariance = axes / (np.maximum(eigenvalues, 0) + VAGUE_SD**-2) @ axes.T

    # Across the constraints only the search's estimate is known; keep its coupling to the rest.
    across = null_space(free.T) if free.size else np.eye(len(x))
    old = optimum.curvature + np.eye(len(x)) * VAGUE_SD**-2
    follow = across - free @ np.linalg.solve(free.T @ old @ free, free.T @ old @ across)
    back = np.linalg.inv(np.hstack([axes, follow]))
    blocks = np.diag(np.append(np.abs(eigenvalues), np.zeros(across.shape[1])))
    blocks[len(eigenvalues) :, len(eigenvalues) :] = follow.T @ old @ follow
    curvature = back.T @ blocks @ back
    left = predicted_gain(bounded, x, optimum.gradient, curvature)
    return Curvature(replace(optimum, curvature=curvature, predicted_gain=left), covariance)
