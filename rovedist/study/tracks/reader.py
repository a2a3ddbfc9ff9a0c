"""Track files, as one table of fixes."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rovedist.errors import InputError
from rovedist.model.grid import DAY, Floats, Ints
from rovedist.study import limits
from rovedist.study.missing_codes import is_among, judge, listed
from rovedist.study.paths import track_files
from rovedist.study.projection import LONLAT, crs_name, is_degrees, transform
from rovedist.study.study_file import TracksTable
from rovedist.study.tables.names import plain
from rovedist.study.tables.reader import count_lines, frame_table, read_table
from rovedist.study.tables.table import FLAG, Table
from rovedist.study.tables.time_parts import PARTS, join_parts, part_columns
from rovedist.study.tables.times import read_times
from rovedist.study.tables.values import NumberAdvice, coordinates, measurements
from rovedist.study.tracks.columns import COVARIATE, LATITUDE, LONGITUDE, track_columns
from rovedist.study.tracks.deployments import deploy, trim
from rovedist.study.tracks.fixes import NOBODY, REASONS, Fixes, matching_keys, name_key
from rovedist.study.tracks.flags import FILTER, filtered, flagged, outliers
from rovedist.study.tracks.formats import Flag, Format, format_of
from rovedist.study.tracks.identities import Identities
from rovedist.study.tracks.pairs import one_pair

MISSED = -9999
"""Both coordinates of a missed fix, in the format of the model's authors."""

ASSUMED_UTC = "Times without a zone are read as UTC; see tracks.timezone."

_ADVICE = NumberAdvice(
    'Set decimal = "," or decimal = "." under [tracks].', ", and leave a missed fix empty"
)
_TIME_LIKE = re.compile(r"\d{1,4}[-/.]\d\d?[-/.]\d{2,4}|\d:\d\d")
_TIME_WORD = re.compile(r"time|date|datum|zeit|fecha|hour|year|epoch")


def read_fixes(spec: TracksTable, folder: Path, frame: pd.DataFrame | None = None) -> Fixes:
    """Every row of the files, with those that are no fix of a studied animal dropped."""
    reader = _Reader(spec)
    for table, label in _tables(spec, folder, frame):
        reader.add(_data_rows(table), label)
        del table  # before the next one is read
    fixes, collars = reader.finish()
    if spec.deployments:
        deploy(fixes, collars, folder / Path(spec.deployments).expanduser(), spec)
    fixes.drop(fixes.animal == NOBODY, "no_animal")
    keys = [name_key(name) for name in fixes.animals]
    excluded = matching_keys(spec.exclude, fixes.animals)
    for name in spec.exclude:
        if name_key(name) not in excluded:
            known = ", ".join(fixes.animals[:50])
            raise InputError(f"tracks.exclude: there is no animal {name!r}, only {known}")
        fixes.drop(fixes.animal == keys.index(excluded[name_key(name)]), "excluded")
    trim(fixes, spec)
    fixes.refuse_if_none()
    for name in spec.covariates:
        _mark_missing(fixes, name, spec.nodata.get(name))
    return fixes


def _mark_missing(fixes: Fixes, name: str, codes: list[float] | None) -> None:
    """Set a covariate to NaN where it has these codes, or by default those that it gives away."""
    values = fixes.covariates[name]
    if codes is None:
        verdict = judge([values[fixes.kept]])
        if verdict.doubtful_zero:
            key = json.dumps(name, ensure_ascii=False)
            raise InputError(
                f"The covariate {name} holds 0, far from all its other values. Is 0 a value? If it "
                f"marks missing data, set nodata = {{ {key} = [{listed([*verdict.codes, 0])}] }} "
                f"under [tracks]. If it is a value, set nodata = {{ {key} = "
                f"[{listed(verdict.codes)}] }}."
            )
        codes = verdict.codes
        if codes:
            fixes.notes.append(
                f"Covariate {name} holds {listed(codes)}, far from all its other values, which is "
                "read as missing. If it is a measurement, list the true codes in tracks.nodata."
            )
    values[is_among(values, codes)] = np.nan


def _tables(
    spec: TracksTable, folder: Path, frame: pd.DataFrame | None
) -> Iterator[tuple[Table, str]]:
    """Each table, with the name that its animal gets if it gives none."""
    wanted = track_columns(spec)
    paths = track_files(spec.files, folder) if frame is None else []
    rows = 0 if frame is None else len(frame)
    for path in paths:
        rows += count_lines(path, limits.ROWS + 1 - rows) - 1
    if rows > limits.ROWS:
        raise InputError(
            f"The tracks have more than {limits.ROWS:,} rows, which is the limit. Export fewer "
            "animals, a shorter period, or only the fixes near the interval that you will fit."
        )
    if frame is not None:
        yield frame_table(frame, wanted), "animal"
    stems = [Path(path.stem if path.suffix.lower() == ".gz" else path.name).stem for path in paths]
    for path, stem in zip(paths, stems, strict=True):
        label = stem if stems.count(stem) == 1 else f"{path.parent.name}/{path.name}"
        yield read_table(path, wanted, spec.sheet), label


def _data_rows(table: Table) -> Table:
    """The table without empty rows and units. With only x and y, an empty row is a missed fix."""
    keep = [True] * len(table.rows)
    if len([role for role in table.cells if not role.startswith((FLAG, COVARIATE))]) > 2:
        keep = list(map(any, zip(*table.cells.values(), strict=True)))
    if table.starts_with_units(("x", "y", "time")):
        keep[0] = False
    return table.only(keep)


class _Reader:
    """Turns tables into arrays one by one, so that only one is held as text."""

    def __init__(self, spec: TracksTable) -> None:
        self.spec = spec
        self.parts: list[dict[str, NDArray]] = []
        self.columns: dict[str, dict[str, str]] = {}
        self.notes: list[str] = []
        self.identities = Identities(spec, self.notes)
        self.kinds: dict[tuple[bool, bool], str] = {}
        self.flagged: list[tuple[Flag, Ints]] = []
        self.standing: set[Flag] = set()
        self.header: list[str] = []
        self.crs, self.names_crs = spec.crs, False

    def add(self, table: Table, label: str) -> None:
        spec, known = self.spec, format_of(table.header)
        self.header = table.header
        table = join_parts(one_pair(table, spec, _ADVICE))
        timed = "time" in table.cells and spec.columns.time is not False
        x_name, y_name = plain(table.names["x"]), plain(table.names["y"])
        if LATITUDE.fullmatch(x_name) and LONGITUDE.fullmatch(y_name):
            raise InputError("tracks.columns: x is the longitude and y the latitude; swap them")
        lonlat = bool(LONGITUDE.fullmatch(x_name))
        crs = table.crs or spec.crs or (LONLAT if lonlat else None)
        self.kinds.setdefault((timed, crs is None), table.source)
        if len(self.kinds) > 1:
            raise InputError(
                f"{' and '.join(self.kinds.values())} differ in whether they have times, or "
                "coordinates in degrees or another known system. Give all track files the same "
                "kind of columns, or set tracks.crs."
            )
        x, y = coordinates(table, spec.decimal, lonlat or is_degrees(crs), _ADVICE)
        missed = np.isnan(x) | np.isnan(y) | ((x == MISSED) & (y == MISSED))
        if crs or np.any(np.abs(y) > 1e5):  # collars write 0, 0 for a failed fix
            missed |= (x == 0) & (y == 0)
        x[missed] = y[missed] = np.nan
        x, y = self._in_one_system(table, x, y, crs)
        part: dict[str, NDArray] = {"x": x, "y": y, "row": np.array(table.rows, dtype=np.int64)}
        part |= {"file": np.full(len(x), len(self.parts)), "flagged_outlier": outliers(table)}
        part["filtered"] = filtered(table, spec.filter)
        for role in (COVARIATE + name for name in spec.covariates):
            part[role] = measurements(table, role, spec.decimal, _ADVICE)
        before = sum(len(each["row"]) for each in self.parts)
        for flag, (rejected, stands) in flagged(table).items():
            self.flagged.append((flag, before + np.flatnonzero(rejected)))
            self.standing |= {flag} if stands else set()
        part["animal"], part["collar"] = self.identities.read(table, label, known)
        if timed:
            part["time"], part["ambiguous_time"], assumed = self._times(table, known)
            if assumed:
                self.notes.append(ASSUMED_UTC)
        else:
            self._check_untimed(table, part["animal"])
            if "time" in table.cells:
                self._check_regular(table, part["animal"], self._times(table, known)[0])
                names = {r: name for r, name in table.names.items() if r not in ("date", "time")}
                table = replace(table, names=names)
        self.parts.append(part)
        self.columns[table.source] = table.names

    def _in_one_system(
        self, table: Table, x: Floats, y: Floats, crs: str | None
    ) -> tuple[Floats, Floats]:
        """A file's coordinates in tracks.crs, or else in the first file's system."""
        self.crs, self.names_crs = self.crs or crs, self.names_crs or bool(table.crs)
        east, north = transform(x, y, crs, self.crs)
        if table.crs and self.spec.crs:
            if np.any(np.hypot(east - x, north - y) > (2e-5 if is_degrees(crs) else 2)):
                raise InputError(
                    f"{table.source} says that it is in {crs_name(crs)}, but tracks.crs is "
                    f"{crs_name(self.spec.crs)}. If the file is right, delete tracks.crs; grid.crs "
                    "chooses the system of the maps. If not, assign the file its true system."
                )
            return x, y
        return east, north

    def _times(self, table: Table, known: Format) -> tuple[Floats, NDArray[np.bool_], bool]:
        zone = "UTC" if plain(table.names["time"]) in known.utc else self.spec.timezone
        date = "date" if "date" in table.cells else None
        return read_times(table, "time", self.spec.date_order, zone, date)

    def _check_untimed(self, table: Table, animals: Ints) -> None:
        """Refuse to take rows as one interval apart if a column looks as if it holds times."""
        header = list(table.sample)
        parts = part_columns(header)
        if parts.keys() & {"day_of_year", "hour"} and self.spec.columns.time is not False:
            raise InputError(
                f"{table.source}: no whole time was recognised, but it may be split over "
                f"{', '.join(repr(header[index]) for index in parts.values())} and others. Under "
                f"[tracks.columns], name its columns with {', '.join(PARTS)}, date or time. If "
                "there is no year, add a column for it."
            )
        for name, cells in table.sample.items():
            timelike = _TIME_WORD.search(plain(name)) or any(map(_TIME_LIKE.search, cells))
            if timelike and self.spec.columns.time is not False:
                raise InputError(
                    f"{table.source}: no time column was recognised, but {name!r} may be one. "
                    "Under [tracks.columns], name it with time (and date, if that is apart). Only "
                    "if the rows are one interval apart and include every missed fix, set "
                    "time = false there."
                )
        if np.any(animals == NOBODY):
            role = "animal" if "animal" in table.cells else "collar"
            problem = "is empty; without times, every row needs its animal"
            raise table.error(role, int(animals.argmin()), problem)

    def _check_regular(self, table: Table, animals: Ints, times: Floats) -> None:
        """Refuse times that are not one interval apart, as the study file says the rows are."""
        order = np.argsort(animals, kind="stable")
        allowed = self.spec.interval / 2 if "date" in table.cells else max(self.spec.interval, DAY)
        off = np.abs(np.diff(times[order]) - self.spec.interval) > allowed
        if (off := off & (np.diff(animals[order]) == 0)).any():
            raise table.error(
                "time",
                int(order[off.argmax() + 1]),
                "is not one interval after the animal's row before. Delete time = false under "
                "[tracks.columns], so that the times are read.",
            )

    def finish(self) -> tuple[Fixes, tuple[Ints, list[str]]]:
        """The fixes, and each one's collar as an index into the collars' names."""
        keys = list(self.parts[0])
        joined = {key: np.concatenate([part.pop(key) for part in self.parts]) for key in keys}
        columns = list(self.columns.values())
        self._check_filters()
        fixes = Fixes(
            files=list(self.columns),
            animals=self.identities.names("animal"),
            file=joined["file"],
            row=joined["row"],
            animal=joined["animal"],
            time=joined.get("time"),
            x=joined["x"],
            y=joined["y"],
            crs=self.crs,
            names_crs=self.names_crs,
            columns=columns,
            notes=self.notes,
            covariates={name: joined[COVARIATE + name] for name in self.spec.covariates},
        )
        joined["no_coordinates"] = np.isnan(fixes.x)
        if fixes.time is not None:
            joined["no_time"] = np.isnan(fixes.time)
        for reason in REASONS:
            if reason in joined:
                fixes.drop(joined[reason], reason)
            for flag, rows in self.flagged:
                if flag.reason == reason and flag in self.standing and reason not in self.spec.keep:
                    fixes.drop(rows, reason)
        return fixes, (joined["collar"], self.identities.names("collar"))

    def _check_filters(self) -> None:
        for name in self.spec.filter:
            lacking = [file for file, roles in self.columns.items() if FILTER + name not in roles]
            if len(lacking) == len(self.columns):
                raise InputError(
                    f"tracks.filter: no track file has a column {name!r}. {lacking[-1]} has "
                    f"{', '.join(self.header)[:1000]}."
                )
            if lacking:
                files = ", ".join(Path(file).name for file in lacking)[:300]
                self.notes.append(f"tracks.filter: there is no column {name} in {files}.")
