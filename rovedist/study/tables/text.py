"""Tables in text files: where the header is, and what separates the values."""

import csv
import gzip
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

from rovedist.errors import InputError
from rovedist.study.tables.fixed_width import column_spans
from rovedist.study.tables.table import (
    HEADER_WITHIN,
    RULE,
    SAMPLE,
    Row,
    Table,
    Wanted,
    collect,
    no_header,
)

_DATE = re.compile(r"\d{1,4}[-/.]\w{1,3}[-/.]\d{1,4}")
_CLOCK = re.compile(r"\d\d?:\d\d\S*")


def read_text(path: Path, wanted: Wanted) -> Table:
    """The table in a text file, which may be gzipped."""
    top = list(islice(_lines(path, 0, wanted), HEADER_WITHIN))
    if any("\0" in line for line in top[:2]):
        raise InputError(f"{path} is not UTF-8 text, .xlsx, .rds or a GIS file. {wanted.encodings}")
    seen = []
    for above, line in enumerate(top):
        for separator in "\t;,|":
            header = _split(line, separator)
            if wanted.is_header(header):
                return _delimited(path, above, header, separator, wanted)
            seen.append(header)
    # Spaces come last, or a title with the words of a header would pass for one.
    for above, line in enumerate(top):
        header = _split(line.strip(), " ")
        if wanted.is_header(header) or wanted.is_header(re.split(" {2,}", line[:100_000].strip())):
            return _spaced(path, above, header, wanted)
    raise no_header(str(path), seen, wanted)


def _lines(path: Path, start: int, wanted: Wanted) -> Iterator[str]:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "rt", encoding=wanted.encoding or "utf-8", errors="replace") as file:
        yield from islice(chain([file.readline().lstrip("\ufeff")], file), start, None)


def _split(line: str, separator: str) -> list[str]:
    return next(csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True))


def _records(path: Path, above: int, separator: str, wanted: Wanted) -> Iterator[Row]:
    """The rows below the header, which has `above` lines above it."""
    trimmed = (line.rstrip(" \n") + "\n" for line in _lines(path, above + 1, wanted))
    reader = csv.reader(trimmed, delimiter=separator, skipinitialspace=True, strict=True)
    number = above + 1
    try:
        for number, row in enumerate(reader, above + 2):
            yield number, row
    except csv.Error as error:
        raise InputError(
            f"{path}, row {number + 1}: a quotation mark is out of place or not closed ({error})"
        ) from None


def _delimited(path: Path, above: int, header: list[str], separator: str, wanted: Wanted) -> Table:
    rows = _records(path, above, separator, wanted)
    if separator == " " and not _splits_times(header):
        rows = ((number, _joined_times(row, len(header))) for number, row in rows)
    first = list(islice(rows, SAMPLE))
    quoted = next(_lines(path, above + 1, wanted), "").startswith('"')
    if _has_row_names([row for _, row in first if any(row)], len(header), quoted):
        header = ["", *header]
    return collect(str(path), header, chain(first, rows), wanted)


def _has_row_names(rows: Sequence[list[str]], width: int, quoted: bool) -> bool:
    """Whether each row starts with a name that the header has no word for, as write.table's do."""
    if not rows or any(len(row) != width + 1 for row in rows) or not any(r[-1] for r in rows):
        return False
    names = [row[0] for row in rows]
    return len(set(names)) == len(names) and (quoted or all(map(str.isdecimal, names)))


def _splits_times(header: Iterable[str]) -> bool:
    """Whether the date and the time of day have a name each."""
    kinds = {("date" in name.lower(), "time" in name.lower()) for name in header}
    return {(True, False), (False, True)} <= kinds


def _joined_times(row: list[str], width: int) -> list[str]:
    """A row split at spaces, with each date joined again to its time of day."""
    if len(row) <= width:
        return row
    joined = row[:1]
    for cell in row[1:]:
        if _CLOCK.fullmatch(cell) and _DATE.fullmatch(joined[-1]):
            joined[-1] += " " + cell
        else:
            joined.append(cell)
    return joined


def _spaced(path: Path, above: int, header: list[str], wanted: Wanted) -> Table:
    """A table separated by spaces.

    It is read by position if the columns line up and a name or a value has a space or is missing.
    """
    line = next(_lines(path, above, wanted))

    def body() -> Iterator[tuple[int, str]]:
        lines = enumerate(_lines(path, above + 1, wanted), above + 2)
        return ((n, text) for n, text in lines if text.strip() and not RULE.fullmatch(text[:1000]))

    if '"' in line or all(len(text.split()) == len(header) for _, text in body()):
        return _delimited(path, above, header, " ", wanted)
    spans = column_spans(line, (text for _, text in body()))
    names = [line[span].strip() for span in spans]
    if wanted.is_header(names):
        rows = ((number, [text[span].strip() for span in spans]) for number, text in body())
        return collect(str(path), names, rows, wanted)
    if not wanted.is_header(header):
        raise no_header(str(path), [names], wanted)
    for number, text in body():
        if len(text.split()) < len(header) and "  " in text.strip():
            raise InputError(
                f"{path}, row {number} has fewer values than the header has names, and the "
                "columns do not line up to show which is missing. Export the table as CSV."
            )
    return _delimited(path, above, header, " ", wanted)
