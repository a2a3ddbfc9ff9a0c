"""Points, lines and polygons from a GIS file."""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyproj
import shapely
from numpy.typing import NDArray

from rovedist.errors import InputError
from rovedist.study.paths import check_exists
from rovedist.study.projection import crs_name, is_degrees, same_crs, transform

PIECES = 500
"""No edge is longer than the shapes' extent over this, since edges bend in another system."""


class Features(NamedTuple):
    """`values` are those of the field that was asked for, if any."""

    shapes: NDArray[Any]
    crs: str | None
    values: NDArray[Any] | None = None


def read_features(
    path: Path, where: str, choose: Callable[[dict[str, str]], str | None], field: str | None = None
) -> Features:
    """`choose` is given the kind of shapes in each layer of the file, and names one or none.

    `where` starts the messages.
    """
    import pyogrio.errors  # slow to import, and seldom needed

    check_exists(path, where)
    try:
        with warnings.catch_warnings(action="ignore"):
            file = path.resolve()
            layer = choose({name: kind for name, kind in pyogrio.list_layers(file) if kind})
            if layer is None:
                return Features(np.empty(0, object), None)
            fields = list(pyogrio.read_info(file, layer)["fields"]) if field else []
            columns = [name for name in fields if name.casefold() == str(field).casefold()][:1]
            if field and not columns:
                raise InputError(f"{where} has no field {field!r}, only {', '.join(fields)}.")
            meta, _, shapes, values = pyogrio.raw.read(file, layer, columns=columns, force_2d=True)
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
        raise InputError(
            f"{where} cannot be read as GeoJSON, GeoPackage, shapefile or KML ({error})"
        ) from None
    system = pyproj.CRS(meta["crs"]) if meta["crs"] else None
    named = system is not None and (system.is_projected or system.is_geographic)
    found = shapely.from_wkb(shapes, on_invalid="fix")
    return Features(found, meta["crs"] if named else None, values[0] if field else None)


def placed(shapes: Any, crs: str | None, target: str | None, where: str, advice: str) -> Any:
    """In the system `target`. Without one, the numbers are taken as the tracks' metres.

    `advice` says how to give the file its system.
    """
    west, south, east, north = shapely.total_bounds(shapes)
    degrees = max(-west, east) <= 360 and max(-south, north) <= 90
    if target is None:
        if is_degrees(crs) and degrees:
            raise InputError(
                f"{where} is in degrees, but the study has no reference system. Draw it in the "
                "tracks' metres."
            )
        return shapes
    if crs is None:
        raise InputError(
            f"{where} names no reference system, which a shapefile keeps in a .prj file. {advice}"
        )
    if is_degrees(crs) and not degrees:
        raise InputError(
            f"{where} is in {crs_name(crs)}, as GeoJSON is unless it says otherwise, but its "
            f"numbers are not degrees. {advice}"
        )
    if same_crs(crs, target):
        return shapes
    dense = shapely.segmentize(shapes, max(east - west, north - south, 1e-6) / PIECES)
    found = shapely.transform(dense, lambda x, y: transform(x, y, crs, target), interleaved=False)
    if not np.isfinite(shapely.get_coordinates(found)).all():
        raise InputError(f"{where} cannot be shown in {crs_name(target)}. Clip it to the area.")
    return found
