"""Ranges of expected use, as polygons for a GIS."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import rasterio.features
import rasterio.warp
import shapely
from numpy.typing import NDArray
from shapely.geometry import mapping, shape

from rovedist.model.grid import BLOCK, Block, Grid
from rovedist.store.files import write_csv, write_text
from rovedist.study.projection import LONLAT

LONGEST_EDGE = 500.0
"""Metres. A straight edge on the grid is slightly curved in longitude and latitude."""

DECIMALS = 7


def range_of(use: Mapping[Block, NDArray[Any]], level: float, grid: Grid) -> shapely.MultiPolygon:
    """The outline of the cells whose use is at least `level`, in the grid's system."""
    within = {block: cells for block, values in use.items() if (cells := values >= level).any()}
    (top, left), (bottom, right) = np.min([*within], axis=0), np.max([*within], axis=0)
    blocks = np.zeros((bottom - top + 1, BLOCK, right - left + 1, BLOCK), np.uint8)
    for (i, j), cells in within.items():
        blocks[i - top, :, j - left] = cells
    image = blocks.reshape(len(blocks) * BLOCK, -1)
    west, north = grid.left + left * BLOCK * grid.cell, grid.top - top * BLOCK * grid.cell
    corner = rasterio.Affine(grid.cell, 0, west, 0, -grid.cell, north)
    outlines = rasterio.features.shapes(image, image, connectivity=4, transform=corner)
    return shapely.MultiPolygon([shape(outline) for outline, _ in outlines])


def ranges_suffix(grid: Grid) -> str:
    """GeoJSON is in longitude and latitude, which a study without a reference system lacks."""
    return ".geojson" if grid.crs else ".wkt.csv"


def write_ranges(
    path: Path, site: str, ranges: Mapping[int, shapely.MultiPolygon], grid: Grid
) -> None:
    """`ranges` go by percent. The widest is written first, so that a GIS draws it underneath."""
    columns = "site", "percent", "area_km2"
    rows = [((site, p, ranges[p].area / 1e6), ranges[p]) for p in sorted(ranges, reverse=True)]
    if grid.crs is None:
        write_csv(path, [*columns, "WKT"], [[*values, area.wkt] for values, area in rows])
        return
    features = [
        {
            "type": "Feature",
            "properties": dict(zip(columns, values, strict=True)),
            "geometry": _rfc_7946(area, grid.crs),
        }
        for values, area in rows
    ]
    collection = {"type": "FeatureCollection", "features": features}
    write_text(path, json.dumps(collection, separators=(",", ":")))


def _rfc_7946(area: shapely.MultiPolygon, crs: str) -> dict[str, Any]:
    """In WGS 84, cut at the antimeridian, with outer rings anticlockwise and holes clockwise."""
    dense = mapping(shapely.segmentize(area, LONGEST_EDGE))
    degrees = rasterio.warp.transform_geom(crs, LONLAT, dense, precision=DECIMALS)
    return mapping(shapely.orient_polygons(shape(degrees)))
