"""A data frame that R's saveRDS wrote."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rovedist.errors import InputError
from rovedist.study import limits
from rovedist.study.projection import LONLAT, same_crs

Attributes = Mapping[str, Any]


def read_rds(path: Path) -> pd.DataFrame:
    """Also a tibble, a data.table, a track of amt, or points of sf and move2."""
    import rdata

    constructors = {
        **rdata.conversion.DEFAULT_CLASS_MAP,
        "data.frame": _frame,
        "POSIXct": lambda values, _: pd.to_datetime(_floats(values), unit="s", utc=True).round(
            "ms"
        ),
        "POSIXlt": _posixlt,
        "Date": lambda values, _: pd.to_datetime(_floats(values), unit="D").date,
        "hms": lambda values, _: pd.to_datetime(_floats(values), unit="s").strftime("%H:%M:%S"),
        "integer64": _integer64,
        "sfc_POINT": _points,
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
    if not isinstance(found, pd.DataFrame):
        raise InputError(f"{path} holds no data frame. In R, use saveRDS(as.data.frame(x), ...).")
    if len(found) > limits.ROWS:
        raise InputError(f"{path} has more than {limits.ROWS:,} rows, which is the limit.")
    return found


def _floats(values: Any) -> np.ndarray:
    return np.ma.filled(np.ma.asarray(values, dtype=np.float64), np.nan)


def _posixlt(fields: Mapping[str, Any], attributes: Attributes) -> pd.Series:
    """What strptime gives: the wall clock of a zone, named unless it was the computer's."""
    names = {"year": "year", "month": "mon", "day": "mday", "hour": "hour", "minute": "min"}
    parts = pd.DataFrame({part: _floats(fields[name]) for part, name in names.items()})
    times = pd.to_datetime(parts + [1900, 1, 0, 0, 0])
    times += pd.to_timedelta(_floats(fields["sec"]), unit="s")
    zone = str(attributes.get("tzone", [""])[0])
    summer = _floats(fields["isdst"]) > 0
    return times.dt.tz_localize(zone, ambiguous=summer, nonexistent="NaT") if zone else times


def _integer64(values: Any, _: Attributes) -> np.ndarray:
    """bit64 keeps each whole number in the bits of a double."""
    return np.ma.masked_equal(np.ma.getdata(values).view(np.int64), np.iinfo(np.int64).min)


def _points(points: Any, attributes: Attributes) -> pd.DataFrame:
    wkt = attributes["crs"]["wkt"][0]
    lonlat = isinstance(wkt, str) and same_crs(str(wkt), LONLAT)
    names = ["longitude", "latitude"] if lonlat else ["x", "y"]
    return pd.DataFrame([_floats(point)[:2] for point in points], columns=names)


def _frame(columns: Mapping[str, Any], _: Attributes) -> pd.DataFrame:
    parts = []
    for name, values in columns.items():
        if isinstance(values, pd.DataFrame):
            parts.append(values)
        elif isinstance(values, np.ma.MaskedArray) and values.ndim == 1:
            parts.append(pd.DataFrame({name: values.tolist()}, dtype=object))
        elif getattr(values, "ndim", None) == 1:  # lists and matrices are no columns of a track
            parts.append(pd.DataFrame({name: values}))
    return pd.concat(parts, axis=1)
