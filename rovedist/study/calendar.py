"""Night, twilight, solar time and the periods of the year, at given times and places."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from rovedist.model.grid import DAY, Floats, Ints
from rovedist.model.spec import Factor
from rovedist.study.projection import LONLAT, transform
from rovedist.study.study import Period
from rovedist.study.tables.times import tzinfo_of
from rovedist.study.wanted_terms import NIGHT, TWILIGHT

TRUTH_LEVELS = ("false", "true")
"""Those of night, of twilight and of a period."""
BY_SUN = (NIGHT, TWILIGHT)
TWILIGHT_DEGREES = 6.0
DAILY_WAVES = {
    "daily.sin24": (np.sin, 24),
    "daily.cos24": (np.cos, 24),
    "daily.sin12": (np.sin, 12),
    "daily.cos12": (np.cos, 12),
}
"""The covariates that `daily` stands for: functions of solar time, and their periods in hours."""

Place = tuple[Floats, Floats, str | None]
"""x, y and their reference system."""


def in_period(period: Period, seconds: Floats) -> NDArray[np.bool_]:
    """`seconds` count from 1970 in UTC."""
    local = pd.to_datetime(seconds, unit="s", utc=True).tz_convert(tzinfo_of(period.zone))
    days = np.asarray(100 * local.month + local.day)
    first, last = (int(day.replace("-", "")) for day in (period.first, period.last))
    return (days >= first) & (days <= last) if first <= last else (days >= first) | (days <= last)


def _sun(seconds: Floats, longitude: ArrayLike) -> tuple[Floats, Floats]:
    """The sun's declination and its hour angle, in radians.

    These are the Astronomical Almanac's formulae of low precision, good to 0.01 degrees.
    """
    days = seconds / DAY - 10957.5  # since noon on 1 January 2000
    anomaly, tilt = np.radians(357.528 + 0.9856003 * days), np.radians(23.439 - 4e-7 * days)
    along = np.radians(
        280.460 + 0.9856474 * days + 1.915 * np.sin(anomaly) + 0.020 * np.sin(2 * anomaly)
    )
    ascension = np.arctan2(np.cos(tilt) * np.sin(along), np.cos(along))
    hour = np.radians(280.46061837 + 360.98564736629 * days + np.asarray(longitude)) - ascension
    return np.arcsin(np.sin(tilt) * np.sin(along)), hour


def sun_elevation(seconds: Floats, longitude: ArrayLike, latitude: ArrayLike) -> Floats:
    """Degrees of the sun's centre above the horizon, without refraction."""
    (declination, hour), north = _sun(seconds, longitude), np.radians(latitude)
    sine = np.sin(north) * np.sin(declination) + np.cos(north) * np.cos(declination) * np.cos(hour)
    return np.degrees(np.arcsin(sine.clip(-1, 1)))


def daily_waves(hours: Floats) -> dict[str, Floats]:
    return {name: wave(2 * np.pi * hours / it) for name, (wave, it) in DAILY_WAVES.items()}


def time_covariates(names: Collection[str], seconds: Floats, place: Place) -> dict[str, Floats]:
    """Those of the covariates that follow local solar time, by which the sun is highest at 12."""
    if DAILY_WAVES.keys().isdisjoint(names):
        return {}
    _, angle = _sun(seconds, transform(*place, LONLAT)[0])
    return {name: it for name, it in daily_waves(12 + angle * 12 / np.pi).items() if name in names}


def time_levels(
    factors: Sequence[Factor], periods: Mapping[str, Period], seconds: Floats, place: Place
) -> dict[str, Ints]:
    """The levels of those factors that are night, twilight or a period."""
    names = [factor.name for factor in factors]
    found = {name: in_period(periods[name], seconds) for name in names if name in periods}
    if by_sun := [name for name in names if name in BY_SUN and name not in periods]:
        degrees = sun_elevation(seconds, *transform(*place, LONLAT))
        both = {NIGHT: degrees < 0, TWILIGHT: np.abs(degrees) <= TWILIGHT_DEGREES}
        found |= {name: both[name] for name in by_sun}
    return {name: values.astype(np.int64) for name, values in found.items()}
