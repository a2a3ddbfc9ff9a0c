"""A study's tracks and habitat, as the test of memory takes them."""

import numpy as np
from numpy.typing import NDArray

from rovedist.memory_test import Strata, build_all_strata
from rovedist.model.block_cache import BlockCache
from rovedist.model.grid import Floats, Ints
from rovedist.model.habitat import terms_at
from rovedist.study.study import Study

SEED = 0
"""The test has its own, so that the verdict does not depend on the seed of a fit."""


def strata_of(study: Study, block_cache: BlockCache) -> list[Strata]:
    def habitat(animal: int, times: Ints, points: NDArray[np.complex128]) -> Floats:
        conditions = study.tracks[animal].conditions[times]
        return terms_at(
            block_cache, study.model, *study.grid.cells(points.real, points.imag), conditions
        )

    tracks = [study.positions(track) for track in study.tracks]
    return build_all_strata(
        tracks, study.grid.cell, study.interval, habitat if study.terms else None, SEED
    )
