"""Text files, workbooks, GIS files, R's data frames and DataFrames, as tables."""

import gzip
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from datetime import datetime, time
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import pandas as pd

from rovedist.errors import InputError
from rovedist.study import limits
from rovedist.study.gis_files import SIDE_FILES, NotVectorError
from rovedist.study.tables.points import read_points
from rovedist.study.tables.rds import read_rds
from rovedist.study.tables.table import (
    HEADER_WITHIN,
    Declared,
    Row,
    Table,
    Wanted,
    cell_text,
    check_text,
    collect,
    no_header,
)
from rovedist.study.tables.text import read_text

_WORKBOOKS = (".xlsx", ".xlsm")
_TEXT = (".csv", ".tsv", ".txt", ".gz")
"""Files with other names are offered to GDAL before they are taken for text."""


def count_lines(path: Path, most: int) -> int:
    """A quick count of the lines of a file that is named as text, which stops just past `most`."""
    return _count_lines(path, most) if path.suffix.lower() in _TEXT else 0


def _count_lines(path: Path, most: int) -> int:
    lines = 0
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
            while lines <= most and (chunk := file.read(2**22)):
                lines += max(chunk.count(b"\n"), chunk.count(b"\r"))
    except (OSError, EOFError, zlib.error) as error:
        raise _unreadable(path, error) from None
    return lines


def read_table(path: Path, wanted: Wanted, sheet: str | None = None) -> Table:
    """The wanted columns of a file. `sheet` is a workbook's sheet or a GIS file's layer."""
    try:
        table = _read(path, wanted, sheet)
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile, ParseError, UnicodeError) as error:
        raise _unreadable(path, error) from None
    check_text(table, wanted.encodings)
    return table


def _read(path: Path, wanted: Wanted, sheet: str | None) -> Table:
    suffix = path.suffix.lower()
    if suffix in (".rdata", ".rda"):
        raise InputError(f"{path} is a workspace of R; save the one data frame with saveRDS()")
    if suffix in _TEXT:
        return read_text(path, wanted)
    if suffix in _WORKBOOKS:
        return _workbook(path, wanted, sheet)
    try:
        found = read_rds(path) if suffix == ".rds" else read_points(path, wanted, sheet)
    except NotVectorError:
        if suffix in SIDE_FILES or path.is_dir():
            raise
        found = None
    rows = len(found[0]) if found else _count_lines(path, limits.ROWS) - 1
    if rows > limits.ROWS:
        raise InputError(f"{path} has more than {limits.ROWS:,} rows, which is the limit.")
    return frame_table(found[0], wanted, str(path), found[1]) if found else read_text(path, wanted)


def frame_table(
    frame: pd.DataFrame,
    wanted: Wanted,
    source: str = "The DataFrame",
    declared: Declared | None = None,
) -> Table:
    """The wanted columns of a data frame. Rows count from 1, and a named index is a column."""
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    if declared and wanted.given:
        wanted = wanted.given(declared.columns)
    header = [str(name) for name in frame.columns]
    if not wanted.is_header(header):
        raise no_header(source, [header], wanted)
    rows = ([*map(cell_text, row)] for row in frame.itertuples(index=False, name=None))
    table = collect(source, header, enumerate(rows, 1), wanted)
    if declared and table.names.get("x") == declared.columns.get("x"):
        return replace(table, crs=declared.crs)
    return table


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
    """A sheet's rows, with dates in place of the midnights that a workbook holds for them.

    A midnight is meant as a date if its cell shows no hour, or its column has no other time of day.
    """
    rows = list(page.rows)
    moments = [cell for row in rows for cell in row if isinstance(cell.value, datetime)]
    timed = {cell.column for cell in moments if cell.value.time() != time()}

    def value(cell: Any) -> object:
        midnight = isinstance(cell.value, datetime) and cell.value.time() == time()
        if midnight and (cell.column not in timed or "h" not in cell.number_format.lower()):
            return cell.value.date()
        return cell.value

    return ([*map(value, row)] for row in rows)
