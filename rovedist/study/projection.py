"""Coordinate reference systems, each as text that pyproj reads, or None for plain metres."""

import warnings
from functools import cache

import numpy as np
import pyproj
from pyproj.enums import TransformDirection

from rovedist.errors import InputError
from rovedist.model.grid import Floats

LONLAT = "EPSG:4326"

MAX_DISTORTION = 0.05
"""National and continental projections stay within it; Web Mercator, outside the tropics, not."""

_EARTH = pyproj.Geod(ellps="WGS84")


@cache
def same_crs(first: str | None, second: str | None) -> bool:
    if first is None or second is None:
        return first is second
    return pyproj.CRS(first).equals(second, ignore_axis_order=True)


@cache
def is_degrees(crs: str | None) -> bool:
    return crs is not None and pyproj.CRS(crs).is_geographic


@cache
def _transformer(source: str, target: str) -> pyproj.Transformer:
    try:
        return pyproj.Transformer.from_crs(source, target, always_xy=True)
    except pyproj.exceptions.ProjError:
        raise InputError(
            f"{crs_name(source)} cannot be converted to {crs_name(target)}; check the crs keys"
        ) from None


def transform(
    x: Floats, y: Floats, source: str | None, target: str | None
) -> tuple[Floats, Floats]:
    """Points in another system, NaN where it cannot show them. x is always east or longitude."""
    if source is None or target is None or same_crs(source, target):
        return x, y
    # pyproj takes an array of one point for a scalar, so a spare point is added.
    x, y = np.append(x, np.nan), np.append(y, np.nan)
    # Finding a conversion is slow, so one serves both directions.
    direction = TransformDirection.FORWARD if source < target else TransformDirection.INVERSE
    x, y = _transformer(*sorted([source, target])).transform(x, y, direction=direction)
    shown = np.isfinite(x) & np.isfinite(y)
    return np.where(shown, x, np.nan)[:-1], np.where(shown, y, np.nan)[:-1]


def measures_metres(crs: str, lon: float, lat: float) -> bool:
    """Whether a unit of `crs` is a metre on the ground at this place, in every direction."""
    return bool(distortion(crs, np.array([lon]), np.array([lat]))[0] <= MAX_DISTORTION)


def distortion(crs: str, lon: Floats, lat: Floats) -> Floats:
    """At each place, the largest share by which a distance in `crs` is wrong."""
    if is_degrees(crs):
        return np.full(len(lon), np.inf)
    bearings = np.tile([0.0, 45.0, 90.0, 135.0], len(lon))
    lon, lat = np.repeat(lon, 4), np.repeat(lat, 4)
    lons, lats, _ = _EARTH.fwd(lon, lat, bearings, np.full(len(lon), 100.0))
    (x0, y0), (x1, y1) = transform(lon, lat, LONLAT, crs), transform(lons, lats, LONLAT, crs)
    errors = np.abs(np.hypot(x1 - x0, y1 - y0) / 100 - 1)
    return np.nan_to_num(errors, nan=np.inf).reshape(-1, 4).max(axis=1)


def centred_systems(lon: Floats, lat: Floats) -> list[str]:
    """Projections made for places that are far apart: one that is true along the line between the
    farthest two, and one that is true around its middle."""

    def farthest(index: int) -> tuple[int, float, float]:
        bearings, _, metres = _EARTH.inv(0 * lon + lon[index], 0 * lat + lat[index], lon, lat)
        return int(metres.argmax()), bearings[metres.argmax()], metres.max()

    first = farthest(0)[0]
    _, bearing, metres = farthest(first)
    middle_lon, middle_lat, back = _EARTH.fwd(lon[first], lat[first], bearing, metres / 2)
    angle = np.clip((back + 90) % 180 - 90, -89.9, 89.9)
    rest = f"+lat_0={np.clip(middle_lat, -89, 89):.2f} +datum=WGS84 +units=m +type=crs"
    return [
        f"+proj=omerc +lonc={middle_lon:.2f} +alpha={angle:.1f} +gamma={angle:.1f} {rest}",
        f"+proj=aeqd +lon_0={middle_lon:.2f} {rest}",
    ]


@cache
def from_0_to_360(crs: str | None) -> str:
    """A system of degrees, with its longitudes counted so."""
    with warnings.catch_warnings(action="ignore"):  # about what a PROJ string loses
        return pyproj.CRS(crs).to_proj4() + " +lon_wrap=180"


def utm_zone(lon: float, lat: float) -> str:
    return f"EPSG:{(32601 if lat >= 0 else 32701) + int((lon + 180) % 360 // 6)}"


@cache
def crs_name(crs: str | None) -> str:
    """A short text for the system: its code if it has one, which is also how users write it."""
    if crs is None:
        return "plain metres"
    system = pyproj.CRS(crs)
    if code := system.to_json_dict().get("id"):
        return f"{code['authority']}:{code['code']}"
    if match := system.to_epsg():
        return f"EPSG:{match}"
    flat = system.source_crs if system.is_bound and system.source_crs else system
    method = flat.coordinate_operation.method_name if flat.coordinate_operation else "degrees"
    return method if system.name.lower() in ("unknown", "unnamed") else system.name
