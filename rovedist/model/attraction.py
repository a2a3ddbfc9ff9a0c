"""What visits do to the attraction of the cells around them, by the model's own learning rule."""

import numpy as np

from rovedist.model.grid import ROUNDING, Floats
from rovedist.model.kernels.memory import learnt, relief_of, sign_of
from rovedist.model.parameters import MEMORIES, Parameters


def attraction(p: Parameters, cell: float, limit: float, visits: int = 1, cells: int = 1) -> Floats:
    """(visit, distance in cells): a cell's weight over an unknown one's, after consecutive visits.

    It is taken one interval after the animal has left for a distant place. The distances run from
    0 to `cells`; `cell` and `limit`, the max_learning_distance, are in metres.
    """
    metres, found = np.arange(cells + 1) * cell, np.zeros((visits, cells + 1))
    for memory in MEMORIES:
        learning, decay, falloff = p.memory(memory)
        gains = learning * np.exp(-min(falloff, 1e100) * metres) * (metres <= limit * ROUNDING)
        rates, values = (decay, relief_of(p, memory)), 0 * metres
        for visit in range(visits):
            values = learnt.py_func(values, 1.0, gains, *rates)  # type: ignore[attr-defined]
            found[visit] += sign_of(memory) * (1 - decay) * values
    return 1 + found.clip(0) / p.baseline
