"""Durations as people write them: "6h", "30 min", "1h30min", "2 days"."""

import re

_SECONDS = {
    **dict.fromkeys(("s", "sec", "second"), 1),
    **dict.fromkeys(("m", "min", "minute"), 60),
    **dict.fromkeys(("h", "hr", "hour"), 3600),
    **dict.fromkeys(("d", "day"), 86400),
    **dict.fromkeys(("w", "week"), 604800),
}
_PART = re.compile(r"(\d{1,9}(?:\.\d+)?)\s*([a-z]+)\s*")


def parse_duration(text: object) -> float:
    """The seconds in a text such as "6h". Raises ValueError for anything but numbers with units."""
    words = str(text).strip().lower()
    parts = [(float(n), unit.removesuffix("s") or unit) for n, unit in _PART.findall(words)]
    known = all(unit in _SECONDS for _, unit in parts) and not re.search(r"\d\s*ms", words)
    if not parts or not known or _PART.sub("", words):
        raise ValueError(f'{text!r} is not a duration; write it like "30min", "6h" or "30d"')
    return sum(number * _SECONDS[unit] for number, unit in parts)


def format_duration(seconds: float) -> str:
    """Seconds as a text such as "6h", in the largest unit that gives a whole number."""
    for unit in ("d", "h", "min"):
        if seconds and seconds % _SECONDS[unit] == 0:
            return f"{seconds / _SECONDS[unit]:.0f}{unit}"
    return f"{seconds:.10g}s"
