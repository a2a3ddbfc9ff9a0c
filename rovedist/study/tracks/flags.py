"""The rows that a file's own columns reject, and those that the user's filters do."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from rovedist.study.study_file import FilterTable
from rovedist.study.tables.names import plain
from rovedist.study.tables.table import FLAG, Table, is_blank
from rovedist.study.tracks.fixes import name_key
from rovedist.study.tracks.formats import FLAGS, Flag

Mask = NDArray[np.bool_]

OUTLIER_ROLES = {
    "visible": "visible",
    "manuallymarkedoutlier": "outlier",
    "outlier": "outlier",
    "isoutlier": "outlier",
    "algorithmmarkedoutlier": "algorithm_outlier",
    "importmarkedoutlier": "import_outlier",
    "gpsvaliditycode": "validity_code",
}
FILTER = "filter "
"""Prefix of the role of a column that the study file filters by."""

_TRUE = frozenset({"true", "t", "yes", "y", "1", "x", "wahr", "vrai", "vero", "verdadero"})
_FALSE = frozenset({"false", "f", "no", "n", "0", "falsch", "faux", "falso"})
_IGNORE = "Delete the row if it is not a fix, or set outlier = false under [tracks.columns]."


def flag_columns(header: Sequence[str]) -> dict[str, int]:
    """The columns that can mark a row as no good fix, by role."""
    plains = [plain(name) for name in header]
    roles = {OUTLIER_ROLES[name]: i for i, name in enumerate(plains) if name in OUTLIER_ROLES}
    if "visible" in roles:  # Movebank's verdict, in which a person may have overruled a filter
        roles = {r: i for r, i in roles.items() if r not in ("algorithm_outlier", "import_outlier")}
    known = {name for flag in FLAGS for name in flag.columns}
    roles |= {FLAG + name: i for i, name in enumerate(plains) if name in known}
    if "manuallymarkedvalid" in plains:
        roles["valid"] = plains.index("manuallymarkedvalid")
    return roles


def outliers(table: Table) -> Mask:
    """The rows that a column marks as outliers. Movebank's marks yield to a person's `valid`."""
    flagged = np.zeros(len(table.rows), dtype=bool)
    valid = _where(table, "valid", _is_true) if "valid" in table.cells else flagged.copy()
    tests = {"visible": lambda word: not _is_true(word), "validity_code": _is_wrong_position}
    for role in table.cells.keys() & OUTLIER_ROLES.values():
        marked = _where(table, role, tests.get(role, _is_true))
        flagged |= marked & ~valid if "markedoutlier" in plain(table.names[role]) else marked
    return flagged


def flagged(table: Table) -> dict[Flag, tuple[Mask, bool]]:
    """For each flag that the table has a column of: the rows that it rejects, and whether that
    stands without another file showing a good value."""
    found: dict[Flag, tuple[Mask, bool]] = {}
    for flag in FLAGS:
        for role in table.cells.keys() & {FLAG + name for name in flag.columns}:
            matches = _where(table, role, partial(_matches, flag.values))
            rejected = _where(table, role, bool) & ~matches if flag.good else matches
            before, stands = found.get(flag, (False, not flag.good))
            found[flag] = rejected | before, stands or bool(matches.any())
    return found


def filtered(table: Table, filters: Mapping[str, FilterTable]) -> Mask:
    """The rows that fail a filter of the study file."""
    failed = np.zeros(len(table.rows), dtype=bool)
    for name, rule in filters.items():
        if (role := FILTER + name) in table.cells:
            failed |= _where(table, role, partial(_fails, rule), blank=rule.keep is not None)
    return failed


def _where(table: Table, role: str, test: Callable[[str], bool], blank: bool = False) -> Mask:
    """The rows whose cell passes `test`, which may raise ValueError to say what is wrong."""
    cells, verdicts = table.cells[role], {}
    for cell in dict.fromkeys(cells):
        try:
            verdicts[cell] = blank if is_blank(cell) else test(_word(cell))
        except ValueError as error:
            raise table.error(role, cells.index(cell), str(error)) from None
    return np.fromiter(map(verdicts.get, cells), dtype=bool, count=len(cells))


def _word(cell: str) -> str:
    """The cell in lower case, and 1.0 as 1: pandas writes whole numbers so if one is missing."""
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", cell.lower())


def _matches(pattern: str, word: str) -> bool:
    return bool(re.fullmatch(pattern, re.sub(r"[\W_]", "", word)))


def _is_true(word: str) -> bool:
    if word not in _TRUE | _FALSE:
        raise ValueError(f"should be true, false or empty. {_IGNORE}")
    return word in _TRUE


def _is_wrong_position(word: str) -> bool:
    """EuroDeer's codes above 10 are the kinds of wrong position."""
    if not re.fullmatch(r"\d{1,9}", word):
        raise ValueError(f"should be a whole number or empty. {_IGNORE}")
    return int(word) > 10


def _fails(rule: FilterTable, word: str) -> bool:
    def among(values: Sequence[str]) -> bool:
        return name_key(word) in (name_key(_word(value)) for value in values)

    if among(rule.drop) or (rule.keep is not None and not among(rule.keep)):
        return True
    if rule.min is None and rule.max is None:
        return False
    try:
        number = float(word.replace(",", "."))
    except ValueError:
        raise ValueError(
            "is not a number, which min and max under [tracks.filter] need. Add it to drop there."
        ) from None
    low, high = (-math.inf if rule.min is None else rule.min), rule.max
    return not (low <= number and (high is None or number <= high))
