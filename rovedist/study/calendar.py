"""Night and the periods of the year, at given times and places."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from rovedist.model.grid import DAY, Floats, Ints
from rovedist.model.spec import Factor
from rovedist.study.projection import LONLAT, transform
from rovedist.study.study import Period
from rovedist.study.tables.times import tzinfo_of
from rovedist.study.wanted_terms import NIGHT

TRUTH_LEVELS = ("false", "true")
"""Those of night and of a period."""


def in_period(period: Period, seconds: Floats) -> NDArray[np.bool_]:
    """`seconds` count from 1970 in UTC."""
    local = pd.to_datetime(seconds, unit="s", utc=True).tz_convert(tzinfo_of(period.zone))
    days = np.asarray(100 * local.month + local.day)
    first, last = (int(day.replace("-", "")) for day in (period.first, period.last))
    return (days >= first) & (days <= last) if first <= last else (days >= first) | (days <= last)


def sun_elevation(seconds: Floats, longitude: ArrayLike, latitude: ArrayLike) -> Floats:
    """Degrees of the sun's centre above the horizon, without refraction.

    These are the Astronomical Almanac's formulae of low precision, good to 0.01 degrees.
    """
    days = seconds / DAY - 10957.5  # since noon on 1 January 2000
    anomaly, tilt = np.radians(357.528 + 0.9856003 * days), np.radians(23.439 - 4e-7 * days)
    along = np.radians(
        280.460 + 0.9856474 * days + 1.915 * np.sin(anomaly) + 0.020 * np.sin(2 * anomaly)
    )
    ascension = np.arctan2(np.cos(tilt) * np.sin(along), np.cos(along))
    declination, north = np.arcsin(np.sin(tilt) * np.sin(along)), np.radians(latitude)
    hour = np.radians(280.46061837 + 360.98564736629 * days + np.asarray(longitude)) - ascension
    sine = np.sin(north) * np.sin(declination) + np.cos(north) * np.cos(declination) * np.cos(hour)
    return np.degrees(np.arcsin(sine.clip(-1, 1)))


def time_levels(
    factors: Sequence[Factor],
    periods: Mapping[str, Period],
    seconds: Floats,
    place: tuple[Floats, Floats, str | None],
) -> dict[str, Ints]:
    """The levels of those factors that are night or a period. `place` is x, y and their system."""
    found = {it.name: in_period(periods[it.name], seconds) for it in factors if it.name in periods}
    if any(factor.name == NIGHT for factor in factors):
        found[NIGHT] = sun_elevation(seconds, *transform(*place, LONLAT)) < 0
    return {name: values.astype(np.int64) for name, values in found.items()}
