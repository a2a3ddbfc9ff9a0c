"""A variable of a NetCDF file as a raster, with its axes found by the CF conventions."""

import math
import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyproj
from rasterio.transform import Affine
from rasterio.windows import Window

from rovedist.errors import InputError
from rovedist.model.grid import Floats
from rovedist.study.archives import starts_with
from rovedist.study.layers.raster_file import (
    BandInfo,
    SeveralMapsError,
    TimeAxis,
    crs_of,
    open_dataset,
)
from rovedist.study.projection import LONLAT

if TYPE_CHECKING:
    import xarray

_DEGREES = {
    "x": {"lon", "long", "longitude", "degrees_east", "degree_east", "degrees_e", "degree_e"},
    "y": {"lat", "latitude", "degrees_north", "degree_north", "degrees_n", "degree_n"},
}
_PROJECTED = {
    "x": {"x", "easting", "projection_x_coordinate", "grid_longitude"},
    "y": {"y", "northing", "projection_y_coordinate", "grid_latitude"},
}
"""What an axis's name, standard name, units or `axis` attribute may be."""

_VERSIONS = "expver"
"""ERA5's axis of final and preliminary data. Each date has data in one of its slices."""


def open_netcdf(path: Path, name: str | None, where: str, stack: ExitStack) -> "NetcdfFile | None":
    """A variable of the file; None for another format, or without axes that say where it lies."""
    classic = starts_with(path, b"CDF\x01", b"CDF\x02")
    if not (classic or starts_with(path, b"\x89HDF")):
        return None
    with open_dataset(path) as dataset:
        if dataset.driver != "netCDF":
            return None
    import xarray  # slow to import, and seldom needed

    group, _, own = (name or "").rpartition("/")
    options: dict[str, Any] = {"group": group or None}
    try:
        with warnings.catch_warnings(action="ignore"):
            data = xarray.open_dataset(
                path, decode_cf=False, cache=False, **({"engine": "scipy"} if classic else options)
            )
    except (OSError, ValueError, TypeError, LookupError) as error:
        raise InputError(f"{where} cannot be read as NetCDF ({error})") from None
    stack.enter_context(data)
    coordinates = " ".join(str(it.attrs.get("coordinates")) for it in data.variables.values())
    gridded = [str(it) for it in data.data_vars if _axis(data[it], "x") and _axis(data[it], "y")]
    maps = [it for it in gridded if it == own or it not in coordinates.split()]
    if not maps:
        return None
    if len(maps) > 1 and own not in maps:
        raise SeveralMapsError(where, maps)
    own = own if own in maps else maps[0]
    with open_dataset(f'NETCDF:"{path}":{f"/{group}/" * bool(group)}{own}') as dataset:
        return NetcdfFile(data, own, crs_of(dataset), dataset.transform, where)


def _words(axis: "xarray.DataArray") -> set[str]:
    attributes = (axis.attrs.get(key, "") for key in ("standard_name", "units", "axis"))
    return {str(word).lower() for word in (axis.name, *attributes)}


def _axis(variable: "xarray.DataArray", role: str) -> str | None:
    """The name of the variable's x or y axis."""
    axes = (variable[dim] for dim in variable.dims if dim in variable.coords)
    words = _DEGREES[role] | _PROJECTED[role]
    return next((str(it.name) for it in axes if _words(it) & words), None)


class NetcdfFile:
    """A RasterFile whose bands are the combinations of the variable's axes other than x and y.

    `crs` is what GDAL makes of the file's grid mapping. So is `affine`, which GDAL frees of the
    axes' rounding errors, but gets wrong if they are not in the usual order and direction.
    """

    def __init__(
        self, data: "xarray.Dataset", name: str, crs: str | None, affine: Affine, where: str
    ) -> None:
        import xarray

        raw = data[name]
        x, y = (data[_axis(raw, role)] for role in "xy")
        degrees = bool(_words(x) & _DEGREES["x"] and _words(y) & _DEGREES["y"])
        east = np.unwrap(x.values.astype(float), period=360) if degrees else x.values
        left, width = _spacing(east, f"{where}: the axis {x.name}")
        bottom, height = _spacing(y.values, f"{where}: the axis {y.name}")
        self.rows, self.cols, self.crs = y.size, x.size, crs or (LONLAT if degrees else None)
        own = Affine(abs(width), 0, left, 0, -abs(height), bottom + abs(height) * y.size)
        if crs and str(x.attrs.get("units")).lower().startswith(("km", "kilomet")):
            unit = 1000 / pyproj.CRS(crs).axis_info[0].unit_conversion_factor
            own = Affine(*(unit * it for it in own[:6]))
        agrees = np.allclose(affine[:6], own[:6], rtol=0, atol=own.a / 100)
        self.affine = affine if agrees else own
        self._backwards = {y.name: height > 0, x.name: width < 0}
        self._others = [dim for dim in raw.dims if dim not in (x.name, y.name, _VERSIONS)]
        self._shape = [raw.sizes[dim] for dim in self._others]
        self._data, self._raw, self._where, self.count = data, raw, where, math.prod(self._shape)
        # The numbers stay packed, since codes and a layer's keys are given as they are stored.
        marks = {key: raw.attrs[key] for key in ("_FillValue", "_Unsigned") if key in raw.attrs}
        if raw.dtype == np.int8 and np.max(raw.attrs.get("valid_range", 0)) > 127:
            marks["_Unsigned"] = "true"
        bare = raw.variable.copy(deep=False)
        bare.attrs = marks
        with warnings.catch_warnings(action="ignore"):
            self._cells = xarray.decode_cf(xarray.Dataset({"cells": bare}))["cells"].variable
        self._dtype = "u" * (str(marks.get("_Unsigned")).lower() == "true") + raw.dtype.name

    def info(self, band: int) -> BandInfo:
        tags = {
            key.lower(): ", ".join(map(str, np.ravel(value).tolist()))
            for key, value in self._raw.attrs.items()
        }
        marks = (self._number(key, None) for key in ("_FillValue", "missing_value"))
        return BandInfo(
            self._dtype,
            next((it for it in marks if it is not None), None),
            self._number("scale_factor", 1.0),
            self._number("add_offset", 0.0),
            tags.get("units", ""),
            tags,
        )

    def _number(self, attribute: str, default: Any) -> Any:
        try:
            return float(np.ravel(self._raw.attrs[attribute])[0])
        except (LookupError, ValueError):
            return default

    def read(self, bands: Sequence[int], window: Window) -> Floats:
        part, turned = {}, []
        for (dim, backwards), span in zip(self._backwards.items(), window.toslices(), strict=True):
            size = self._raw.sizes[dim]
            part[dim] = slice(size - span.stop, size - span.start) if backwards else span
            turned.append(slice(None, None, -1 if backwards else 1))
        places = np.unravel_index(np.array(bands) - 1, self._shape) if self._shape else ()
        maps = []
        for number in range(len(bands)):
            at = {dim: int(own[number]) for dim, own in zip(self._others, places, strict=True)}
            cells = self._cells.isel(part | at).load().transpose(..., *part).values
            versions = cells.reshape(-1, *cells.shape[-2:])
            first = np.argmax(~np.isnan(versions), axis=0)
            maps.append(np.take_along_axis(versions, first[None], 0)[0][tuple(turned)])
        return np.array(maps, float)

    def _times(self, dims: Sequence[Any]) -> "xarray.DataArray | None":
        """The variable that counts time along one of these axes. A forecast has two kinds."""
        found = [
            self._data[name]
            for name, it in self._data.variables.items()
            if " since " in str(it.attrs.get("units")) and it.ndim == 1 and it.dims[0] in dims
        ]
        found.sort(key=lambda it: (it.name != "valid_time", it.name not in it.dims))
        return next(iter(found), None)

    def time_axis(self) -> TimeAxis | None:
        times = self._times(self._others)
        if times is None:
            return None
        if times.size != self.count:
            extra = [it for it in self._others if it not in times.dims and self._raw.sizes[it] > 1]
            raise InputError(
                f"{self._where} has several maps for each time, along its axis {extra[0]}. Save "
                f"the one {extra[0]} that you need as a file of its own."
            )
        bounds = self._data.get(times.attrs.get("bounds"))
        return TimeAxis(
            times.attrs["units"],
            times.attrs.get("calendar", "standard"),
            times.values,
            None if bounds is None else bounds.transpose(*times.dims, ...).values,
        )

    def time_tags(self) -> list[str]:
        """The time of a single map that was cut from a series."""
        import xarray

        names = [it for it in ("valid_time", "time") if it in self._data.variables]
        if self.count > 1 or not names or self._data[names[0]].size > 1:
            return [""] * self.count
        try:
            return [str(xarray.decode_cf(self._data[names[:1]])[names[0]].values.ravel()[0])]
        except ValueError:
            return [""]

    def band_names(self) -> list[str]:
        return [""] * self.count


def _spacing(centres: Floats, what: str) -> tuple[float, float]:
    """The lower edge of an axis's cells, and the signed step between them."""
    centres = centres.astype(float)
    even = np.linspace(centres[0], centres[-1], len(centres))
    step = float(centres[-1] - centres[0]) / max(len(centres) - 1, 1)
    if not (step and np.abs(centres - even).max() <= abs(step) / 4):
        raise InputError(
            f"{what} needs two or more evenly spaced values. Resample the file to a regular grid."
        )
    return float(centres.min()) - abs(step) / 2, step
