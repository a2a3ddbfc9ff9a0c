"""From a model and starts to simulated tracks: for `simulate`, `forecast` and synthetic studies.

A replicate is one simulated track from one start. Its random numbers follow from the seed, the
start's key and its own number, so it does not depend on where it is drawn. Places reach the workers
through a private file, never in a task.
"""

import hashlib
import json
import pickle
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np

from rovedist.cluster.pool import Pool
from rovedist.errors import RovedistError
from rovedist.model.conditions import UNCHANGING, Conditions
from rovedist.model.grid import Block, Floats, Grid, Ints
from rovedist.model.parameters import Parameters
from rovedist.model.simulator import Simulator
from rovedist.progress import Progress
from rovedist.simulation.terrain import EndOfData, Extent, Terrain, extent_around
from rovedist.store import optimum
from rovedist.store.address import Address, open_at
from rovedist.store.files import write_bytes
from rovedist.store.run import Run
from rovedist.study.study import Study

Summary = TypeVar("Summary")

TASK_STEPS = 2_000, 25_000
"""The fewest steps that are worth a task, and the most that let workers end together."""
TASK_REPLICATES = 25
PLAN = ".simulation-plan"


@dataclass(frozen=True, eq=False)
class Start:
    """An animal goes along `history`, (row or column, time), and then takes `steps` of its own.

    It begins naive, or with the stored last memory of the tracked animal `memory_of`. `centre` is
    for a model with a pull to it. `conditions` cover all its times, and `chance` is that of the
    second state in its first own step, if known.
    """

    history: Ints
    steps: int
    key: tuple[int, ...] = ()
    memory_of: int | None = None
    centre: tuple[float, float] = (0.0, 0.0)
    conditions: Conditions = UNCHANGING
    chance: float | None = None

    @property
    def length(self) -> int:
        return self.history.shape[1] + self.steps


def replicate(
    simulator: Simulator,
    start: Start,
    rng: np.random.Generator,
    memory: Mapping[Block, Floats] | None = None,
) -> Ints:
    """(row or column, time) cells, from the last one of the history."""
    cells = simulator.track(
        start.history[0],
        start.history[1],
        start.length,
        rng,
        memory,
        start.conditions,
        start.chance,
    )
    return np.array(cells)[:, start.history.shape[1] - 1 :]


@dataclass(frozen=True, eq=False)
class Plan(Generic[Summary]):
    """`replicates` tracks from each start, with the `estimates` or each with one of `draws`.

    `grid` and `sources` describe the layers, as in a Study. On the worker, `summarise` turns the
    tracks of a task, (row or column, replicate, time), and the conditions of their steps into what
    the driver needs of them. The replicates take their levels from each of `groups` in turn.
    Without `watch_edge`, none counts as having met the end of the data.
    """

    grid: Grid
    sources: Mapping[str, Any]
    starts: Sequence[Start]
    estimates: Parameters
    replicates: int
    seed: int
    summarise: Callable[[Terrain, Ints, Sequence[Conditions]], Summary]
    draws: Sequence[Parameters] = ()
    groups: Sequence[Mapping[str, int]] = ({},)
    watch_edge: bool = True

    def extent(self, study: Study, start: int) -> Extent:
        return extent_around(study, self.grid, *self.starts[start].history[:, -1].tolist())


@dataclass(frozen=True)
class Simulated(Generic[Summary]):
    """A start's summaries, task by task, and whether each replicate met the end of the data.

    `unseen` has the (layer, class) pairs that the tracks came near and the fit never saw.
    """

    summaries: list[Summary]
    reached_end: list[bool]
    unseen: set[tuple[str, float]]


@dataclass(frozen=True)
class _Posted:
    """How a worker finds a plan, and knows that it is the driver's."""

    address: Address
    file: str
    digest: str


@dataclass(frozen=True)
class _Task:
    posted: _Posted
    start: int
    numbers: range


@lru_cache(maxsize=1)
def _plan(posted: _Posted) -> Plan[Any]:
    content = Path(posted.file).read_bytes()
    if hashlib.sha256(content).hexdigest() != posted.digest:
        raise RovedistError(f"{posted.file} was changed during the simulation. Run it again.")
    return pickle.loads(content)


@lru_cache(maxsize=1)
def _terrain(address: Address, grid: Grid, sources: str, extent: Extent) -> Terrain:
    return Terrain(open_at(address).study, grid, json.loads(sources), extent)


@lru_cache(maxsize=1)
def _end_of_data(posted: _Posted, terrain: Terrain) -> EndOfData:
    return EndOfData(terrain, _plan(posted).estimates)


@lru_cache(maxsize=1)
def _simulator(
    posted: _Posted, terrain: Terrain, draw: int | None, centre: tuple[float, float]
) -> Simulator:
    plan, tracks = _plan(posted), open_at(posted.address).study.tracks
    remembered = any(start.memory_of is not None for start in plan.starts)
    length = max(start.length for start in plan.starts) + remembered * max(
        len(t.rows) for t in tracks
    )
    parameters = plan.estimates if draw is None else plan.draws[draw]
    return Simulator(terrain.block_cache, terrain.spec, parameters, length, centre)


@lru_cache(maxsize=1)
def _last_memory(posted: _Posted, animal: int) -> dict[Block, Floats]:
    snapshots = optimum.read_memory(open_at(posted.address), animal)
    return {block: maps[:, -1].astype(np.float64) for block, maps in snapshots.items()}


def _simulate(task: _Task) -> Simulated[Any]:
    posted, plan = task.posted, _plan(task.posted)
    start, extent = plan.starts[task.start], plan.extent(open_at(posted.address).study, task.start)
    terrain = _terrain(posted.address, plan.grid, json.dumps(plan.sources), extent)
    memory = None if start.memory_of is None else _last_memory(posted, start.memory_of)
    tracks, conditions = [], []
    for number in task.numbers:
        simulator = _simulator(posted, terrain, number if plan.draws else None, start.centre)
        seed = np.random.SeedSequence(plan.seed, spawn_key=(*start.key, number))
        own = start.conditions.in_group(plan.groups[number % len(plan.groups)], start.length)
        conditions.append(own[start.history.shape[1] - 1 : -1])
        tracks.append(
            replicate(
                simulator, replace(start, conditions=own), np.random.default_rng(seed), memory
            )
        )
    cells, end = np.stack(tracks, axis=1), _end_of_data(posted, terrain)
    return Simulated(
        [plan.summarise(terrain, cells, conditions)],
        [plan.watch_edge and end.reached(*track) for track in tracks],
        terrain.unseen(cells[0].ravel(), cells[1].ravel()),
    )


def _tasks(run: Run, plan: Plan[Any], posted: _Posted, cores: int) -> list[_Task]:
    """Neighbouring starts go together, so that workers read their land once; longest first."""
    steps = plan.replicates * sum(start.length for start in plan.starts)
    most, numbers, tasks = np.clip(steps / (4 * cores), *TASK_STEPS), range(plan.replicates), []
    order = sorted(
        (plan.extent(run.study, i), -start.length, i) for i, start in enumerate(plan.starts)
    )
    for *_, start in order:
        size = int(np.clip(most // plan.starts[start].length, 1, TASK_REPLICATES))
        tasks += [_Task(posted, start, numbers[first : first + size]) for first in numbers[::size]]
    return tasks


def simulate_plan(
    run: Run, plan: Plan[Summary], pool: Pool, folder: Path, label: str, progress: Progress
) -> Iterator[tuple[int, Simulated[Summary]]]:
    """Each start as soon as it is done. `folder` is one that this process holds and workers see."""
    content, path = pickle.dumps(plan), folder.resolve() / PLAN
    write_bytes(path, content)
    try:
        posted = _Posted(Address.of(run), str(path), hashlib.sha256(content).hexdigest())
        tasks, done, total = (
            _tasks(run, plan, posted, pool.cores()),
            0,
            plan.replicates * len(plan.starts),
        )
        waiting: dict[int, dict[int, Simulated[Summary]]] = defaultdict(dict)
        progress.update("simulated tracks", done, total)
        for index, found in pool.map(label, _simulate, tasks):
            start, done = tasks[index].start, done + len(found.reached_end)
            progress.update("simulated tracks", done, total)
            waiting[start][index] = found
            if sum(len(part.reached_end) for part in waiting[start].values()) == plan.replicates:
                parts = [part for _, part in sorted(waiting.pop(start).items())]
                yield (
                    start,
                    Simulated(
                        [summary for part in parts for summary in part.summaries],
                        [reached for part in parts for reached in part.reached_end],
                        set().union(*(part.unseen for part in parts)),
                    ),
                )
    finally:
        path.unlink(missing_ok=True)


def by_layer(unseen: Iterable[tuple[str, float]]) -> dict[str, list[float]]:
    pairs = sorted(unseen)
    return {layer: [code for own, code in pairs if own == layer] for layer, _ in pairs}
