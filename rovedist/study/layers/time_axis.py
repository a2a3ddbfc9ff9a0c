"""The dates of a NetCDF time axis, on any calendar."""

import calendar
import warnings
from datetime import datetime, timedelta
from typing import Any

import numpy as np

from rovedist.errors import InputError
from rovedist.model.grid import Floats
from rovedist.study.layers.raster_file import TimeAxis


def periods_of(axis: TimeAxis, where: str) -> list[tuple[datetime, datetime]]:
    """The start and the end of each band's period. Without bounds, both are its time."""
    numbers = np.column_stack([axis.values] * 2) if axis.bounds is None else np.sort(axis.bounds)
    try:
        moments = _decoded(numbers.ravel(), axis)
    except (ValueError, OverflowError, TypeError):
        raise InputError(
            f"{where} counts time in {axis.units} on the {axis.calendar} calendar, which cannot be "
            "read. Give the layer dates = [2021-11-08, ...], one for each band, or choose one, as "
            "in band = 1."
        ) from None
    return list(zip(moments[::2], moments[1::2], strict=True))


def _decoded(numbers: Floats, axis: TimeAxis) -> list[datetime]:
    import xarray  # slow to import, and seldom needed

    variable = xarray.Variable("time", numbers, {"units": axis.units, "calendar": axis.calendar})
    with warnings.catch_warnings(action="ignore"):
        times = xarray.coders.CFDatetimeCoder(time_unit="s").decode(variable).values
    if times.dtype == object:
        return list(map(_on_our_calendar, times))
    if np.isnat(times).any():
        raise ValueError("a time is missing")
    return (times + np.timedelta64(500, "ms")).astype("datetime64[s]").tolist()


def _on_our_calendar(time: Any) -> datetime:
    """The same date. One that only a climate model has, such as 30 February, is put in the last
    minutes of its month, in its order."""
    days = calendar.monthrange(time.year, time.month)[1]
    if time.day <= days:
        return datetime(time.year, time.month, time.day, time.hour, time.minute, time.second)
    hours_left = 24 * (31 - time.day) - time.hour
    return datetime(time.year, time.month, days) + timedelta(days=1, seconds=-hours_left)
