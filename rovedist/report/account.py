"""The account of a study's rows, as plain text."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

from rovedist.study.durations import format_duration
from rovedist.study.fixes import REASONS

WIDTH = 100


def account_text(account: Mapping[str, Any]) -> str:
    """What will be fitted and what was left out. `study.account.Account` gives the fields."""
    parts = [_animals(account), _dropped(account), _facts(account)]
    parts.append([line for note in account["notes"] for line in _wrap("Note: " + note)])
    return "\n\n".join("\n".join(map(_printable, lines)) for lines in parts if lines)


def animal_name(animal: Mapping[str, Any]) -> str:
    return "(no animal)" if animal["animal"] is None else animal["animal"]


def _animals(account: Mapping[str, Any]) -> list[str]:
    timed = account["tolerance"] is not None
    table = [["Animal", "Rows", "Kept", "Dropped", "Fix rate", "Steps"]]
    table[0] += ["First (UTC)", "Last (UTC)"] * timed
    scheduled = sum(animal["scheduled"] for animal in account["by_animal"])
    total = {**account, "animal": "All", "fix_rate": account["fixes"] / scheduled}
    for each in [*account["by_animal"], total]:
        counts = [each["rows"], each["fixes"], each["rows"] - each["fixes"]]
        rate = "" if each["fix_rate"] is None else f"{each['fix_rate']:.0%}"
        table.append([animal_name(each), *(f"{n:,}" for n in counts), rate, f"{each['steps']:,}"])
        table[-1] += [each.get("first") or "", each.get("last") or ""] * timed
    return _aligned(table)


def _dropped(account: Mapping[str, Any]) -> list[str]:
    lines = []
    for reason, count in account["dropped"].items():
        shares = [
            f"{animal_name(animal)}:\u00a0{animal['dropped'][reason]:,}"
            for animal in account["by_animal"]
            if reason in animal["dropped"]
        ]
        lines += _wrap(f"Dropped {count:,}, {REASONS[reason]} ({', '.join(shares)})")
    return lines


def _facts(account: Mapping[str, Any]) -> list[str]:
    schedule = f"every {format_duration(account['interval'])}"
    if account["tolerance"] is None:
        schedule += ", one row each (the tracks have no times)"
    else:
        schedule += f", give or take {format_duration(round(account['tolerance']))}"
    if account["burn_in"]:
        schedule += f"; the first {format_duration(account['burn_in'])} only build memory"
    columns = {
        ", ".join(f"{role} = {name}" for role, name in file["columns"].items()): None
        for file in account["files"]
    }
    facts = [
        *(("Columns", each) for each in columns),
        ("Schedule", schedule),
        (
            "Steps",
            ", ".join(f"{k} {metres:,.0f} m" for k, metres in account["step_length"].items()),
        ),
        ("Grid", f"cells of {account['cell']:g} m in {account['crs']}"),
        (
            "Reach",
            f"max_step {account['max_step']:,g} m, "
            f"max_learning_distance {account['max_learning_distance']:,g} m",
        ),
        *(("Layer", f"{name}: {making}") for name, making in account["layers"].items()),
        ("Habitat", ", ".join(account["terms"]) or "no terms"),
    ]
    return [line for label, text in facts for line in _wrap(f"{label:10}{text}", 10)]


def _aligned(table: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
        for row in table
    ]


def _wrap(text: str, indent: int = 2) -> list[str]:
    return textwrap.wrap(text, WIDTH, subsequent_indent=" " * indent, break_on_hyphens=False)


def _printable(line: str) -> str:
    """Names come from users' files, and must not steer the terminal."""
    return "".join(mark if mark.isprintable() else " " for mark in line)
