"""What became of a study's rows, as tables and as plain text."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any, get_args

from rovedist.durations import format_duration
from rovedist.model.grid import DAY
from rovedist.study.study_file import Keepable
from rovedist.study.tracks.fixes import REASONS

WIDTH = 100


def data_summary_text(summary: Mapping[str, Any]) -> str:
    """What will be fitted and what was left out. `DataSummary` gives the fields."""
    facts = [f"{label:10}{text}" for label, text in facts_of(summary)]
    parts = [_aligned(animals_table(summary)), _dropped(summary)]
    parts.append([line for fact in facts for line in _wrap(fact, 10)])
    parts.append([line for note in summary["notes"] for line in _wrap("Note: " + note)])
    return "\n\n".join("\n".join(map(_printable, lines)) for lines in parts if lines)


def animal_name(animal: Mapping[str, Any]) -> str:
    return "(no animal)" if animal["animal"] is None else animal["animal"]


def animals_table(summary: Mapping[str, Any]) -> list[list[str]]:
    """A row for each animal. Fix rate, Missed and Rejected are shares of its scheduled times."""
    timed = summary["tolerance"] is not None
    causes = [key for key in ("missed", "rejected") if key in summary]
    table = [["Animal", "Rows", "Kept", "Dropped", "Fix rate", *map(str.title, causes), "Steps"]]
    table[0] += ["First (UTC)", "Last (UTC)"] * timed
    scheduled = sum(animal["scheduled"] for animal in summary["by_animal"])
    total = {**summary, "animal": "All", "scheduled": scheduled}
    for each in [*summary["by_animal"], total]:
        counts = (f"{n:,}" for n in (each["rows"], each["fixes"], each["rows"] - each["fixes"]))
        times = each["scheduled"]
        rates = (f"{each[key] / times:.0%}" if times else "" for key in ("fixes", *causes))
        table.append([animal_name(each), *counts, *rates, f"{each['steps']:,}"])
        table[-1] += [each.get("first") or "", each.get("last") or ""] * timed
    return table


def dropped_table(summary: Mapping[str, Any]) -> list[list[str]]:
    """A row for each reason for which rows were dropped."""
    table = [["Reason", "Rows dropped", "By animal"]]
    for reason, count in summary["dropped"].items():
        shares = [
            f"{animal_name(animal)}:\u00a0{animal['dropped'][reason]:,}"
            for animal in summary["by_animal"]
            if reason in animal["dropped"]
        ]
        table.append([REASONS[reason], f"{count:,}", ", ".join(shares)])
    return table


def _dropped(summary: Mapping[str, Any]) -> list[str]:
    rows = dropped_table(summary)[1:]
    lines = [f"Dropped {count}, {why} ({who})" for why, count, who in rows]
    if optional := [f'"{why}"' for why in summary["dropped"] if why in get_args(Keepable)]:
        lines.append(f"To keep such rows, list under [tracks]: keep = [{', '.join(optional)}]")
    return [part for line in lines for part in _wrap(line)]


def facts_of(summary: Mapping[str, Any]) -> list[tuple[str, str]]:
    """How the files were read and what will be fitted, as labels and their text."""
    schedule = f"every {format_duration(summary['interval'])}"
    if summary["tolerance"] is None:
        schedule += ", one row each (the tracks have no times)"
    else:
        schedule += f", give or take {format_duration(round(summary['tolerance']))}"
    if summary["burn_in"]:
        schedule += f"; the first {format_duration(summary['burn_in'])} only build memory"
    columns = {
        ", ".join(f"{role.split()[0]} = {name}" for role, name in file["columns"].items()): None
        for file in summary["files"]
    }
    return [
        *(("Columns", each) for each in columns),
        ("Schedule", schedule),
        *_fix_rate(summary),
        *_gaps(summary),
        *(
            ("No steps", f"{_dates(it)}, mostly {format_duration(it['usual_gap'])} apart")
            for it in summary.get("without_steps", ())
        ),
        *(("Lay still", _dates(it)) for it in summary.get("stationary", ())),
        (
            "Steps",
            ", ".join(f"{k} {metres:,.0f} m" for k, metres in summary["step_length"].items()),
        ),
        ("Grid", f"cells of {summary['cell']:g} m in {summary['crs']}"),
        (
            "Reach",
            f"max_step {summary['max_step']:,g} m, "
            f"max_learning_distance {summary['max_learning_distance']:,g} m",
        ),
        *(("Layer", f"{name}: {making}") for name, making in summary["layers"].items()),
        *(
            (
                "Covariate",
                f"{name}: "
                + (
                    "not scaled"
                    if it == [0, 1]
                    else "z-scored (mean {:.4g}, SD {:.4g})".format(*it)
                ),
            )
            for name, it in summary.get("covariates", {}).items()
        ),
        ("Habitat", ", ".join(summary["terms"]) or "no terms"),
        *(
            ("Level", f"{name}: {steps:,} steps of {animals} animal{'s' * (animals > 1)}")
            for name, (animals, steps) in summary.get("levels", {}).items()
        ),
    ]


def _fix_rate(summary: Mapping[str, Any]) -> list[tuple[str, str]]:
    missed, rejected = summary.get("missed", 0), summary.get("rejected", 0)
    text = (
        f"of {summary['fixes'] + missed + rejected:,} scheduled fixes: {missed:,} missed by the "
        f"collars, {rejected:,} taken but rejected"
    )
    return [("Fix rate", text)] if missed or rejected else []


def _gaps(summary: Mapping[str, Any]) -> list[tuple[str, str]]:
    if not summary.get("gaps"):
        return []
    longest = summary["longest_gap"]
    length = f"{longest / DAY:,.1f} days" if longest > DAY else format_duration(longest)
    return [("Gaps", f"{summary['gaps']:,}; the longest is {length} from fix to fix")]


def _dates(stretch: Mapping[str, Any]) -> str:
    first, last = stretch["first"][:10], stretch["last"][:10]
    return f"{stretch['animal']}, {first} to {last}: {stretch['fixes']:,} fixes"


def _aligned(table: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
        for row in table
    ]


def _wrap(text: str, indent: int = 2) -> list[str]:
    return textwrap.wrap(text, WIDTH, subsequent_indent=" " * indent, break_on_hyphens=False)


def _printable(line: str) -> str:
    """The line without control characters, since names from files must not steer the terminal."""
    return "".join(mark if mark.isprintable() else " " for mark in line)
