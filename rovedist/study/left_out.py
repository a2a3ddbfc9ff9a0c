"""Where the dropped rows lie, for the map that `check` draws. No run stores this."""

import numpy as np
from numpy.typing import NDArray

from rovedist.model.grid import Grid
from rovedist.study.tracks.fixes import REASONS, Fixes

LeftOut = dict[str, NDArray[np.complex64]]
"""By reason, the cells that hold such a row, as column + i row of the grid."""


def left_out(fixes: Fixes, grid: Grid) -> LeftOut:
    """The dropped rows' cells. One that the grid's system cannot show is put far north-west."""
    found = {}
    for code in np.unique(fixes.reason[~fixes.kept]).tolist():
        if (reason := list(REASONS)[code]) != "no_coordinates":
            rows = fixes.reason == code
            offsets = np.array([fixes.x[rows] - grid.left, grid.top - fixes.y[rows]]) / grid.cell
            across, down = np.floor(np.nan_to_num(offsets, nan=-1e9).clip(-1e9, 1e9))
            found[reason] = np.unique((across + 1j * down).astype(np.complex64))
    return found
