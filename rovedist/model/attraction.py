"""What visits do to the attraction of the cells around them, by the model's own learning rule."""

import numpy as np

from rovedist.model.grid import Floats
from rovedist.model.kernels.learning import learnt
from rovedist.model.kernels.memory import rule
from rovedist.model.parameters import MEMORIES, Parameters


def attraction(p: Parameters, cell: float, limit: float, visits: int = 1, cells: int = 1) -> Floats:
    """(visit, distance in cells): a cell's weight over an unknown one's, after consecutive visits.

    It is taken one interval after the animal has left for a distant place. The distances run from
    0 to `cells`; `cell` and `limit`, the max_learning_distance, are in metres.
    """
    limit = min(limit, cells * cell)
    rules = [rule(p, memory, limit, cell, visits + 1, 1e-12) for memory in MEMORIES]
    found = np.zeros((2, visits, cells + 1))
    for remembered, each in zip(found, rules, strict=True):
        gain = np.zeros(cells + 1)
        middle = each.gains.shape[1] // 2
        tabulated = each.gains[0, middle, middle : middle + min(cells, middle) + 1]
        gain[: len(tabulated)] = tabulated
        memory = np.zeros(cells + 1)
        for visit in range(visits):
            memory = learnt.py_func(each, memory, gain, 1.0, 1.0)  # type: ignore[attr-defined]
            remembered[visit] = memory * each.fades[1]
    return 1 + np.maximum(found[0] - found[1], 0.0) / p.baseline
