"""A table of candidate release sites."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rovedist.errors import InputError
from rovedist.model.grid import Floats
from rovedist.study.projection import LONLAT, is_degrees
from rovedist.study.tables.names import find, plain
from rovedist.study.tables.reader import count_lines, read_table
from rovedist.study.tables.table import Table, Wanted, is_blank
from rovedist.study.tables.values import NumberAdvice, coordinates
from rovedist.study.tracks.columns import LONGITUDE, coordinate_pair, has_coordinates

MOST_SITES = 500
MOST_LINES = 1_100_000
"""A spreadsheet may save all of its empty rows."""

SITE = ("site", "sitename", "siteid", "releasesite", "name", "id")

_ADVICE = NumberAdvice('Give --decimal "," or --decimal ".".')


@dataclass(frozen=True)
class Sites:
    """Named places. `crs` is that of `x` and `y`, or None if nothing has said what it is."""

    source: str
    names: list[str]
    x: Floats
    y: Floats
    crs: str | None


def read_sites(path: Path, crs: str | None = None, decimal: str | None = None) -> Sites:
    """The sites in a table, or the points of a GIS file.

    `crs` comes before the file's own system. Without either, longitude and latitude are WGS 84.
    """
    if count_lines(path, MOST_LINES) > MOST_LINES:
        raise InputError(f"{path} is too long: a forecast takes up to {MOST_SITES} sites.")
    advice = "it needs the columns site, x and y, or site, longitude and latitude."
    table = read_table(path, Wanted(has_coordinates, _pick, advice))
    if table.starts_with_units(("x", "y")) and is_blank(table.cells["site"][0]):
        table = table.only([index > 0 for index in range(len(table.rows))])
    lonlat = bool(LONGITUDE.fullmatch(plain(table.names["x"])))
    x, y = coordinates(table, decimal, lonlat or is_degrees(crs), _ADVICE)
    if lonlat and crs and not is_degrees(crs):
        raise InputError(
            f"{path} has longitude and latitude, but --crs is not in degrees. Leave --crs out, or "
            "name the columns x and y."
        )
    kept = _filled_rows(table, x, y)
    names = [table.cells["site"][index] for index in kept]
    return Sites(
        str(path), names, x[kept], y[kept], crs or table.crs or (LONLAT if lonlat else None)
    )


def _pick(header: Sequence[str]) -> dict[str, int]:
    site, x, y = find(header, SITE), find(header, ["x"]), find(header, ["y"])
    if site is None:
        raise InputError(f"no column is named site. Its columns are {', '.join(header)[:1000]}.")
    if x is None or y is None:
        x, y = coordinate_pair(header, "Name the pair to use x and y, or delete the others.")
    plains = [plain(name) for name in header]
    for index in (site, x, y):
        if plains.count(plains[index]) > 1:
            raise InputError(f"two columns are named {header[index]}. Delete or rename one.")
    return {"site": site, "x": x, "y": y}


def _filled_rows(table: Table, x: Floats, y: Floats) -> list[int]:
    """The rows that are not empty, each of which must be a whole site with a name of its own."""
    rows: dict[str, int] = {}
    for index, name in enumerate(table.cells["site"]):
        blank = np.isnan(x[index]), np.isnan(y[index])
        if not name and all(blank):
            continue
        if not name:
            raise InputError(f"{table.source}, row {table.rows[index]}: the site has no name.")
        if any(blank):
            raise table.error("site", index, "lacks a coordinate. Fill it in, or delete the row.")
        if name in rows:
            first = table.rows[rows[name]]
            raise table.error("site", index, f"is in row {first} too. Give each its own name.")
        if len(rows) == MOST_SITES:
            raise InputError(
                f"{table.source} has more than {MOST_SITES} sites, the most that one forecast "
                "takes. Split the file."
            )
        rows[name] = index
    if not rows:
        raise InputError(f"{table.source} has no sites under its column names.")
    return list(rows.values())
