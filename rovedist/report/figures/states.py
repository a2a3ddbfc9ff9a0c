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
from rovedist.report.figures.maps import DRAWN_FIXES, frame_map
from rovedist.report.figures.style import COLOURS, label, new_figure
from rovedist.report.figures.view import View
from rovedist.study.factors import scored_ends
from rovedist.study.projection import LONLAT, transform
from rovedist.study.study import Study

STATE_STYLES = {
    1: (COLOURS[0], "State 1 (shorter steps)"),
    2: (COLOURS[4], "State 2 (longer steps)"),
}
BIN_STEPS = 10
"""The fewest steps in an hour of the day, or a span of days, for its share to be drawn."""
MOST_BINS = 40


def states_figure(study: Study, states: Sequence[Floats], animal: int) -> Figure:
    """A map of one animal's states, and the share of state 2 through the day and over time.

    `states` has each animal's likeliest state and chance of state 2, by scheduled time.
    """
    figure, timed = new_figure(3.9), study.tracks[0].times is not None
    grid = figure.add_gridspec(2 if timed else 1, 2, width_ratios=[1.3, 1])
    _draw_map(figure.add_subplot(grid[:, 0]), study, animal, states[animal][0])
    chances = np.concatenate([it[1, t.scored] for it, t in zip(states, study.tracks, strict=True)])
    if timed:
        axes, hours = figure.add_subplot(grid[0, 1]), _solar_hours(study)
        _draw_shares(axes, np.round(hours) % 24, chances, "o")
        clock = "local solar time" if study.grid.crs else "UTC"
        axes.set(title="Through the day, all animals", xlabel=f"Hour at the step's end ({clock})")
        axes.set(xlim=(-1, 24), xticks=range(0, 25, 6))
    days = np.concatenate([np.flatnonzero(t.scored) for t in study.tracks]) * study.interval / DAY
    axes = figure.add_subplot(grid[-1, 1])
    width = days.max() / min(MOST_BINS, math.ceil(len(days) / (2 * BIN_STEPS))) or 1.0
    _draw_shares(axes, (days // width + 0.5) * width, chances, "o-")
    axes.set(title="Along the tracks, all animals", xlabel="Days since the first fix")
    plots.letter(figure.axes)
    key = [Line2D([], [], color=colour, label=name) for colour, name in STATE_STYLES.values()]
    figure.legend(handles=key, loc="outside lower center", ncols=2)
    return figure


def _draw_map(axes: Axes, study: Study, animal: int, states: Floats) -> None:
    track = study.tracks[animal]
    places = np.column_stack([track.cols, track.rows]) + 0.5
    cells = np.array([track.rows, track.cols])
    for state in (2, 1):  # the short steps go on top
        at = np.flatnonzero(states == state)[:: math.ceil(len(states) / DRAWN_FIXES)]
        steps = np.stack([places[at], places[at + 1]], axis=1)
        axes.add_collection(
            LineCollection(
                list(steps), colors=STATE_STYLES[state][0], lw=1.2 / state, capstyle="round"
            )
        )
    axes.set_title(f"Animal {label(track.animal)}")
    frame_map(
        View.around(cells[:, track.observed]), axes, study.grid.cell, cells[:, track.observed]
    )


def _solar_hours(study: Study) -> Floats:
    """Hours since 1970 at each scored step's end: local solar time, or UTC without a CRS."""
    seconds = scored_ends(study)
    places = np.concatenate([study.positions(t)[t.scored] for t in study.tracks])
    east = transform(places.real, places.imag, study.grid.crs, LONLAT)[0] if study.grid.crs else 0
    return seconds / 3600 + east / 15


def _draw_shares(axes: Axes, keys: Floats, chances: Floats, marks: str) -> None:
    """Draw the mean chance of state 2 for each distinct key."""
    distinct, which, counts = np.unique(keys, return_inverse=True, return_counts=True)
    shares, shown = 100 * np.bincount(which, chances) / counts, counts >= BIN_STEPS
    axes.plot(
        distinct[shown], shares[shown], marks, ms=3, lw=0.8, color=STATE_STYLES[2][0], clip_on=False
    )
    axes.set(ylabel="Steps in state 2 (%)", ylim=(0, 100))
