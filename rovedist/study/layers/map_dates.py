"""The maps of a dated layer: their files, bands and dates, and which one holds at a time."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, datetime
from itertools import pairwise
from pathlib import Path
from statistics import mode
from typing import Any

import numpy as np

from rovedist.errors import InputError
from rovedist.model.grid import DAY, Floats, Ints
from rovedist.study import limits
from rovedist.study.layers.name_dates import dates_in
from rovedist.study.layers.opening import NotRasterError, open_file, raster_files
from rovedist.study.layers.raster import Map
from rovedist.study.layers.raster_file import RasterFile
from rovedist.study.layers.source import Footprint, Source
from rovedist.study.layers.time_axis import periods_of

YEAR = 365.2425 * DAY

Period = tuple[datetime, datetime]
"""The start and the end of the time that a map stands for, which are equal if it has one date."""


@dataclass
class _FoundMap:
    """A map of a series. With `by_name`, a date in its file's name comes before `period`."""

    file: str
    band: int
    footprint: Footprint
    period: Period | None = None
    by_name: bool = True

    def __str__(self) -> str:
        return self.file + f", band {self.band}" * (self.band > 1)

    def stored(self) -> dict[str, Any]:
        """As `Source.maps` holds it. A map with a period is dated by its middle."""
        assert self.period
        start, end = self.period
        times = {"date": start + (end - start) / 2}
        times |= {"start": start, "end": end} if start < end else {}
        texts = {key: it.isoformat(timespec="seconds") for key, it in times.items()}
        return {"file": self.file, "band": self.band, **texts}


def _band_periods(source: Source, file: RasterFile) -> Sequence[Period | None]:
    """Each band's period, from the file's time axis, or else the bands' tags or names."""
    if axis := file.time_axis():
        return periods_of(axis, source.where)
    tags = file.time_tags()
    dates = dates_in(tags, source.date_order, source.where)
    if not all(dates) or len(set(dates)) == 1 < len(dates):
        dates = dates_in(file.band_names(), source.date_order, source.where)
    return [(it, it) if it else None for it in dates]


def has_dated_bands(source: Source) -> bool:
    """Whether the file is a series by itself."""
    with open_file(source) as file:
        periods = _band_periods(source, file) if file.count > 1 else []
    return all(periods) and len(set(periods)) > 1


def _maps_in(source: Source, needs_dates: bool) -> list[_FoundMap]:
    """A file's maps. With `band`, or one band and no time axis, it is one map, dated by name."""
    with open_file(source) as file:
        place = Map(replace(source, band=source.band or 1), file).footprint
        bands = [source.band] if source.band else range(1, file.count + 1)
        if source.band or not needs_dates:
            return [_FoundMap(source.file, band, place) for band in bands]
        if file.count == 1 and not file.time_axis():
            own = None
            with suppress(InputError):  # the file's name may do instead
                (own,) = _band_periods(source, file)
            return [_FoundMap(source.file, 1, place, own)]
        periods = enumerate(_band_periods(source, file), 1)
        return [_FoundMap(source.file, band, place, it, by_name=False) for band, it in periods]


def _maps_among(source: Source, files: Sequence[Path], needs_dates: bool) -> list[_FoundMap]:
    """The maps in these files, but for side files and other kinds that are no rasters."""
    opened: dict[Path, list[_FoundMap]] = {}
    failed: dict[Path, InputError] = {}
    for file in files:
        try:
            opened[file] = _maps_in(replace(source, file=str(file)), needs_dates)
        except NotRasterError as error:
            failed[file] = error
        if len(opened) > 3 * limits.MAPS:  # too many, even if most are side files
            break
    if len({it.suffix for it in files}) > 1:
        beside = {part for it in opened for part in raster_files(it) if part.suffix != it.suffix}
        # A header and its data both open as the map, and list each other.
        opened = {it: maps for it, maps in opened.items() if it not in beside} or opened
    kinds = {it.suffix.lower() for it in opened}
    for file, failure in failed.items():
        if not opened or file.suffix.lower() in kinds:
            raise failure
    return [it for maps in opened.values() for it in maps]


def with_maps(
    source: Source,
    files: Sequence[Path],
    dates: Sequence[date] = (),
    tracked: tuple[float, float] | None = None,
) -> Source:
    """The source with the dated maps in these files.

    `dates` are for the maps in the order of their files and bands. The layer lies where most of
    the maps do that hold between the `tracked` seconds.
    """
    where, found = f"layers.{source.layer}", _maps_among(source, files, not dates)
    if not 2 <= len(found) <= limits.MAPS:
        raise InputError(
            f"{where}: a dated layer has from 2 to {limits.MAPS:,} maps, and this has "
            f"{'more' if found[1:] else 'one'}. In a study file, a single map takes file, not "
            "files."
        )
    if dates and len(dates) != len(found):
        raise InputError(f"{where} has {len(found)} maps, but dates has {len(dates)}")
    named = [it for it in found if it.by_name]
    days = [datetime(it.year, it.month, it.day) for it in dates] or dates_in(
        [Path(it.file).name for it in named], source.date_order, where
    )
    for one, day in zip(named, days, strict=True):
        one.period = (day, day) if day else one.period
    if undated := [it for it in found if it.period is None]:
        raise InputError(
            f"{where}: {undated[0]} has no date. Put one like 2021-11-08 in the name of each "
            "file or band, choose one band of each file with band = 1, or give the layer "
            "dates = [2021-11-08, ...]."
        )
    found.sort(key=lambda it: it.stored()["date"])
    maps = [it.stored() for it in found]
    for (one, day), (other, following) in pairwise(
        zip(found, (it["date"] for it in maps), strict=True)
    ):
        if day == following:
            raise InputError(
                f"{where}: {one} and {other} are both of {day[:10]}. Narrow the pattern to one "
                "map for each date, or merge tiles into one file."
            )
    source = replace(source, maps=maps)
    first, last = source.maps_at(np.array(tracked or (-np.inf, np.inf)))
    commonest = mode(it.footprint for it in found[first : last + 1])
    typical = next(it for it in found[first:] if it.footprint == commonest)
    return replace(source, file=typical.file, band=typical.band)


def _nearest(dates: Floats, seconds: Floats) -> Ints:
    """The index of the date nearest to each time. Of two that are as near, the earlier."""
    return np.searchsorted((dates[:-1] + dates[1:]) / 2, seconds)


def nearest_in_season(dates: Floats, seconds: Floats, tolerance: float) -> tuple[Ints, Floats]:
    """The map for each time, and the seconds by which its season is off.

    That is the nearest map or, if none is within `tolerance`, the one of the same season in the
    nearest year that has one.
    """
    found = _nearest(dates, seconds)
    off = np.abs(dates[found] - seconds)
    years = range(
        int((dates[0] - seconds.max()) // YEAR), int((dates[-1] - seconds.min()) // YEAR) + 2
    )
    for year in sorted(years, key=abs):
        other = _nearest(dates, seconds + year * YEAR)
        miss = np.abs(dates[other] - seconds - year * YEAR)
        better = (off > tolerance) & (miss < off)
        found[better], off[better] = other[better], miss[better]
    return found, off
