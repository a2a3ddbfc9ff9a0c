"""The cells that steps start from, cut into regions that are each worth one FFT."""

from typing import NamedTuple

import numpy as np

from rovedist.model.grid import Ints

LARGEST = 2_500_000
"""Cells in a region and its margin, above which it is halved to keep a worker's memory low."""


class Region(NamedTuple):
    """Distinct cells, and their positions in the list that they were taken from."""

    rows: Ints
    cols: Ints
    positions: Ints


def split(rows: Ints, cols: Ints, reach: int) -> list[Region]:
    """Halve the cells' bounding box wherever that lessens the area within `reach` of the boxes."""

    def area(part: Ints) -> int:
        return int((np.ptp(rows[part]) + 2 * reach + 64) * (np.ptp(cols[part]) + 2 * reach + 64))

    def best(part: Ints) -> list[Ints]:
        along = max(rows[part], cols[part], key=np.ptp)
        if np.ptp(along) <= max(reach, 64):
            return [part]
        first = 2 * along <= along.min() + along.max()
        parts = best(part[first]) + best(part[~first])
        return parts if area(part) > min(LARGEST, sum(map(area, parts))) else [part]

    return [Region(rows[part], cols[part], part) for part in best(np.arange(len(rows)))]
