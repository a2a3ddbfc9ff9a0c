"""The window of the lattice that a map shows, and pictures of values within it."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from rovedist.model.grid import BLOCK, Blocks, Floats, Ints
from rovedist.results.patterns import compared
from rovedist.study.study import Study

ImageExtent = tuple[float, float, float, float]


@dataclass(frozen=True)
class View:
    """A window of the lattice, in cells."""

    top: int
    left: int
    rows: int
    cols: int

    @classmethod
    def around(cls, cells: Ints) -> "View":
        """A view of (row or column, fix) cells with a margin, never much thinner than a square."""
        side = max(np.ptp(cells, axis=1).max(), 20)
        size = (np.ptp(cells, axis=1).clip(0.7 * side) + 0.14 * side).astype(int) + 1
        return cls(
            *((cells.min(axis=1) + cells.max(axis=1) + 1 - size) // 2).tolist(), *size.tolist()
        )

    def closer(self, row: int, col: int, zoom: float) -> "View":
        """A view of the same shape around a cell."""
        rows, cols = round(self.rows / zoom), round(self.cols / zoom)
        return View(row - rows // 2, col - cols // 2, rows, cols)

    def image(self, blocks: Blocks, pixels: int, peaks: bool) -> tuple[Floats, ImageExtent]:
        """An image of `blocks` within the view, at most `pixels` across, and its extent.

        A pixel that covers several cells has their largest value if `peaks`, or else one of them.
        """
        stride = math.ceil(max(self.rows, self.cols) / pixels)
        image = np.full((-(-self.rows // stride), -(-self.cols // stride)), np.nan)
        for (i, j), values in blocks.items():
            starts, places = [], []
            for offset, size in zip(
                (i * BLOCK - self.top, j * BLOCK - self.left), image.shape, strict=True
            ):
                pixel, start = np.unique((offset + np.arange(BLOCK)) // stride, return_index=True)
                starts.append(start)
                places.append((pixel, (pixel >= 0) & (pixel < size)))
            (rows, down), (cols, across) = places
            if peaks:
                values = np.fmax.reduceat(np.fmax.reduceat(values, starts[0]), starts[1], axis=1)
            else:
                values = values[np.ix_(*starts)]
            where = np.ix_(rows[down], cols[across])
            image[where] = np.fmax(image[where], values[np.ix_(down, across)])
        bottom, right = np.array([self.top, self.left]) + stride * np.array(image.shape)
        return image, (self.left, right, bottom, self.top)


def compared_cells(
    study: Study, first_replicates: Mapping[str, Iterable[Ints]]
) -> tuple[dict[str, list[Ints]], Ints]:
    """The cells of the first replicates at the fixes' times: by model and animal, and joined."""
    tracks = {
        model: [cells[:, 0, compared(t)] for t, cells in zip(study.tracks, runs, strict=True)]
        for model, runs in first_replicates.items()
    }
    return tracks, np.hstack([cells for model in tracks.values() for cells in model])


def backdrop_of(
    study: Study, first_replicates: Mapping[str, Iterable[Ints]], preference: Blocks | None
) -> tuple[Floats, ImageExtent]:
    """The picture of habitat preference that `tracks_figure` draws these tracks on."""
    view = View.around(compared_cells(study, first_replicates)[1])
    return view.image(preference or {}, 600, peaks=False)
