"""Text files, workbooks, R's data frames and DataFrames, as tables."""

import gzip
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime, time
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import pandas as pd

from rovedist.errors import InputError
from rovedist.study.tables.rds import read_rds
from rovedist.study.tables.table import (
    HEADER_WITHIN,
    Row,
    Table,
    Wanted,
    cell_text,
    collect,
    no_header,
)
from rovedist.study.tables.text import read_text

_WORKBOOKS = (".xlsx", ".xlsm")


def count_lines(path: Path, most: int) -> int:
    """Quickly, and no further than just past `most`. Only text has lines."""
    lines, text = 0, path.suffix.lower() not in (*_WORKBOOKS, ".rds")
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
            while lines <= most and text and (chunk := file.read(2**22)):
                lines += max(chunk.count(b"\n"), chunk.count(b"\r"))
    except (OSError, EOFError, zlib.error) as error:
        raise _unreadable(path, error) from None
    return lines


def read_table(path: Path, wanted: Wanted, sheet: str | None = None) -> Table:
    suffix = path.suffix.lower()
    if suffix in (".rdata", ".rda"):
        raise InputError(f"{path} is a workspace of R; save the one data frame with saveRDS()")
    try:
        if suffix == ".rds":
            return frame_table(read_rds(path), wanted, str(path))
        return _workbook(path, wanted, sheet) if suffix in _WORKBOOKS else read_text(path, wanted)
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile, ParseError) as error:
        raise _unreadable(path, error) from None


def frame_table(frame: pd.DataFrame, wanted: Wanted, source: str = "The DataFrame") -> Table:
    """Rows are numbered from 1. A named index counts as a column."""
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    header = [str(name) for name in frame.columns]
    if not wanted.is_header(header):
        raise no_header(source, [header], wanted)
    rows = ([*map(cell_text, row)] for row in frame.itertuples(index=False, name=None))
    return collect(source, header, enumerate(rows, 1), wanted)


def _unreadable(path: Path, error: Exception) -> InputError:
    return InputError(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}")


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
            values = _with_dates(page) if wanted.date_cells else page.values
            rows: Iterator[Row] = enumerate(([*map(cell_text, row)] for row in values), 1)
            for _, header in islice(rows, HEADER_WITHIN):
                if wanted.is_header(header):
                    found[page.title] = header, rows
                    break
                seen.append(header)
        if len(found) > 1:
            raise InputError(f"{path} has tables on the sheets {[*found]}; {wanted.sheets}")
        if not found:
            raise no_header(str(path), seen, wanted)
        return collect(str(path), *found.popitem()[1], wanted)


def _with_dates(page: Any) -> Iterator[list[object]]:
    """A workbook holds a date as its midnight. It is meant as a date if the cell shows no hour,
    or if its column has no other time of day."""
    rows = list(page.rows)
    moments = [cell for row in rows for cell in row if isinstance(cell.value, datetime)]
    timed = {cell.column for cell in moments if cell.value.time() != time()}

    def value(cell: Any) -> object:
        midnight = isinstance(cell.value, datetime) and cell.value.time() == time()
        if midnight and (cell.column not in timed or "h" not in cell.number_format.lower()):
            return cell.value.date()
        return cell.value

    return ([*map(value, row)] for row in rows)
