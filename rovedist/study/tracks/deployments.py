"""Which animal wore which collar when, and the period of the study."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from rovedist.errors import InputError
from rovedist.model.grid import DAY, Floats, Ints
from rovedist.study.study_file import TracksTable
from rovedist.study.tables.names import find, plain
from rovedist.study.tables.reader import read_table
from rovedist.study.tables.table import Table, Wanted, is_blank
from rovedist.study.tables.times import is_whole_day, read_times, with_colons
from rovedist.study.tracks.columns import ANIMAL, COLLAR, ENCODING_ADVICE
from rovedist.study.tracks.fixes import NOBODY, Fixes, matching_keys, name_key
from rovedist.study.tracks.formats import COLLARS, format_of

INSTANT = 1e-3
"""Seconds by which a period outlasts its end, so that it holds a fix at that very time."""

_NAMES = {
    "animal": (*ANIMAL, "animallocalidentifier"),
    "collar": COLLAR + COLLARS,
    "start": (
        *("start", "starttime", "startdate", "deployondate", "deployontimestamp", "from"),
        *("startdatetime", "deploymentstart", "deploymentdate", "capturedate"),
    ),
    "end": (
        *("end", "endtime", "enddate", "deployoffdate", "deployofftimestamp", "to"),
        *("enddatetime", "deploymentend", "stop", "stopdate", "until"),
    ),
}
_DATE_LIKE = re.compile(r"\d{1,4}[-/. ]\w{1,9}[-/. ]\d{2,4}|^[2-7]\d{4}([.,]\d+)?$")


def _pick(header: Sequence[str]) -> dict[str, int]:
    found = {role: find(header, names) for role, names in _NAMES.items()}
    for role in ("start", "end"):
        date, clock = find(header, [role + "date"]), find(header, [role + "time"])
        if date is not None and clock is not None and found[role] == clock:
            found[role], found[role + "_clock"] = date, clock
    return {role: index for role, index in found.items() if index is not None}


def _read(path: Path, spec: TracksTable) -> Table:
    """The table of deployments. Without a column of ends, all are still open."""
    advice = "a deployment table needs the columns animal, start and end, and may have collar."

    def is_header(header: Sequence[str]) -> bool:
        return _pick(header).keys() >= {"animal", "start"}

    wanted = Wanted(is_header, _pick, advice, date_cells=True)
    table = read_table(path, replace(wanted, encoding=spec.encoding, encodings=ENCODING_ADVICE))
    table = table.only([i > 0 or not _is_units(table) for i in range(len(table.rows))])
    if "end" in table.cells:
        return table
    for name, cells in table.sample.items():
        if not format_of(table.header).utc and any(map(_DATE_LIKE.search, cells)):
            raise InputError(
                f"{path} has no column named end, but {name!r} may be one. If so, rename it; if "
                "no deployment has ended, add an empty column named end."
            )
    return replace(table, cells=table.cells | {"end": [""] * len(table.rows)})


def _is_units(table: Table) -> bool:
    return table.starts_with_units(("start", "end", "collar")) and (
        is_blank(table.cells["animal"][0]) or "yy" in table.cells["start"][0].lower()
    )


def _moments(table: Table, role: str) -> list[str]:
    """The starts or the ends, each joined to its time of day if that has a column of its own."""
    dates = table.cells[role]
    clocks = [with_colons(it, True) for it in table.cells.get(role + "_clock", [""] * len(dates))]
    return [
        with_colons(date)
        if is_blank(clock)
        else f"{date.removesuffix(' 00:00:00')} {clock}"
        if re.match(r"\d\d?:", clock)
        else clock
        for date, clock in zip(dates, clocks, strict=True)
    ]


def _periods(table: Table, spec: TracksTable) -> tuple[Floats, Floats]:
    """Each row's start, and the moment after its end. An end without a time includes its day."""
    n = len(table.rows)
    cells = _moments(table, "start") + _moments(table, "end")
    # One column, so that a date in either shows the order of day and month in both.
    both = Table(table.source, {"time": "the date"}, {"time": cells}, table.rows * 2, {})
    whole = np.array([is_whole_day(text) for text in cells], dtype=bool)
    later = whole * np.repeat([0.0, DAY - 1.0], n)
    utc = plain(table.names.get("start", "")) in format_of(table.header).utc
    zone = "UTC" if utc else spec.timezone
    times = read_times(both, "time", spec.date_order, zone, later=later)[0]
    ends = times[n:] + np.where(whole[n:], 1, INSTANT)
    starts, ends = np.nan_to_num(times[:n], nan=-np.inf), np.nan_to_num(ends, nan=np.inf)
    if (backwards := ends <= starts).any():
        raise table.error("end", int(backwards.argmax()), "is before the start")
    return starts, ends


def trim(fixes: Fixes, spec: TracksTable) -> None:
    """Apply tracks.start and tracks.end."""
    if not (spec.start or spec.end):
        return
    if fixes.time is None:
        raise InputError("tracks.start and tracks.end need tracks with times")
    cells = {"start": [spec.start or ""], "end": [spec.end or ""]}
    table = Table("tracks.start and tracks.end", {"end": "the end"}, cells, [1], {})
    try:
        start, end = _periods(table, spec)
    except InputError as error:
        raise InputError(str(error).replace(", row 1:", ":", 1)) from None
    fixes.drop((fixes.time < start[0]) | (fixes.time >= end[0]), "outside_period")


def deploy(fixes: Fixes, collars: tuple[Ints, list[str]], path: Path, spec: TracksTable) -> None:
    """Give each fix to the animal that wore its collar then, and drop the others.

    `collars` has each row's index into the collars' names. A deployment without a collar only
    trims the fixes of its animal.
    """
    if fixes.time is None:
        raise InputError("tracks.deployments needs tracks with times")
    table = _respelt(_respelt(_read(path, spec), "animal", fixes.animals), "collar", collars[1])
    starts, ends = _periods(table, spec)
    by_collar = _rows_by_name(*collars)
    by_animal = _rows_by_name(fixes.animal, fixes.animals)
    codes = {name_key(name): code for code, name in enumerate(fixes.animals)}
    wearer = np.full(len(fixes.row), NOBODY)
    worn = np.array([name_key(collar) for collar in table.cells.get("collar", [""] * len(starts))])
    for index, animal in enumerate(table.cells["animal"]):
        collar = table.cells["collar"][index] if "collar" in table.cells else ""
        if all(is_blank(table.cells[role][index]) for role in ("animal", "start", "end")):
            continue  # an empty row, or a spare collar
        if is_blank(animal):
            raise table.error("animal", index, "is not a name; fill it in")
        rows = (
            by_animal.get(name_key(animal)) if is_blank(collar) else by_collar.get(name_key(collar))
        )
        if rows is None:
            who = f"animal {animal}" if is_blank(collar) else f"collar {collar}"
            fixes.notes.append(f"{path.name}, row {table.rows[index]}: no fix is from {who}.")
            continue
        # A fix at the very time when a collar changes animals belongs to the later one.
        handed_on = np.any(
            np.abs(starts[worn == worn[index]] + INSTANT - ends[index]) < INSTANT / 2
        )
        end = ends[index] - 2 * INSTANT * (handed_on and not is_blank(collar))
        rows = rows[(fixes.time[rows] >= starts[index]) & (fixes.time[rows] < end)]
        code = codes.setdefault(name_key(animal), len(codes))
        if code == len(fixes.animals):
            fixes.animals.append(animal)
        if np.any((wearer[rows] != NOBODY) & (wearer[rows] != code)):
            raise table.error("collar", index, "is on two animals at once; mend the dates")
        wearer[rows] = code
    if np.all(wearer == NOBODY):
        raise InputError(
            f"{path}: no fix falls in any deployment. Check its dates and names; the track files "
            f"have the collars {', '.join(collars[1][:20])}."
        )
    # What the track files call an animal is only a collar, unless the table names it too.
    listed = [codes[key] for key in map(name_key, table.cells["animal"]) if key in codes]
    former = np.where(np.isin(fixes.animal, listed), fixes.animal, NOBODY)
    fixes.animal = np.where(wearer == NOBODY, former, wearer)
    if unworn := [n for n in collars[1] if np.all(wearer[by_collar[name_key(n)]] == NOBODY)]:
        fixes.notes.append(f"{path.name} gives no fix of {', '.join(unworn)[:300]} to an animal.")
    fixes.drop(wearer == NOBODY, "outside_deployment")


def _respelt(table: Table, role: str, known: Sequence[str]) -> Table:
    """The table with the numbers in one column spelt as the track files spell them, 7 as 007."""
    if role not in table.cells:
        return table
    keys = matching_keys(table.cells[role], known)
    respelt = {own: theirs for own, theirs in keys.items() if own != theirs}
    cells = [respelt.get(name_key(it), it) for it in table.cells[role]]
    return replace(table, cells=table.cells | {role: cells})


def _rows_by_name(codes: Ints, names: Sequence[str]) -> dict[str, Ints]:
    order = np.argsort(codes, kind="stable")
    edges = np.searchsorted(codes[order], np.arange(len(names) + 1))
    return {name_key(name): order[edges[code] : edges[code + 1]] for code, name in enumerate(names)}
