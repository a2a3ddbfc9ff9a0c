"""The habitat's terms and score as plain arrays, for maps and summaries."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from rovedist.model.block_cache import BlockCache
from rovedist.model.grid import BLOCK, Block, Floats, Ints, blocks_of
from rovedist.model.kernels.habitat import Habitat, terms_at_cells
from rovedist.model.kernels.window import block_scores
from rovedist.model.parameters import Parameters
from rovedist.model.spec import ModelSpec

_NO_SELECTION = Parameters(1.0, 1.0)


def scores_in(
    block_cache: BlockCache, spec: ModelSpec, parameters: Parameters, blocks: Sequence[Block]
) -> dict[Block, Floats]:
    """log Q, NaN where an animal cannot go, for those of the blocks that it can enter."""
    maps, habitat = block_cache.require(blocks), Habitat.of(spec, parameters)
    windows = ((block, block_scores(maps, habitat, block)) for block in blocks)
    return {
        b: np.where(w.scores > -np.inf, w.scores, np.nan) for b, w in windows if w.best > -np.inf
    }


def terms_at(block_cache: BlockCache, spec: ModelSpec, rows: Ints, cols: Ints) -> Floats:
    """(term, cell) values of the study's terms; NaN where an animal cannot go."""
    maps, found = block_cache.require(blocks_of(rows, cols)), np.empty((len(spec.terms), len(rows)))
    terms_at_cells(maps, Habitat.of(spec, _NO_SELECTION), np.array([rows, cols], np.int64), found)
    return found


def bands_at(block_cache: BlockCache, rows: Ints, cols: Ints) -> NDArray[np.float32]:
    """(band, cell) values; NaN where there is no data."""
    members = blocks_of(rows, cols)
    top, left, slots, values = block_cache.require(members)
    found = np.zeros(len(rows), np.int64)
    for i, j in filter(block_cache.spans, members):
        found[members[i, j]] = max(slots[i - top, j - left], 0)
    return values[found, :, rows % BLOCK, cols % BLOCK].T
