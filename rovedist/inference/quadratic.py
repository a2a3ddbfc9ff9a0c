"""The best step of a quadratic model within linear constraints."""

import numpy as np

from rovedist.model.grid import Floats

ADDED_CURVATURE = 1e-7
"""Added curvature, so that a direction without information still has one best step."""


def _null_space(constraints: Floats) -> Floats:
    """Columns that span the directions along all these constraints.

    Elimination touches only the coordinates that a constraint has. A rotated basis would mix
    curvatures that can lie forty orders of magnitude apart.
    """
    free = np.eye(constraints.shape[1])
    for constraint in constraints:
        across = constraint @ free
        pivot = int(np.abs(across).argmax())
        free = np.delete(free - np.outer(free[:, pivot], across / across[pivot]), pivot, axis=1)
    return free


def best_step(gradient: Floats, curvature: Floats, constraints: Floats, slack: Floats) -> Floats:
    """Maximise `gradient @ d - d @ curvature @ d / 2` subject to `constraints @ d <= slack`.

    A primal active-set method: from 0, go to the first constraint in the way, slide along those
    reached, and let go of any that no longer holds the step back.
    """
    size = len(gradient)
    curvature = curvature + np.diag(ADDED_CURVATURE + 1e-12 * np.diag(curvature))
    step = np.zeros(size)
    active: list[int] = []
    for _ in range(10 * size + 1):
        free = _null_space(constraints[active])
        slope = gradient - curvature @ step
        move = free @ np.linalg.solve(free.T @ curvature @ free, free.T @ slope)
        speeds = constraints @ move
        nearing = np.flatnonzero(speeds > 1e-9 * (1 + np.abs(move).max(initial=0)))
        shares = np.maximum(slack - constraints @ step, 0)[nearing] / speeds[nearing]
        if shares.min(initial=1) < 1:
            step += shares.min() * move
            active.append(int(nearing[shares.argmin()]))
            continue
        step += move
        multipliers = np.linalg.lstsq(constraints[active].T, gradient - curvature @ step)[0]
        if multipliers.min(initial=0) >= -1e-9:
            break
        del active[multipliers.argmin()]
    return step


def gain(gradient: Floats, curvature: Floats, step: Floats) -> float:
    """What a step gains by the quadratic model."""
    return float(gradient @ step - step @ curvature @ step / 2)
