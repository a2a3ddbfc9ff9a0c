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


def _with_stray_codes(
    source: Source, grid: Grid, rows: Ints, cols: Ints, maps: Sequence[int] = ()
) -> Source:
    """With the codes for no data that only the file's values give away, in these `maps`
    if it is dated."""
    blocks = blocks_near(rows, cols, BLOCK // 2)
    found = []
    for one in [source.at(index) for index in maps] or [source]:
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


def class_codes(
    source: Source, grid: Grid, rows: Ints, cols: Ints, maps: Sequence[int] = ()
) -> list[float] | None:
    """The layer's values around these cells, in these `maps` or else its typical one, if they look
    like class codes."""
    blocks = list(blocks_of(rows, cols))
    blocks = blocks[:: -(-len(blocks) // PROBED_BLOCKS) or 1]
    values, by_one, by_any = np.empty(0), 0, 0
    for one in [source.at(index) for index in maps] or [source]:
        probe = LayerTransform(one, resampling="nearest").read(grid, blocks)
        cells = np.array(list(probe.values())).reshape(-1, BLOCK)
        values = np.union1d(values, cells[~np.isnan(cells)])
        if len(values) > limits.CLASSES or np.any(values != np.round(values)):
            return None
        changes = np.abs(np.diff(cells))
        by_one, by_any = by_one + int(np.sum(changes == 1)), by_any + int(np.sum(changes > 0))
    # A rounded quantity, such as the height of flat land, passes through each value in turn.
    graded = len(values) > 8 and by_one > 0.7 * by_any
    return None if graded or not len(values) else values.tolist()


def _transform(
    source: Source, layer: LayerTable, codes: list[float] | None, used: bool
) -> LayerTransform:
    """`codes` is what `class_codes` found in a layer whose kind is not given."""
    if used and codes and len(codes) > 2:
        listed = ", ".join(f"{code:.0f}" for code in codes)
        if source.maps:
            raise InputError(
                f"layers.{source.layer} holds only the whole numbers {listed}, which may be class "
                'codes. Give it kind = "continuous" for a measured quantity, or classes = [...] '
                "for the codes that count as 1; and nodata = [...] for those of clouds."
            )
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


def settled_transform(
    source: Source,
    layer: LayerTable,
    cells: tuple[Grid, Ints, Ints],
    span: list[int],
    used: bool,
    notes: list[str],
) -> LayerTransform:
    """From a look at the layer around the fixes' `cells`, in the `span` of its maps if it is dated.

    `used` says that it is in a term.
    """
    maps = range(span[0], span[1] + 1) if span else ()
    codes = None if layer.kind or layer.classes else class_codes(source, *cells, maps)
    # Clouds have codes of their own also in a dated layer of 0 and 1.
    measured = layer.kind in ("continuous", "slope") or not (
        layer.kind or layer.classes or (codes and not span)
    )
    if layer.infer and measured and not source.vector:
        source = _with_stray_codes(source, *cells, maps)
        if found := source.nodata[len(layer.nodata) :]:
            codes = codes and class_codes(source, *cells, maps)
            notes.append(
                f"Layer {source.layer} holds {', '.join(f'{code:g}' for code in found)}, far from "
                "all its other values, which is read as no data. If it is a measurement, give the "
                "layer infer = false."
            )
    return replace(_transform(source, layer, codes, used), span=span)
