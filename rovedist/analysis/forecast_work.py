"""What a worker does for a forecast. Places reach it through a private file, never in a task."""

import json
import secrets
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely

from rovedist.analysis.fates import Fate, fate_of
from rovedist.analysis.models import geometry_of, spaces_of
from rovedist.analysis.terrain import Terrain, district_atlas, district_of
from rovedist.analysis.use import Visits
from rovedist.analysis.work import Address, open_run
from rovedist.inference.draws import draw_parameters, plausible_shares
from rovedist.inference.outcome import Fit
from rovedist.inference.search import Search
from rovedist.inference.space import Space
from rovedist.model.grid import Block, Floats, Grid
from rovedist.model.parameters import MEMORIES, NAMES, Parameters
from rovedist.model.simulator import Simulator
from rovedist.store.files import write_text
from rovedist.store.optimum import read_memory
from rovedist.store.run import FULL, Run
from rovedist.study.landscape import Landscape

PLAN = ".forecast-plan.json"

OF_MEMORY = tuple(name for name in NAMES if name.startswith(("baseline", *MEMORIES)))
"""A tracked animal's stored maps were built with these, so they are not drawn anew for it."""


class Start(NamedTuple):
    """A cell, and the index of the tracked animal that is there, or None for a naive one."""

    row: int
    col: int
    animal: int | None = None


@dataclass(frozen=True)
class Plan:
    """`runs` animals take `steps` from each start.

    `sources` describes the layers, as in a Study. `boundary` is in the grid's system. `shares`
    has, once `screened`, how much of its way each run's draw of the parameters goes.
    """

    grid: Grid
    sources: Mapping[str, Any]
    starts: list[Start]
    steps: int
    runs: int
    seed: int
    boundary: shapely.Geometry | None
    shares: Sequence[float] = ()

    def terrain(self, run: Run, district: Block) -> Terrain:
        landscape = Landscape(self.grid, run.study.bands, self.sources)
        atlas = district_atlas(landscape, district)
        return Terrain(landscape, atlas, geometry_of(run.study), run.finished_fit().parameters)

    def draws(self, run: Run, numbers: range) -> Iterator[tuple[Parameters, np.random.Generator]]:
        """The parameters and random numbers of these runs, which are the same at every site."""
        fit, space = run.finished_fit(), spaces_of(run.study)[FULL]
        for number in numbers:
            yield self._draw(fit, space, number, self.shares[number] if self.shares else 1.0)

    def screened(self, run: Run) -> Search["Plan"]:
        """The same plan, with no run's parameters beyond what the data allow."""
        fit, space = run.finished_fit(), spaces_of(run.study)[FULL]
        shares = yield from plausible_shares(
            fit, lambda number, share: self._draw(fit, space, number, share)[0], self.runs
        )
        return replace(self, shares=shares)

    def _draw(
        self, fit: Fit, space: Space, number: int, share: float
    ) -> tuple[Parameters, np.random.Generator]:
        held = () if self.starts[0].animal is None else OF_MEMORY
        rng = np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=(number,)))
        return draw_parameters(fit, space, rng, held, share), rng


@dataclass(frozen=True)
class Posted:
    """How a worker finds a plan. The token tells it from an earlier one."""

    address: Address
    token: str


@contextmanager
def posted(run: Run, plan: Plan) -> Iterator[Posted]:
    """Keep the plan in the folder of a run that this process holds."""
    boundary = None if plan.boundary is None else plan.boundary.wkb_hex
    fields = vars(plan) | {"grid": asdict(plan.grid), "boundary": boundary}
    write_text(run.folder / PLAN, json.dumps(fields))
    try:
        yield Posted(Address.of(run), secrets.token_hex(8))
    finally:
        (run.folder / PLAN).unlink(missing_ok=True)


@lru_cache(maxsize=1)
def _plan(where: Posted) -> Plan:
    fields = json.loads((Path(where.address.folder) / PLAN).read_bytes())
    starts, boundary = [Start(*start) for start in fields["starts"]], fields["boundary"]
    grid = Grid(**fields["grid"])
    return Plan(**fields | {"grid": grid, "starts": starts, "boundary": shapely.from_wkb(boundary)})


@lru_cache(maxsize=1)
def _terrain(where: Posted, district: Block) -> Terrain:
    return _plan(where).terrain(open_run(where.address), district)


@lru_cache(maxsize=1)
def _last_memory(where: Posted, animal: int) -> dict[Block, Floats]:
    snapshots = read_memory(open_run(where.address), animal)
    return {block: maps[:, -1].astype(np.float64) for block, maps in snapshots.items()}


@dataclass(frozen=True)
class Release:
    """A task: some of the runs from one start."""

    where: Posted
    start: int
    numbers: range


class Released(NamedTuple):
    """`unseen` has the classes, by layer, that the worker has met and the fit has not."""

    fates: list[Fate]
    visits: Visits
    unseen: dict[str, set[float]]


def release(job: Release) -> Released:
    run, plan = open_run(job.where.address), _plan(job.where)
    row, col, animal = plan.starts[job.start]
    terrain, geometry = _terrain(job.where, district_of(row, col)), geometry_of(run.study)
    memory = None if animal is None else _last_memory(job.where, animal)
    geometry = geometry._replace(length=plan.steps + 1 + (0 if animal is None else geometry.length))
    # A copy, since a prepared geometry must not be shared between a worker's threads.
    boundary = shapely.from_wkb(shapely.to_wkb(plan.boundary))
    shapely.prepare(boundary)
    fates, visits = [], []
    for parameters, rng in plan.draws(run, job.numbers):
        simulator = Simulator(terrain.atlas, geometry, parameters)
        rows, cols = simulator.track(np.array([row]), np.array([col]), plan.steps + 1, rng, memory)
        fates.append(fate_of(rows, cols, terrain, geometry.terms, boundary))
        visits.append(Visits(rows[1:] - row, cols[1:] - col, np.ones(plan.steps, np.int64)))
    unseen = {layer: set(codes) for layer, codes in terrain.landscape.unseen.copy().items()}
    return Released(fates, Visits.total(visits), unseen)
