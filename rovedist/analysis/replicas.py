"""What a worker does for `simulate`: some runs of one animal under one model."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rovedist.analysis.models import geometry_of
from rovedist.analysis.patterns import start_of
from rovedist.analysis.roaming import roaming_atlas
from rovedist.analysis.terrain import Terrain
from rovedist.analysis.work import Address, open_run
from rovedist.model.grid import Block, Ints
from rovedist.model.parameters import Parameters
from rovedist.model.simulator import Simulator
from rovedist.study.landscape import Landscape
from rovedist.study.screening import blocks_of

ATLAS_BYTES = 300 * 2**20
"""A worker that holds more of the map than this starts afresh after the track in hand."""


@dataclass(frozen=True)
class Replicas:
    """A task."""

    address: Address
    model: str
    parameters: Parameters
    animal: int
    runs: range
    seed: int


class Replicated(NamedTuple):
    """(row or column, run, time) cells from the animal's start, and how many runs met the end.

    `unseen` has the classes, by layer, in the blocks that the runs entered but not in the fit.
    """

    cells: NDArray[np.int32]
    ended: int
    unseen: dict[str, set[float]]


class _Country:
    """The map that a worker has read so far, and each model's view of it."""

    def __init__(self, address: Address):
        self.study = open_run(address).study
        self.landscape = Landscape(self.study.grid, self.study.bands, self.study.sources)
        self.atlas = roaming_atlas(self.study, self.landscape)
        self._models: dict[str, tuple[Simulator, Terrain]] = {}
        self._unseen: dict[Block, dict[str, set[float]]] = {}

    def unseen(self, rows: Ints, cols: Ints) -> Iterator[tuple[str, set[float]]]:
        """From the files, since the study's stored blocks do not say why a cell has no data."""
        if not any(recipe.levels for recipe in self.landscape.recipes):
            return
        for block in blocks_of(rows, cols):
            if block not in self._unseen:
                alone = Landscape(self.study.grid, self.study.bands, self.study.sources)
                alone.read([block])
                self._unseen[block] = alone.unseen
            yield from self._unseen[block].items()

    def under(self, parameters: Parameters) -> tuple[Simulator, Terrain]:
        key, study = repr(parameters), self.study
        if key not in self._models:
            geometry = geometry_of(study)
            terrain = Terrain(self.landscape, self.atlas, geometry, parameters)
            self._models[key] = Simulator(self.atlas, geometry, parameters), terrain
        return self._models[key]


_country = lru_cache(maxsize=1)(_Country)


def replicate(job: Replicas) -> Replicated:
    runs, ended = [], 0
    unseen: dict[str, set[float]] = {}
    for number in job.runs:
        country = _country(job.address)
        track = country.study.tracks[job.animal]
        start, key = start_of(track), (*job.model.encode(), job.animal, number)
        rng = np.random.default_rng(np.random.SeedSequence(job.seed, spawn_key=key))
        history = track.rows[: start + 1], track.cols[: start + 1]
        simulator, terrain = country.under(job.parameters)
        cells = np.array(simulator.track(*history, len(track.rows), rng))[:, start:]
        runs.append(cells.astype(np.int32))
        ended += terrain.at_end(cells[0], cells[1])
        for layer, codes in country.unseen(cells[0], cells[1]):
            unseen.setdefault(layer, set()).update(codes)
        if country.atlas.nbytes > ATLAS_BYTES:
            _country.cache_clear()
    return Replicated(np.stack(runs, axis=1), ended, unseen)
