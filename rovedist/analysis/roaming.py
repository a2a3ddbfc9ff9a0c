"""A map without an edge of our making, for simulated animals."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from rovedist.model.atlas import Atlas
from rovedist.model.grid import BLOCK, Block
from rovedist.store.studies import held_blocks
from rovedist.study.landscape import Landscape
from rovedist.study.study import Study

MARGIN = 256
"""Blocks that an animal can roam in each direction: over 800 km in cells of 25 m."""


def roaming_atlas(study: Study, landscape: Landscape) -> Atlas:
    """The study's own blocks, and beyond them the layers' files as the fit read them."""

    def read(blocks: Sequence[Block]) -> dict[Block, NDArray[np.float32]]:
        held = held_blocks(study, blocks)
        return held | landscape.read([block for block in blocks if block not in held])

    last = study.grid.rows // BLOCK + MARGIN, study.grid.cols // BLOCK + MARGIN
    return Atlas(read, len(study.bands), (-MARGIN, -MARGIN), last, 2 * len(study.blocks))
