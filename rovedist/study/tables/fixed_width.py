"""The columns of fixed-width text."""

import re
from collections.abc import Iterable
from itertools import islice

import numpy as np

WIDEST = 5000
"""Characters of a line that are looked at."""

_ROW_NUMBER = re.compile(r"\s*\d{1,7} ")


def column_spans(header: str, lines: Iterable[str]) -> list[slice]:
    """Columns part where every line has a space.

    A word of the header with no value below it, or values with no word above them, belong to
    the column that is one space away: `Fix Status` over `3D`, or `time` over a date and its hour.
    """
    filled, lines = np.zeros(WIDEST, dtype=bool), iter(lines)
    numbered = True
    while batch := [line.rstrip()[:WIDEST] for line in islice(lines, 2000)]:
        numbered = numbered and all(map(_ROW_NUMBER.match, batch))
        marks = np.array(batch).view(np.uint32).reshape(len(batch), -1)
        filled[: marks.shape[1]] |= np.any(marks > ord(" "), axis=0)
    header = header.rstrip()[:WIDEST].ljust(WIDEST)
    used = "".join("x" if below else mark for mark, below in zip(header, filled, strict=True))
    spans = [slice(*word.span()) for word in re.finditer(r"\S+", used)]

    def whole(span: slice) -> bool:
        row_names = numbered and span.start == 0  # as R and pandas print a table
        return bool((row_names or header[span].strip()) and filled[span].any())

    for step in (1, -1):  # to the right first, since most such tables are aligned to the right
        joined: list[slice] = []
        for span in spans[::step]:
            last = joined[-1] if joined else span
            touches = span.start - last.stop == 1 or last.start - span.stop == 1
            if touches and not whole(last):
                joined[-1] = slice(min(last.start, span.start), max(last.stop, span.stop))
            else:
                joined.append(span)
        spans = joined[::step]
    return spans
