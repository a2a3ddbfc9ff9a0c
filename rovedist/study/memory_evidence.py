"""The test of memory on a study's tracks and habitat."""

import numpy as np
from numpy.typing import NDArray

from rovedist.memory_test import MemoryTest, assess_memory
from rovedist.model.block_cache import BlockCache
from rovedist.model.grid import Floats, Ints
from rovedist.model.habitat import terms_at
from rovedist.study.study import Study

SEED = 0
"""The test has its own, so that the verdict does not depend on the seed of a fit."""


def memory_test_of(study: Study, block_cache: BlockCache) -> MemoryTest:
    def habitat(animal: int, times: Ints, points: NDArray[np.complex128]) -> Floats:
        conditions = study.tracks[animal].conditions[times]
        return terms_at(
            block_cache, study.model, *study.grid.cells(points.real, points.imag), conditions
        )

    tracks = [study.positions(track) for track in study.tracks]
    return assess_memory(
        tracks, study.grid.cell, study.interval, habitat if study.terms else None, SEED
    )
