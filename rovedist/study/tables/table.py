"""Columns of text by their role, whatever kind of file they came from."""

import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress

from rovedist.errors import InputError

HEADER_WITHIN = 100
"""Rows at the top of a file in which its header is looked for."""

SAMPLE = 50
"""Rows that are kept of the columns without a role."""

BLANK = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "<na>", "\\n", "-", "."})

FLAG = "flag "
"""Prefix of the role of a column that is only searched for a few English words."""

RULE = re.compile(r"[\s|+:]*+[-=_]{2}[-=_\s|+:]*")
"""A line drawn under a header."""

_UNIT = re.compile(r"\D*((wgs|epsg|utm|etrs|nad|iso|gmt|utc)\D{0,6}\d+\D*)*", re.IGNORECASE)

_GARBLED = re.compile("[\ufffd\x80-\x9f]|[ÂÃ][\xa0-\xbf]|[ÄÅÐÑ][\xa1-\xbf]")
"""What bytes that are no UTF-8 become, and what UTF-8 becomes when it is read as Latin-1."""

_VALUE = re.compile(r"\s*[-+]?\d[\d.,:/ TZ+-]*")

Row = tuple[int, list[str]]


@dataclass(frozen=True)
class Declared:
    """What a file says of itself: the names of its `columns` by role, and the system of x and y."""

    columns: Mapping[str, str] = field(default_factory=dict)
    crs: str | None = None


@dataclass(frozen=True)
class Wanted:
    """How to know a table's header, and which columns to keep by role.

    `advice` is said of a file without such a header, and `sheets` of a workbook with several.
    With `date_cells`, a workbook's column or cell of dates is read without a time of day.
    `encoding` is that of the text if it is not UTF-8, and `encodings` the advice on garbled text.
    `given` returns what is wanted of a file that names the columns of some roles itself.
    """

    is_header: Callable[[Sequence[str]], bool]
    pick: Callable[[Sequence[str]], dict[str, int]]
    advice: str
    sheets: str = "save the one to use as a file of its own"
    date_cells: bool = False
    encoding: str | None = None
    encodings: str = 'Save the file as "CSV UTF-8".'
    given: "Callable[[Mapping[str, str]], Wanted] | None" = None


@dataclass(frozen=True)
class Table:
    """The columns of one file. `names` and `cells` go by role.

    `rows` are numbered as a spreadsheet shows them. `sample` has the first cells of the columns
    that have no role. `crs` is the system of x and y, if the file names it.
    """

    source: str
    names: dict[str, str]
    cells: dict[str, list[str]]
    rows: list[int]
    sample: dict[str, list[str]]
    crs: str | None = None

    @property
    def header(self) -> list[str]:
        return [*self.names.values(), *self.sample]

    def error(self, role: str, index: int, problem: str) -> InputError:
        """The error for one cell. Its value is left out if it is a coordinate."""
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
    """Whether a cell is empty, or holds one of the usual words for that."""
    return text.lower() in BLANK or text == "NaT"


def is_missing(label: str) -> bool:
    """Whether a class or a level is missing. "None" is a class like any other, and so is "Na"."""
    return is_blank(label) and label.lower() != "none" and label != "Na"


def is_garbled(text: str) -> bool:
    """Whether text shows the marks of having been decoded in the wrong encoding."""
    return bool(_GARBLED.search(text))


def check_text(table: Table, advice: str) -> None:
    """Refuse garbled text in the cells that are used. A row of units is not used."""
    first = int(table.starts_with_units(("x", "y", "time")))
    for role, cells in table.cells.items():
        if role not in ("x", "y", "time") and not role.startswith(FLAG):
            for cell in filter(is_garbled, dict.fromkeys(cells[first:])):
                problem = f"is in another encoding than it was read in. {advice}"
                raise table.error(role, cells.index(cell), problem)


def cell_text(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else str(value)


def no_header(source: str, rows: Sequence[Sequence[str]], wanted: Wanted) -> InputError:
    """The error for a file in whose first `rows` no header was found."""
    widest = max(rows, key=len, default=[])
    if sum(map(bool, map(_VALUE.fullmatch, widest))) >= max(2, len(widest) / 3):
        return InputError(
            f"{source}: the first row holds values, and no column names. Add a row of names above "
            "it, such as animal,time,longitude,latitude."
        )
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
