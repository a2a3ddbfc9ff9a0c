"""Shapes from a GIS file, mended and brought into the grid's reference system."""

from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from rovedist.errors import InputError
from rovedist.model.grid import Ints
from rovedist.study.projection import crs_name, is_degrees, same_crs, transform

Shapes = NDArray[Any]

PIECES, LONGEST_DEGREES, LONGEST_METRES = 500, 0.1, 10_000.0
"""Edges bend in another system, so they are cut into pieces. None is longer than the shapes'
extent over `PIECES`, or than the longest."""


def single_parts(shapes: Shapes) -> tuple[Shapes, Ints]:
    """The points, lines and polygons in these shapes, and the index of the shape that each is from.

    Parts that are empty or lie nowhere are left out, as are lines and polygons of no length.
    """
    parts, owners = shapes, np.arange(len(shapes))
    while (shapely.get_type_id(parts) >= shapely.GeometryType.MULTIPOINT).any():
        parts, outer = shapely.get_parts(parts, return_index=True)
        owners = owners[outer]
    points, holders = shapely.get_coordinates(parts, return_index=True)
    kept = np.isin(np.arange(len(parts)), holders)
    kept[holders[~(np.abs(points) < 1e30).all(axis=1)]] = False
    kept[kept] = (shapely.get_dimensions(parts[kept]) == 0) | (shapely.length(parts[kept]) > 0)
    return parts[kept], owners[kept]


def are_areas(shapes: Shapes) -> NDArray[np.bool_]:
    return shapely.get_type_id(shapes) == shapely.GeometryType.POLYGON


def in_range_of_degrees(shapes: Shapes) -> bool:
    west, south, east, north = shapely.total_bounds(shapes)
    return bool(max(-west, east) <= 361 and max(-south, north) <= 91)


def check_crs(shapes: Shapes, crs: str | None, target: str | None, where: str, advice: str) -> None:
    """Refuse shapes that cannot be brought from `crs` into `target` (None for plain metres).

    `advice` says how to give the file its system.
    """
    degrees = in_range_of_degrees(shapes)
    if target is None:
        if is_degrees(crs) and degrees:
            raise InputError(
                f"{where} is in degrees, but the study has no reference system. Draw it in the "
                "tracks' metres."
            )
    elif crs is None:
        raise InputError(
            f"{where} names no reference system, which a shapefile keeps in a .prj file. {advice}"
        )
    elif is_degrees(crs) and not degrees:
        raise InputError(
            f"{where} is in {crs_name(crs)}, as GeoJSON is unless it says otherwise, but its "
            f"numbers are not degrees. {advice}"
        )


def longest_edge(shapes: Shapes, crs: str | None) -> float:
    """The length to which `projected` should cut the edges of these shapes."""
    west, south, east, north = shapely.total_bounds(shapes)
    extent = max(east - west, north - south, 1e-6)
    return min(extent / PIECES, LONGEST_DEGREES if is_degrees(crs) else LONGEST_METRES)


def projected(
    shapes: Shapes, crs: str | None, target: str | None, edge: float, where: str
) -> Shapes:
    """Valid shapes in the system `target`. Cutting an invalid polygon's edges would lose parts."""
    if target is None or same_crs(crs, target):
        return shapes
    dense = shapely.segmentize(shapes, edge)
    points = shapely.get_coordinates(dense)
    x, y = transform(points[:, 0], points[:, 1], crs, target)
    if np.isnan(x).any():
        raise InputError(f"{where} cannot be shown in {crs_name(target)}. Clip it to the area.")
    return shapely.set_coordinates(dense, np.column_stack([x, y]))


def windows_around(x: float, y: float, reach: float, target: str, crs: str) -> Shapes:
    """Boxes in `crs` that hold the land within `reach` metres of a point of `target`.

    In degrees there are three, a turn of the Earth apart, since files count longitudes differently.
    """
    along = np.linspace(-reach, reach, 41)
    east, north = (it.ravel() for it in np.meshgrid(x + along, y + along))
    east, north = transform(east, north, target, crs)
    middle, shown = east[len(east) // 2], ~np.isnan(east)
    if np.isnan(middle):
        return np.empty(0, object)
    east, south, north = east[shown], north[shown].min(), north[shown].max()
    if not is_degrees(crs):
        return np.array([shapely.box(east.min(), south, east.max(), north)])
    east = middle + (east - middle + 180) % 360 - 180
    if np.ptp(east) > 270:  # around a pole
        return np.array(
            [shapely.box(-361, *((south, 361, 90) if south > 0 else (-90, 361, north)))]
        )
    turns = np.array([-360, 0, 360])
    return shapely.box(east.min() + turns, south, east.max() + turns, north)


def clipped(shapes: Shapes, windows: Shapes) -> tuple[Shapes, Ints]:
    """The parts of valid shapes that are in these boxes, in their order, and whose each is."""
    owners, boxes = shapely.STRtree(windows).query(shapes)
    parts = shapes[owners]
    cut = ~shapely.covers(windows[boxes], shapely.envelope(parts))
    parts[cut] = shapely.intersection(parts[cut], windows[boxes[cut]])
    parts, sources = single_parts(parts)
    return parts, owners[sources]
