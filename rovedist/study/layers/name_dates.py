"""The dates in the names of a series of files or bands."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from rovedist.errors import InputError
from rovedist.study.tables.dates import MONTHS

_YEAR, _START, _END = r"(?P<year>(?:19|20)\d\d)", r"(?<!\d)", r"(?!\d)"
_NO_SIZE = r"(?!\d|k?m(?![a-z]))"
_MONTH_NAME = rf"(?<![a-z])(?P<month>{'|'.join(sorted(MONTHS, key=len, reverse=True))})(?![a-z])"
_CLOCK = (
    r"(?:(?P<lead>[-_. T]?)(?P<hour>[01]\d|2[0-3])"
    rf"(?:[-_.:h]?(?P<minute>[0-5]\d)(?:[-_.:]?[0-5]\d)?)?{_NO_SIZE})?"
)
_MARK, _GAP = r"(?P<mark>[-_./]?)", r"[-_. ]?"
_SPELLINGS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"(?-i:A|doy){_YEAR}(?P<number>\d{{3}})(?:\d{{6}})?{_END}",
        rf"{_START}{_YEAR}{_MARK}(?P<month>\d\d)(?P=mark)(?P<day>\d\d){_CLOCK}{_END}",
        rf"{_START}{_YEAR}{_GAP}{_MONTH_NAME}{_GAP}(?P<day>\d\d?){_NO_SIZE}",
        rf"{_START}(?P<day>\d\d?){_GAP}{_MONTH_NAME}{_GAP}{_YEAR}{_END}",
        rf"{_MONTH_NAME}{_GAP}(?P<day>\d\d?)[-_., ]+{_YEAR}{_END}",
        rf"{_START}(?P<one>\d\d){_MARK}(?P<other>\d\d)(?P=mark){_YEAR}{_CLOCK}{_END}",
        rf"{_START}(?P<one>\d\d?)(?P<mark>[-_./])(?P<other>\d\d?)(?P=mark){_YEAR}{_END}",
        rf"{_START}{_YEAR}(?P<mark>[-_.])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?){_NO_SIZE}",
        rf"{_START}{_YEAR}{_GAP}{_MONTH_NAME}",
        rf"{_MONTH_NAME}{_GAP}{_YEAR}{_END}",
        rf"{_START}{_YEAR}[-_.]?(?P<number>\d{{3}})(?![\dm])",
        rf"{_START}{_YEAR}[-_.m]?(?P<month>\d\d){_NO_SIZE}(?![-_.](?!00)\d\d?{_NO_SIZE})",
        rf"(?<![\da-z])(?<!\d[-_.])(?P<month>\d\d)[-_.]{_YEAR}{_END}",
    )
]
"""The surest first. `one` and `other` are a day and a month in either order."""


class _Reading(NamedTuple):
    """One way to read a name. `clock` is its time of day, and `bare` says that this is only two
    digits, which may as well number a tile or a version."""

    day: datetime
    clock: timedelta
    bare: bool


def dates_in(names: Sequence[str], order: str | None, where: str) -> list[datetime | None]:
    """Each name's date, such as 2021-11-08, 8Nov2021 or MODIS's A2021312. A month is its 15th.

    The names together show whether the day or the month comes first; if they do not, `order` ("dmy"
    or "mdy") must. A time of day counts only if it tells apart the maps of one day.
    """
    found = {each: _series(names, each) for each in ("dmy", "mdy")}
    if found["dmy"] == found["mdy"]:
        return found["dmy"]
    open_names = [name for name in names if _has_day_and_month(name)]
    possible = [it for it in found if all(_has_day_and_month(n, it) for n in open_names)]
    if len(possible) == 1:
        return found[possible[0]]
    if possible and order:
        return found[order]
    example = next(n for n, a, b in zip(names, *found.values(), strict=True) if a != b)
    if not possible:
        raise InputError(
            f"{where}: some names have the day first and some the month, as {example} may. Rename "
            "them like 2021-11-08, or give the layer dates = [2021-11-08, ...]."
        )
    raise InputError(
        f"{where}: the names do not show whether {example} has the day or the month first. Give "
        'the layer date_order = "dmy" or date_order = "mdy".'
    )


def _has_day_and_month(name: str, *orders: str) -> bool:
    """Whether the name's surest date has its year last, and is one in any of these orders."""
    for found in _matches(name):
        if any(_reading(found, order) for order in ("dmy", "mdy")):
            valid = any(_reading(found, order) for order in orders or ("dmy", "mdy"))
            return valid and "one" in found.groupdict()
    return False


def _matches(name: str) -> Iterator[re.Match[str]]:
    return (found for spelling in _SPELLINGS for found in spelling.finditer(name))


def _series(names: Sequence[str], order: str) -> list[datetime | None]:
    """Each name's surest date, unless that is the same in all, as a version's is."""
    options = [list(filter(None, (_reading(it, order) for it in _matches(n)))) for n in names]
    columns = list(zip_longest(*options)) or [(None,) * len(names)]
    chosen = columns[0]
    if len(set(chosen)) == 1:
        chosen = next((it for it in columns if all(it) and len(set(it)) == len(names)), chosen)
    readings = [it for it in chosen if it]
    timed = len({it.day for it in readings}) < len(readings)
    if timed and any(it.bare for it in readings):
        hours = sorted({it.clock.seconds for it in readings})
        timed = len(set(np.diff([*hours, hours[0] + 86400]))) == 1
    return [it and it.day + timed * it.clock for it in chosen]


def _reading(found: re.Match[str], order: str) -> _Reading | None:
    """The date that a match spells; None if there is no such date."""
    parts = {part: text for part, text in found.groupdict().items() if text}
    if "one" in parts:
        day_first = parts["one"], parts["other"]
        parts["day"], parts["month"] = day_first if order == "dmy" else day_first[::-1]
    month = MONTHS.get(parts.get("month", "").lower()) or int(parts.get("month", 1))
    with suppress(ValueError):
        day = datetime(int(parts["year"]), month, int(parts.get("day", 15)))
        if "number" in parts:
            day += timedelta(days=int(parts["number"]) - 15)
        if day.year == int(parts["year"]):
            clock = timedelta(hours=int(parts.get("hour", 0)), minutes=int(parts.get("minute", 0)))
            bare = parts.get("lead", "T").upper() != "T" and "minute" not in parts
            return _Reading(day, clock, bare)
    return None
