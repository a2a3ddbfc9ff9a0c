"""Calendar dates in any usual spelling. The order of day and month is never guessed."""

import re
from collections.abc import Iterable
from datetime import date

_NAMES = "january february march april may june july august september october november december"
MONTHS = {name[:n]: i for i, name in enumerate(_NAMES.split(), 1) for n in (3, 4, len(name))}
_EPOCH = date(1970, 1, 1).toordinal()
ORDERS = ("dmy", "mdy", "ymd")


class DateError(ValueError):
    """`text` is the first date that shows the problem."""

    def __init__(self, text: str, problem: str) -> None:
        super().__init__(problem)
        self.text = text


def read_dates(texts: Iterable[str], order: str | None) -> dict[str, int]:
    """Days since 1970 for each of one file's dates, which must all be in one order."""
    orders = [order] if order else list(ORDERS)
    days: dict[str, dict[str, int]] = {each: {} for each in ORDERS}
    for text in dict.fromkeys(texts):
        readings = {each: _day(text, each) for each in orders}
        orders = [each for each in orders if readings[each] is not None]
        if not orders and any(_day(text, each) is not None for each in ORDERS):
            other = f"tracks.date_order = {order!r}" if order else "the dates above it"
            raise DateError(text, f"has day and month in another order than {other}")
        if not orders:
            raise DateError(text, "is not a date and time; write it like 2024-01-31 18:00")
        for each in orders:
            days[each][text] = readings[each] or 0
    # Almost any dd/mm/yy is also a yy/mm/dd, but then consecutive days lie years apart.
    spans = {
        each: max(days[each].values(), default=0) - min(days[each].values(), default=0)
        for each in orders
    }
    if "ymd" in orders and spans["ymd"] > min(spans.values()) + 300:
        orders.remove("ymd")
    first = days[orders[0]]
    for text, day in first.items():
        if any(days[each][text] != day for each in orders):
            choices = " or ".join(
                f'date_order = "{each}" ({date.fromordinal(days[each][text] + _EPOCH):%d %B %Y})'
                for each in orders
            )
            raise DateError(
                text, f"does not show which is day and which month. Under [tracks], set {choices}."
            )
    return first


def full_year(year: int) -> int:
    """A year of two digits lies between 1970 and 2069."""
    return year if year >= 100 else year + (2000 if year < 70 else 1900)


def _day(text: str, order: str) -> int | None:
    """A four-digit year in front, or a month's name, settles the order by itself."""
    if re.fullmatch(r"(19|20)\d{6}", text):
        text = f"{text[:4]}-{text[4:6]}-{text[6:]}"
    parts = re.findall(r"\d+|[^\W\d_]+", text.lower())
    if len(parts) != 3 or max(map(len, parts)) > 9:
        return None
    if len(parts[0]) == 4 and parts[0].isdecimal():
        order = "ymd"
    elif parts[0] in MONTHS:
        order = "mdy"
    elif parts[1] in MONTHS and (order == "mdy" or len(parts[2]) == 4):
        order = "dmy"
    fields = dict(zip(order, parts, strict=True))
    try:
        year, month = int(fields["y"]), MONTHS.get(fields["m"]) or int(fields["m"])
        if len(fields["y"]) == 2:
            year = full_year(year)
        day = date(year, month, int(fields["d"]))
    except ValueError:
        return None
    return day.toordinal() - _EPOCH if 1800 <= year <= 2200 else None
