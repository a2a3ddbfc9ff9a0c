"""How a file becomes a layer: resampling, classes, slope, a moving mean and a logarithm."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import correlate1d

from rovedist.errors import InputError
from rovedist.model.grid import BLOCK, Block, Floats, Grid
from rovedist.study.layers.gaps import Filled, ReadMaps, filled, first_values
from rovedist.study.layers.raster import Raster, Square, rasters_of
from rovedist.study.layers.source import Source
from rovedist.study.layers.vector import VectorMap, open_vector

AGES = 1e12
"""Seconds that are longer than any series."""


@dataclass(frozen=True)
class LayerTransform:
    """A layer's source, and what is done to its values. A run stores this as JSON.

    `codes` says that the file's values are class codes, which must not be averaged.
    `classes` are the codes that count as 1, and `window` is in metres. `levels` is set for a
    categorical layer: the codes of each class, the reference first and then one per band. With
    `log` the layer is `ln(value + log)`. `span` has the first and last of a dated layer's maps that
    the tracks need.
    """

    source: Source
    codes: bool = False
    resampling: str | None = None
    classes: list[int] | None = None
    slope: bool = False
    window: float | None = None
    levels: list[list[float]] = field(default_factory=list)
    log: float | None = None
    span: list[int] = field(default_factory=list)

    @classmethod
    def from_json(cls, values: Mapping[str, Any]) -> "LayerTransform":
        return cls(**{**values, "source": Source(**values["source"])})

    def method(self, grid: Grid, resolution: float) -> str:
        """How cells of `resolution` metres are brought to the grid's."""
        finer = resolution < grid.cell / 1.5
        if self.codes:
            return self.resampling or ("mode" if finer else "nearest")
        return self.resampling or ("average" if finer else "bilinear")

    def read(self, grid: Grid, blocks: Sequence[Block]) -> dict[Block, Floats]:
        """The layer's values in its own units. Each block is made alone, from its own margin.

        A dated layer is its mean over the span.
        """
        if self.span and blocks:
            maps = self.read_maps(grid, blocks, self.span[0], self.span[1]).values
            return {block: maps[:, i].mean(axis=0, dtype=float) for i, block in enumerate(blocks)}
        found = self.read_unfilled((), grid, blocks)
        return {blocks[place]: np.ascontiguousarray(values[0]) for _, place, values in found}

    def read_maps(
        self,
        grid: Grid,
        blocks: Sequence[Block],
        first: int,
        last: int,
        land: NDArray[np.bool_] | None = None,
    ) -> Filled:
        """Some maps of a dated layer, with their gaps filled.

        For the maps of the span, another map counts only in the cells that none of them has, so
        that adding next week's map does not change a study.
        """
        dates = self.source.dates
        if self.source.version > 1 and self.span[0] <= first and last <= self.span[1]:
            dates[: self.span[0]] -= AGES
            dates[self.span[1] + 1 :] += AGES
        return filled(self._reader(grid), dates, blocks, first, last, land)

    def has_data(
        self, grid: Grid, blocks: Sequence[Block], cells: NDArray[np.bool_]
    ) -> NDArray[np.bool_]:
        """Which of these (block, row, column) cells have data, in any map if the layer is dated."""
        dates = self.source.dates if self.source.maps else np.zeros(1)
        maps = np.roll(np.arange(len(dates)), -self.span[0] if self.span else 0).tolist()
        return ~np.isnan(first_values(self._reader(grid), dates, blocks, cells, maps)[0])

    def _reader(self, grid: Grid) -> ReadMaps:
        return lambda maps, blocks: self.read_unfilled(maps, grid, blocks)

    def read_unfilled(
        self, maps: Sequence[int], grid: Grid, blocks: Sequence[Block]
    ) -> Iterator[tuple[slice, int, Floats]]:
        """These maps with their gaps, as `ReadMaps` yields them; if none, the typical map."""
        source, margin = self.source, len(self._weights(grid)) // 2 + self.slope
        squares = [(i * BLOCK - margin, j * BLOCK - margin, BLOCK + 2 * margin) for i, j in blocks]
        if source.vector:
            layer = open_vector(source)
            for place, square in enumerate(squares):
                yield slice(0, 1), place, self._block(layer, grid, square)
            return
        sources = [source.at(index) for index in maps] if maps and source.maps else [source]
        done = 0
        for raster in rasters_of(sources, grid, squares[0]) if squares else ():
            own = slice(done, done := done + len(raster.maps))
            raster.read_ahead(grid, squares)
            for place, square in enumerate(squares):
                yield own, place, self._block(raster, grid, square)

    def _weights(self, grid: Grid) -> Floats:
        return _window_weights(self.window / grid.cell) if self.window else np.ones(1)

    def _block(self, layer: Raster | VectorMap, grid: Grid, square: Square) -> Floats:
        """(map, BLOCK, BLOCK) values, from a square that is a block with a margin."""
        margin = (square[2] - BLOCK) // 2
        method = self.method(grid, layer.resolution(grid, square[0] + margin, square[1] + margin))
        values = layer.read(grid, square, method)
        if self.classes:
            values = np.where(np.isnan(values), np.nan, np.isin(values, self.classes))
        if self.slope:
            values = np.array([slope_degrees(it, grid.cell) for it in values])
        if self.window:
            weights = self._weights(grid)
            values = np.array([_mean(it, weights, weights) for it in values])
        values = values[:, margin : margin + BLOCK, margin : margin + BLOCK]
        return values if self.log is None else self._logarithm(values + self.log, grid)

    def _logarithm(self, values: Floats, grid: Grid) -> Floats:
        """The natural logarithm. A distance under half a cell counts as half a cell."""
        if self.source.vector == "distance":
            return np.log(np.maximum(values, grid.cell / 2 * (self.source.scale or 1)))
        if (values <= 0).any():
            raise InputError(
                f"layers.{self.source.layer}: {self.source.file} has values that give "
                f"{np.nanmin(values):.4g}, which has no logarithm. Give the layer a log_offset to "
                "add first, such as "
                f"{math.floor(self.log or 0) + 1 - math.floor(np.nanmin(values))} or more."
            )
        return np.log(values)


def _window_weights(side: float) -> Floats:
    """How much of each cell lies in a window of `side` cells around the middle one."""
    reach = max(0, math.ceil(side / 2 - 0.5 - 1e-9))
    return np.clip(side / 2 + 0.5 - np.abs(np.arange(-reach, reach + 1)), 0, 1)


def _mean(values: Floats, down: Floats, across: Floats) -> Floats:
    """The weighted mean of the neighbours that have data, in the cells that have data."""

    def total(cells: Floats) -> Floats:
        return correlate1d(correlate1d(cells, down, 0, mode="constant"), across, 1, mode="constant")

    known = ~np.isnan(values)
    sums, weights = total(np.where(known, values, 0.0)), total(known.astype(np.float64))
    return np.divide(sums, weights, out=np.full(values.shape, np.nan), where=known)


def slope_degrees(elevation: Floats, cell: float) -> Floats:
    """Horn's slope, from heights in metres. Beside missing data the differences are one-sided."""

    def rise(heights: Floats) -> Floats:
        steps = np.diff(heights, axis=1, prepend=np.nan, append=np.nan) / cell
        sides = np.stack([steps[:, :-1], steps[:, 1:]])
        central = np.nansum(sides, axis=0) / np.maximum(np.isfinite(sides).sum(axis=0), 1)
        central[np.isnan(heights)] = np.nan
        return _mean(central, np.array([1.0, 2.0, 1.0]), np.ones(1))

    return np.degrees(np.arctan(np.hypot(rise(elevation), rise(elevation.T).T)))
