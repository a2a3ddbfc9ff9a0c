"""A forecast as tables: files for a spreadsheet or R, and text for the terminal."""

import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rovedist.forecast.metrics import Metrics
from rovedist.forecast.summary import Forecast, Row
from rovedist.report.json_text import json_text
from rovedist.report.text import aligned
from rovedist.store.files import write_csv, write_text

FILES, RUNS_FILE = ("forecast.json", "sites.csv"), "runs.csv"
PRINTED_POINTS = 10

_RUN_COLUMNS = {
    "distance_m": "distance",
    "home_range_km2": "home_range",
    "stays_inside": "stays_inside",
    "settles_inside": "settles_inside",
    "reached_end_of_data": "reached_end",
}


def _csv_value(value: Any) -> Any:
    if isinstance(value, bool):
        return int(value)
    return float(f"{value:.6g}") if isinstance(value, float) else value


def write_runs(forecast: Forecast, metrics: Sequence[Sequence[Metrics]], folder: Path) -> None:
    """Write RUNS_FILE to `folder`. `metrics` has the replicates of each site."""
    columns = {name: field for name, field in _RUN_COLUMNS.items() if name in forecast.sites[0]}
    rows = (
        [
            row["site"],
            number,
            *(_csv_value(getattr(replicate, field)) for field in columns.values()),
        ]
        for row, own in zip(forecast.sites, metrics, strict=True)
        for number, replicate in enumerate(own, 1)
    )
    write_csv(folder / RUNS_FILE, ["site", "run", *columns], rows)


def write_tables(forecast: Forecast, folder: Path) -> None:
    """Write FILES to `folder`."""
    record, sites = (folder / name for name in FILES)
    indent = None if "area" in forecast.about else 2  # which takes much memory
    write_text(record, json_text(forecast.to_json(), indent))
    rows = (
        [it if name in ("x", "y") else _csv_value(it) for name, it in row.items()]
        for row in forecast.sites
    )
    write_csv(sites, [*forecast.sites[0]], rows)


def best_first(forecast: Forecast) -> list[int]:
    """Indices of the sites by rank, or as they were given if they have none."""
    return sorted(range(len(forecast.sites)), key=lambda at: forecast.sites[at]["rank"] or 0)


def _with_limits(row: Row, column: str, factor: float = 1, form: str = "g") -> str:
    value, lower, upper = (
        f"{float(f'{row[column + end] * factor:.2g}'):{form}}" for end in ("", "_lower", "_upper")
    )
    return f"{value} ({lower} to {upper})"


def forecast_text(forecast: Forecast) -> str:
    """What `forecast` prints: a table of the sites, best first, and its notes and warnings."""
    rows, about = [forecast.sites[at] for at in best_first(forecast)], forecast.about
    released = about["start"] == "release"
    rows = rows[:PRINTED_POINTS] if "area" in about else rows
    columns = {"site" if released else "animal": [row["site"] for row in rows]}
    columns |= {name: [f"{row[name]:.0f}" for row in rows] for name in "xy" if name in rows[0]}
    if rows[0]["habitat_score"] is not None:
        columns["habitat used"] = [_with_limits(row, "habitat_score") for row in rows]
    if rows[0]["rank"] and len(rows) > 1:
        columns["chance best"] = [f"{row['chance_best']:.0%}" for row in rows]
    columns["settles at, km"] = [_with_limits(row, "distance_m", 1e-3) for row in rows]
    columns["home range, km2"] = [_with_limits(row, "home_range_km2") for row in rows]
    if "stays_inside" in rows[0]:
        columns["stays inside, %"] = [_with_limits(row, "stays_inside", 100, ".0f") for row in rows]
    columns["end of data"] = [f"{row['reached_end_of_data']:.0%}" for row in rows]
    notes = [
        f"{about['runs']} simulated animals each, for {about['days']:g} days. Distance and home "
        "range are the median animal's, with the middle 95% of animals in brackets."
    ]
    if rows[0]["habitat_score"] is not None:
        notes[0] += " Habitat used is 0 where it is as good as the tracked animals'."
    if len(rows) < len(forecast.sites):
        notes[0] += f" These are the first {len(rows)} of {len(forecast.sites):,} points."
    if about["spreads"]:
        notes[0] += (
            f" The animals differ in {', '.join(about['spreads'])}, as the tracked ones did."
        )
    if about["hindcast"] not in forecast.warnings:
        notes.append(about["hindcast"])
    notes += [f"Warning: {line}" for line in forecast.warnings]
    table = aligned([[*columns], *zip(*columns.values(), strict=True)])
    return "\n\n".join([table, *(textwrap.fill(note, 100) for note in notes)])
