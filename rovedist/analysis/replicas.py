"""What a worker does for `simulate`: some runs of one animal under one model."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from rovedist.analysis.models import geometry_of
from rovedist.analysis.patterns import start_of
from rovedist.analysis.roaming import roaming_atlas
from rovedist.analysis.terrain import Terrain
from rovedist.analysis.work import Address, open_run
from rovedist.model.parameters import Parameters
from rovedist.model.simulator import Simulator
from rovedist.study.landscape import Landscape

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


class _Country:
    """The map that a worker has read so far, and each model's view of it."""

    def __init__(self, address: Address):
        self.study = open_run(address).study
        self.landscape = Landscape(self.study.grid, self.study.bands, self.study.sources)
        self.atlas = roaming_atlas(self.study, self.landscape)
        self._models: dict[str, tuple[Simulator, Terrain]] = {}

    def under(self, parameters: Parameters) -> tuple[Simulator, Terrain]:
        key, study = repr(parameters), self.study
        if key not in self._models:
            geometry = geometry_of(study)
            terrain = Terrain(self.landscape, self.atlas, geometry, parameters)
            self._models[key] = Simulator(self.atlas, geometry, parameters), terrain
        return self._models[key]


_country = lru_cache(maxsize=1)(_Country)


def replicate(job: Replicas) -> tuple[NDArray[np.int32], int]:
    """(row or column, run, time) cells from the animal's start, and how many runs met the end."""
    runs, ended = [], 0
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
        if country.atlas.nbytes > ATLAS_BYTES:
            _country.cache_clear()
    return np.stack(runs, axis=1), ended
