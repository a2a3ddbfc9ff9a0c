"""Simulated tracks. A new set is written beside the old one, and then takes over in one write."""

from typing import Any

import numpy as np

from rovedist.model.grid import MISSING, Ints
from rovedist.store.arrays import array
from rovedist.store.run import Run

PATH = "simulations"
SETS = ("a", "b")
CHUNK = 2**18
"""Simulated fixes in one file."""


def current(run: Run) -> dict[str, Any] | None:
    """The notes of the whole set of simulations, if it was drawn from the run's present fit."""
    notes, fit = run.notes(PATH), run.fit()
    return notes if fit is not None and notes.get("loglik") == fit.loglik else None


class Tracks:
    """One model's `cells`: (row or column, replicate, fix), on the study's `fix` dimension."""

    def __init__(self, run: Run, name: str, model: str):
        self._cells = array(run.root, f"{PATH}/{name}/{model}/cells")
        self._ends = np.cumsum([len(track.rows) for track in run.study.tracks]).tolist()

    def write(self, animal: int, cells: Ints) -> None:
        """An animal's replicates, which end where its track ends."""
        self._cells[..., self._ends[animal] - cells.shape[-1] : self._ends[animal]] = cells

    def read(self, animal: int, start: int, replicates: int | None = None) -> Ints:
        """An animal's first so many replicates, or all, from its scheduled time `start` on."""
        first = (self._ends[animal - 1] if animal else 0) + start
        return np.asarray(self._cells[:, :replicates, first : self._ends[animal]], np.int64)


def prepare(run: Run, models: list[str], replicates: int) -> str:
    """Make an empty set beside the one in use, and return its name."""
    name = next(name for name in SETS if name != run.notes(PATH).get("set"))
    run.discard(f"{PATH}/{name}")
    fixes = sum(len(track.rows) for track in run.study.tracks)
    for model in models:
        run.root.require_group(f"{PATH}/{name}/{model}").create_array(
            "cells",
            shape=(2, replicates, fixes),
            chunks=(2, replicates, min(max(CHUNK // replicates, 1), fixes)),
            dtype=np.int32,
            fill_value=MISSING,
            dimension_names=["row_col", "run", "fix"],
        )
    return name


def complete(run: Run, name: str, **notes: Any) -> None:
    """Put the set in use, as that of the present fit, and remove the other."""
    run.note(PATH, set=name, loglik=run.finished_fit().loglik, **notes)
    run.discard(f"{PATH}/{SETS[1 - SETS.index(name)]}")
