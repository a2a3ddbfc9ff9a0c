"""From a model and starts to simulated tracks: for `simulate`, `forecast` and synthetic studies.

A replicate is one simulated track from one start. Its random numbers follow from the seed, the
start's key and its own number, so it does not depend on where it is drawn. Places reach the workers
through a private file, never in a task. Each task's results go into the run's journal, so a plan
that was stopped goes on with the replicates that it lacks.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from itertools import product
from typing import Any, Generic, TypeVar

import numpy as np

from rovedist.cluster.pool import Pool
from rovedist.inference.derived import halving
from rovedist.model.conditions import UNCHANGING, Conditions
from rovedist.model.grid import Block, Grid, Ints
from rovedist.model.parameters import Parameters
from rovedist.model.simulator import Simulator
from rovedist.progress import Progress
from rovedist.simulation.terrain import EndOfData, Extent, Terrain, extent_around
from rovedist.store.address import Address, open_at
from rovedist.store.encoding import digest_of
from rovedist.store.groups import LAYERS
from rovedist.store.journal import Journal
from rovedist.store.pickled_file import PickledFile, write_pickled
from rovedist.store.run import Run
from rovedist.study.study import Study

Summary = TypeVar("Summary")
Combined = TypeVar("Combined")

TASK_STEPS = 2_000, 25_000
"""The fewest steps that are worth a task, and the most that let workers end together."""
TASK_REPLICATES = 25
FORGOTTEN = 30
"""Half-lives after which a fix no longer counts in the memory that an animal starts with."""


@dataclass(frozen=True)
class Layers:
    """The land to simulate on: a `grid`, and `sources` as in a Study.

    `digest` is that of the files' contents, so that no worker or journal hands back what came of
    earlier ones. `changed` are the study's blocks for which the files now hold other values.
    """

    grid: Grid
    sources: Mapping[str, Any] = field(hash=False)
    digest: str | None
    changed: tuple[Block, ...] = ()

    @classmethod
    def of_study(cls, run: Run) -> "Layers":
        """The run's own, once it holds the result LAYERS."""
        changed = tuple((i, j) for i, j in run.attributes(LAYERS).get("changed_blocks", ()))
        return cls(run.study.grid, run.study.sources, run.results[LAYERS].digest, changed)

    def terrain(self, study: Study, extent: Extent) -> Terrain:
        return Terrain(study.without_blocks({*self.changed}), self.grid, self.sources, extent)


@dataclass(frozen=True, eq=False)
class Start:
    """An animal goes along `history`, (row or column, time), and then takes `steps` of its own.

    It is naive before its history. `centre` is for a model with a pull to it. `conditions` cover
    all its times, and `chance` is that of the second state in its first own step, if known. Its
    own `draws` and `summarise` take the place of the plan's.
    """

    history: Ints
    steps: int
    key: tuple[int, ...] = ()
    centre: tuple[float, float] = (0.0, 0.0)
    conditions: Conditions = UNCHANGING
    chance: float | None = None
    draws: Sequence[Parameters] = ()
    summarise: Callable[[Terrain, Ints, Sequence[Conditions]], Any] | None = None

    @property
    def length(self) -> int:
        return self.history.shape[1] + self.steps


def remembered_since(study: Study, time: int, animals: Sequence[Parameters]) -> int:
    """The first time of a track that still counts, at `time`, for any of these animals."""
    if animals[0].lasting_learning:
        return 0
    slowest = min(min(it.each("reference_decay")) for it in animals)
    lasts = FORGOTTEN * halving(slowest) if animals[0].reference_learning else 0
    return int(max(time - max(lasts, study.model.turning), 0))


def replicate(simulator: Simulator, start: Start, rng: np.random.Generator) -> Ints:
    """(row or column, time) cells, from the last one of the history."""
    rows, cols = start.history
    cells = simulator.track(
        rows, cols, start.length, rng, conditions=start.conditions, chance=start.chance
    )
    return np.array(cells)[:, len(rows) - 1 :]


@dataclass(frozen=True, eq=False)
class Plan(Generic[Summary]):
    """`replicates` tracks from each start, each with the parameters of one of the `draws`.

    On the worker, `summarise` turns the tracks of a task, (row or column, replicate, time), and the
    conditions of their steps into what the driver needs of them. The replicates take their levels
    from each of `groups` in turn. With `watch_edge`, the movement kernel of the `estimates` shows
    which of them meet the end of the data. A task has up to `together` starts with the same draws,
    for which it makes each draw's tables once.
    """

    layers: Layers
    starts: Sequence[Start]
    estimates: Parameters
    replicates: int
    seed: int
    summarise: Callable[[Terrain, Ints, Sequence[Conditions]], Summary]
    draws: Sequence[Parameters] = ()
    groups: Sequence[Mapping[str, int]] = ({},)
    watch_edge: bool = True
    together: int = 1

    @cached_property
    def longest(self) -> int:
        """The most fixes in a track."""
        return max(start.length for start in self.starts)

    def extent(self, study: Study, start: int) -> Extent:
        return extent_around(study, self.layers.grid, *self.starts[start].history[:, -1].tolist())


@dataclass(frozen=True)
class Simulated(Generic[Summary]):
    """A start's summaries, task by task, and whether each replicate met the end of the data.

    `unseen` has the (layer, class) pairs that the tracks came near and the fit never saw.
    """

    summaries: list[Summary]
    reached_end: list[bool]
    unseen: set[tuple[str, float]]


@dataclass(frozen=True)
class _PlanFile:
    """How a worker finds a plan. `identity` is a digest of all that its results depend on."""

    address: Address
    plan: PickledFile
    identity: str


@dataclass(frozen=True)
class _Task:
    file: _PlanFile
    starts: tuple[int, ...]
    numbers: range


@lru_cache(maxsize=1)
def _plan(file: _PlanFile) -> Plan[Any]:
    return file.plan.read()


@lru_cache(maxsize=1)
def _terrain(address: Address, layers: Layers, extent: Extent) -> Terrain:
    return layers.terrain(open_at(address).study, extent)


@lru_cache(maxsize=1)
def _end_of_data(file: _PlanFile, terrain: Terrain) -> EndOfData:
    return EndOfData(terrain, _plan(file).estimates)


@lru_cache(maxsize=1)
def _simulator(
    file: _PlanFile,
    terrain: Terrain,
    values: tuple[tuple[str, float], ...],
    centre: tuple[float, float],
) -> Simulator:
    """Replicates that follow one another with the same `values` of the parameters share one."""
    plan = _plan(file)
    parameters = Parameters.from_values(dict(values), plan.estimates.learning)
    length, scratch = plan.longest, file.address.scratch
    return Simulator(terrain.block_cache, terrain.spec, parameters, length, centre, scratch)


def _simulate(task: _Task) -> list[Simulated[Any]]:
    file, plan = task.file, _plan(task.file)
    extent = plan.extent(open_at(file.address).study, task.starts[0])
    terrain, starts = (
        _terrain(file.address, plan.layers, extent),
        [plan.starts[i] for i in task.starts],
    )
    tracks, conditions = defaultdict(list), defaultdict(list)
    for number, start in product(task.numbers, starts):
        values = (start.draws or plan.draws)[number].values()
        simulator = _simulator(file, terrain, tuple(values.items()), start.centre)
        seed = np.random.SeedSequence(plan.seed, spawn_key=(*start.key, number))
        own = start.conditions.in_group(plan.groups[number % len(plan.groups)], start.length)
        conditions[start].append(own[start.history.shape[1] - 1 : -1])
        rng = np.random.default_rng(seed)
        tracks[start].append(replicate(simulator, replace(start, conditions=own), rng))

    def summarised(start: Start) -> Simulated[Any]:
        cells, end = np.stack(tracks[start], axis=1), _end_of_data(file, terrain)
        return Simulated(
            [(start.summarise or plan.summarise)(terrain, cells, conditions[start])],
            [plan.watch_edge and end.reached(*track) for track in tracks[start]],
            terrain.unseen(cells[0].ravel(), cells[1].ravel()),
        )

    return [*map(summarised, starts)]


def _saved(journal: Journal, key: tuple[str, int], replicates: int) -> dict[int, int]:
    """The replicates at which each of a start's tasks in the journal starts and stops."""
    saved, number = {}, 0
    while journal.resumed and number < replicates:
        if stop := journal.get((*key, number)):
            saved[number] = stop
        number = stop or number + 1
    return saved


def _tasks(
    run: Run, plan: Plan[Any], file: _PlanFile, saved: Sequence[Mapping[int, int]], cores: int
) -> list[_Task]:
    """Neighbouring starts go together, so that workers read their land once; longest first."""
    steps = plan.replicates * sum(start.length for start in plan.starts)
    most, tasks = np.clip(steps / (4 * cores), *TASK_STEPS), []
    order = sorted(
        (plan.extent(run.study, i), -start.length, i) for i, start in enumerate(plan.starts)
    )
    groups, last = list[list[int]](), dict[Hashable, list[int]]()
    for extent, _, start in order:
        kind = extent, id(plan.starts[start].draws), *saved[start].items()
        if kind not in last or len(last[kind]) == plan.together:
            last[kind] = []
            groups.append(last[kind])
        last[kind].append(start)
    for group in groups:
        length, done = sum(plan.starts[start].length for start in group), saved[group[0]]
        size = int(np.clip(most // length, 1, TASK_REPLICATES))
        for gap in map(range, [0, *done.values()], [*done, plan.replicates]):
            tasks += [
                _Task(file, (*group,), gap[at : at + size]) for at in range(0, len(gap), size)
            ]
    return tasks


def _joined(parts: Mapping[int, Simulated[Summary]]) -> Simulated[Summary]:
    ordered = [parts[first] for first in sorted(parts)]
    return Simulated(
        [summary for part in ordered for summary in part.summaries],
        [reached for part in ordered for reached in part.reached_end],
        set().union(*(part.unseen for part in ordered)),
    )


@contextmanager
def _plan_file(run: Run, plan: Plan[Any]) -> Iterator[_PlanFile]:
    """In the folder of the command's journal, which is private and which workers can read."""
    assert run.journal.folder is not None
    path, address = run.journal.folder / "plan", Address.of(run)
    try:
        yield _PlanFile(address, write_pickled(plan, path), digest_of((address.digest, plan)).hex())
    finally:
        path.unlink(missing_ok=True)


def simulate_plan(
    run: Run, plan: Plan[Summary], pool: Pool, label: str, progress: Progress
) -> Iterator[tuple[int, Simulated[Summary]]]:
    """Each start's index and results, as soon as it is done."""
    journal, starts = run.journal, range(len(plan.starts))
    total = plan.replicates * len(starts)
    with _plan_file(run, plan) as file:
        saved = [_saved(journal, (file.identity, start), plan.replicates) for start in starts]
        tasks = _tasks(run, plan, file, saved, pool.cores())
        left = Counter(start for task in tasks for start in task.starts)
        done = total - sum(len(task.numbers) * len(task.starts) for task in tasks)
        waiting: dict[int, dict[int, Simulated[Summary]]] = defaultdict(dict)

        def whole(start: int) -> tuple[int, Simulated[Summary]]:
            earlier = {
                it[0]: journal.get((file.identity, start, *it)) for it in saved[start].items()
            }
            return start, _joined(earlier | waiting.pop(start, {}))

        progress.update("simulated tracks", done, total)
        finished = [start for start in starts if not left[start]]
        for index, results in pool.map(label, _simulate, tasks) if tasks else ():
            numbers = tasks[index].numbers
            for start, found in zip(tasks[index].starts, results, strict=True):
                journal.add((file.identity, start, numbers.start, numbers.stop), found)
                journal.add((file.identity, start, numbers.start), numbers.stop)
                waiting[start][numbers.start], done = found, done + len(numbers)
                left[start] -= 1
            progress.update("simulated tracks", done, total)
            yield from (whole(start) for start in tasks[index].starts if not left[start])
        yield from map(whole, finished)  # last, so that they keep no worker waiting


def _simulate_group(combine: Callable[[list[Simulated[Any]]], Combined], task: _Task) -> Combined:
    return combine(_simulate(task))


def simulate_groups(
    run: Run,
    plan: Plan[Summary],
    size: int,
    combine: Callable[[list[Simulated[Summary]]], Combined],
    pool: Pool,
    label: str,
    progress: Progress,
) -> Iterator[tuple[tuple[int, ...], Combined]]:
    """For many starts with the same draws: each group of up to `size`, as soon as it is done.

    A group is one task, whose worker makes one result of its starts' with `combine`.
    """
    near, journal = defaultdict[Extent, list[int]](list), run.journal
    for start in range(len(plan.starts)):
        near[plan.extent(run.study, start)].append(start)
    groups = [(*it[at : at + size],) for it in near.values() for at in range(0, len(it), size)]
    with _plan_file(run, plan) as file:
        key, tasks, done = digest_of((file.identity, combine)), [], 0
        for group in groups:
            if (saved := journal.get((key, group))) is None:
                tasks.append(_Task(file, group, range(plan.replicates)))
            else:
                done += len(group)
                yield group, saved
        progress.update("simulated sites", done, len(plan.starts))
        for index, found in (
            pool.map(label, partial(_simulate_group, combine), tasks) if tasks else ()
        ):
            journal.add((key, tasks[index].starts), found)
            done += len(tasks[index].starts)
            progress.update("simulated sites", done, len(plan.starts))
            yield tasks[index].starts, found


def by_layer(unseen: Iterable[tuple[str, float]]) -> dict[str, list[float]]:
    pairs = sorted(unseen)
    return {layer: [code for own, code in pairs if own == layer] for layer, _ in pairs}
