"""Delimited files, workbooks and DataFrames, as columns of text."""

import csv
import gzip
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from xml.etree.ElementTree import ParseError

import pandas as pd

from rovedist.errors import InputError

HEADER_WITHIN = 100
"""Rows at the top of a file in which its header is looked for."""

SAMPLE = 50

BLANK = frozenset({"", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "<na>", "\\n", "-", "."})

Row = tuple[int, list[str]]


@dataclass(frozen=True)
class Wanted:
    """How to know a table's header, and which columns to keep by role.

    `advice` is said of a file without such a header, and `sheets` of a workbook with several.
    """

    is_header: Callable[[Sequence[str]], bool]
    pick: Callable[[Sequence[str]], dict[str, int]]
    advice: str
    sheets: str = "save the one to use as a file of its own"


@dataclass(frozen=True)
class Table:
    """`names` and `cells` go by role. `rows` are numbered as a spreadsheet shows them.

    `sample` has the first cells of the columns that have no role.
    """

    source: str
    names: dict[str, str]
    cells: dict[str, list[str]]
    rows: list[int]
    sample: dict[str, list[str]]

    def error(self, role: str, index: int, problem: str) -> InputError:
        """The value is left out if it is a coordinate."""
        value = "" if role in ("x", "y") else f" {self.cells[role][index][:60]!r}"
        place = f"{self.source}, row {self.rows[index]}"
        if "animal" in self.cells and role != "animal" and self.cells["animal"][index]:
            place += f" (animal {self.cells['animal'][index]})"
        return InputError(f"{place}: {self.names[role]}{value} {problem}")


def is_blank(text: str) -> bool:
    return text.lower() in BLANK


def count_lines(path: Path, most: int) -> int:
    """Quickly, and no further than just past `most`. Workbooks have a limit of their own."""
    lines = 0
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
            while lines <= most and not _is_workbook(path) and (chunk := file.read(2**22)):
                lines += max(chunk.count(b"\n"), chunk.count(b"\r"))
    except (OSError, EOFError, zlib.error) as error:
        raise _unreadable(path, error) from None
    return lines


def read_table(path: Path, wanted: Wanted, sheet: str | None = None) -> Table:
    try:
        return _workbook(path, wanted, sheet) if _is_workbook(path) else _text(path, wanted)
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile, ParseError) as error:
        raise _unreadable(path, error) from None


def frame_table(frame: pd.DataFrame, wanted: Wanted) -> Table:
    """Rows are numbered from 1. A named index counts as a column."""
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    header = [str(name) for name in frame.columns]
    if not wanted.is_header(header):
        raise _no_header("The DataFrame", [header], wanted)
    rows = ([*map(_cell_text, row)] for row in frame.itertuples(index=False, name=None))
    return _collect("The DataFrame", header, enumerate(rows, 1), wanted)


def _is_workbook(path: Path) -> bool:
    return path.suffix.lower() in (".xlsx", ".xlsm")


def _unreadable(path: Path, error: Exception) -> InputError:
    return InputError(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}")


def _cell_text(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else str(value)


def _text(path: Path, wanted: Wanted) -> Table:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "rt", encoding="utf-8-sig", errors="replace") as file:
        top = list(islice(file, HEADER_WITHIN))
        if any("\0" in line for line in top[:2]):
            raise InputError(f'{path} is not UTF-8 text or .xlsx; save it as "CSV UTF-8"')
        seen = []
        # Spaces come last, or a title with the words of a header would pass for one.
        for separators in ("\t;,|", " "):
            for above, line in enumerate(top):
                for separator in separators:
                    reader = csv.reader(
                        [line[:100_000]], delimiter=separator, skipinitialspace=True
                    )
                    header = next(reader)
                    if wanted.is_header(header):
                        rows = _records(path, chain(top[above + 1 :], file), separator, above + 1)
                        return _collect(str(path), header, rows, wanted)
                    seen += [header] * (separator != " ")
    raise _no_header(str(path), seen, wanted)


def _records(path: Path, lines: Iterable[str], separator: str, above: int) -> Iterator[Row]:
    trimmed = (line.rstrip(" \n") + "\n" for line in lines)
    reader = csv.reader(trimmed, delimiter=separator, skipinitialspace=True, strict=True)
    number = above
    try:
        for number, row in enumerate(reader, above + 1):
            yield number, row
    except csv.Error as error:
        raise InputError(
            f"{path}, row {number + 1}: a quotation mark is out of place or not closed ({error})"
        ) from None


def _workbook(path: Path, wanted: Wanted, sheet: str | None) -> Table:
    import openpyxl

    try:
        book = openpyxl.load_workbook(path, read_only=True, data_only=True)
    except (KeyError, ValueError) as error:
        raise _unreadable(path, error) from None
    with closing(book):
        found, seen = {}, []
        if sheet and sheet not in book.sheetnames:
            raise InputError(f"tracks.sheet: {path} has no {sheet!r}, only {book.sheetnames}")
        for page in [book[sheet]] if sheet else book.worksheets:
            page.reset_dimensions()  # some programs write a wrong size, which would cut the table
            rows = enumerate(([*map(_cell_text, row)] for row in page.values), 1)
            for _, header in islice(rows, HEADER_WITHIN):
                if wanted.is_header(header):
                    found[page.title] = header, rows
                    break
                seen.append(header)
        if len(found) > 1:
            raise InputError(f"{path} has tables on the sheets {[*found]}; {wanted.sheets}")
        if not found:
            raise _no_header(str(path), seen, wanted)
        return _collect(str(path), *found.popitem()[1], wanted)


def _no_header(source: str, rows: Sequence[Sequence[str]], wanted: Wanted) -> InputError:
    words = ([cell for cell in row if any(map(str.isalpha, cell))] for row in rows)
    names = max(words, key=len, default=[])
    if not names:
        return InputError(f"{source} is empty, or has no row of column names")
    return InputError(f"{source}: {wanted.advice} Its columns are {', '.join(names)[:1000]}.")


def _collect(source: str, header: list[str], rows: Iterable[Row], wanted: Wanted) -> Table:
    header = [name.strip() for name in header]
    try:
        roles = wanted.pick(header)
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
    cells: dict[str, list[str]] = {role: [] for role in roles}
    columns = [(cells[role].append, index) for role, index in roles.items()]
    sample: list[list[str]] = []
    numbers, width = [], len(header)
    for number, row in rows:
        if len(row) < 2 and not "".join(row).strip():
            continue
        if len(row) > width and "".join(row[width:]).strip():
            raise InputError(
                f"{source}, row {number} has {len(row)} values under {width} column names. Look "
                "for a decimal comma or a separator inside a value, or a column without a name. "
                "R writes one unless row.names = FALSE."
            )
        row += [""] * (width - len(row))
        if row[0] == header[0] and [cell.strip() for cell in row[:width]] == header:
            continue  # files that were pasted together repeat the header
        for append, index in columns:
            append(row[index].strip())
        numbers.append(number)
        if len(sample) < SAMPLE:
            sample.append(row)
    others = {
        n: [row[i] for row in sample] for i, n in enumerate(header) if i not in roles.values()
    }
    return Table(source, {role: header[i] for role, i in roles.items()}, cells, numbers, others)
