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
"""The most metres between vertices: a straight edge on the grid is curved in degrees."""

DECIMALS = 7


def ranges_suffix(grid: Grid) -> str:
    """The suffix of a file of ranges. GeoJSON is in degrees, so it needs a reference system."""
    return ".geojson" if grid.crs else ".wkt.csv"


def write_ranges(
    path: Path, site: str, ranges: Mapping[int, shapely.MultiPolygon], grid: Grid
) -> None:
    """Write a site's ranges, given by percent. The widest is first, so a GIS draws it below."""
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
    """A GeoJSON geometry: in WGS 84, cut at the antimeridian, with outer rings anticlockwise."""
    dense = mapping(shapely.segmentize(area, LONGEST_EDGE))
    degrees = rasterio.warp.transform_geom(crs, LONLAT, dense, precision=DECIMALS)
    return mapping(shapely.orient_polygons(shape(degrees)))
