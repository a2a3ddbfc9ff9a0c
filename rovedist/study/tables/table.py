"""Columns of text by their role, whatever kind of file they came from."""

import re
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import compress

from rovedist.errors import InputError

HEADER_WITHIN = 100
"""Rows at the top of a file in which its header is looked for."""

SAMPLE = 50

BLANK = frozenset({"", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "<na>", "\\n", "-", "."})

RULE = re.compile(r"[\s|+:]*+[-=_]{2}[-=_\s|+:]*")
"""A line drawn under a header."""

_UNIT = re.compile(r"\D*((wgs|epsg|utm|etrs|nad|iso|gmt|utc)\D{0,6}\d+\D*)*", re.IGNORECASE)

Row = tuple[int, list[str]]


@dataclass(frozen=True)
class Wanted:
    """How to know a table's header, and which columns to keep by role.

    `advice` is said of a file without such a header, and `sheets` of a workbook with several.
    With `date_cells`, a workbook's column or cell of dates is read without a time of day.
    """

    is_header: Callable[[Sequence[str]], bool]
    pick: Callable[[Sequence[str]], dict[str, int]]
    advice: str
    sheets: str = "save the one to use as a file of its own"
    date_cells: bool = False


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

    @property
    def header(self) -> list[str]:
        return [*self.names.values(), *self.sample]

    def error(self, role: str, index: int, problem: str) -> InputError:
        """The value is left out if it is a coordinate."""
        value = "" if role in ("x", "y") else f" {self.cells[role][index][:60]!r}"
        place = f"{self.source}, row {self.rows[index]}"
        if "animal" in self.cells and role != "animal" and self.cells["animal"][index]:
            place += f" (animal {self.cells['animal'][index]})"
        return InputError(f"{place}: {self.names[role]}{value} {problem}")

    def only(self, keep: Sequence[bool]) -> "Table":
        if all(keep):
            return self
        cells = {role: list(compress(column, keep)) for role, column in self.cells.items()}
        return replace(self, cells=cells, rows=list(compress(self.rows, keep)))

    def starts_with_units(self, roles: Sequence[str]) -> bool:
        """Whether the first row has words such as [m] or hh:mm in these columns of numbers."""
        first = [self.cells[role][0] for role in roles if self.rows and role in self.cells]
        return not all(map(is_blank, first)) and all(_UNIT.fullmatch(it[:60]) for it in first)


def is_blank(text: str) -> bool:
    return text.lower() in BLANK


def is_missing(label: str) -> bool:
    """As `is_blank`, where "none" is a class like any other."""
    return is_blank(label) and label != "none"


def cell_text(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else str(value)


def no_header(source: str, rows: Sequence[Sequence[str]], wanted: Wanted) -> InputError:
    words = ([cell for cell in row if any(map(str.isalpha, cell))] for row in rows)
    names = max(words, key=len, default=[])
    if not names:
        return InputError(f"{source} is empty, or has no row of column names")
    return InputError(f"{source}: {wanted.advice} Its columns are {', '.join(names)[:1000]}.")


def collect(source: str, header: list[str], rows: Iterable[Row], wanted: Wanted) -> Table:
    """The wanted columns, without empty lines, repeated headers and a rule under the header."""
    header = [name.strip() for name in header]
    try:
        roles = wanted.pick(header)
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
    cells: dict[str, list[str]] = {role: [] for role in roles}
    varied = [(cells[role].append, i) for role, i in roles.items() if role in ("x", "y", "time")]
    # Names and flags repeat, so each is held once.
    others = [
        (cells[role].append, i) for role, i in roles.items() if role not in ("x", "y", "time")
    ]
    sample: list[list[str]] = []
    numbers, width, intern = [], len(header), sys.intern
    for number, row in rows:
        if len(row) < 2 and not "".join(row).strip():
            continue
        if len(sample) < 2 and RULE.fullmatch(" ".join(row)[:1000]):
            continue
        if len(row) != width:
            if "".join(row[width:]).strip():
                raise InputError(
                    f"{source}, row {number} has {len(row)} values under {width} column names. "
                    "Look for a decimal comma or a separator inside a value, or a column without "
                    "a name."
                )
            row += [""] * (width - len(row))
        if row[0] == header[0] and [cell.strip() for cell in row[:width]] == header:
            continue  # files that were pasted together repeat the header
        for append, index in varied:
            append(row[index].strip())
        for append, index in others:
            append(intern(row[index].strip()))
        numbers.append(number)
        if len(sample) < SAMPLE:
            sample.append(row)
    rest = {n: [row[i] for row in sample] for i, n in enumerate(header) if i not in roles.values()}
    return Table(source, {role: header[i] for role, i in roles.items()}, cells, numbers, rest)
