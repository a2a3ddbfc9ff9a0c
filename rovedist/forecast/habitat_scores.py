"""The habitat's score on the driver, which reads it to smooth and to draw maps."""

import gc
from collections.abc import Iterator
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rovedist.forecast.spooled_blocks import SpooledBlocks
from rovedist.model.grid import Block, Blocks
from rovedist.model.parameters import Parameters
from rovedist.simulation.pipeline import Layers
from rovedist.simulation.terrain import Extent
from rovedist.study.study import Study

TERRAIN_BYTES, BATCH = 64 * 2**20, 64
"""The cached landscape is dropped above TERRAIN_BYTES, which is checked every BATCH blocks."""


class HabitatScores:
    """Reads scores within a bound on memory. Those of a large map are kept in `folder`."""

    def __init__(self, study: Study, layers: Layers, folder: Path) -> None:
        self._terrain, self._folder = lru_cache(maxsize=1)(partial(layers.terrain, study)), folder

    def read(self, parameters: Parameters, extent: Extent, blocks: list[Block]) -> Blocks:
        """The scores of these blocks, which are NaN or absent without data."""

        def batches() -> Iterator[tuple[Block, NDArray[np.float32]]]:
            for first in range(0, len(blocks), BATCH):
                yield from (
                    self._terrain(extent).scores(parameters, blocks[first : first + BATCH]).items()
                )
                if self._terrain(extent).block_cache.nbytes > TERRAIN_BYTES:
                    self._terrain.cache_clear()
                    gc.collect()  # a terrain is in a reference cycle

        return SpooledBlocks(batches(), self._folder)
