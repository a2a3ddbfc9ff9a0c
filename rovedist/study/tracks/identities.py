"""Which animal and which collar each row is from."""

import re
from collections import Counter, defaultdict
from dataclasses import replace
from itertools import combinations

import numpy as np

from rovedist.errors import InputError
from rovedist.model.grid import Ints
from rovedist.study.study_file import TracksTable
from rovedist.study.tables.names import plain
from rovedist.study.tables.table import Table, is_blank
from rovedist.study.tracks.fixes import NOBODY, name_key
from rovedist.study.tracks.formats import Format

_ANIMAL_WORD = re.compile(r"(?i:animal|individu|^tier|[\W_](id|name)$|^id[\W_])|[a-z]I[Dd]$")


class Identities:
    """Numbers the animals and the collars of all the files, in the order that they appear."""

    def __init__(self, spec: TracksTable, notes: list[str]) -> None:
        self.spec, self.notes = spec, notes
        self.codes: dict[str, dict[str, int]] = {"animal": {}, "collar": {}}
        self.spellings: dict[tuple[str, int], Counter[str]] = defaultdict(Counter)
        self._by_file: list[set[str]] = []

    def read(self, table: Table, label: str, known: Format) -> tuple[Ints, Ints]:
        """Each row's animal and collar. Failing a column, the collar or file names the animal."""
        named = [
            role
            for role in ("animal", "collar")
            if not all(map(is_blank, table.cells.get(role, ())))
        ]
        if not named:
            if self.spec.columns.animal is not False:
                self._check_single(table, known)
            table = replace(table, cells={"animal": [label] * len(table.rows)})
            named = ["animal"]
        if len(named) == 2 and not known.unnamed_undeployed:
            table = self._with_unnamed_collars(table)
        animals = self._numbered(table, named[0], "animal")
        self._by_file.append(set(map(name_key, set(table.cells[named[0]]))))
        if plain(table.names.get(named[0], "")) in ("id", "name") and not self.spec.columns.animal:
            distinct = len(np.unique(animals))
            if distinct == len(animals) > 2:
                raise table.error(
                    named[0],
                    0,
                    "numbers the rows, not the animals. Under [tracks.columns], name the right "
                    "column with animal, or set animal = false if the file holds one animal.",
                )
        return animals, self._numbered(table, named[-1], "collar")

    def names(self, kind: str) -> list[str]:
        """Each name in its commonest spelling."""
        spellings = [self.spellings[kind, code] for code in self.codes[kind].values()]
        if kind == "animal":
            self.notes += [
                f"{' and '.join(s)} are read as one animal." for s in spellings if len(s) > 1
            ]
            numbers = Counter(key.lstrip("0") for key in self.codes[kind] if key.isdecimal())
            if alike := [key for key in self.codes[kind] if numbers[key.lstrip("0")] > 1]:
                self._check_apart(alike)
        names = [each.most_common(1)[0][0] for each in spellings]
        return [re.sub(r"^(\d+)\.0$", r"\1", it) for it in names]

    def _check_apart(self, keys: list[str]) -> None:
        """Refuse names such as 007 and 7, unless a file has both and so shows them to differ."""
        for one, other in combinations(keys, 2):
            together = any({one, other} <= own for own in self._by_file)
            if one.lstrip("0") == other.lstrip("0") and not (together or self.spec.deployments):
                raise InputError(
                    f"One track file has the animal {one} and another {other}; a spreadsheet drops "
                    "such zeros. Give one animal one name, or two animals names that differ more."
                )

    def _with_unnamed_collars(self, table: Table) -> Table:
        """A collar that never has a name is an animal under its number. A name of the device, and
        not of its wearer, also holds for the rows from before it was given."""
        animals, collars = table.cells["animal"], table.cells["collar"]
        blanks = set(filter(is_blank, set(animals)))
        if not blanks:
            return table
        names: dict[str, set[str]] = defaultdict(set)
        for animal, collar in dict.fromkeys(zip(animals, collars, strict=True)):
            names[collar] |= {animal} - blanks
        fill = {collar: collar for collar, own in names.items() if not (own or is_blank(collar))}
        if fill and not self.spec.deployments:
            self.notes.append(
                f"Collars without {table.names['animal']} are animals under their "
                f"{table.names['collar']}: {', '.join(fill)[:300]}. To leave one out, see "
                "tracks.exclude."
            )
        if plain(table.names["animal"]) == "devicename":
            fill |= {c: min(own) for c, own in names.items() if len(own) == 1 and not is_blank(c)}
        filled = [
            fill.get(c, a) if a in blanks else a for a, c in zip(animals, collars, strict=True)
        ]
        return replace(table, cells=table.cells | {"animal": filled})

    def _check_single(self, table: Table, known: Format) -> None:
        """Refuse to take a file for one animal if a column looks as if it names several."""
        advice = "name their column with animal under [tracks.columns]"
        for name, cells in table.sample.items():
            repeats = len(set(cells)) < len(cells) and not all(map(is_blank, cells))
            if repeats and _ANIMAL_WORD.search(name) and plain(name) not in known.not_animals:
                raise InputError(
                    f"{table.source}: no animal column was recognised, but {name!r} may be one. "
                    f"If there are several animals, {advice}; if not, set animal = false there."
                )
        self.notes.append(f"A file that names no animal is read as one. If it has more, {advice}.")

    def _numbered(self, table: Table, role: str, kind: str) -> Ints:
        known, cells = self.codes[kind], table.cells[role]
        codes = {}
        for cell, count in Counter(cells).items():
            codes[cell] = NOBODY if is_blank(cell) else known.setdefault(name_key(cell), len(known))
            self.spellings[kind, codes[cell]][cell] += count
        return np.fromiter(map(codes.get, cells), dtype=np.int64, count=len(cells))
