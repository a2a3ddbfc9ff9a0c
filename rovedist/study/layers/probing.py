"""A look at a layer's values around the fixes, to settle how it is read."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rovedist.errors import InputError
from rovedist.model.grid import BLOCK, Block, Floats, Grid, Ints, blocks_near, blocks_of
from rovedist.study import limits
from rovedist.study.layers.layer_transform import LayerTransform
from rovedist.study.layers.raster import PIECE, open_map, rasters_of
from rovedist.study.layers.source import Source
from rovedist.study.missing_codes import BYTE_CODES, CODES, Verdict, judge, listed
from rovedist.study.study_file import LayerTable

PROBED_BLOCKS, SEARCHED_BLOCKS = 16, 100
"""The most blocks in which class codes, and codes for no data, are looked for."""


class Surroundings(NamedTuple):
    """The cells of the fixes on a grid, and how many cells from them a step can `reach`."""

    grid: Grid
    rows: Ints
    cols: Ints
    reach: int = 0


def _spread(blocks: Sequence[Block], most: int) -> list[Block]:
    return list(blocks[:: -(-len(blocks) // most) or 1])


def _undeclared(source: Source, around: Surroundings, maps: Sequence[int]) -> Iterator[Floats]:
    """Samples of the stored numbers that nothing declares to be no data."""
    grid, rows, cols, reach = around
    close = blocks_near(rows, cols, BLOCK // 2)
    farther = sorted({*blocks_near(rows, cols, max(reach, BLOCK // 2))} - {*close})
    blocks = _spread(close, SEARCHED_BLOCKS) + _spread(farther, SEARCHED_BLOCKS)
    sources = [source.at(index) for index in maps] or [source]
    corners = [(i * BLOCK, j * BLOCK) for i, j in blocks]
    for raster in rasters_of(sources, grid, (*corners[0], BLOCK)) if blocks else ():
        fine = raster.resolution(grid, *corners[0]) / grid.cell
        squares = [(*it, max(1, int(min(BLOCK, fine * PIECE / 4)))) for it in corners]
        raster.read_ahead(grid, squares)
        yield from (raster.undeclared(grid, square) for square in squares)


def _raster_verdict(
    source: Source, around: Surroundings, maps: Sequence[int], measured: bool
) -> Verdict:
    """Among class codes only fill values are looked for, unless the layer is `measured`."""
    with open_map(source) as typical:
        encoding = typical.encoding
    low, high = encoding.trusted
    known = [it for it in (*CODES, *BYTE_CODES) if measured and not low <= it <= high]
    verdict = judge(_undeclared(source, around, maps), known, encoding.fill_values)
    doubtful = verdict.doubtful_zero and measured and not low <= 0 <= high
    return verdict._replace(doubtful_zero=doubtful, measured=verdict.measured * measured)


def with_verdict(source: Source, verdict: Verdict, layer: LayerTable, notes: list[str]) -> Source:
    """The source with the codes that its values gave away. It stops at a doubtful 0."""
    if verdict.doubtful_zero and (layer.nodata or "nodata" not in layer.model_fields_set):
        keep = "valid_range = [lowest, highest]" if layer.nodata else "nodata = []"
        raise InputError(
            f"layers.{source.layer} holds 0, far from all its other values. Is 0 a value? If it "
            f"marks masked or missing data, give the layer nodata = "
            f"[{listed([*layer.nodata, 0])}]. If it is a value, give it {keep}."
        )
    if verdict.codes:
        notes.append(
            f"Layer {source.layer} holds {listed(verdict.codes)}, far from all its other values, "
            "which is read as no data. If it is a measurement, give the layer a valid_range."
        )
    found = [it for it in (*verdict.codes, *verdict.related) if np.isfinite(it)]
    return replace(source, nodata=[*source.nodata, *found], measured=verdict.measured)


def class_codes(
    source: Source, around: Surroundings, maps: Sequence[int] = ()
) -> list[float] | None:
    """The layer's values around the fixes, if they look like class codes.

    A dated layer is looked at in these `maps`, or else in its typical one.
    """
    blocks = _spread(list(blocks_of(around.rows, around.cols)), PROBED_BLOCKS)
    values, by_one, by_any = np.empty(0), 0, 0
    probe = LayerTransform(source, resampling="nearest")
    for _, _, cells in probe.read_unfilled(maps, around.grid, blocks):
        values = np.union1d(values, cells[~np.isnan(cells)])
        if len(values) > limits.CLASSES or np.any(values != np.round(values)):
            return None
        changes = np.abs(np.diff(cells))
        by_one, by_any = by_one + int(np.sum(changes == 1)), by_any + int(np.sum(changes > 0))
    # A rounded quantity, such as the height of flat land, passes through each value in turn.
    graded = len(values) > 8 and by_one > 0.7 * by_any
    return None if graded or not len(values) else values.tolist()


def _refuse_unknown_kind(source: Source, codes: Sequence[float]) -> None:
    numbers = ", ".join(f"{code:.0f}" for code in codes)
    found = (
        f"layers.{source.layer} holds only the whole numbers {numbers}, which may be class codes."
    )
    if source.maps:
        raise InputError(
            f'{found} Give it kind = "continuous" for a measured quantity, or classes = [...] for '
            "the codes that count as 1; and nodata = [...] for those of clouds."
        )
    raise InputError(
        f'{found} Say which, as in {source.layer} = {{ file = "...", kind = "categorical" }}, or '
        'kind = "continuous" for a measured quantity.'
    )


def settled_transform(
    source: Source,
    layer: LayerTable,
    around: Surroundings,
    span: list[int],
    used: bool,
    notes: list[str],
) -> LayerTransform:
    """How to read a layer, from a look at it around the fixes, in the `span` of its dated maps.

    `used` says that it is in a term. A layer that is not only marks where there are data.
    """
    maps = range(span[0], span[1] + 1) if span else ()
    codes = None if layer.kind or layer.classes else class_codes(source, around, maps)
    # Clouds have codes of their own also in a dated layer of 0 and 1.
    measured = layer.kind in ("continuous", "slope") or not (
        layer.kind or layer.classes or (codes and not span)
    )
    if layer.infer and not source.vector:
        verdict = _raster_verdict(source, around, maps, measured)
        verdict = verdict._replace(doubtful_zero=verdict.doubtful_zero and used and not codes)
        source = with_verdict(source, verdict, layer, notes)
        if codes and verdict.codes:
            codes = class_codes(source, around, maps)
    if used and codes and len(codes) > 2:
        _refuse_unknown_kind(source, codes)
    return LayerTransform(
        source,
        codes=bool(codes or layer.classes or layer.kind == "categorical"),
        resampling=layer.resampling,
        classes=layer.classes and list(map(int, layer.classes)),
        slope=layer.kind == "slope",
        window=layer.window,
        log=layer.log_offset if layer.log else None,
        span=span,
    )
