"""Times that are split over columns: year, month and day or day of the year, hour, minute."""

import calendar
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import date, datetime, timedelta
from functools import cache

from rovedist.study.tables.dates import MONTHS, full_year
from rovedist.study.tables.names import ZONE, find, plain
from rovedist.study.tables.table import Table, is_blank
from rovedist.study.tables.times import has_clock, has_date

DATE_PARTS = {
    "year": ("year", "yr", "yyyy", "yy"),
    "month": ("month", "mon", "mo"),
    "day": ("day", "dayofmonth", "dd"),
    "day_of_year": (
        *("dayofyear", "doy", "julianday", "julian", "juliandate", "jday", "yday", "yearday"),
        *("ordinalday", "ordinaldate"),
    ),
}
CLOCK_PARTS = {
    "hour": ("hour", "hours", "hr", "hh"),
    "minute": ("minute", "minutes", "min"),
    "second": ("second", "seconds", "sec", "ss"),
}
PARTS = DATE_PARTS | CLOCK_PARTS


def part_columns(header: Sequence[str]) -> dict[str, int]:
    """Where a header has parts in UTC and others, those in UTC."""
    plains = [plain(name).removeprefix("gps").removeprefix("fix") for name in header]
    utc = [ZONE.sub("", name) if "utc" in name or "gmt" in name else "" for name in plains]
    names = utc if find(utc, PARTS["hour"]) is not None else plains
    bare = [ZONE.sub("", name) for name in plains]
    found = {}
    for role, known in PARTS.items():
        indices = (find(each, known) for each in (names, plains, bare))
        if (index := next((i for i in indices if i is not None), None)) is not None:
            found[role] = index
    return found


def gives_date(roles: Sequence[str]) -> bool:
    return "year" in roles and ("day" in roles or "day_of_year" in roles)


def join_parts(table: Table) -> Table:
    """With `date` and `time` in place of the parts, where those columns do not say it already."""
    if not table.cells.keys() & PARTS.keys():
        return table
    cells = {role: it for role, it in table.cells.items() if role not in PARTS}
    names = {role: it for role, it in table.names.items() if role not in PARTS}
    dated, clocked = (test(cells.get("time", ())) for test in (has_date, has_clock))

    def put(role: str, parts: list[str], text: Callable[..., str]) -> None:
        cells[role] = _joined(table, parts, text)
        names[role] = " + ".join(table.names[part] for part in parts)

    if "hour" in table.cells and not clocked:
        if dated:
            cells["date"], names["date"] = cells["time"], names["time"]
        put("time", [part for part in CLOCK_PARTS if part in table.cells], _clock)
    if gives_date([*table.cells]) and not dated and "date" not in cells:
        role = "date" if "time" in cells else "time"
        if {"month", "day"} <= table.cells.keys():
            put(role, ["year", "month", "day"], _calendar_date)
        else:
            day = "day_of_year" if "day_of_year" in table.cells else "day"
            put(role, ["year", day], _ordinal_date)
    return replace(table, cells=cells, names=names)


def _joined(table: Table, parts: list[str], text: Callable[..., str]) -> list[str]:
    once, joined = cache(text), []
    for index, values in enumerate(zip(*(table.cells[part] for part in parts), strict=True)):
        try:
            # A logger that leaves the seconds empty has still said when.
            lacking = any(is_blank(v) for v, p in zip(values, parts, strict=True) if p != "second")
            joined.append("" if lacking else once(*values))
        except (ValueError, OverflowError):
            others = "".join(
                f", with {table.names[part]} {value[:20]!r}"
                for part, value in zip(parts[1:], values[1:], strict=True)
            )
            what = "time of day" if parts[0] == "hour" else "date"
            problem = f"{others[2:]} is no {what}. Mend it, or see [tracks.columns].".lstrip()
            raise table.error(parts[0], index, problem) from None
    return joined


def _number(text: str, low: float, high: float, whole: bool = True) -> float:
    number = float(text.replace(",", "."))
    if not low <= number <= high or (whole and not number.is_integer()):
        raise ValueError(text)
    return number


def _year(text: str) -> int:
    return full_year(int(_number(text, 0, 2200)))


def _calendar_date(year: str, month: str, day: str) -> str:
    number = MONTHS.get(month.lower()) or int(_number(month, 1, 12))
    return date(_year(year), number, int(_number(day, 1, 31))).isoformat()


def _ordinal_date(year: str, day: str) -> str:
    """1 is 1 January, and 1.5 its noon."""
    days = _number(day, 1, 365.999999 + calendar.isleap(_year(year)), whole=False) - 1
    moment = datetime(_year(year), 1, 1) + timedelta(seconds=round(days * 86400))
    return str(moment.date() if days.is_integer() else moment)


def _clock(hour: str, minute: str | None = None, second: str = "") -> str:
    if ":" in hour:
        return hour
    seconds = 3600 * _number(hour, 0, 24, whole=minute is not None)
    seconds += 60 * _number(minute or "0", 0, 59)
    seconds += 0 if is_blank(second) else _number(second, 0, 60, whole=False)
    minutes, rest = divmod(math.floor(seconds + 1e-6), 60)
    return f"{minutes // 60:02}:{minutes % 60:02}:{rest:02}"
