"""The observed information at an optimum, from differences of the exact gradient."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import null_space

from rovedist.inference.levels import Level
from rovedist.inference.maximise import Optimum, Stopping, predicted_gain
from rovedist.inference.search import Search, together
from rovedist.inference.space import VAGUE_SD, Space
from rovedist.model.grid import Floats


@dataclass(frozen=True, eq=False)
class Curvature:
    """The optimum with its measured curvature, and the covariance along its active constraints."""

    optimum: Optimum
    covariance: Floats
    levels: Sequence[Level] = ()


def _room_along(space: Space, x: Floats, direction: Floats) -> float:
    """The largest multiple of a direction that stays within the constraints."""
    speeds = space.constraints @ direction
    return float((space.slack(x)[speeds > 1e-9] / speeds[speeds > 1e-9]).min(initial=np.inf))


def _conjugate(directions: Floats, others: Floats, curvature: Floats) -> Floats:
    """The directions, with the `others` following each to where the quadratic model is highest."""
    across = others.T @ curvature
    return directions - others @ np.linalg.solve(across @ others, across @ directions)


def _principal_steps(space: Space, optimum: Optimum, basis: Floats) -> Floats:
    """Within an orthonormal basis, a fifth of a standard error along each principal direction.

    The steps are rows, from the flattest to the stiffest, and stay within the constraints.
    """
    eigenvalues, eigenvectors = np.linalg.eigh(basis.T @ optimum.curvature @ basis)
    steps = (basis @ eigenvectors * 0.2 / np.sqrt(np.maximum(eigenvalues, 4.0))).T
    for step in steps:
        ahead, behind = _room_along(space, optimum.x, step), _room_along(space, optimum.x, -step)
        step *= min(ahead, 1.0) if ahead >= min(behind, 1.0) else -min(behind, 1.0)
    return steps


def _gradient_changes(
    space: Space, x: Floats, gradient: Floats, steps: Floats, stopping: Stopping
) -> Search[Floats]:
    """The `gradient` at x less that after each step."""
    values = yield from together(
        [space.derivatives(x + step, stopping.tolerance, "intervals") for step in steps]
    )
    return np.reshape([gradient - value.gradient for value in values], steps.shape)


def measure(
    bounded: Space, optimum: Optimum, stopping: Stopping, levels: Sequence[Level] = ()
) -> Search[Curvature]:
    """The curvature, from a small step along each of its principal directions, all in one batch.

    Along the coordinates instead, errors in the large curvatures would drown a ridge's small one.
    A bound that merely ends the search holds nothing still here, or a ridge that runs into it
    would seem to be determined. The directions within one of the `levels` need only its animals.
    """
    space, x = bounded.widened(), optimum.x
    old = optimum.curvature + np.eye(len(x)) / VAGUE_SD**2
    free = space.free_directions(x)
    bases, shared = [space.free_directions(x, level.axes) for level in levels], free
    if bases:
        local = np.hstack(bases)
        shared = np.linalg.qr(_conjugate(free @ null_space(local.T @ free), local, old))[0]
    all_steps = [_principal_steps(space, optimum, basis) for basis in (shared, *bases)]
    parts = [(space.of_animals(level.animals), level.own.gradient) for level in levels]
    changes = yield from together(
        [
            _gradient_changes(part, x, gradient, steps, stopping)
            for (part, gradient), steps in zip(
                [(space, optimum.gradient), *parts], all_steps, strict=True
            )
        ]
    )
    steps = np.vstack(all_steps)
    # Entry (i, j) is the gradient's change along i from a step along j. Of the two estimates of
    # each mixed term, the one from the step in the stiffer direction has the smaller error.
    seen, to_steps = np.triu(steps @ np.vstack(changes).T), np.linalg.inv(steps @ free)
    eigenvalues, eigenvectors = np.linalg.eigh(to_steps @ (seen + np.triu(seen, 1).T) @ to_steps.T)
    axes = free @ eigenvectors
    covariance = axes / (np.maximum(eigenvalues, 0) + VAGUE_SD**-2) @ axes.T

    # Across the constraints only the search's estimate is known; keep its coupling to the rest.
    across = null_space(free.T) if free.size else np.eye(len(x))
    follow = _conjugate(across, free, old)
    back = np.linalg.inv(np.hstack([axes, follow]))
    blocks = np.diag(np.append(np.abs(eigenvalues), np.zeros(across.shape[1])))
    blocks[len(eigenvalues) :, len(eigenvalues) :] = follow.T @ old @ follow
    curvature = back.T @ blocks @ back
    left = predicted_gain(bounded, x, optimum.gradient, curvature)
    return Curvature(replace(optimum, curvature=curvature, predicted_gain=left), covariance, levels)
