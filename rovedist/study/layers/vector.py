"""A vector layer on the cells of a grid: the distance to its features, or its polygons' classes."""

import hashlib
import json
import math
import time
import unicodedata
from collections.abc import Sequence
from dataclasses import asdict
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import rasterio.features
import shapely
from numpy.typing import NDArray

from rovedist.errors import InputError
from rovedist.model.grid import Floats, Grid
from rovedist.study import limits
from rovedist.study.gis_files import open_layers, vector_files
from rovedist.study.layers.distance import distances_to
from rovedist.study.layers.raster import Square
from rovedist.study.layers.shapes import (
    Shapes,
    are_areas,
    check_crs,
    clipped,
    in_range_of_degrees,
    longest_edge,
    projected,
    single_parts,
    windows_around,
)
from rovedist.study.layers.source import Source
from rovedist.study.missing_codes import FILL_VALUES, HUGE, is_among
from rovedist.study.projection import same_crs
from rovedist.study.tables.table import cell_text, is_blank, is_missing
from rovedist.study.tracks.fixes import name_key

REGION, REACH = 500_000.0, 1_500_000.0
"""Metres. For each square of side `REGION`, the shapes within `REACH` of its centre are projected.
Farther ones may have no place in the grid's system, or be turned inside out by it."""

CRS_ADVICE = 'Give the layer its true one, as in crs = "EPSG:32633", or "EPSG:4326" for degrees.'
ENCODING_ADVICE = 'Give the layer its encoding, as in encoding = "UTF-8" or "windows-1252".'


class LayerFeatures(NamedTuple):
    """A layer's single points, lines and polygons, with the `values` of its field, if any."""

    shapes: Shapes
    crs: str | None
    values: NDArray[Any] | None


def _read_features(source: Source) -> LayerFeatures:
    where = source.where
    with open_layers(Path(source.file), where, source.encoding, ENCODING_ADVICE) as layers:
        if layers and source.variable not in layers and (source.variable or len(layers) > 1):
            raise InputError(
                f"{where} has the layers {[*layers]}; choose one, as in layer = "
                f"{json.dumps(min(layers))}"
            )
        if not layers:
            raise InputError(f"{where} holds no point, line or polygon.")
        layer = layers[source.variable or min(layers)]
        columns = [it for it in layer.fields if it == source.column] or [
            it for it in layer.fields if source.column and it.casefold() == source.column.casefold()
        ]
        if source.column and not columns:
            raise InputError(
                f"{where} has no field {source.column!r}, only {', '.join(layer.fields)}."
            )
        shapes, crs, fields = layer.read(columns[:1], source.encoding)
    if shapely.get_num_coordinates(shapes).sum() > limits.FEATURE_POINTS:
        raise InputError(
            f"{where} has over {limits.FEATURE_POINTS:,} vertices. Clip it to the area."
        )
    parts, owners = single_parts(shapes)
    if not len(parts):
        raise InputError(f"{where} holds no point, line or polygon.")
    return LayerFeatures(parts, crs, fields[columns[0]][owners] if columns else None)


def features_of(source: Source) -> LayerFeatures:
    """Those of the source's layer and column. They are read once while the files stay the same."""
    named = Source(
        source.layer,
        source.file,
        variable=source.variable,
        column=source.column,
        encoding=source.encoding,
    )
    return _cached_features(json.dumps(asdict(named)), _state(Path(source.file)))


@lru_cache(maxsize=16)
def _cached_features(source: str, state: object) -> LayerFeatures:
    return _read_features(Source(**json.loads(source)))


def _state(path: Path) -> tuple[object, ...]:
    """A value that changes with any of a vector file's parts.

    Some disks keep times only to two seconds, so the content of a newer file is looked at too.
    """
    state = []
    for file in filter(Path.is_file, vector_files(path)):
        about, digest = file.stat(), b""
        if time.time() - about.st_ctime < 3:
            with file.open("rb") as opened:
                digest = hashlib.file_digest(opened, "sha256").digest()
        state.append((file, about.st_size, about.st_mtime_ns, about.st_ctime_ns, digest))
    return tuple(state)


def labels_of(values: NDArray[Any]) -> list[str]:
    """A field's values as text, which is empty where they are missing."""
    texts = (unicodedata.normalize("NFC", cell_text(value).strip()) for value in values.tolist())
    return ["" if is_missing(text) else text for text in texts]


def _class_codes(source: Source, labels: Sequence[str]) -> Floats:
    """0 for no class, and one past the last of the source's labels for a class that it lacks."""
    key = str if source.version > 1 else name_key
    codes = {key(label): code for code, label in enumerate(source.labels, 1)}
    found = {it: codes.get(key(it), 0 if is_blank(it) else len(codes) + 1) for it in set(labels)}
    return np.array([found[it] for it in labels], float)


def _measurements(source: Source, values: NDArray[Any]) -> Floats:
    """A field's numbers, NaN where they are codes for no data."""
    if values.dtype.kind not in "iufb":
        raise InputError(f"{source.where}: the field {source.column} holds text, not numbers.")
    numbers, (low, high) = values.astype(float), source.valid_range or (-HUGE, HUGE)
    guessed = FILL_VALUES if source.infer and not source.valid_range else ()
    codes = [*source.nodata, *(it for it in guessed if it not in source.measured)]
    return np.where((numbers < low) | (numbers > high) | is_among(numbers, codes), np.nan, numbers)


class _Projected:
    """Shapes in the grid's system, indexed. `values` has the number that each one is drawn with."""

    def __init__(self, shapes: Shapes, values: Floats, with_segments: bool) -> None:
        areas = are_areas(shapes)
        # Projecting can make a valid polygon touch itself again.
        self._areas = shapely.STRtree(shapely.make_valid(shapes[areas]))
        self._values, self.is_empty = values[areas], not len(shapes)
        if with_segments and len(shapes):
            lines = np.concatenate([shapes[~areas], shapely.get_rings(shapes[areas])])
            points, owner = shapely.get_coordinates(lines, return_index=True)
            ends = np.arange(len(points)) + np.append(np.diff(owner) == 0, False)
            self._segments = np.stack([points, points[ends]], axis=1)
            self._tree = shapely.STRtree(shapely.linestrings(self._segments))

    def draw(self, left: float, top: float, cell: float, out: Floats) -> None:
        """Give each cell of a square the value of the last polygon that holds its centre."""
        width = len(out) * cell
        box = shapely.box(left, top - width, left + width, top)
        near = np.sort(self._areas.query(box))
        parts, owner = single_parts(shapely.intersection(self._areas.geometries[near], box))
        if (inside := are_areas(parts)).any():
            corner = rasterio.Affine(cell, 0, left, 0, -cell, top)
            burnt = zip(parts[inside], self._values[near[owner[inside]]].tolist(), strict=True)
            rasterio.features.rasterize(burnt, out=out, transform=corner)

    def distances(self, left: float, top: float, cell: float, side: int) -> Floats:
        """Metres from each cell of a square to the nearest point, line or outline."""
        width = side * cell
        x, y = left + width / 2, top - width / 2
        nearest = self._tree.query_nearest(shapely.Point(x, y), return_distance=True)[1][0]
        reach = nearest + math.sqrt(2) * width
        around = shapely.box(x - reach, y - reach, x + reach, y + reach)
        ends = self._segments[self._tree.query(around)]
        cells = np.stack([top - ends[..., 1], ends[..., 0] - left], axis=-1) / cell - 0.5
        found = np.empty((side, side))
        distances_to(cells.reshape(-1, 4), np.empty(len(cells), np.int64), found)
        return found * cell


class VectorMap:
    """An open vector layer. Class 0 is the land outside all polygons."""

    def __init__(self, source: Source):
        shapes, own, field = features_of(source)
        values = np.ones(len(shapes))
        if field is not None and source.vector == "values":
            values = _measurements(source, field)
        elif field is not None and (source.vector == "classes" or source.labels):
            values = _class_codes(source, labels_of(field))
        if source.labels and source.vector == "distance":
            shapes = shapes[(values > 0) & (values <= len(source.labels))]
            values = np.ones(len(shapes))
        if not len(shapes):
            raise InputError(f"{source.where} has no feature of the classes {source.labels}.")
        if source.assumed_crs and not (source.crs or own):
            check_not_degrees(source, in_range_of_degrees(shapes))
        self._source, self._crs = source, source.crs or own or source.assumed_crs
        self._shapes, owners = single_parts(shapely.make_valid(shapes))
        self._values = values[owners]
        self._regions: dict[tuple[str | None, int, int], _Projected] = {}
        self._whole: dict[str | None, _Projected] = {}

    def resolution(self, grid: Grid, row: int, col: int) -> float:
        return grid.cell

    def read(self, grid: Grid, square: Square, resampling: str) -> Floats:
        """(1, row, column) values of a square of cells, each taken at its centre."""
        (row, col, side), source = square, self._source
        left, top = grid.left + col * grid.cell, grid.top - row * grid.cell
        region = grid.crs, round(left / REGION), round(top / REGION)
        if region not in self._regions:
            self._regions[region] = self._project(*region)
        shapes = self._regions[region]
        values = np.full((side, side), np.nan if source.vector == "values" else 0.0)
        shapes.draw(left, top, grid.cell, values)
        if source.vector == "distance":
            if shapes.is_empty:
                raise InputError(
                    f"{source.where} has no feature within {(REACH - REGION) / 1000:,.0f} km of "
                    f"the animals. Is its reference system right? {CRS_ADVICE}"
                )
            values = np.where(values > 0, 0.0, shapes.distances(left, top, grid.cell, side))
        return values[None] * (source.scale or 1.0) + (source.offset or 0.0)

    def _project(self, target: str | None, east: int, north: int) -> _Projected:
        """The shapes for one region. Regions that need all of them share one copy."""
        shapes, values, crs, where = self._shapes, self._values, self._crs, self._source.where
        check_crs(shapes, crs, target, where, CRS_ADVICE)
        whole = True
        if target and crs and not same_crs(crs, target):
            windows = windows_around(east * REGION, north * REGION, REACH, target, crs)
            whole = bool(shapely.covers(windows, shapely.box(*shapely.total_bounds(shapes))).any())
            if not whole:
                shapes, owners = clipped(shapes, windows)
                values = values[owners]
        if whole and target in self._whole:
            return self._whole[target]
        shapes = projected(shapes, crs, target, longest_edge(self._shapes, crs), where)
        found = _Projected(shapes, values, self._source.vector == "distance")
        return self._whole.setdefault(target, found) if whole else found


def check_not_degrees(source: Source, in_range: bool) -> None:
    """Refuse a file without a reference system whose numbers are all in the range of degrees."""
    if in_range:
        raise InputError(
            f"{source.where} names no reference system, and its numbers look like degrees, not the "
            f"tracks' metres. {CRS_ADVICE}"
        )


def open_vector(source: Source) -> VectorMap:
    """The layer, which is kept open while its files stay the same."""
    return _cached_map(json.dumps(asdict(source)), _state(Path(source.file)))


@lru_cache(maxsize=16)
def _cached_map(source: str, state: object) -> VectorMap:
    return VectorMap(Source(**json.loads(source)))
