"""The best step of a quadratic model within linear constraints."""

from functools import reduce

import numpy as np

from rovedist.model.grid import Floats

ADDED_CURVATURE = 1e-7
"""Added curvature, so that a direction without information still has one best step."""


def _along(free: Floats, constraint: Floats) -> Floats:
    """Columns that span those of the `free` directions that lie along a constraint.

    Elimination touches only the coordinates that the constraint has. A rotated basis would mix
    curvatures that can lie forty orders of magnitude apart.
    """
    across = constraint @ free
    pivot = np.abs(across).argmax()
    others = np.arange(len(across)) != pivot
    return free[:, others] - free[:, pivot, None] * (across[others] / across[pivot])


def best_step(gradient: Floats, curvature: Floats, constraints: Floats, slack: Floats) -> Floats:
    """Maximise `gradient @ d - d @ curvature @ d / 2` subject to `constraints @ d <= slack`.

    A primal active-set method: from 0, go to the first constraint in the way, slide along those
    reached, and let go of any that no longer holds the step back.
    """
    size = len(gradient)
    curvature = curvature + np.diag(ADDED_CURVATURE + 1e-12 * curvature.diagonal())
    step, free, active = np.zeros(size), np.eye(size), list[int]()
    for pressed in np.flatnonzero((slack <= 0) & (constraints @ gradient > 0)).tolist():
        if np.abs(constraints[pressed] @ free).max(initial=0) > 1e-3:  # or the others imply it
            free, active = _along(free, constraints[pressed]), [*active, pressed]
    for _ in range(10 * size + 1):
        slope = gradient - curvature @ step
        move = free @ np.linalg.solve(free.T @ curvature @ free, slope @ free)
        speeds = constraints @ move
        (nearing,) = (speeds > 1e-9 * (1 + np.abs(move).max(initial=0))).nonzero()
        shares = np.maximum(slack - constraints @ step, 0)[nearing] / speeds[nearing]
        if shares.min(initial=1) < 1:
            first = shares.argmin()
            step += shares[first] * move
            free, active = _along(free, constraints[nearing[first]]), [*active, nearing[first]]
            continue
        step += move
        if not active:
            break
        multipliers = np.linalg.lstsq(constraints[active].T, gradient - curvature @ step)[0]
        if multipliers.min() >= -1e-9:
            break
        del active[multipliers.argmin()]
        free = reduce(_along, constraints[active], np.eye(size))
    return step


def gain(gradient: Floats, curvature: Floats, step: Floats) -> float:
    """What a step gains by the quadratic model."""
    return float(gradient @ step - step @ curvature @ step / 2)
