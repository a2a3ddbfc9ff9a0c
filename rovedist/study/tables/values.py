"""Coordinates and measurements, from the text of a table."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rovedist.model.grid import Floats
from rovedist.study.tables.table import Table, is_blank

_SPACING = str.maketrans({"\u2212": "-", **dict.fromkeys(" \u00a0\u202f\u2009'\u2019°")})
_NUMBER = {
    ".": re.compile(r"[+-]?([1-9]\d{0,2}(,\d{3})+|\d*)(\.\d*)?(e[+-]?\d+)?", re.IGNORECASE),
    ",": re.compile(r"[+-]?([1-9]\d{0,2}(\.\d{3})+|\d*)(,\d*)?(e[+-]?\d+)?", re.IGNORECASE),
}
_UNUSUAL = re.compile(r"[^0-9.-]")


class NumberAdvice(NamedTuple):
    """How the user sets the decimal mark, and what to add about a cell that is no number."""

    decimal: str
    no_number: str = ""


def coordinates(
    table: Table, decimal: str | None, degrees: bool, advice: NumberAdvice
) -> tuple[Floats, Floats]:
    """x and y, NaN where blank. Both have one decimal mark, by default the evident one."""
    decimal = decimal or _decimal_mark(table, ("x", "y"), degrees, advice)
    return _numbers(table, "x", decimal, advice), _numbers(table, "y", decimal, advice)


def measurements(table: Table, role: str, decimal: str | None, advice: NumberAdvice) -> Floats:
    """A column's numbers, NaN where a cell is blank. True and false are 1 and 0."""
    words = {"true": "1", "false": "0", "yes": "1", "no": "0"}
    table = replace(
        table, cells=table.cells | {role: [words.get(it.lower(), it) for it in table.cells[role]]}
    )
    decimal = decimal or _decimal_mark(table, (role, "x", "y"), False, advice)
    return _numbers(table, role, decimal, advice._replace(no_number=""))


def _decimal_mark(table: Table, roles: Sequence[str], degrees: bool, advice: NumberAdvice) -> str:
    """The mark that the first telling value has. 1,234 tells nothing, except in degrees."""
    doubtful = None
    for role in roles:
        for index, cell in enumerate(table.cells[role]):
            text = cell.translate(_SPACING) if "," in cell or "." in cell else ""
            marks = [mark for mark in ".," if text and _NUMBER[mark].fullmatch(text)]
            if len(marks) == 1:
                return marks[0]
            if marks and "," in text:
                doubtful = doubtful or (role, index)
    if doubtful and not degrees:
        raise table.error(
            *doubtful, f"has a comma that may mark decimals or thousands. {advice.decimal}"
        )
    return "," if doubtful else "."


def _numbers(table: Table, role: str, decimal: str, advice: NumberAdvice) -> Floats:
    numbers = np.full(len(table.rows), np.nan)
    grouping = "," if decimal == "." else "."
    pattern = _NUMBER[decimal]
    cells = table.cells[role]
    if decimal == "." and not _UNUSUAL.search("".join(cells)):
        with suppress(ValueError):  # the slow way below finds the row
            return np.array([cell or "nan" for cell in cells], dtype=np.float64)
    for index, cell in enumerate(cells):
        if is_blank(cell):
            continue
        text = cell if pattern.fullmatch(cell) else _tidy(cell)
        try:
            number = float(text.replace(grouping, "").replace(",", "."))
        except ValueError:
            number = math.nan
        if not math.isfinite(number) or not (text is cell or pattern.fullmatch(text)):
            raise table.error(
                role,
                index,
                f"is not a number; it is written like {re.sub('[0-9]', '9', cell[:40])!r}. Write "
                f"{'degrees or metres' if role in ('x', 'y') else 'it'} like "
                f"-12{decimal}345{advice.no_number}.",
            )
        numbers[index] = number
    return numbers


def _tidy(cell: str) -> str:
    """The cell without spaces between thousands. 38 12 41 and 38°12' do not become one number."""
    grouped = re.fullmatch(r"[-+\u2212]?\d{1,3}(\W\d{3})*([.,]\d*)?\s?°?", cell)
    return cell.translate(_SPACING) if grouped else cell.replace("\u2212", "-")
