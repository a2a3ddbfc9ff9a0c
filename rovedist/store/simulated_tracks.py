"""Simulated tracks, in the store."""

from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np
import zarr
from numpy.typing import NDArray

from rovedist.model.grid import MISSING, Ints
from rovedist.study.study import Study

CHUNK = 2**18
"""Simulated fixes in one file."""
HELD = 32 * CHUNK
"""Those that may wait in RAM, since writing a part of a file means reading and writing it all."""


class SimulatedTracks:
    """One model's array of `cells`: (row or column, replicate, fix), on the study's `fix`."""

    def __init__(self, study: Study, cells: zarr.Array):
        self._cells = cells
        self._cuts = np.cumsum([0, *(len(track.rows) for track in study.tracks)]).tolist()
        self._waiting: dict[int, NDArray[np.int32]] = {}
        self._held = 0

    @classmethod
    def create(cls, study: Study, group: zarr.Group, replicates: int) -> "SimulatedTracks":
        fixes = sum(len(track.rows) for track in study.tracks)
        cells = group.create_array(
            "cells",
            shape=(2, replicates, fixes),
            chunks=(2, replicates, min(max(CHUNK // replicates, 1), fixes)),
            dtype=np.int32,
            fill_value=MISSING,
            dimension_names=["row_col", "run", "fix"],
        )
        return cls(study, cells)

    def write(self, animal: int, cells: Ints) -> None:
        """An animal's replicates, which end where its track ends. Call `flush` after the last."""
        length = self._cuts[animal + 1] - self._cuts[animal]
        self._waiting[animal] = whole = np.full((*cells.shape[:2], length), MISSING, np.int32)
        whole[..., length - cells.shape[-1] :] = cells
        self._held += whole[0].size
        if self._held >= HELD:
            self.flush()

    def flush(self) -> None:
        for _, run in groupby(enumerate(sorted(self._waiting)), lambda it: it[1] - it[0]):
            animals = [animal for _, animal in run]
            cells = np.concatenate([self._waiting.pop(animal) for animal in animals], axis=2)
            self._cells[..., self._cuts[animals[0]] : self._cuts[animals[-1] + 1]] = cells
        self._held = 0

    def read(self, starts: Sequence[int], replicates: int | None = None) -> Iterator[Ints]:
        """Each animal's first so many replicates, or all, from its scheduled time in `starts`."""
        held, first, stop = np.empty(0), 0, 0
        for animal, start in enumerate(starts):
            since, end = self._cuts[animal] + start, self._cuts[animal + 1]
            if end > stop:
                first, stop = since, -(-end // self._cells.chunks[2]) * self._cells.chunks[2]
                held = np.asarray(self._cells[:, :replicates, first:stop])
            yield held[..., since - first : end - first].astype(np.int64)
