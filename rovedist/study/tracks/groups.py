"""The table of animals: each one's sex, age class, cohort and so on."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from rovedist.errors import InputError
from rovedist.study.tables.names import find, plain
from rovedist.study.tables.reader import read_table
from rovedist.study.tables.table import Table, Wanted, is_missing
from rovedist.study.tracks.columns import ANIMAL, in_encoding
from rovedist.study.tracks.fixes import matching_keys, name_key


def level_name(text: str) -> str:
    """A user's text as it can stand in a parameter's name."""
    return re.sub(r"[\[\],=\s]+", lambda it: " " if it[0].isspace() else "_", text.strip())


def _pick(columns: Sequence[str], header: Sequence[str]) -> dict[str, int]:
    """The animal's column and those of the groups, which Movebank calls animal-sex and so on."""
    found = {"animal": find(header, (*ANIMAL, "animallocalidentifier"))}
    found |= {f"by {it}": find(header, [plain(it), "animal" + plain(it)]) for it in columns}
    if missing := [it for it in columns if found[f"by {it}"] is None]:
        raise InputError(
            f"model.by has {missing[0]!r}, which is not night, twilight, a period or a column "
            f"here. The columns are {', '.join(header)[:1000]}."
        )
    return {role: index for role, index in found.items() if index is not None}


def read_groups(
    path: Path, columns: Sequence[str], animals: Sequence[str], encoding: str | None
) -> dict[str, list[str]]:
    """For each column, the level of each of these animals."""

    def is_header(header: Sequence[str]) -> bool:
        return len([*filter(None, header)]) > 1 and "animal" in _pick((), header)

    advice = "tracks.animals needs a column named animal, and one for each group, such as sex."
    wanted = Wanted(is_header, partial(_pick, columns), advice, date_cells=True)
    table = read_table(path, in_encoding(wanted, encoding))
    keys = matching_keys(animals, table.cells["animal"])
    rows = defaultdict(list)
    for index, name in enumerate(table.cells["animal"]):
        rows[name_key(name)].append(index)
    if missing := [name for name in animals if name_key(name) not in keys]:
        raise InputError(
            f"{path} has no row for the animal {', '.join(missing)[:500]}. Add one for each, or "
            "leave them out with tracks.exclude."
        )
    return {
        it: _levels(table, f"by {it}", [rows[keys[name_key(a)]] for a in animals]) for it in columns
    }


def _levels(table: Table, role: str, rows: Sequence[Sequence[int]]) -> list[str]:
    """Each animal's level, from its `rows`. F and f are one level, in its commonest spelling."""
    cells = [level_name(re.sub(r"^(\d+)[.,]0+$", r"\1", cell)) for cell in table.cells[role]]
    levels, spellings = [], defaultdict[str, Counter[str]](Counter)
    for own in rows:
        given = [index for index in own if not is_missing(cells[index])]
        if not given:
            raise table.error(role, own[0], "is empty. Fill it in, or see tracks.exclude.")
        levels.append(name_key(cells[given[0]]))
        for index in given:
            if name_key(cells[index]) != levels[-1]:
                first = table.rows[given[0]]
                raise table.error(role, index, f"differs from row {first}. Keep one of the two.")
            spellings[levels[-1]][cells[index]] += 1
    return [
        max(sorted(spellings[key], reverse=True), key=spellings[key].__getitem__) for key in levels
    ]
