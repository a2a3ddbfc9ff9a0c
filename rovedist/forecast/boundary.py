"""A boundary, such as a park's, from a GIS file."""

import warnings
from pathlib import Path

import numpy as np
import pyogrio
import pyproj
import shapely
from pyogrio.errors import DataLayerError, DataSourceError

from rovedist.errors import InputError
from rovedist.study.projection import crs_name, is_degrees, transform

PIECES = 500
"""No edge is longer than the boundary's extent over this, since edges bend in another system."""


def read_boundary(path: Path, target: str | None) -> shapely.Geometry:
    """All the polygons of a file as one area, in the system `target`.

    Where the study has no system, the file's numbers are taken as the tracks' metres.
    """
    shapes, crs = _shapes(path)
    parts = shapely.get_parts(shapely.get_parts(shapes))
    polygons = parts[shapely.get_type_id(parts) == shapely.GeometryType.POLYGON]
    area = shapely.union_all(shapely.make_valid(polygons, method="structure", keep_collapsed=False))
    if area.is_empty:
        raise InputError(f"--boundary {path} holds no polygon. Convert lines to polygons first.")
    west, south, east, north = area.bounds
    degrees = max(-west, east) <= 360 and max(-south, north) <= 90
    if target is None:
        if is_degrees(crs) and degrees:
            raise InputError(
                f"--boundary {path} is in degrees, but the study has no reference system. Draw "
                "the boundary in the tracks' metres."
            )
        return area
    if crs is None:
        raise InputError(
            f"--boundary {path} names no reference system. Assign one in your GIS; a shapefile "
            "keeps it in a .prj file."
        )
    if is_degrees(crs) and not degrees:
        raise InputError(
            f"--boundary {path} is in {crs_name(crs)}, as GeoJSON is unless it says otherwise, but "
            "its numbers are not degrees. Assign its true system in your GIS and export it again."
        )
    dense = shapely.segmentize(area, max(east - west, north - south) / PIECES)
    placed = shapely.transform(dense, lambda x, y: transform(x, y, crs, target), interleaved=False)
    if not np.isfinite(shapely.get_coordinates(placed)).all():
        raise InputError(f"--boundary {path} cannot be shown in {crs_name(target)}.")
    return placed


def _shapes(path: Path) -> tuple[np.ndarray, str | None]:
    if not path.exists():
        raise InputError(f"--boundary {path} does not exist.")
    try:
        with warnings.catch_warnings(action="ignore"):
            file = path.resolve()
            layers = [name for name, kind in pyogrio.list_layers(file) if _may_be_areas(kind)]
            if len(layers) > 1:
                raise InputError(
                    f"--boundary {path} has the layers {', '.join(layers)}. Export the boundary "
                    "to a file of its own."
                )
            if not layers:
                return np.empty(0, object), None
            meta, _, shapes, _ = pyogrio.raw.read(file, layers[0], columns=[], force_2d=True)
    except (DataSourceError, DataLayerError) as error:
        raise InputError(
            f"--boundary {path} cannot be read as GeoJSON, GeoPackage, shapefile or KML ({error})"
        ) from None
    system = pyproj.CRS(meta["crs"]) if meta["crs"] else None
    named = system is not None and (system.is_projected or system.is_geographic)
    return shapely.from_wkb(shapes, on_invalid="fix"), meta["crs"] if named else None


def _may_be_areas(kind: str | None) -> bool:
    return kind is not None and "Point" not in kind and "Line" not in kind
