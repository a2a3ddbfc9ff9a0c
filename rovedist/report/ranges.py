"""Ranges as files for a GIS."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import rasterio.features
import rasterio.warp
import shapely
from shapely.geometry import mapping, shape

from rovedist.model.grid import Grid
from rovedist.store.files import write_csv, write_text
from rovedist.study.projection import LONLAT

LONGEST_EDGE = 500.0
"""Metres. A straight edge on the grid is slightly curved in longitude and latitude."""

DECIMALS = 7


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
