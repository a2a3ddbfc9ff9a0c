"""The maps of a dated layer: their files, bands and dates, and which one holds at a time."""

import glob
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime, timedelta
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from rovedist.errors import InputError
from rovedist.model.grid import DAY, Floats, Ints
from rovedist.study import limits
from rovedist.study.layers.raster import open_raster
from rovedist.study.layers.source import Source

YEAR = 365.2425 * DAY
NEAR = 1.5
"""By default a step must be within this many of the usual gaps between maps of one."""

_SIDECARS = (".prj", ".xml", ".tfw", ".ovr", ".hdr", ".gri", ".qml", ".txt", ".csv", ".json", ".md")
_DATE = re.compile(
    r"(?<!\d)(?P<year>(?:19|20)\d\d)(?:(?P<mark>[-_.]?)(?P<month>\d\d)(?P=mark)(?P<day>\d\d)"
    r"|[-_.]?(?P<number>\d{3}))(?!\d)"
)


def date_in(name: str) -> datetime | None:
    """The first date such as 2021-11-08, 2021_11_08, 20211108, or MODIS's A2021312."""
    for found in _DATE.finditer(name):
        year = int(found["year"])
        with suppress(ValueError):
            if not found["number"]:
                return datetime(year, int(found["month"]), int(found["day"]))
            day = datetime(year, 1, 1) + timedelta(days=int(found["number"]) - 1)
            if day.year == year:
                return day
    return None


def series_files(layer: str, patterns: Sequence[Path | str], folder: Path) -> list[Path]:
    """Each pattern is a file, a folder, or one such as `ndvi/*.tif`."""
    files = []
    for pattern in patterns:
        path = folder / Path(pattern).expanduser()
        found = (
            [path]
            if path.is_file()
            else sorted(path.glob("[!.]*"))
            if path.is_dir()
            else [
                folder / it
                for it in sorted(glob.glob(str(Path(pattern).expanduser()), root_dir=folder))  # noqa: PTH207
            ]
        )
        found = [
            it.parent.resolve() / it.name
            for it in found
            if it.is_file() and it.suffix.lower() not in _SIDECARS
        ]
        if not found:
            raise InputError(f"layers.{layer}: no file matches {path}")
        files += found
    return list(dict.fromkeys(files))


def _band_dates(source: Source) -> list[datetime | None]:
    """From a NetCDF time axis, or else from the bands' names."""
    with open_raster(replace(source, band=1)) as raster:
        dataset = raster.dataset
        tags = dataset.tags()
        axes = [
            key.removesuffix("#units")
            for key, it in tags.items()
            if " since " in it and key.endswith("#units")
        ]
        axis = next((it for it in axes if f"NETCDF_DIM_{it}" in dataset.tags(1)), None)
        if axis is None:
            return [date_in(name or "") for name in dataset.descriptions]
        numbers = [float(dataset.tags(band)[f"NETCDF_DIM_{axis}"]) for band in dataset.indexes]
    import xarray

    time = {"units": tags[f"{axis}#units"], "calendar": tags.get(f"{axis}#calendar", "standard")}
    try:
        coder = xarray.coders.CFDatetimeCoder(use_cftime=False, time_unit="s")
        return coder.decode(xarray.Variable("time", numbers, time)).values.astype("M8[s]").tolist()
    except (ValueError, OverflowError):
        raise InputError(
            f"{raster.where} counts time in {time['units']} on the {time['calendar']} calendar, "
            "which cannot be read. Give the layer dates = [2021-11-08, ...], one for each band."
        ) from None


def has_dated_bands(source: Source) -> bool:
    return len(dates := _band_dates(source)) > 1 and all(dates) and len(set(dates)) > 1


def with_maps(source: Source, files: Sequence[Path], dates: Sequence[date] = ()) -> Source:
    """A file's name gives its date if `band` is set or it has one band; or else each band is a map.

    `dates` are for the maps in the order of their files and bands.
    """
    where, maps = f"layers.{source.layer}", list[dict[str, Any]]()
    for file in files[: limits.MAPS + 1]:
        own = [None] if source.band else _band_dates(replace(source, file=str(file)))
        if len(own) == 1:
            own = [date_in(file.name) or own[0]]
        maps += [
            {"file": str(file), "band": source.band or i, "date": it} for i, it in enumerate(own, 1)
        ]
    if not 2 <= len(maps) <= limits.MAPS:
        raise InputError(
            f"{where}: a dated layer has from 2 to {limits.MAPS:,} maps, and this has "
            f"{'more' if maps[1:] else 'one'}. For a single map write file, not files."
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
    return replace(source, file=maps[0]["file"], band=maps[0]["band"], maps=maps)


def _name(one: dict[str, Any]) -> str:
    return one["file"] + f", band {one['band']}" * (one["band"] > 1)


def usual_tolerance(dates: Floats) -> float:
    return NEAR * float(np.median(np.diff(dates)))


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
