"""A vector layer on the cells of a grid: the distance to its features, or its polygons' classes."""

import glob
import json
import math
from dataclasses import asdict
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import rasterio.features
import shapely
from numpy.typing import NDArray

from rovedist.errors import InputError
from rovedist.model.grid import Floats, Grid
from rovedist.study import limits
from rovedist.study.layers.distance import distances_to
from rovedist.study.layers.features import Features, placed, read_features
from rovedist.study.layers.source import Source
from rovedist.study.tables.table import cell_text, is_missing
from rovedist.study.tracks.fixes import name_key

SUFFIXES = (".gpkg", ".shp", ".geojson", ".json", ".kml", ".fgb")
_KINDS = shapely.GeometryType


def features_of(source: Source) -> Features:
    """One for each part of a shape, without empty ones."""
    where = f"layers.{source.layer}: {source.file}"

    def choose(kinds: dict[str, str]) -> str | None:
        if source.variable not in kinds and (source.variable or len(kinds) > 1):
            raise InputError(
                f"{where} has the layers {[*kinds]}; choose one, as in layer = "
                f"{json.dumps(min(kinds, default=''))}"
            )
        return source.variable or next(iter(kinds), None)

    shapes, crs, values = read_features(Path(source.file), where, choose, source.column)
    if shapely.get_num_coordinates(shapes).sum() > limits.FEATURE_POINTS:
        raise InputError(
            f"{where} has over {limits.FEATURE_POINTS:,} vertices. Clip it to the area."
        )
    parts, outer = shapely.get_parts(shapes, return_index=True)
    parts, inner = shapely.get_parts(parts, return_index=True)
    kept = ~shapely.is_empty(parts)
    if not kept.any():
        raise InputError(f"{where} holds no point, line or polygon.")
    return Features(parts[kept], crs, None if values is None else values[outer[inner[kept]]])


def are_areas(shapes: NDArray[Any]) -> NDArray[np.bool_]:
    return shapely.get_type_id(shapes) == _KINDS.POLYGON


def labels_of(values: NDArray[Any]) -> list[str]:
    """A field's values as text, which is empty where they are missing."""
    texts = (cell_text(value).strip() for value in values.tolist())
    return ["" if is_missing(text) else text for text in texts]


class VectorMap:
    """An open vector layer, in a grid's system. Class 0 is the land outside all polygons."""

    def __init__(self, source: Source, crs: str | None):
        (shapes, own, values), where = features_of(source), f"layers.{source.layer}: {source.file}"
        self._scale, self._offset = source.scale or 1.0, source.offset or 0.0
        self._source, self._values = source, np.ones(len(shapes))
        if values is not None and source.vector == "values":
            self._values = values.astype(float)
        elif values is not None:
            codes = {name_key(label): code for code, label in enumerate(source.labels, 1)} | {"": 0}
            self._values = np.array(
                [codes.get(name_key(it), len(codes)) for it in labels_of(values)], float
            )
        if source.labels and source.vector == "distance":
            shapes = shapes[(self._values > 0) & (self._values <= len(source.labels))]
            self._values = np.ones(len(shapes))
        if not len(shapes):
            raise InputError(f"{where} has no feature of the classes {source.labels}.")
        advice = 'Give the layer its true one, as in crs = "EPSG:32633".'
        shapes = placed(shapes, source.crs or own or source.assumed_crs, crs, where, advice)
        areas = are_areas(shapes)
        self._areas, self._values = (
            shapely.STRtree(shapely.make_valid(shapes[areas])),
            self._values[areas],
        )
        if source.vector == "distance":
            lines = np.concatenate([shapes[~areas], shapely.get_rings(shapes[areas])])
            points, owner = shapely.get_coordinates(lines, return_index=True)
            ends = np.arange(len(points)) + np.append(np.diff(owner) == 0, False)
            self._segments = np.stack([points, points[ends]], axis=1)
            self._tree = shapely.STRtree(shapely.linestrings(self._segments))

    def resolution(self, grid: Grid, row: int, col: int) -> float:
        return grid.cell

    def read(self, grid: Grid, row: int, col: int, side: int, resampling: str) -> Floats:
        """The square of cells that starts at (row, col), each taken at its centre."""
        left, top, width = grid.left + col * grid.cell, grid.top - row * grid.cell, side * grid.cell
        box = shapely.box(left, top - width, left + width, top)
        values = np.full((side, side), np.nan if self._source.vector == "values" else 0.0)
        near = np.sort(self._areas.query(box))
        parts, owner = shapely.get_parts(
            shapely.intersection(self._areas.geometries[near], box), return_index=True
        )
        if (inside := are_areas(parts) & ~shapely.is_empty(parts)).any():
            corner = rasterio.Affine(grid.cell, 0, left, 0, -grid.cell, top)
            burnt = zip(parts[inside], self._values[near[owner[inside]]].tolist(), strict=True)
            rasterio.features.rasterize(burnt, out=values, transform=corner)
        if self._source.vector != "distance":
            return values * self._scale + self._offset
        x, y = left + width / 2, top - width / 2
        reach = (
            self._tree.query_nearest(shapely.Point(x, y), return_distance=True)[1][0]
            + math.sqrt(2) * width
        )
        ends = self._segments[
            self._tree.query(shapely.box(x - reach, y - reach, x + reach, y + reach))
        ]
        cells = np.stack([top - ends[..., 1], ends[..., 0] - left], axis=-1) / grid.cell - 0.5
        found = np.empty((side, side))
        distances_to(cells.reshape(-1, 4), np.empty(len(cells), np.int64), found)
        return np.where(values > 0, 0.0, found * grid.cell) * self._scale + self._offset


def open_vector(source: Source, crs: str | None) -> VectorMap:
    """Kept open while its files stay as they are."""
    path = Path(source.file)
    beside = (it.stat() for it in sorted(path.parent.glob(glob.escape(path.stem) + ".*")))
    return _opened(
        json.dumps(asdict(source)), crs, tuple((it.st_mtime_ns, it.st_size) for it in beside)
    )


@lru_cache(maxsize=16)
def _opened(source: str, crs: str | None, state: object) -> VectorMap:
    return VectorMap(Source(**json.loads(source)), crs)
