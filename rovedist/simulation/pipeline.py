"""From a model and starts to simulated tracks: for `simulate`, `forecast` and synthetic studies.

A replicate is one simulated track from one start. Its random numbers follow from the seed, the
start's key and its own number, so it does not depend on where it is drawn. Places reach the workers
through a private file, never in a task. Each task's results go into the run's journal, so a plan
that was stopped goes on with the replicates that it lacks, and a long one from its checkpoint.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np

from rovedist.cluster.pool import Pool
from rovedist.model.conditions import UNCHANGING, Conditions
from rovedist.model.grid import Block, Grid, Ints
from rovedist.model.parameters import Parameters
from rovedist.model.simulator import Simulator
from rovedist.progress import Progress
from rovedist.simulation.terrain import EndOfData, Extent, Terrain, extent_around
from rovedist.store.address import Address, open_at
from rovedist.store.code_version import code_version
from rovedist.store.journal import Journal
from rovedist.store.posted import Posted, post
from rovedist.store.records import digest_of
from rovedist.store.run import Run
from rovedist.store.track_checkpoint import TrackCheckpoint
from rovedist.store.track_memory import last_memory
from rovedist.study.layers.landscape import layer_transforms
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
    second state in its first own step, if known. Its own `draws` take the place of the plan's.
    """

    history: Ints
    steps: int
    key: tuple[int, ...] = ()
    memory_of: int | None = None
    centre: tuple[float, float] = (0.0, 0.0)
    conditions: Conditions = UNCHANGING
    chance: float | None = None
    draws: Sequence[Parameters] = ()

    @property
    def length(self) -> int:
        return self.history.shape[1] + self.steps


def replicate(
    simulator: Simulator,
    start: Start,
    rng: np.random.Generator,
    memory: Mapping[Block, Any] | None = None,
    checkpoint: TrackCheckpoint | None = None,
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
        checkpoint,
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

    def draws_of(self, start: int) -> Sequence[Parameters]:
        return self.starts[start].draws or self.draws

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
    """How a worker finds a plan. `identity` names its results."""

    address: Address
    plan: Posted
    identity: str


@dataclass(frozen=True)
class _Task:
    posted: _Posted
    start: int
    numbers: range


@lru_cache(maxsize=1)
def _plan(posted: _Posted) -> Plan[Any]:
    return posted.plan.read()


@lru_cache(maxsize=1)
def _terrain(address: Address, grid: Grid, sources: str, extent: Extent) -> Terrain:
    return Terrain(open_at(address).study, grid, json.loads(sources), extent)


@lru_cache(maxsize=1)
def _end_of_data(posted: _Posted, terrain: Terrain) -> EndOfData:
    return EndOfData(terrain, _plan(posted).estimates)


@lru_cache(maxsize=1)
def _simulator(
    posted: _Posted, terrain: Terrain, draw: tuple[int, int] | None, centre: tuple[float, float]
) -> Simulator:
    """`draw` is the start and the number of a replicate that has parameters of its own."""
    plan, tracks = _plan(posted), open_at(posted.address).study.tracks
    remembered = any(start.memory_of is not None for start in plan.starts)
    length = max(start.length for start in plan.starts) + remembered * max(
        len(t.rows) for t in tracks
    )
    parameters = plan.estimates if draw is None else plan.draws_of(draw[0])[draw[1]]
    folder = posted.address.checkpoints
    return Simulator(terrain.block_cache, terrain.spec, parameters, length, centre, folder)


@lru_cache(maxsize=1)
def _last_memory(posted: _Posted, animal: int) -> Mapping[Block, Any]:
    return last_memory(posted.address, animal)


def _checkpoint(task: _Task, plan: Plan[Any]) -> TrackCheckpoint | None:
    """For a track that is longer than a task should be, and so has the task to itself."""
    folder = task.posted.address.checkpoints
    if folder is None or plan.starts[task.start].length <= TASK_STEPS[1]:
        return None
    return TrackCheckpoint(folder / f"{task.posted.identity}-{task.start}-{task.numbers.start}.zip")


def _simulate(task: _Task) -> Simulated[Any]:
    posted, plan = task.posted, _plan(task.posted)
    start, extent = plan.starts[task.start], plan.extent(open_at(posted.address).study, task.start)
    terrain = _terrain(posted.address, plan.grid, json.dumps(plan.sources), extent)
    memory = None if start.memory_of is None else _last_memory(posted, start.memory_of)
    tracks, conditions = [], []
    for number in task.numbers:
        draw = (task.start, number) if plan.draws_of(task.start) else None
        simulator = _simulator(posted, terrain, draw, start.centre)
        seed = np.random.SeedSequence(plan.seed, spawn_key=(*start.key, number))
        own = start.conditions.in_group(plan.groups[number % len(plan.groups)], start.length)
        conditions.append(own[start.history.shape[1] - 1 : -1])
        rng, checkpoint = np.random.default_rng(seed), _checkpoint(task, plan)
        tracks.append(replicate(simulator, replace(start, conditions=own), rng, memory, checkpoint))
    cells, end = np.stack(tracks, axis=1), _end_of_data(posted, terrain)
    return Simulated(
        [plan.summarise(terrain, cells, conditions)],
        [plan.watch_edge and end.reached(*track) for track in tracks],
        terrain.unseen(cells[0].ravel(), cells[1].ravel()),
    )


def _identity(address: Address, plan: Plan[Any]) -> str:
    """Differs if anything does that the plan's results depend on, as a layer's file."""
    sources = [each.source for each in layer_transforms(plan.sources)]
    names = sorted({it.file for it in sources} | {m["file"] for it in sources for m in it.maps})
    stats = [Path(name).stat() for name in names if Path(name).exists()]
    files = [(it.st_size, it.st_mtime_ns) for it in stats]
    return digest_of((code_version(), address.digest, files, plan)).hex()


def _saved(journal: Journal, key: tuple[str, int], replicates: int) -> dict[int, int]:
    """The replicates at which each of a start's tasks in the journal starts and stops."""
    saved, number = {}, 0
    while journal.resumed and number < replicates:
        if stop := journal.get((*key, number)):
            saved[number] = stop
        number = stop or number + 1
    return saved


def _tasks(
    run: Run, plan: Plan[Any], posted: _Posted, saved: Sequence[Mapping[int, int]], cores: int
) -> list[_Task]:
    """Neighbouring starts go together, so that workers read their land once; longest first."""
    steps = plan.replicates * sum(start.length for start in plan.starts)
    most, tasks = np.clip(steps / (4 * cores), *TASK_STEPS), []
    order = sorted(
        (plan.extent(run.study, i), -start.length, i) for i, start in enumerate(plan.starts)
    )
    for *_, start in order:
        size = int(np.clip(most // plan.starts[start].length, 1, TASK_REPLICATES))
        for gap in map(range, [0, *saved[start].values()], [*saved[start], plan.replicates]):
            tasks += [_Task(posted, start, gap[at : at + size]) for at in range(0, len(gap), size)]
    return tasks


def _joined(parts: Mapping[int, Simulated[Summary]]) -> Simulated[Summary]:
    ordered = [parts[first] for first in sorted(parts)]
    return Simulated(
        [summary for part in ordered for summary in part.summaries],
        [reached for part in ordered for reached in part.reached_end],
        set().union(*(part.unseen for part in ordered)),
    )


@contextmanager
def _posting(run: Run, plan: Plan[Any], folder: Path) -> Iterator[_Posted]:
    path, address = folder / PLAN, Address.of(run)
    try:
        yield _Posted(address, post(plan, path), _identity(address, plan))
    finally:
        path.unlink(missing_ok=True)


def simulate_plan(
    run: Run, plan: Plan[Summary], pool: Pool, folder: Path, label: str, progress: Progress
) -> Iterator[tuple[int, Simulated[Summary]]]:
    """Each start as soon as it is done. `folder` is one that this process holds and workers see."""
    journal, starts, total = (
        run.journal,
        range(len(plan.starts)),
        plan.replicates * len(plan.starts),
    )
    with _posting(run, plan, folder) as posted:
        saved = [_saved(journal, (posted.identity, start), plan.replicates) for start in starts]
        tasks = _tasks(run, plan, posted, saved, pool.cores())
        left = Counter(task.start for task in tasks)
        done = total - sum(len(task.numbers) for task in tasks)
        waiting: dict[int, dict[int, Simulated[Summary]]] = defaultdict(dict)

        def whole(start: int) -> tuple[int, Simulated[Summary]]:
            earlier = {
                it[0]: journal.get((posted.identity, start, *it)) for it in saved[start].items()
            }
            return start, _joined(earlier | waiting.pop(start, {}))

        progress.update("simulated tracks", done, total)
        finished = [start for start in starts if not left[start]]
        for index, found in pool.map(label, _simulate, tasks) if tasks else ():
            start, numbers = tasks[index].start, tasks[index].numbers
            journal.add((posted.identity, start, numbers.start, numbers.stop), found)
            journal.add((posted.identity, start, numbers.start), numbers.stop)
            if checkpoint := _checkpoint(tasks[index], plan):
                journal.flush()
                checkpoint.path.unlink(missing_ok=True)
            waiting[start][numbers.start], done = found, done + len(numbers)
            progress.update("simulated tracks", done, total)
            left[start] -= 1
            if not left[start]:
                yield whole(start)
        yield from map(whole, finished)  # last, so that they keep no worker waiting


def by_layer(unseen: Iterable[tuple[str, float]]) -> dict[str, list[float]]:
    pairs = sorted(unseen)
    return {layer: [code for own, code in pairs if own == layer] for layer, _ in pairs}
