"""Times, from the text of a table to seconds since 1970 in UTC."""

import math
import re
from collections.abc import Iterable
from dataclasses import replace
from datetime import UTC, timedelta, timezone, tzinfo
from functools import lru_cache
from itertools import islice
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rovedist.model.grid import DAY, Floats
from rovedist.study.tables.dates import DateError, read_dates
from rovedist.study.tables.names import zone_of
from rovedist.study.tables.table import Table, is_blank

SERIAL_1970 = 25569
"""A spreadsheet's number for 1 January 1970."""

_CLOCK = re.compile(
    r"(?P<h>\d\d?):(?P<m>[0-5]\d)(:(?P<s>[0-5]\d([.,]\d+)?|60))?\s*((?P<half>[ap])\.?m\.?)?\s*"
    r"(?P<zone>z|utc|gmt)?\s*((?P<sign>[+-])(?P<zh>[01]?\d)(:?(?P<zm>[0-5]\d))?)?",
    re.IGNORECASE,
)
_NUMBER = re.compile(r"\d+([.,]\d*)?(e[+-]?\d+)?", re.IGNORECASE)
_DOTTED = re.compile(r"(?<=\d[ T_])\s*(\d\d?)[.h-](\d\d)(?:[.-](\d\d))?(?!\d)", re.IGNORECASE)
_COMPACT = re.compile(r"(?:(?<=^\d{8}[ T_])|(?<=^(?:19|20)\d{6})(?=\d{6}$))(\d\d)(\d\d)(\d\d)?")
_ALONE = re.compile(r"^(\d\d?)\.(\d\d)\.(\d\d)(?!\d)")
_ISO = re.compile(r"(?:(?:19|20)\d\d-\d\d-\d\d[ T][012]\d:[0-5]\d(?::[0-5]\d(?:\.0+)?)?\n)+")
_NO_ZONE = math.nan
_BEFORE_CLOCK = " Tt_,"

Moment = tuple[str | None, float, float]
"""A date's text if there is one, the seconds to add to it, and the offset from UTC or NaN."""


def read_times(
    table: Table,
    role: str,
    order: str | None,
    zone: str | None,
    date_role: str | None = None,
    later: Floats | float = 0.0,
) -> tuple[Floats, NDArray[np.bool_], bool]:
    """The times, NaN where blank; which of them occur twice in the zone; whether UTC was assumed.

    A time's own offset comes first, then "UTC" or "GMT" in the column's name, then `zone`.
    `later` is seconds to add on the wall clock, where a day always has 24 hours.
    """
    cells = table.cells[role]
    if any(":" not in text for text in _first(cells)):
        cells = [with_colons(text, date_role is not None) for text in cells]
        table = replace(table, cells=table.cells | {role: cells})
    read = None if date_role else _iso(cells)
    seconds, offsets = read or _wall_clock(table, role, order, date_role)
    seconds += later
    naive = np.isnan(offsets) & ~np.isnan(seconds)
    named = zone_of(table.names[role])
    ambiguous = np.zeros(len(seconds), dtype=bool)
    if naive.any() and named == "local" and zone is None:
        problem = 'is local time. Set its zone under [tracks], as in timezone = "Europe/Rome".'
        raise table.error(role, int(naive.argmax()), problem)
    if naive.any() and named != "utc" and zone:
        offsets[naive], ambiguous[naive] = _offsets(table, role, seconds, naive, zone)
    assumed = bool(naive.any()) and named is None and zone is None
    return seconds - np.nan_to_num(offsets), ambiguous, assumed


def with_colons(text: str, may_lack_date: bool = False) -> str:
    """06.00.00 after a date, or 20240131T0600, as 06:00:00. Alone, the first may be a date."""
    if ":" in text[:-3]:
        return text
    found = _DOTTED.search(text) or _COMPACT.search(text) or (may_lack_date and _ALONE.match(text))
    if not found:
        return text
    date = text[: found.start()].rstrip(_BEFORE_CLOCK)
    return f"{date} {found[1]}:{found[2]}:{found[3] or '00'}{text[found.end() :]}".lstrip()


def is_whole_day(text: str) -> bool:
    """Whether a time is a date alone."""
    return ":" not in with_colons(text) and not re.fullmatch(r"\d+[.,]\d+|\d{9,}", text)


def has_clock(cells: Iterable[str]) -> bool:
    """Whether a column gives the time of day. A date that was saved as its midnight does not."""
    texts = _first(cells)
    midnights = all(re.search(r"\d[ T]0?0:00(:00(\.0+)?)?(Z|\+00:00)?$", it) for it in texts)
    return not midnights and any(not is_whole_day(it) or _is_dotted_clock(it) for it in texts)


def has_date(cells: Iterable[str]) -> bool:
    texts = _first(cells)
    alone = r"\d\d?:.*|\d{1,4}|0[.,]\d+"
    return not any(map(_is_dotted_clock, texts)) and any(not re.fullmatch(alone, t) for t in texts)


def _is_dotted_clock(text: str) -> bool:
    """No date has a day or month 00."""
    return bool(_ALONE.match(text)) and "00" in text.split(".")[:2]


def _first(cells: Iterable[str]) -> list[str]:
    return list(islice((text for text in cells if not is_blank(text)), 200))


def _iso(cells: list[str]) -> tuple[Floats, Floats] | None:
    """The commonest spelling, all at once; None if any cell is written otherwise."""
    zoned = bool(cells) and cells[0].endswith("Z")
    seconds = np.empty(len(cells))
    for start in range(0, len(cells), 10_000):
        batch = cells[start : start + 10_000]
        if zoned:
            batch = [text[:-1] if text.endswith("Z") else "" for text in batch]
        if not _ISO.fullmatch("\n".join(batch) + "\n"):
            return None
        try:
            seconds[start : start + 10_000] = np.array(batch, "datetime64[s]").astype(np.int64)
        except ValueError:
            return None
    return seconds, np.full(len(cells), 0.0 if zoned else _NO_ZONE)


def _wall_clock(
    table: Table, role: str, order: str | None, date_role: str | None
) -> tuple[Floats, Floats]:
    seconds, offsets = np.full((2, len(table.rows)), np.nan)
    dates: dict[str, int] = {}
    first_seen: list[tuple[str, int]] = []
    codes = np.full(len(table.rows), -1)
    filler = _filler_date(table, role, date_role)
    for index, text in enumerate(table.cells[role]):
        if is_blank(text):
            continue
        source = role
        try:
            date, second, offset = _moment(text)
            if date in ("", filler):
                if date_role is None:
                    raise ValueError(
                        "has no date. Name its column with date under [tracks.columns]."
                    )
                source = date_role
                if is_blank(table.cells[source][index]):
                    continue
                date, start, _ = _moment(table.cells[source][index])
                second += start // DAY * DAY
        except ValueError as error:
            raise table.error(source, index, str(error)) from None
        seconds[index], offsets[index] = second, offset
        if date is not None:
            codes[index] = dates.setdefault(date, len(dates))
            if len(dates) > len(first_seen):
                first_seen.append((source, index))
    try:
        days = read_dates(dates, order)
    except DateError as error:
        raise table.error(*first_seen[dates[error.text]], str(error)) from None
    return seconds + np.array([*(days[date] for date in dates), 0])[codes] * DAY, offsets


def _filler_date(table: Table, role: str, date_role: str | None) -> str:
    """The date that a program has put before every time of day, or "" if there is none.

    R writes a spreadsheet's 06:00 as 1899-12-31 06:00, and parses "06:00" as a time of today.
    """
    if date_role is None:
        return ""
    texts = (text for text in table.cells[role] if not is_blank(text))
    dates = (_CLOCK.split(text, 1)[0].rstrip(_BEFORE_CLOCK) for text in texts)
    first = next(dates, "")
    if not first or any(date != first for date in dates):
        return ""
    # One true day can be two in another zone, but not three.
    days = {_CLOCK.split(text, 1)[0] for text in table.cells[date_role] if not is_blank(text)}
    return first if len(days) > 2 or re.search(r"\b(1899|190[04]|1970)\b", first) else ""


def _moment(text: str) -> Moment:
    """The date is "" for a time of day alone, and None for a number that includes the date."""
    colon = text.find(":")
    if colon > 0:
        start = colon - 2 if colon > 1 and text[colon - 2].isdecimal() else colon - 1
        return text[:start].rstrip(_BEFORE_CLOCK), *_clock(text[start:])
    if not _NUMBER.fullmatch(text) or re.fullmatch(r"(19|20)\d{6}", text):
        return text, 0.0, _NO_ZONE
    number = float(text.replace(",", "."))
    if number < 1:
        return "", round(number * DAY), _NO_ZONE
    if 20_000 <= number <= 80_000:
        return None, round((number - SERIAL_1970) * DAY), _NO_ZONE
    for unit in (1, 1000):
        if 3e8 <= number / unit <= 4e9:
            return None, number / unit, 0.0
    raise ValueError(
        "is not a date and time. If the time is split over columns, name them with year, month, "
        "day or day_of_year, hour and minute under [tracks.columns]. Only if the rows have no "
        "times, are one interval apart and include every missed fix, set time = false there."
    )


@lru_cache(maxsize=100_000)
def _clock(text: str) -> tuple[float, float]:
    if re.fullmatch(r"\d\d?:\d\d[.,]\d+", text):
        raise ValueError(
            "holds only minutes and seconds: a spreadsheet has cut off the date and hour. Use the "
            "original file, or format the column as yyyy-mm-dd hh:mm:ss before saving."
        )
    clock = _CLOCK.fullmatch(text)
    if not clock or int(clock["h"]) > (12 if clock["half"] else 24):
        raise ValueError(
            "is not a date and time; write it like 2024-01-31 18:00, with a zone only as UTC or "
            "an offset such as +01:00"
        )
    hour = int(clock["h"])
    if clock["half"]:
        hour = hour % 12 + 12 * (clock["half"].lower() == "p")
    seconds = 3600 * hour + 60 * int(clock["m"]) + float((clock["s"] or "0").replace(",", "."))
    if clock["sign"]:
        return seconds, int(clock["sign"] + "60") * (60 * int(clock["zh"]) + int(clock["zm"] or 0))
    return seconds, 0.0 if clock["zone"] else _NO_ZONE


def tzinfo_of(zone: str) -> tzinfo:
    if zone[0] in "+-":
        return timezone(int(zone[0] + "1") * timedelta(hours=int(zone[1:3]), minutes=int(zone[4:])))
    return UTC if zone == "UTC" else ZoneInfo(zone)


def _offsets(
    table: Table, role: str, seconds: Floats, naive: NDArray[np.bool_], zone: str
) -> tuple[Floats, NDArray[np.bool_]]:
    """The zone's offsets at these wall-clock times, and which times it has twice."""
    wall = pd.DatetimeIndex(seconds[naive].astype(np.int64).astype("datetime64[s]"))
    readings = [
        wall.tz_localize(tzinfo_of(zone), ambiguous=np.full(len(wall), summer), nonexistent="NaT")
        for summer in (True, False)
    ]
    if readings[0].hasnans:
        raise table.error(
            role,
            int(np.flatnonzero(naive)[readings[0].isna().argmax()]),
            f"does not exist in {zone}, where the clocks skip that hour. The collar probably keeps "
            'UTC or a fixed offset: set tracks.timezone to "UTC" or to one such as "+01:00".',
        )
    offsets = (wall - readings[0].tz_convert(None)).total_seconds().to_numpy()
    return offsets, np.asarray(readings[0] != readings[1])
