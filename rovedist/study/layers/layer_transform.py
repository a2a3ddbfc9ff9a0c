"""What is done to a file to make it a layer: resampling, classes, slope, a moving mean, a
logarithm."""

import math
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import correlate1d

from rovedist.errors import InputError
from rovedist.model.grid import BLOCK, Block, Floats, Grid
from rovedist.study.layers.gaps import Filled, filled
from rovedist.study.layers.raster import Raster, open_raster
from rovedist.study.layers.source import Source
from rovedist.study.layers.vector import VectorMap, open_vector


@dataclass(frozen=True)
class LayerTransform:
    """`codes` says that the file's values are class codes, which must not be averaged.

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
        source = self.source
        opened = (
            nullcontext(open_vector(source, grid.crs)) if source.vector else open_raster(source)
        )
        with opened as layer:
            return {block: self._block(layer, grid, block) for block in sorted(blocks)}

    def read_maps(
        self,
        grid: Grid,
        blocks: Sequence[Block],
        first: int,
        last: int,
        land: NDArray[np.bool_] | None = None,
    ) -> Filled:
        """Some maps of a dated layer, with their gaps filled."""

        def one(index: int, blocks: Sequence[Block]) -> dict[Block, Floats]:
            return replace(self, source=self.source.at(index), span=[]).read(grid, blocks)

        return filled(one, self.source.dates, blocks, first, last, land)

    def _block(self, raster: Raster | VectorMap, grid: Grid, block: Block) -> Floats:
        method = self.method(grid, raster.resolution(grid, block[0] * BLOCK, block[1] * BLOCK))
        weights = _window_weights(self.window / grid.cell) if self.window else np.ones(1)
        margin = len(weights) // 2 + self.slope
        row, col = block[0] * BLOCK - margin, block[1] * BLOCK - margin
        values = raster.read(grid, row, col, BLOCK + 2 * margin, method)
        if self.classes:
            values = np.where(np.isnan(values), np.nan, np.isin(values, self.classes))
        if self.slope:
            values = slope_degrees(values, grid.cell)
        if self.window:
            values = _mean(values, weights, weights)
        values = values[margin : margin + BLOCK, margin : margin + BLOCK]
        if self.log is not None:
            return self._logarithm(values + self.log, grid)
        return np.ascontiguousarray(values)

    def _logarithm(self, values: Floats, grid: Grid) -> Floats:
        """The grid cannot tell distances apart below half a cell, so those count as that."""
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
