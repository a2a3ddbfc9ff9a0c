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
BUFFER_FIXES = 32 * CHUNK
"""Simulated fixes that are buffered in RAM, since writing part of a file rewrites all of it."""


class SimulatedTracks:
    """Reads and writes one model's simulated tracks, as (row or column, replicate, fix) cells.

    `fix` runs over the scheduled times of all the study's tracks, one after another.
    """

    def __init__(self, study: Study, cells: zarr.Array):
        self._cells = cells
        self._offsets = np.cumsum([0, *(len(track.rows) for track in study.tracks)]).tolist()
        self._buffer: dict[int, NDArray[np.int32]] = {}
        self._buffered_fixes = 0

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
        """Add an animal's replicates, which end where its track ends. Call `flush` at the end."""
        length = self._offsets[animal + 1] - self._offsets[animal]
        self._buffer[animal] = whole = np.full((*cells.shape[:2], length), MISSING, np.int32)
        whole[..., length - cells.shape[-1] :] = cells
        self._buffered_fixes += whole[0].size
        if self._buffered_fixes >= BUFFER_FIXES:
            self.flush()

    def flush(self) -> None:
        """Write the buffered animals, consecutive ones together."""
        for _, run in groupby(enumerate(sorted(self._buffer)), lambda it: it[1] - it[0]):
            animals = [animal for _, animal in run]
            cells = np.concatenate([self._buffer.pop(animal) for animal in animals], axis=2)
            self._cells[..., self._offsets[animals[0]] : self._offsets[animals[-1] + 1]] = cells
        self._buffered_fixes = 0

    def read(self, starts: Sequence[int], replicates: int | None = None) -> Iterator[Ints]:
        """Each animal's first `replicates`, or all, from its scheduled time in `starts` on."""
        chunks, first, stop = np.empty(0), 0, 0
        for animal, start in enumerate(starts):
            since, end = self._offsets[animal] + start, self._offsets[animal + 1]
            if end > stop:
                first, stop = since, -(-end // self._cells.chunks[2]) * self._cells.chunks[2]
                chunks = np.asarray(self._cells[:, :replicates, first:stop])
            yield chunks[..., since - first : end - first].astype(np.int64)
