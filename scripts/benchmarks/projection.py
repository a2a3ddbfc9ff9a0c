"""The fit's expected time on many cores, from stand-in workers.

The fit runs once in this process, which notes each batch and how long each unit takes. The batches
then go through the real packing and the real scheduler again, but each task only waits for as long
as its units took, and sends back as many bytes as they would. The driver's work is real.
Stand-ins take the processor from the driver, as workers on other nodes do not, so the replay's own
time is too long. The projection adds the driver's measured cost to the tasks' times instead.
"""

import pickle
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from rovedist.analysis import work
from rovedist.analysis.engine import Engine, engine_for
from rovedist.analysis.fitting import fit_model
from rovedist.analysis.models import spaces_of
from rovedist.cluster.compute import Compute
from rovedist.cluster.connect import connect
from rovedist.cluster.packing import pack
from rovedist.cluster.pool import InProcess
from rovedist.inference.search import Request
from rovedist.progress import Progress
from rovedist.store.journal import Journal
from rovedist.store.run import FULL, Run, claim
from rovedist.study.load import load_study
from scripts.benchmarks.measures import row
from scripts.benchmarks.stand_in import wait
from scripts.benchmarks.subject import Subject

CORES_BY_STAND_INS = {16: (16,), 64: (64, 512)}


class _Recording(InProcess):
    """Each batch, each point's seconds for its set-up and its units, and results as samples."""

    def __init__(self, units: int):
        self.units = units
        self.batches: list[list[Request]] = []
        self.seconds: dict[str, tuple[float, list[float]]] = {}
        self.samples: dict[tuple[bool, int | None], tuple[Any, int]] = {}
        self.busy = self.sampling = 0.0

    def map(self, label: str, function: Callable, jobs: Sequence) -> Iterator[tuple[int, Any]]:
        requests = {repr(request): request for job in jobs for request, _ in job.pieces}
        self.batches.append(list(requests.values()))
        for request in requests.values():
            self._time(jobs[0].address, request)
        start = time.perf_counter()
        results = list(super().map(label, function, jobs))
        self.sampling += time.perf_counter() - start
        return iter(results)

    def _time(self, address: work.Address, request: Request) -> None:
        begin = time.perf_counter()
        units = tuple(range(self.units))
        if (request.slopes, None) not in self.samples:  # this also reads the maps
            pieces = (*((request, (unit,)) for unit in units), (request, units))
            *parts, whole = (
                done.result for done in work.evaluate(work.Evaluation(address, pieces))
            )
            for unit, result in [*((u, part[0]) for u, part in enumerate(parts)), (None, whole)]:
                self.samples[request.slopes, unit] = result, len(pickle.dumps(result))
        start = time.perf_counter()
        (done,) = work.evaluate(work.Evaluation(address, ((request, units),)))
        taken = time.perf_counter() - start
        self.seconds[repr(request)] = taken - sum(done.seconds), done.seconds
        self.busy += taken
        self.sampling += time.perf_counter() - begin


class _StandIns(InProcess):
    """Turns each task into a wait on the real pool, and answers it with sample results."""

    def __init__(self, pool: Any, recording: _Recording):
        self._pool, self._recording, self.tasks = pool, recording, 0

    def cores(self) -> int:
        return int(self._pool.cores())

    def _answer(self, request: Request, units: tuple[int, ...]) -> tuple[float, int, work.Done]:
        set_up, seconds = self._recording.seconds[repr(request)]
        whole, taken = len(units) == len(seconds), [seconds[unit] for unit in units]
        samples = [self._recording.samples[request.slopes, u] for u in ([None] if whole else units)]
        result = samples[0][0] if whole else [sample for sample, _ in samples]
        return set_up + sum(taken), sum(size for _, size in samples), work.Done(taken, result)

    def map(self, label: str, function: Callable, jobs: Sequence) -> Iterator[tuple[int, Any]]:
        answers = [list(zip(*(self._answer(*p) for p in job.pieces), strict=True)) for job in jobs]
        waits = [(sum(a[0]), sum(a[1]), job) for a, job in zip(answers, jobs, strict=True)]
        self.tasks += len(jobs)
        for index, _ in self._pool.map(label, wait, [(*w[:2], pickle.dumps(w[2])) for w in waits]):
            yield index, answers[index][2]


def _replay(run: Run, recording: _Recording, cores: int) -> tuple[list[float], float]:
    """Each batch's wall seconds, and the driver's processor seconds per task."""
    with connect(Compute(workers=cores), run.folder, Progress().say) as pool:
        while pool.board.cores < cores:  # type: ignore[attr-defined]
            time.sleep(0.5)
        list(pool.map("warming", wait, [(1.0, 0, None)] * cores))
        stand_ins, journal = _StandIns(pool, recording), Journal(run, "projection")
        engine, walls, used = Engine(run, stand_ins, journal), [], time.process_time()
        for batch in recording.batches:
            start = time.perf_counter()
            engine.evaluate(batch)
            walls.append(time.perf_counter() - start)
        journal.discard()
        return walls, (time.process_time() - used) / stand_ins.tasks


def _projected(recording: _Recording, cores: int, per_task: float) -> float:
    """Half of a task's cost to the driver delays the tasks after it."""
    total = 0.0
    for batch in recording.batches:
        known = [recording.seconds[repr(request)] for request in batch]
        tasks = pack([seconds for _, seconds in known], cores)
        ends = [
            (number + 2) * per_task / 2
            + sum(known[point][0] + sum(known[point][1][u] for u in units) for point, units in task)
            for number, task in enumerate(tasks)
        ]
        shared = sum(set_up + sum(seconds) for set_up, seconds in known) / cores
        total += max(len(tasks) * per_task, shared, *ends)
    return total


def projection(subject: Subject, folder: Path) -> None:
    with claim(folder / "projected", load_study(subject.study), None) as run:
        recording = _Recording(work.layout_of(run, None).units)
        with engine_for(run, "fit", recording, Progress()) as engine:
            start, space = time.perf_counter(), spaces_of(run.study)[FULL]
            engine.solve(fit_model(engine, FULL, space, run.seed, Progress()))
            between = time.perf_counter() - start - recording.sampling
        figure = (
            f"{recording.busy:.1f} s in {len(recording.batches)} batches, {between:.1f} s between"
        )
        row("Swarm, refinement and intervals on one core", figure)

        generations = run.study.settings.generations
        for stand_ins, sizes in CORES_BY_STAND_INS.items():
            walls, per_task = _replay(run, recording, stand_ins)
            generation = 1000 * sum(walls[:generations]) / generations
            figure = f"{sum(walls) + between:.1f} s, {generation:.0f} ms a generation"
            row(f"Replayed on {stand_ins} stand-ins", figure)
            row("  the driver's cost", f"{1000 * per_task:.1f} ms a task")
            for cores in sizes:
                seconds = _projected(recording, cores, per_task) + between
                efficiency = (recording.busy + between) / (cores * seconds)
                judged = cores == 64 and subject.is_deer
                target = ("at least 70%", efficiency >= 0.7) if judged else ()
                figure = f"{seconds:.1f} s, {efficiency:.0%} efficient"
                row(f"  projection for {cores} cores", figure, *target)
