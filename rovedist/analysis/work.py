"""What a worker does for a fit. It opens the run's store itself, so it can join at any time."""

import time
from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rovedist.analysis.models import atlas_of, geometry_of
from rovedist.inference.search import Request, Value
from rovedist.model.atlas import Atlas
from rovedist.model.grid import Block
from rovedist.model.likelihood import Layout, Likelihood, Part
from rovedist.model.parameters import Parameters
from rovedist.model.tables import tabulate
from rovedist.store import optimum
from rovedist.store.run import Run


@dataclass(frozen=True)
class Address:
    """How a worker finds a run. The digest tells it from an earlier run in the same folder."""

    folder: str
    digest: str

    @classmethod
    def of(cls, run: Run) -> "Address":
        digests = "".join(part[:12] for part in run.fingerprint.values())
        return cls(str(run.folder), f"{digests} {run.seed} {run.provenance['created']}")


@lru_cache(maxsize=1)
def open_run(address: Address) -> Run:
    return Run(address.folder, writable=True)


@lru_cache(maxsize=1)
def open_atlas(address: Address) -> Atlas:
    return atlas_of(open_run(address).study)


def layout_of(run: Run, animals: tuple[int, ...] | None) -> Layout:
    tracks = run.study.tracks
    chosen = tracks if animals is None else [tracks[animal] for animal in animals]
    return Layout(chosen, geometry_of(run.study))


@lru_cache(maxsize=64)
def _likelihood(address: Address, animals: tuple[int, ...] | None) -> Likelihood:
    return Likelihood(layout_of(open_run(address), animals), open_atlas(address))


def value_of(layout: Layout, parts: list[Part], parameters: Parameters) -> Value:
    totals, _ = layout.combine(parts, parameters.baseline)
    return Value(float(totals.logliks.sum()), totals.gradients.sum(0), totals.information.sum(0))


@dataclass(frozen=True)
class Evaluation:
    """A task: some units of some points."""

    address: Address
    pieces: tuple[tuple[Request, tuple[int, ...]], ...]


class Done(NamedTuple):
    """Each unit's seconds, and the point's value if it was whole, or else the units' results."""

    seconds: list[float]
    result: Value | list[Part]


def evaluate(job: Evaluation) -> list[Done]:
    done = []
    for request, units in job.pieces:
        likelihood = _likelihood(job.address, request.animals)
        layout = likelihood.layout
        tables = tabulate(request.parameters, layout.geometry, request.tolerance, request.slopes)
        parts, seconds = [], []
        for unit in units:
            start = time.perf_counter()
            parts.append(likelihood.part(tables, unit))
            seconds.append(time.perf_counter() - start)
        whole = len(units) == layout.units
        done.append(Done(seconds, value_of(layout, parts, request.parameters) if whole else parts))
    return done


@dataclass(frozen=True)
class Keeping:
    """A task: one unit at the optimum."""

    address: Address
    parameters: Parameters
    unit: int


def keep(job: Keeping) -> Part:
    """Compute a unit. If it is an animal, write its memory maps to the store along the way."""
    likelihood = _likelihood(job.address, None)
    layout = likelihood.layout
    tables, animal = tabulate(job.parameters, layout.geometry), job.unit - len(layout.regions)
    if animal < 0:
        return likelihood.part(tables, job.unit)
    follower, mind = likelihood.follower(tables, animal)
    maps: dict[Block, NDArray[np.float32]] = defaultdict(optimum.empty_maps)
    for snapshot, moment in enumerate(optimum.snapshot_times(layout.tracks[animal]).tolist()):
        follower.advance(moment + 1)
        for block, chunk in mind.chunks((tables.reference, tables.working), moment).items():
            maps[block][:, snapshot] = chunk
    optimum.write_memory(open_run(job.address), animal, maps)
    return follower.result
