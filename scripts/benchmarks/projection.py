"""The fit's expected time on many cores, from stand-in workers.

The fit runs once in this process, which notes each batch and how long each animal takes. The
batches then go through the real packing and the real scheduler again, but each task only waits for
as long as its animals took, and sends back as many bytes as they would. The driver's work is real.
Stand-ins take the processor from the driver, as workers on other nodes do not, so the replay's own
time is too long. The projection adds the driver's measured cost to the tasks' times instead.
"""

import pickle
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from rovedist.cluster.compute import Compute
from rovedist.cluster.connect import connect
from rovedist.cluster.packing import Herd, pack
from rovedist.cluster.pool import InProcess
from rovedist.fitting import tasks as work
from rovedist.fitting.evaluator import Evaluator, evaluator_for
from rovedist.fitting.search import fit_model
from rovedist.inference.reduced import FULL
from rovedist.inference.search import Request, Value
from rovedist.progress import Progress
from rovedist.store.holding import claim
from rovedist.store.run import Run
from rovedist.study.load import load_study
from rovedist.study.models import spaces_of
from scripts.benchmarks.measures import row
from scripts.benchmarks.stand_in import wait
from scripts.benchmarks.subject import Subject

CORES_BY_STAND_INS = {16: (16,), 64: (64, 512)}


class _Recording(InProcess):
    """Each batch, and each point's value and seconds by animal."""

    def __init__(self) -> None:
        self.batches: list[list[Request]] = []
        self.found: dict[str, work.Evaluated] = {}
        self.busy = 0.0

    def map(self, label: str, function: Callable, jobs: Sequence) -> Iterator[tuple[int, Any]]:
        """With one core, no point is split."""
        start, results = time.perf_counter(), list(map(function, jobs))
        self.busy += time.perf_counter() - start
        self.batches.append([request for job in jobs for request, _ in job.pieces])
        flat = (one for result in results for one in result)
        self.found.update(zip(map(repr, self.batches[-1]), flat, strict=True))
        return enumerate(results)

    def herd(self, request: Request) -> Herd:
        own, shared = zip(*self.found[repr(request)].seconds, strict=True)
        return Herd(sum(shared), dict(enumerate(own)))

    def piece(self, request: Request, places: tuple[int, ...]) -> work.Evaluated:
        herd, value = self.herd(request), self.found[repr(request)].value
        seconds = [(herd.animals[place], herd.shared / len(places)) for place in places]
        return work.Evaluated(Value(*(rows[list(places)] for rows in value)), seconds)


class _StandIns(InProcess):
    """Turns each task into a wait on the real pool, and answers it with recorded results."""

    def __init__(self, pool: Any, recording: _Recording):
        self._pool, self._recording, self.tasks = pool, recording, 0

    def cores(self) -> int:
        return int(self._pool.cores())

    def map(self, label: str, function: Callable, jobs: Sequence) -> Iterator[tuple[int, Any]]:
        answers = [[self._recording.piece(*piece) for piece in job.pieces] for job in jobs]
        waits = [
            (
                sum(map(sum, (s for one in own for s in one.seconds))),
                len(pickle.dumps(own)),
                pickle.dumps(job),
            )
            for own, job in zip(answers, jobs, strict=True)
        ]
        self.tasks += len(jobs)
        for index, _ in self._pool.map(label, wait, waits):
            yield index, answers[index]


def _replay(run: Run, recording: _Recording, cores: int) -> tuple[list[float], float]:
    """Each batch's wall seconds, and the driver's processor seconds per task."""
    with connect(Compute(workers=cores), run.folder, Progress().say) as pool:
        while pool.status.cores < cores:  # type: ignore[attr-defined]
            time.sleep(0.5)
        list(pool.map("warming", wait, [(1.0, 0, None)] * cores))
        stand_ins = _StandIns(pool, recording)
        evaluator, walls, used = Evaluator(run, stand_ins), [], time.process_time()
        for batch in recording.batches:
            start = time.perf_counter()
            evaluator.evaluate(batch)
            walls.append(time.perf_counter() - start)
        return walls, (time.process_time() - used) / stand_ins.tasks


def _projected(recording: _Recording, cores: int, per_task: float) -> float:
    """Half of a task's cost to the driver delays the tasks after it."""
    total = 0.0
    for batch in recording.batches:
        herds = [recording.herd(request) for request in batch]
        tasks = [
            sum(herds[p].shared + sum(herds[p].animals[a] for a in some) for p, some in task)
            for task in pack([[herd] for herd in herds], cores)
        ]
        ends = [(number + 2) * per_task / 2 + seconds for number, seconds in enumerate(tasks)]
        total += max(len(tasks) * per_task, sum(tasks) / cores, *ends)
    return total


def projection(subject: Subject, folder: Path) -> None:
    with claim(folder / "projected", load_study(subject.study), None) as run:
        recording = _Recording()
        with evaluator_for(run, "fit", recording, Progress()) as evaluator:
            start, space = time.perf_counter(), spaces_of(run.study)[FULL]
            evaluator.solve(fit_model(evaluator, FULL, space, run.seed, Progress()))
            between = time.perf_counter() - start - recording.busy
        figure = (
            f"{recording.busy:.1f} s in {len(recording.batches)} batches, {between:.1f} s between"
        )
        row("Swarm, refinement and intervals on one core", figure)

        generations = run.study.optimiser.generations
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
