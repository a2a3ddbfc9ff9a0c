"""Imported by a worker that has no orders yet: what its first tasks would have to wait for.

Each module here loads some kernels by using them on a flat map, or compiles them the first time.
"""

import numpy as np

import rovedist.cluster.tasks
import rovedist.fitting.tasks  # noqa: F401
from rovedist.model.block_cache import BlockCache
from rovedist.model.grid import BLOCK, Track
from rovedist.model.spec import ModelSpec, Term

FLAT = BlockCache(lambda _: {(0, 0): np.zeros((1, BLOCK, BLOCK), "f4")}, 1, (0, 0), (0, 0), 1)
SPEC = ModelSpec(1.0, BLOCK / 2, 1.0, (Term("flat", 0),))
TRACK = Track("", *np.indices((16, 16)).reshape(2, -1))
