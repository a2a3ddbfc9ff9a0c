"""The figure of the decoded states: where they are, and when."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from rovedist.model.grid import DAY, Floats
from rovedist.report.figures import plots
from rovedist.report.figures.maps import DRAWN_FIXES, frame
from rovedist.report.figures.style import COLOURS, label, new_figure
from rovedist.report.figures.view import View
from rovedist.study.factors import scored_ends
from rovedist.study.projection import LONLAT, transform
from rovedist.study.study import Study

LOOKS = {1: (COLOURS[0], "State 1 (shorter steps)"), 2: (COLOURS[4], "State 2 (longer steps)")}
FEWEST = 10
"""The steps in an hour of the day from which it is shown."""
WINDOWS = 40


def states_figure(study: Study, states: Sequence[Floats], followed: int) -> Figure:
    """`states` has each animal's likeliest state and chance of state 2, by scheduled time."""
    figure, timed = new_figure(3.9), study.tracks[0].times is not None
    grid = figure.add_gridspec(1 + timed, 2, width_ratios=[1.3, 1])
    _map(figure.add_subplot(grid[:, 0]), study, followed, states[followed][0])
    chances = np.concatenate([it[1, t.scored] for it, t in zip(states, study.tracks, strict=True)])
    if timed:
        axes, hours = figure.add_subplot(grid[0, 1]), _hours(study)
        _shares(axes, np.round(hours) % 24, chances, "o")
        clock = "local solar time" if study.grid.crs else "UTC"
        axes.set(title="Through the day, all animals", xlabel=f"Hour at the step's end ({clock})")
        axes.set(xlim=(-1, 24), xticks=range(0, 25, 6))
    days = np.concatenate([np.flatnonzero(t.scored) for t in study.tracks]) * study.interval / DAY
    axes = figure.add_subplot(grid[-1, 1])
    width = days.max() / min(WINDOWS, math.ceil(len(days) / (2 * FEWEST))) or 1.0
    _shares(axes, (days // width + 0.5) * width, chances, "o-")
    axes.set(title="Along the tracks, all animals", xlabel="Days since the first fix")
    plots.letter(figure.axes)
    key = [Line2D([], [], color=colour, label=name) for colour, name in LOOKS.values()]
    figure.legend(handles=key, loc="outside lower center", ncols=2)
    return figure


def _map(axes: Axes, study: Study, animal: int, states: Floats) -> None:
    track = study.tracks[animal]
    places = np.column_stack([track.cols, track.rows]) + 0.5
    cells = np.array([track.rows, track.cols])
    for state in (2, 1):  # the short steps go on top
        at = np.flatnonzero(states == state)[:: math.ceil(len(states) / DRAWN_FIXES)]
        steps = np.stack([places[at], places[at + 1]], axis=1)
        axes.add_collection(
            LineCollection(list(steps), colors=LOOKS[state][0], lw=1.2 / state, capstyle="round")
        )
    axes.set_title(f"Animal {label(track.animal)}")
    frame(View.around(cells[:, track.observed]), axes, study.grid.cell, cells[:, track.observed])


def _hours(study: Study) -> Floats:
    seconds = scored_ends(study)
    places = np.concatenate([study.positions(t)[t.scored] for t in study.tracks])
    east = transform(places.real, places.imag, study.grid.crs, LONLAT)[0] if study.grid.crs else 0
    return seconds / 3600 + east / 15


def _shares(axes: Axes, keys: Floats, chances: Floats, marks: str) -> None:
    distinct, which, counts = np.unique(keys, return_inverse=True, return_counts=True)
    shares, shown = 100 * np.bincount(which, chances) / counts, counts >= FEWEST
    axes.plot(distinct[shown], shares[shown], marks, ms=3, lw=0.8, color=LOOKS[2][0], clip_on=False)
    axes.set(ylabel="Steps in state 2 (%)", ylim=(0, 100))
