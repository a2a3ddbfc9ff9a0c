"""The cells that steps start from, cut into regions that are each worth one FFT."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rovedist.model.grid import Ints, Track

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

    order = np.lexsort((cols, rows // 16))  # neighbours in a row, for the processor's cache
    return [Region(rows[part], cols[part], part) for part in best(order)]


class Partition:
    """The regions of some tracks, and where in them each track's scored steps start."""

    def __init__(self, tracks: Sequence[Track], reach: int):
        starts = [np.stack([track.rows, track.cols])[:, track.scored] for track in tracks]
        (rows, cols), index = np.unique(np.hstack(starts), axis=1, return_inverse=True)
        self.regions = split(rows, cols, reach)
        region_of, place = np.empty((2, len(rows)), np.int64)
        for number, region in enumerate(self.regions):
            region_of[region.positions], place[region.positions] = number, range(len(region.rows))
        self.steps: list[dict[int, tuple[Ints, Ints]]] = []
        """By track and region: the times of its steps there, and their cells' places."""
        ends = np.cumsum([start.shape[1] for start in starts])[:-1]
        for track, cells in zip(tracks, np.split(index.ravel(), ends), strict=True):
            times = np.flatnonzero(track.scored)
            own = {
                n: np.flatnonzero(region_of[cells] == n)
                for n in np.unique(region_of[cells]).tolist()
            }
            self.steps.append({n: (times[steps], place[cells[steps]]) for n, steps in own.items()})
