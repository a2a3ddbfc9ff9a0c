"""The best step of a quadratic model within linear constraints."""

import numpy as np

from rovedist.model.grid import Floats

FLAT = 1e-7
"""Added curvature, so that a direction without information still has one best step."""


def best_step(gradient: Floats, curvature: Floats, walls: Floats, room: Floats) -> Floats:
    """Maximise `gradient @ d - d @ curvature @ d / 2` subject to `walls @ d <= room`, from d = 0.

    A primal active-set method: walk to the first wall in the way, slide along the walls reached,
    and let go of any that no longer holds the step back.
    """
    size = len(gradient)
    curvature = curvature + np.diag(FLAT + 1e-12 * np.diag(curvature))
    step = np.zeros(size)
    active: list[int] = []
    for _ in range(10 * size + 1):
        held = walls[active]
        system = np.zeros((size + len(active),) * 2)
        system[:size, :size], system[size:, :size], system[:size, size:] = curvature, held, held.T
        wanted = np.append(gradient - curvature @ step, np.zeros(len(active)))
        move, forces = np.split(np.linalg.solve(system, wanted), [size])
        speeds = walls @ move
        nearing = np.flatnonzero(speeds > 1e-9 * (1 + np.abs(move).max(initial=0)))
        shares = np.maximum(room - walls @ step, 0)[nearing] / speeds[nearing]
        if shares.min(initial=1) < 1:
            step += shares.min() * move
            active.append(int(nearing[shares.argmin()]))
            continue
        step += move
        if forces.min(initial=0) >= -1e-9:
            break
        del active[forces.argmin()]
    return step


def gain(gradient: Floats, curvature: Floats, step: Floats) -> float:
    return float(gradient @ step - step @ curvature @ step / 2)
