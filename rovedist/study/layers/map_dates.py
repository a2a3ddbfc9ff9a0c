"""The maps of a dated layer: their files, bands and dates, and which one holds at a time."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime, timedelta
from itertools import pairwise
from pathlib import Path
from statistics import mode
from typing import Any

import numpy as np

from rovedist.errors import InputError
from rovedist.model.grid import DAY, Floats, Ints
from rovedist.study import limits
from rovedist.study.layers.raster import Raster, open_raster
from rovedist.study.layers.source import Footprint, Source

YEAR = 365.2425 * DAY

_YEAR, _END = r"(?<!\d)(?P<year>(?:19|20)\d\d)", r"(?!\d)"
_DATES = [
    rf"(?:A|doy){_YEAR}(?P<number>\d{{3}})(?:\d{{6}})?{_END}",
    rf"{_YEAR}(?P<mark>[-_.]?)(?P<month>\d\d)(?P=mark)(?P<day>\d\d)(?:\d{{4}}|\d{{6}})?{_END}",
    rf"{_YEAR}[-_.]?(?P<number>\d{{3}})(?![\dm])",
    rf"{_YEAR}[-_.](?P<month>\d\d)(?![-_.]?\d|m)",
]
"""The surest spellings first."""


def date_in(name: str) -> datetime | None:
    """Such as 2021-11-08, 20211108 or MODIS's A2021312. A month such as 2021-11 is its 15th."""
    for found in (match for pattern in _DATES for match in re.finditer(pattern, name)):
        parts = {part: int(it) for part, it in found.groupdict().items() if part != "mark"}
        with suppress(ValueError):
            day = datetime(parts["year"], parts.get("month", 1), parts.get("day", 15))
            if "number" in parts:
                day += timedelta(days=parts["number"] - 15)
            if day.year == parts["year"]:
                return day
    return None


def _axis_dates(raster: Raster) -> list[datetime] | None:
    """Those of a NetCDF time axis, if there is one."""
    dataset, tags = raster.dataset, raster.dataset.tags()
    axes = [key.removesuffix("#units") for key, it in tags.items() if " since " in it]
    axis = next((it for it in axes if f"NETCDF_DIM_{it}" in dataset.tags(1)), None)
    if axis is None:
        return None
    import xarray  # slow to import, and seldom needed

    numbers = [float(dataset.tags(band)[f"NETCDF_DIM_{axis}"]) for band in dataset.indexes]
    time = {"units": tags[f"{axis}#units"], "calendar": tags.get(f"{axis}#calendar", "standard")}
    try:
        coder = xarray.coders.CFDatetimeCoder(use_cftime=False, time_unit="s")
        return coder.decode(xarray.Variable("time", numbers, time)).values.astype("M8[s]").tolist()
    except (ValueError, OverflowError):
        raise InputError(
            f"{raster.where} counts time in {time['units']} on the {time['calendar']} calendar, "
            "which cannot be read. Give the layer dates = [2021-11-08, ...], one for each band, or "
            "choose one, as in band = 1."
        ) from None


def _band_dates(raster: Raster) -> Sequence[datetime | None]:
    return _axis_dates(raster) or [date_in(name or "") for name in raster.dataset.descriptions]


def has_dated_bands(source: Source) -> bool:
    with open_raster(replace(source, band=1)) as raster:
        dates = _band_dates(raster) if raster.dataset.count > 1 else []
    return all(dates) and len(set(dates)) > 1


def _maps_in(source: Source, dated: bool) -> tuple[list[dict[str, Any]], Footprint]:
    """With `band`, or one band and no time axis, a file is one map of the date in its name."""
    with open_raster(replace(source, band=source.band or 1)) as raster:
        bands = [source.band] if source.band else raster.dataset.indexes
        named = date_in(Path(source.file).name)
        dates: Sequence[datetime | None] = [named] * len(bands)
        if dated and not source.band:
            dates = (
                (_axis_dates(raster) or dates) if named and len(bands) == 1 else _band_dates(raster)
            )
        pairs = zip(bands, dates, strict=True)
        return [
            {"file": source.file, "band": band, "date": it} for band, it in pairs
        ], raster.footprint


def with_maps(source: Source, files: Sequence[Path], dates: Sequence[date] = ()) -> Source:
    """`dates` are for the maps in the order of their files and bands.

    The layer lies where most of its files do.
    """
    where = f"layers.{source.layer}"
    found = [_maps_in(replace(source, file=str(it)), not dates) for it in files[: limits.MAPS + 1]]
    maps, commonest = [it for own, _ in found for it in own], mode(place for _, place in found)
    usual = next(own[0] for own, place in found if place == commonest)
    if not 2 <= len(maps) <= limits.MAPS:
        raise InputError(
            f"{where}: a dated layer has from 2 to {limits.MAPS:,} maps, and this has "
            f"{'more' if maps[1:] else 'one'}. In a study file, a single map takes file, not files."
        )
    if dates and len(dates) != len(maps):
        raise InputError(f"{where} has {len(maps)} maps, but dates has {len(dates)}")
    for one, given in zip(maps, dates or [it["date"] for it in maps], strict=True):
        if given is None:
            raise InputError(
                f"{where}: {_name(one)} has no date. Put one like 2021-11-08 in the name of each "
                "file or band, choose one band of each file with band = 1, or give the layer "
                "dates = [2021-11-08, ...]."
            )
        one["date"] = str(np.datetime64(given, "s"))
    maps.sort(key=lambda it: it["date"])
    for one, other in pairwise(maps):
        if one["date"] == other["date"]:
            raise InputError(
                f"{where}: {_name(one)} and {_name(other)} are both of {one['date'][:10]}. Narrow "
                "the pattern to one map for each date, or merge tiles into one file."
            )
    return replace(source, file=usual["file"], band=usual["band"], maps=maps)


def _name(one: dict[str, Any]) -> str:
    return one["file"] + f", band {one['band']}" * (one["band"] > 1)


def nearest(dates: Floats, seconds: Floats) -> Ints:
    """Of two that are as near, the earlier."""
    return np.searchsorted((dates[:-1] + dates[1:]) / 2, seconds)


def nearest_in_season(dates: Floats, seconds: Floats, tolerance: float) -> tuple[Ints, Floats]:
    """The nearest map or, if none is near, that of the same season in the nearest year that has
    one.

    Also the seconds by which its season is off.
    """
    found = nearest(dates, seconds)
    off = np.abs(dates[found] - seconds)
    years = range(
        int((dates[0] - seconds.max()) // YEAR), int((dates[-1] - seconds.min()) // YEAR) + 2
    )
    for year in sorted(years, key=abs):
        other = nearest(dates, seconds + year * YEAR)
        miss = np.abs(dates[other] - seconds - year * YEAR)
        better = (off > tolerance) & (miss < off)
        found[better], off[better] = other[better], miss[better]
    return found, off
