"""A data frame that R's saveRDS wrote."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyproj

from rovedist.errors import InputError
from rovedist.study.tables.points import with_points
from rovedist.study.tables.table import Declared

Attributes = Mapping[str, Any]


class _Geometry(NamedTuple):
    """A column of sf's shapes."""

    shapes: Any
    attributes: Attributes


class _Frame(NamedTuple):
    columns: Mapping[str, Any]
    attributes: Attributes


def read_rds(path: Path) -> tuple[pd.DataFrame, Declared]:
    """A data frame, a tibble, a data.table, a track of amt, or points of sf or move2."""
    import rdata

    constructors = {
        **rdata.conversion.DEFAULT_CLASS_MAP,
        "data.frame": _Frame,
        "POSIXct": lambda values, _: pd.to_datetime(_floats(values), unit="s", utc=True).round(
            "ms"
        ),
        "POSIXlt": _posixlt,
        "Date": lambda values, _: pd.to_datetime(_floats(values), unit="D").date,
        "hms": lambda values, _: pd.to_datetime(_floats(values), unit="s").strftime("%H:%M:%S"),
        "integer64": _integer64,
        "sfc": _Geometry,
    }
    data = path.read_bytes()
    try:
        with warnings.catch_warnings(action="ignore"):  # about each class that it does not know
            parsed = rdata.parser.parse_data(data, extension=".rds")
            found = rdata.conversion.convert(parsed, constructors, default_encoding="utf-8")
    except Exception as error:  # the reader has no class of its own for a file that it cannot read
        raise InputError(
            f"{path} cannot be read as a data frame of R ({error or type(error).__name__}). Save "
            "it again with saveRDS(as.data.frame(x), ...) or write.csv()."
        ) from None
    if not isinstance(found, _Frame):
        raise InputError(f"{path} holds no data frame. In R, use saveRDS(as.data.frame(x), ...).")
    return _declared_frame(found, path)


def _floats(values: Any) -> np.ndarray:
    return np.ma.filled(np.ma.asarray(values, dtype=np.float64), np.nan)


def _posixlt(fields: Mapping[str, Any], attributes: Attributes) -> pd.Series:
    """The times that strptime gives: the wall clock of a zone, which may have no name."""
    names = {"year": "year", "month": "mon", "day": "mday", "hour": "hour", "minute": "min"}
    parts = pd.DataFrame({part: _floats(fields[name]) for part, name in names.items()})
    times = pd.to_datetime(parts + [1900, 1, 0, 0, 0])
    times += pd.to_timedelta(_floats(fields["sec"]), unit="s")
    zone = str(attributes.get("tzone", [""])[0])
    summer = _floats(fields["isdst"]) > 0
    return times.dt.tz_localize(zone, ambiguous=summer, nonexistent="NaT") if zone else times


def _integer64(values: Any, _: Attributes) -> np.ndarray:
    """The whole numbers of bit64, which keeps each in the bits of a double."""
    return np.ma.masked_equal(np.ma.getdata(values).view(np.int64), np.iinfo(np.int64).min)


def _text(value: Any) -> str | None:
    """The first of a vector of strings or numbers; None for NULL and NA."""
    first = next(iter(np.ma.ravel(value).tolist()), None) if value is not None else None
    return None if pd.isna(first) or first == "" else str(first)


def _crs(crs: Any) -> str | None:
    """A reference system as sf keeps it, now or before its version 0.9, or as sp does."""
    parts = crs if isinstance(crs, Mapping) else getattr(crs, "__dict__", {})
    for key in ("wkt", "epsg", "proj4string", "projargs", "input"):
        with suppress(pyproj.exceptions.CRSError):
            if text := _text(parts.get(key)):
                system = pyproj.CRS(f"EPSG:{float(text):.0f}" if key == "epsg" else text)
                return system.srs if system.is_projected or system.is_geographic else None
    return None


def _points(geometry: _Geometry, path: Path) -> np.ndarray:
    """(row, 2) coordinates, NaN for an empty point."""
    found = np.full((len(geometry.shapes), 2), np.nan)
    for row, shape in enumerate(geometry.shapes):
        if isinstance(shape, list) or (np.ndim(shape) == 2 and len(shape) > 1):
            raise InputError(f"{path}, row {row + 1} is not one point. Save a row for each fix.")
        if np.size(shape):
            found[row] = _floats(shape).ravel()[:2]
    return found


def _plain_columns(columns: Mapping[str, Any]) -> Iterator[pd.DataFrame]:
    for name, values in columns.items():
        if isinstance(values, _Frame):
            yield from _plain_columns(values.columns)
        elif isinstance(values, np.ma.MaskedArray) and values.ndim == 1:
            yield pd.DataFrame({name: values.tolist()}, dtype=object)
        elif getattr(values, "ndim", None) == 1:  # lists and matrices are no columns of a track
            yield pd.DataFrame({name: values})


def _declared_frame(found: _Frame, path: Path) -> tuple[pd.DataFrame, Declared]:
    """The columns, and what the attributes of sf, move2 and amt say of them."""
    columns, attributes = found
    frame, declared = pd.concat([pd.DataFrame(), *_plain_columns(columns)], axis=1), Declared()
    shapes = {name: it for name, it in columns.items() if isinstance(it, _Geometry)}
    if shapes:
        geometry = shapes.get(_text(attributes.get("sf_column")) or "", [*shapes.values()][0])
        x, y = _points(geometry, path).T
        frame, declared = with_points(frame, x, y, _crs(geometry.attributes.get("crs")))
    elif {"x_", "y_"} <= columns.keys():
        declared = Declared({"x": "x_", "y": "y_"}, _crs(attributes.get("crs_")))
    keys = {"animal": "track_id_column", "time": "time_column"}
    named = {role: name for role, key in keys.items() if (name := _text(attributes.get(key)))}
    named = {role: name for role, name in named.items() if name in frame}
    return frame, Declared({**declared.columns, **named}, declared.crs)
