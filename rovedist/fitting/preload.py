"""Imported by a worker that has no orders yet: what its first task would have to wait for.

One small evaluation loads the kernels, or compiles them if this is the first time.
"""

import numpy as np

import rovedist.cluster.tasks
import rovedist.fitting.tasks  # noqa: F401
from rovedist.model.block_cache import BlockCache
from rovedist.model.grid import BLOCK, Track
from rovedist.model.likelihood import Likelihood
from rovedist.model.parameters import Parameters
from rovedist.model.spec import ModelSpec, Term


def _evaluate() -> None:
    flat = BlockCache(lambda _: {(0, 0): np.zeros((1, BLOCK, BLOCK), "f4")}, 1, (0, 0), (0, 0), 1)
    spec = ModelSpec(1.0, BLOCK / 2, 1.0, (Term("flat", 0),))
    track = Track("", *np.indices((16, 16)).reshape(2, -1))
    Likelihood(spec, [track], flat).at(Parameters(0.1, 1.0), 0.1).animal(0)


_evaluate()
