"""The cells near the tracks: what scaling, classes and checks of the terms are taken over."""

from collections.abc import Mapping, Sequence
from itertools import product

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.spatial import KDTree

from rovedist.errors import InputError
from rovedist.model.grid import BLOCK, Block, Ints
from rovedist.study import limits
from rovedist.study.layers.layer_transform import LayerTransform


def cells_near(
    rows: Ints, cols: Ints, reach: int, blocks: Sequence[Block]
) -> dict[Block, NDArray[np.bool_]]:
    """For each block, which cells are within `reach` rows and columns of a fix."""
    tree = KDTree(np.column_stack([rows, cols]), balanced_tree=False)
    half = (BLOCK - 1) / 2
    centres = np.array(blocks) * BLOCK + half
    nearest, _ = tree.query(centres, p=np.inf)
    masks = {}
    for block, centre, distance in zip(blocks, centres, nearest, strict=True):
        if distance + half <= reach:
            masks[block] = np.ones((BLOCK, BLOCK), dtype=bool)
            continue
        close = np.array(tree.query_ball_point(centre, reach + half, p=np.inf), dtype=np.int64)
        down = np.clip(rows[close] - block[0] * BLOCK + [[-reach], [reach + 1]], 0, BLOCK)
        across = np.clip(cols[close] - block[1] * BLOCK + [[-reach], [reach + 1]], 0, BLOCK)
        # Each fix's square is marked at its corners, and two running sums fill it in.
        corners = np.zeros((BLOCK + 1, BLOCK + 1), dtype=np.int64)
        for i, j, sign in ((0, 0, 1), (0, 1, -1), (1, 0, -1), (1, 1, 1)):
            np.add.at(corners, (down[i], across[j]), sign)
        masks[block] = corners.cumsum(axis=0).cumsum(axis=1)[:BLOCK, :BLOCK] > 0
    return masks


def check_size(rows: Ints, cols: Ints, reach: int, bands: int, cell: float) -> None:
    """Refuse a landscape that would not fit in memory. It counts no further than the limit."""
    most = limits.HELD_VALUES // (bands * BLOCK**2)
    spans = np.stack([rows - reach, rows + reach, cols - reach, cols + reach], axis=1) // BLOCK
    blocks: set[Block] = set()
    for top, bottom, left, right in pd.DataFrame(spans).drop_duplicates().to_numpy().tolist():
        blocks.update(product(range(top, bottom + 1), range(left, right + 1)))
        if len(blocks) > most:
            raise InputError(
                f"The land near the tracks has more than {most * BLOCK**2:,} cells of {cell:g} m "
                f"in {bands} bands; the limit is {limits.HELD_VALUES:,} values. Set a coarser cell "
                "under [grid], lower model.max_step, or use fewer layers or classes."
            )


def check_dated_size(
    blocks: int, transforms: Sequence[LayerTransform], smooth: Mapping[str, int]
) -> None:
    """A layer's maps count once for each degree of freedom that `smooth` gives it."""
    dated = (it for it in transforms if it.span)
    maps = sum((it.span[1] + 1 - it.span[0]) * smooth.get(it.source.layer, 1) for it in dated)
    if maps * blocks * BLOCK**2 > limits.DATED_VALUES:
        raise InputError(
            f"The tracks need {maps:,} dated maps of {blocks * BLOCK**2:,} cells; the limit is "
            f"{limits.DATED_VALUES:,} values. Set a coarser cell under [grid], lower "
            "model.max_step, or use maps that are further apart."
        )
