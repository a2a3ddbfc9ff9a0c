"""Which of a file's pairs of coordinate columns is read."""

from dataclasses import replace

import numpy as np

from rovedist.errors import InputError
from rovedist.study.projection import is_degrees
from rovedist.study.study_file import TracksTable
from rovedist.study.tables.names import plain
from rovedist.study.tables.table import Table
from rovedist.study.tables.values import NumberAdvice, coordinates
from rovedist.study.tracks.columns import LONGITUDE, PAIR

METRES_PER_DEGREE = 111_200.0


def one_pair(table: Table, spec: TracksTable, advice: NumberAdvice) -> Table:
    """The table with the pair in degrees as x and y, or the other if tracks.crs is a projection.

    The pairs must show the same moves: one may be of the capture site, or from Argos.
    """
    suffixes = [role[1:] for role in table.cells if role.startswith("x" + PAIR)]
    if not suffixes:
        return table
    tables = [_with_pair(table, suffix) for suffix in ("", *suffixes)]
    places = [_places(each, spec, advice) for each in tables]
    filled = [i for i, each in enumerate(places) if np.isfinite(each).any()] or [0]
    named = [i for i in filled if LONGITUDE.fullmatch(plain(tables[i].names["x"]))]
    if named and (not spec.crs or is_degrees(spec.crs)):
        filled = [i for i in filled if i in named or not _are_readings(places[i], places[named[0]])]
    degrees = not spec.crs or is_degrees(spec.crs)
    fitting = [i for i in filled if _in_degrees(places[i]) == degrees] or filled
    best = max(fitting, key=lambda i: np.isfinite(places[i]).sum())
    if all((_equal if i in fitting else _same_moves)(places[best], places[i]) for i in filled):
        return tables[best]
    listed = "; ".join(f"{each.names['x']} and {each.names['y']}" for each in tables)
    raise InputError(
        f"{table.source}: there is more than one pair of coordinate columns ({listed}), and they "
        "differ. Choose with x and y under [tracks.columns], and give their system as tracks.crs. "
        "If two columns have one name, rename one."
    )


def _with_pair(table: Table, suffix: str) -> Table:
    roles = {role: role for role in table.cells if role[1:2] != PAIR}
    roles |= {"x": "x" + suffix, "y": "y" + suffix}
    names = {role: table.names[source] for role, source in roles.items()}
    return replace(table, names=names, cells={r: table.cells[s] for r, s in roles.items()})


def _places(table: Table, spec: TracksTable, advice: NumberAdvice) -> np.ndarray:
    """x + iy, NaN for a missed fix."""
    lonlat = bool(LONGITUDE.fullmatch(plain(table.names["x"])))
    x, y = coordinates(table, spec.decimal, lonlat, advice)
    return np.where((x == y) & (x <= 0), np.nan, x + 1j * y)


def _in_degrees(places: np.ndarray) -> bool:
    known = places[np.isfinite(places)]
    return bool(len(known) and np.mean((abs(known.real) <= 360) & (abs(known.imag) <= 90)) > 0.5)


def _are_readings(pair: np.ndarray, degrees: np.ndarray) -> bool:
    """Whether a pair beside a track in degrees is a sensor's, such as X and Y of activity.

    Its numbers are then too small for a projection's, and are neither near the track nor its moves.
    """
    moving = len(np.unique(degrees[np.isfinite(degrees)])) > np.isfinite(degrees).sum() / 2
    apart = np.abs(pair - degrees)[np.isfinite(pair - degrees)]
    small = np.nanmax(np.abs(pair)) < 50_000
    return bool(moving and small and len(apart) and np.median(apart) > 1) and not _same_moves(
        degrees, pair
    )


def _equal(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two pairs in one system have the same places, but for rounding."""
    return not np.any(np.abs(first - second) > (2e-4 if _in_degrees(first) else 2))


def _same_moves(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether most moves from row to row are as long in both, give or take a projection."""
    both = np.isfinite(first) & np.isfinite(second)
    one, other = _moves(first[both]), _moves(second[both])
    return not len(one) or bool(np.mean(np.abs(one - other) <= 20 + (one + other) / 4) > 0.8)


def _moves(places: np.ndarray) -> np.ndarray:
    moves = np.diff(places)
    if _in_degrees(places):
        east = moves.real * np.cos(np.radians(places.imag[1:]))
        return np.hypot(east, moves.imag) * METRES_PER_DEGREE
    return np.abs(moves)
