"""Tables and sentences as plain text."""

import textwrap
from collections.abc import Iterable, Sequence


def aligned(table: Sequence[Sequence[str]]) -> str:
    """A table with its columns lined up, and "?" for any character that is not printable."""
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in table)
    return "\n".join("".join(c if c.isprintable() else "?" for c in line) for line in lines)


def counted(count: int, noun: str) -> str:
    """A count and its noun, as in "1 visit" or "5 visits"."""
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def rough_duration(seconds: float) -> str:
    """A time to one significant digit, as in "20 seconds" or "3 hours"."""
    units = {"day": 86400, "hour": 3600, "minute": 60}
    unit = next((it for it in units if seconds >= units[it]), "second")
    return counted(int(float(f"{seconds / units.get(unit, 1):.1g}")), unit)


def wrapped(sentences: Iterable[str]) -> str:
    """The sentences, each starting a line, wrapped with a hanging indent."""
    return "\n".join(textwrap.fill(line, 100, subsequent_indent="  ") for line in sentences)
