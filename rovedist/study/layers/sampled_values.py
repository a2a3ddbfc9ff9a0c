"""A look at a layer's values around the fixes, to settle how it is read."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rovedist.errors import InputError
from rovedist.model.grid import BLOCK, Grid, Ints, blocks_near, blocks_of
from rovedist.study import limits
from rovedist.study.layers.encoding import stray_codes
from rovedist.study.layers.layer_transform import LayerTransform
from rovedist.study.layers.raster import PIECE, open_raster
from rovedist.study.layers.source import Source
from rovedist.study.study_file import LayerTable

PROBED_BLOCKS = 16
SEARCHED_BLOCKS = 100


def with_stray_codes(
    source: Source, grid: Grid, rows: Ints, cols: Ints, maps: Sequence[int] = ()
) -> Source:
    """With the codes for no data that only the file's values give away, in these `maps`
    if it is dated."""
    blocks = blocks_near(rows, cols, BLOCK // 2)
    found = []
    for one in map(source.at, maps) if source.maps else [source]:
        with open_raster(one) as raster:
            for i, j in blocks[:: -(-len(blocks) // SEARCHED_BLOCKS) or 1]:
                fine = raster.resolution(grid, i * BLOCK, j * BLOCK) / grid.cell
                side = max(1, int(min(BLOCK, fine * PIECE / 4)))
                if cells := raster.cells_under(grid, (i * BLOCK, j * BLOCK, side), 0):
                    found.append(np.unique(cells.stored[~np.isnan(cells.stored)]))
        if len(found) > 2 * SEARCHED_BLOCKS:  # so many values would show nothing more
            seen = np.unique(np.concatenate(found))
            found = [seen[:1000], seen[:: len(seen) // 100_000 + 1], seen[-1000:]]
    codes = stray_codes(np.unique(np.concatenate([[], *found])))
    return replace(source, nodata=[*source.nodata, *codes])


def class_codes(source: Source, grid: Grid, rows: Ints, cols: Ints) -> list[float] | None:
    """The layer's values around these cells, if they look like class codes."""
    blocks = list(blocks_of(rows, cols))
    blocks = blocks[:: -(-len(blocks) // PROBED_BLOCKS) or 1]
    maps = [source.at(i) for i in range(len(source.maps))][:: -(-len(source.maps) // 6) or 1]
    probes = (
        LayerTransform(it, resampling="nearest").read(grid, blocks) for it in maps or [source]
    )
    cells = np.array([list(probe.values()) for probe in probes]).reshape(-1, BLOCK)
    values = np.unique(cells[~np.isnan(cells)])
    if not 0 < len(values) <= limits.CLASSES or np.any(values != np.round(values)):
        return None
    # A rounded quantity, such as the height of flat land, passes through each value in turn.
    changes = np.abs(np.diff(cells))
    graded = len(values) > 8 and np.sum(changes == 1) > 0.7 * np.sum(changes > 0)
    return None if graded else values.tolist()


def make_transform(
    source: Source, layer: LayerTable, codes: list[float] | None, used: bool
) -> LayerTransform:
    """`codes` is what `class_codes` found in a layer whose kind is not given."""
    if used and codes and len(codes) > 2:
        listed = ", ".join(f"{code:.0f}" for code in codes)
        raise InputError(
            f"layers.{source.layer} holds only the whole numbers {listed}, which may be class "
            f'codes. Say which, as in {source.layer} = {{ file = "...", kind = "categorical" }}, '
            'or kind = "continuous" for a measured quantity.'
        )
    return LayerTransform(
        source,
        codes=bool(codes or layer.classes or layer.kind == "categorical"),
        resampling=layer.resampling,
        classes=layer.classes and list(map(int, layer.classes)),
        slope=layer.kind == "slope",
        window=layer.window,
        log=layer.log_offset if layer.log else None,
    )
