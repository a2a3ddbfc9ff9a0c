"""Tables for the terminal."""

import textwrap
from collections.abc import Iterable, Sequence


def aligned(table: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in table)
    return "\n".join("".join(c if c.isprintable() else "?" for c in line) for line in lines)


def wrapped(sentences: Iterable[str]) -> str:
    return "\n".join(textwrap.fill(line, 100, subsequent_indent="  ") for line in sentences)
