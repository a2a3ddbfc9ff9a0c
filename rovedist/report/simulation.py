"""What `simulate` found, as text and as files."""

import csv
import io
from collections.abc import Iterator
from itertools import compress
from pathlib import Path

import numpy as np

from rovedist.model.grid import MISSING, Grid, Ints, Track
from rovedist.report.json_text import json_text
from rovedist.report.names import NAMES
from rovedist.report.text import aligned
from rovedist.results.patterns import compared, start_of
from rovedist.results.simulation import OBSERVED, Simulation, cells_of
from rovedist.store.files import as_text, replacing, write_text
from rovedist.store.run import Run
from rovedist.study.layers.landscape import unseen_notes

TRACK_FILES = {
    model: f"simulated-{model.replace('_', '-')}.csv" for model in NAMES if model != OBSERVED
}
PATTERNS = "patterns.json"
WARNED_EDGE_SHARE = 0.05
"""The share of tracks at the end of the data from which users are warned."""


def patterns_table(simulation: Simulation) -> list[list[str]]:
    """The patterns as rows of text: a header, then a row for the data and for each model."""
    table = [["Tracks", "Median step (m)", "Mean step (m)", "Used cells revisited"]]
    table[0] += ["Monthly range (km²)", "Whole range (km²)"]
    for name, patterns in simulation.patterns.items():
        median, mean, share, *_ = patterns.summary().values()
        areas = (
            "" if it is None else f"{it:,.3g}"
            for it in (patterns.monthly_range, patterns.whole_range)
        )
        table.append([NAMES[name], f"{median:.1f}", f"{mean:.1f}", f"{share:.1%}", *areas])
    return table


def edge_notes(simulation: Simulation) -> list[str]:
    """Warnings of where the simulated animals could not go."""
    advice = "To let animals enter them, put each in a group with a similar class, and fit again."
    meaning = (
        "beyond which habitat is taken as average"
        if simulation.open_edge
        else "which they cannot cross. Unless that is a real barrier, such as a coast, their "
        "displacement is understated"
    )
    return unseen_notes(simulation.unseen, advice) + [
        f"{share:.0%} of the {NAMES[model].lower()}'s tracks came to the end of the data, "
        f"{meaning}: use layers that cover more."
        for model, share in simulation.edge_share.items()
        if share >= WARNED_EDGE_SHARE
    ]


def simulation_text(simulation: Simulation) -> str:
    misfits = [f"Misfit. {line}" for line in simulation.misfits]
    return "\n\n".join([aligned(patterns_table(simulation)), *misfits, *edge_notes(simulation)])


def _csv_texts(track: Track, cells: Ints, grid: Grid, timed: bool) -> Iterator[str]:
    """The CSV text of each replicate. Rows run to millions, so each field is formatted once."""
    start, name = start_of(track), io.StringIO()
    csv.writer(name).writerow([as_text(track.animal), ""])
    animal = name.getvalue().removesuffix("\r\n")
    moments = [f",{fix}," for fix in range(start + 1, len(track.rows) + 1)]
    if timed and track.times is not None:
        times = np.datetime_as_string(track.times[start:], "s", "UTC")
        moments = [f"{fix}{time}," for fix, time in zip(moments, times, strict=True)]
    elif timed:
        moments = [f"{fix}," for fix in moments]
    drawn = cells[0, 0] != MISSING
    cells, moments = cells[..., drawn], list(compress(moments, drawn))
    first = cells.min(axis=(1, 2))
    x, y = grid.centres(*map(np.arange, first, cells.max(axis=(1, 2)) + 1))
    east, north = (np.array([f"{value:.12g}," for value in axis], object) for axis in (x, y))
    fields = np.empty((len(moments), 5), object)
    fields[:, 1], fields[:, 4] = moments, np.where(compared(track)[drawn], "True\r\n", "False\r\n")
    for replicate in range(cells.shape[1]):
        fields[:, 0] = f"{animal}{replicate + 1}"
        fields[:, 2] = east[cells[1, replicate] - first[1]]
        fields[:, 3] = north[cells[0, replicate] - first[0]]
        yield "".join(fields.ravel().tolist())


def write_simulation(run: Run, simulation: Simulation, folder: Path) -> None:
    """Write a CSV file of each model's tracks, and patterns.json."""
    study = run.study
    timed = any(track.times is not None for track in study.tracks)
    header = ["animal", "run", "fix", *(["time"] if timed else []), "x", "y", "compared"]
    for model in simulation.models:
        with (
            replacing(folder / TRACK_FILES[model]) as partial,
            partial.open("w", newline="", encoding="utf-8") as file,
        ):
            csv.writer(file).writerow(header)
            for track, cells in zip(study.tracks, cells_of(run, model), strict=True):
                file.writelines(_csv_texts(track, cells, study.grid, timed))
    write_text(folder / PATTERNS, json_text(simulation.to_json()))
