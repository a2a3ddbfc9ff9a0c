"""Track files, as one table of fixes."""

import glob
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rovedist.errors import InputError
from rovedist.model.grid import Ints
from rovedist.study import limits
from rovedist.study.projection import is_degrees
from rovedist.study.study_file import TracksTable
from rovedist.study.tables.names import plain
from rovedist.study.tables.reader import Table, count_lines, frame_table, is_blank, read_table
from rovedist.study.tables.times import read_times
from rovedist.study.tables.values import NumberAdvice, coordinates, outliers
from rovedist.study.tracks.columns import LATITUDE, LONGITUDE, track_columns
from rovedist.study.tracks.deployments import deploy, trim
from rovedist.study.tracks.fixes import NOBODY, REASONS, Fixes, name_key

MISSED = -9999
"""Both coordinates of a missed fix, in the format of the model's authors."""

ASSUMED_UTC = "Times without a zone are read as UTC; see tracks.timezone."

_ADVICE = NumberAdvice(
    'Set decimal = "," or decimal = "." under [tracks].', ", and leave a missed fix empty"
)
_ANIMAL_WORD = re.compile(r"(?i:animal|individu|^tier|[\W_](id|name)$|^id[\W_])|[a-z]I[Dd]$")
_TIME_LIKE = re.compile(r"\d{1,4}[-/.]\d\d?[-/.]\d{2,4}|\d:\d\d")
_TIME_WORD = re.compile(r"time|date|datum|zeit|fecha|hour|year|epoch")


def read_fixes(spec: TracksTable, folder: Path, frame: pd.DataFrame | None = None) -> Fixes:
    """Every row of the files, with those that are no fix of a studied animal dropped."""
    reader = _Reader(spec)
    for table, label in _tables(spec, folder, frame):
        reader.add(_without_furniture(table), label)
    fixes, collars = reader.finish()
    if spec.deployments:
        deploy(fixes, collars, folder / Path(spec.deployments).expanduser(), spec)
    fixes.drop(fixes.animal == NOBODY, "no_animal")
    keys = [name_key(name) for name in fixes.animals]
    for name in spec.exclude:
        if name_key(name) not in keys:
            known = ", ".join(fixes.animals[:50])
            raise InputError(f"tracks.exclude: there is no animal {name!r}, only {known}")
        fixes.drop(fixes.animal == keys.index(name_key(name)), "excluded")
    trim(fixes, spec)
    if not fixes.kept.any():
        counts = Counter(fixes.reason.tolist())
        why = "; ".join(f"{n:,} {list(REASONS.values())[code]}" for code, n in counts.items())
        raise InputError(f"{fixes.files[0]}: no fix is left ({why or 'there are no rows'})")
    return fixes


def track_files(spec: TracksTable, folder: Path) -> list[Path]:
    """Each file once. A name that is no file is tried as a pattern, such as `collars/*.csv`."""
    paths: dict[Path, Path] = {}
    for name in spec.files:
        path = folder / Path(name).expanduser()
        matches = [path]
        if not path.exists():
            matches = [folder / each for each in sorted(glob.glob(name, root_dir=folder))]  # noqa: PTH207
        if not matches:
            raise InputError(f"tracks.files: {path} does not exist")
        paths |= {match.resolve(): match for match in matches}
    if not paths:
        raise InputError('tracks.files is missing; write it like files = ["tracks.csv"]')
    return list(paths.values())


def _tables(
    spec: TracksTable, folder: Path, frame: pd.DataFrame | None
) -> Iterator[tuple[Table, str]]:
    """Each table, with the name that its animal gets if it gives none."""
    wanted = track_columns(spec.columns)
    paths = track_files(spec, folder) if frame is None else []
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


def _without_furniture(table: Table) -> Table:
    """Without empty rows and a row of units. With only x and y, an empty row is a missed fix."""
    rows = zip(*table.cells.values(), strict=True)
    keep = [any(row) or len(row) == 2 for row in rows]
    first = [table.cells[role][0] for role in ("x", "y", "time") if keep and role in table.cells]
    if not all(map(is_blank, first)) and not re.search(r"\d", "".join(first)):
        keep[0] = False
    if all(keep):
        return table
    cells = {role: list(compress(column, keep)) for role, column in table.cells.items()}
    return replace(table, cells=cells, rows=list(compress(table.rows, keep)))


class _Reader:
    """Turns tables into arrays one by one, so that only one is held as text."""

    def __init__(self, spec: TracksTable) -> None:
        self.spec = spec
        self.parts: list[dict[str, NDArray]] = []
        self.columns: dict[str, dict[str, str]] = {}
        self.names: dict[str, dict[str, int]] = {"animal": {}, "collar": {}}
        self.spellings: dict[tuple[str, int], Counter[str]] = defaultdict(Counter)
        self.notes: list[str] = []
        self.kinds: dict[tuple[bool, bool], str] = {}

    def add(self, table: Table, label: str) -> None:
        spec, timed = self.spec, "time" in table.cells
        x_name, y_name = plain(table.names["x"]), plain(table.names["y"])
        if LATITUDE.fullmatch(x_name) and LONGITUDE.fullmatch(y_name):
            raise InputError("tracks.columns: x is the longitude and y the latitude; swap them")
        lonlat = bool(LONGITUDE.fullmatch(x_name))
        self.kinds.setdefault((timed, lonlat and not spec.crs), table.source)
        if len(self.kinds) > 1:
            raise InputError(
                f"{' and '.join(self.kinds.values())} differ in whether they have times, or "
                "coordinates in degrees. Give all track files the same kind of columns."
            )
        x, y = coordinates(table, spec.decimal, lonlat or is_degrees(spec.crs), _ADVICE)
        missed = np.isnan(x) | np.isnan(y) | ((x == MISSED) & (y == MISSED))
        if lonlat or spec.crs or np.any(np.abs(y) > 1e5):  # collars write 0, 0 for a failed fix
            missed |= (x == 0) & (y == 0)
        x[missed] = y[missed] = np.nan
        part: dict[str, NDArray] = {"x": x, "y": y, "row": np.array(table.rows, dtype=np.int64)}
        part |= {"file": np.full(len(x), len(self.parts)), "flagged": outliers(table)}
        part["animal"], part["collar"] = self._identities(table, label)
        if timed:
            date = "date" if "date" in table.cells else None
            part["time"], part["ambiguous"], assumed = read_times(
                table, "time", spec.date_order, spec.timezone, date
            )
            if assumed:
                self.notes.append(ASSUMED_UTC)
        else:
            self._check_untimed(table, part["animal"])
        self.parts.append(part)
        self.columns[table.source] = table.names

    def _identities(self, table: Table, label: str) -> tuple[Ints, Ints]:
        """The animal is named by its column, or else by the collar's, or else by the file."""
        named = [
            role
            for role in ("animal", "collar")
            if not all(map(is_blank, table.cells.get(role, ())))
        ]
        if not named:
            if self.spec.columns.animal is not False:
                self._check_single(table)
            table = replace(table, cells={"animal": [label] * len(table.rows)})
            named = ["animal"]
        animals = self._codes(table, named[0], "animal")
        if plain(table.names.get(named[0], "")) in ("id", "name") and not self.spec.columns.animal:
            distinct = len(np.unique(animals))
            if distinct == len(animals) > 2:
                raise table.error(
                    named[0],
                    0,
                    "numbers the rows, not the animals. Under [tracks.columns], name the right "
                    "column with animal, or set animal = false if the file holds one animal.",
                )
        return animals, self._codes(table, named[-1], "collar")

    def _check_single(self, table: Table) -> None:
        """The file is taken for one animal, which must not happen by oversight."""
        advice = "name their column with animal under [tracks.columns]"
        for name, cells in table.sample.items():
            repeats = len(set(cells)) < len(cells) and not all(map(is_blank, cells))
            if repeats and _ANIMAL_WORD.search(name):
                raise InputError(
                    f"{table.source}: no animal column was recognised, but {name!r} may be one. "
                    f"If there are several animals, {advice}; if not, set animal = false there."
                )
        self.notes.append(f"A file that names no animal is read as one. If it has more, {advice}.")

    def _codes(self, table: Table, role: str, kind: str) -> Ints:
        known, cells = self.names[kind], table.cells[role]
        codes = {}
        for cell, count in Counter(cells).items():
            if "\ufffd" in cell and role in table.names:
                raise table.error(role, cells.index(cell), 'is not UTF-8; save as "CSV UTF-8"')
            codes[cell] = NOBODY if is_blank(cell) else known.setdefault(name_key(cell), len(known))
            self.spellings[kind, codes[cell]][cell] += count
        return np.fromiter(map(codes.get, cells), dtype=np.int64, count=len(cells))

    def _check_untimed(self, table: Table, animals: Ints) -> None:
        """Rows are taken to be one interval apart, which must not happen by oversight."""
        for name, cells in table.sample.items():
            timelike = _TIME_WORD.search(plain(name)) or any(map(_TIME_LIKE.search, cells))
            if timelike and self.spec.columns.time is not False:
                raise InputError(
                    f"{table.source}: no time column was recognised, but {name!r} may be one. "
                    "Under [tracks.columns], name it with time (and date, if that is apart), or "
                    "set time = false if consecutive rows are one interval apart."
                )
        if np.any(animals == NOBODY):
            role = "animal" if "animal" in table.cells else "collar"
            problem = "is empty; without times, every row needs its animal"
            raise table.error(role, int(animals.argmin()), problem)

    def finish(self) -> tuple[Fixes, tuple[Ints, list[str]]]:
        """The fixes, and each one's collar as an index into the collars' names."""
        joined = {key: np.concatenate([part[key] for part in self.parts]) for key in self.parts[0]}
        columns: Sequence[dict[str, str]] = list(self.columns.values())
        fixes = Fixes(
            files=list(self.columns),
            animals=self._spelt("animal"),
            file=joined["file"],
            row=joined["row"],
            animal=joined["animal"],
            time=joined.get("time"),
            x=joined["x"],
            y=joined["y"],
            lonlat=bool(LONGITUDE.fullmatch(plain(columns[0]["x"]))),
            columns=list(columns),
            notes=self.notes,
        )
        fixes.drop(np.isnan(fixes.x), "no_coordinates")
        fixes.drop(joined["flagged"], "flagged_outlier")
        if fixes.time is not None:
            fixes.drop(np.isnan(fixes.time), "no_time")
            fixes.drop(joined["ambiguous"], "ambiguous_time")
        return fixes, (joined["collar"], self._spelt("collar"))

    def _spelt(self, kind: str) -> list[str]:
        """Each name in its commonest spelling."""
        spellings = [self.spellings[kind, code] for code in self.names[kind].values()]
        if kind == "animal":
            self.notes += [
                f"{' and '.join(s)} are read as one animal." for s in spellings if len(s) > 1
            ]
        return [each.most_common(1)[0][0] for each in spellings]
