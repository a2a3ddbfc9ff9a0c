"""The maps of a dated layer near the tracks, while a study is prepared."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from rovedist.model.grid import Block, Floats, Grid
from rovedist.study.layers.layer_transform import LayerTransform
from rovedist.study.layers.map_dates import nearest_in_season
from rovedist.study.study import Band, LazyBlocks, Series


def series_of(first: int, maps: Sequence[LazyBlocks], means: Floats, dates: Floats) -> Series:
    """From the `maps` of a span and their `means`, and the `dates` of all the layer's maps.

    A map outside the span takes the mean of the one inside that is nearest in season.
    """
    span = slice(first, first + len(maps))
    seasons, _ = nearest_in_season(dates[span], dates, 0.0)
    seasons[span] = range(len(maps))
    return Series(first, maps, means[seasons].tolist())


class DatedMaps:
    """The maps of a layer's span, read once. `read` gives their mean, as the layer's does."""

    def __init__(self, layer_transform: LayerTransform, grid: Grid, blocks: Sequence[Block]):
        self._source, (self._first, last) = layer_transform.source, layer_transform.span
        self._values, self._gaps = layer_transform.read_maps(grid, blocks, self._first, last)
        self._places = {block: place for place, block in enumerate(blocks)}
        self._sums, self._counted = np.zeros(len(self._values)), dict[int, NDArray[np.bool_]]()

    def read(self, grid: Grid, blocks: Sequence[Block]) -> dict[Block, Floats]:
        return {b: self._values[:, self._places[b]].mean(axis=0, dtype=float) for b in blocks}

    def count(self, block: Block, cells: NDArray[np.bool_]) -> Floats:
        """Add these cells to each map's mean, and return their values at all dates."""
        values = self._values[:, self._places[block]][:, cells].astype(float)
        self._sums += values.sum(axis=1)
        self._counted[self._places[block]] = cells
        return values.ravel()

    def scaled(self, band: Band) -> Series:
        """The maps on the model's scale."""

        def read(index: int, blocks: Sequence[Block]) -> dict[Block, NDArray[np.float32]]:
            return {b: band.scaled(self._values[index, self._places[b]]) for b in blocks}

        maps = [LazyBlocks(self._places, partial(read, index)) for index in range(len(self._sums))]
        count = sum(int(cells.sum()) for cells in self._counted.values())
        means = band.transformed(self._sums / count)
        if band.knots:
            each = (self._values[:, place][:, cells] for place, cells in self._counted.items())
            means = (
                np.sum([band.transformed(it.astype(float)).sum(axis=1) for it in each], 0) / count
            )
        return series_of(self._first, maps, means, self._source.dates)

    def notes(self) -> list[str]:
        gaps = self._gaps.sum(axis=1)
        worst = self._source.maps[self._first + int(gaps.argmax())]["date"][:10]
        return [
            f"Layer {self._source.layer} has gaps in {np.count_nonzero(gaps)} of its {len(gaps)} "
            f"maps, most on {worst}. Those {gaps.sum():,} cells are filled from the nearest date "
            "that has data."
        ] * bool(gaps.any())
