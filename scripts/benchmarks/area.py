"""`forecast --area`: its time on two workers, and by a replay that of the largest lattice on many.

The replay is as in `projection`. It really simulates only a sample of the tasks. Each stand-in
waits as long as one of those took, and answers with its result.
"""

import random
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import psutil
import pyproj
import shapely

from rovedist import api
from rovedist.cluster.compute import Compute
from rovedist.cluster.connect import connect
from rovedist.cluster.pool import InProcess
from rovedist.forecast.area import Points
from rovedist.progress import Progress
from rovedist.store.run import Run
from scripts.benchmarks.measures import peak_bytes, rovedist, row
from scripts.benchmarks.projection import in_new_process, worker_delay
from scripts.benchmarks.speed import hindcast_releases, judged, timed
from scripts.benchmarks.stand_in import StandIns
from scripts.benchmarks.subject import Subject

SIDE, RUNS, DAYS = 10_000, 50, 90
"""The park is a square of this many metres, around the tracks."""
SAMPLE, CORES = 12, 512


class _Sampled(Exception):
    """The sample of tasks has been recorded."""


@dataclass
class Sample(InProcess):
    """A pool that records the results and seconds of some of a forecast's tasks, and then stops."""

    tasks: list[tuple[Points, float]] = field(default_factory=list)

    def map(self, label: str, function: Callable, jobs: Sequence) -> Iterator[tuple[int, Any]]:
        if label != "forecast":
            return super().map(label, function, jobs)
        for job in jobs[: -1 : max(len(jobs) // SAMPLE, 1)]:
            function(job)  # as a worker's earlier tasks do: read the land
            start = time.process_time()
            self.tasks.append((function(job), time.process_time() - start))
        raise _Sampled

    def answer(self, job: Any) -> tuple[Points, float]:
        """What a worker would return, and how long it would take."""
        (found, seconds), count = random.Random(job.starts[0]).choice(self.tasks), len(job.starts)
        some = found._replace(columns=found.columns[:count], terms=found.terms[:count])
        return some, seconds * count / len(found.columns)


class _Replaying(InProcess):
    """Sends a forecast's tasks to stand-ins, and notes the `seconds` until all are taken in."""

    def __init__(self, pool: Any, sample: Sample) -> None:
        self._pool, self._sample = pool, sample

    def map(self, label: str, function: Callable, jobs: Sequence) -> Iterator[tuple[int, Any]]:
        if label != "forecast":
            yield from super().map(label, function, jobs)
            return
        self.busy, start = sum(self._sample.answer(it)[1] for it in jobs), time.perf_counter()
        yield from self._pool.map(label, function, jobs)
        self.seconds = time.perf_counter() - start


def _replay(command: Callable, sample: Sample, delay: float, folder: Path) -> tuple[float, ...]:
    """The seconds on one core and on CORES, those of the whole command, and its peak megabytes."""
    pool: Any
    with (
        patch("rovedist.cluster.connect.LocalProcesses", partial(StandIns, sample, delay)),
        connect(Compute(workers=CORES), folder, Progress().say) as pool,
    ):
        pool.ask_for(CORES)
        while pool.status.cores < CORES:
            pool.stop_signal.check()
            time.sleep(0.2)
        start = time.perf_counter()
        command(compute=(replay := _Replaying(pool, sample)))
        whole = time.perf_counter() - start
    return replay.busy, replay.seconds, whole, peak_bytes(psutil.Process()) / 1e6


def _prepared(subject: Subject, folder: Path) -> tuple[Path, Path]:
    """A run with its hindcast of releases, and the file of a park."""
    api.fit(subject.study, folder / "run", compute=Compute(workers=2))
    hindcast_releases(folder / "run")
    run = Run(folder / "run")
    park = shapely.Point(run.study.fixes[["x", "y"]].median()).buffer(SIDE / 2, cap_style="square")
    degrees = pyproj.Transformer.from_crs(run.study.grid.crs, 4326, always_xy=True).transform
    path = folder / "park.geojson"
    path.write_text(shapely.to_geojson(shapely.transform(park, degrees, interleaved=False)))
    return run.folder, path


def area(subject: Subject, folder: Path) -> None:
    folder /= "area"
    (run, park), delay = _prepared(subject, folder), worker_delay(folder)
    options = ["--area", park, "--spacing", SIDE / 20, "--days", DAYS, "--runs", RUNS]
    found = rovedist("forecast", run, *options, "--out", folder / "out", "--workers", 2)
    timed(subject, f"forecast of {len(found.printed['sites'])} points", found.seconds, 15)
    for across, days in ((20, DAYS), (100, DAYS), (100, 365)):
        given = {"area": park, "spacing": SIDE / across, "runs": RUNS}
        command = partial(api.forecast, run, folder / f"{across}-{days}", days, **given)
        with suppress(_Sampled):
            command(compute=(sample := Sample()))
        alone, seconds, whole, megabytes = in_new_process(_replay, command, sample, delay, folder)
        row(f"{across**2:,} points for {days} days, on one core", f"{alone:.0f} s")
        row("  the driver, from start to files", f"{whole:.0f} s, {megabytes:.0f} MB")
        if across**2 > CORES:
            efficiency = alone / seconds / CORES
            figure = f"{seconds:.1f} s, {efficiency:.0%} efficient"
            judged(subject, f"  on {CORES} cores", figure, "at least 80%", efficiency >= 0.8)
