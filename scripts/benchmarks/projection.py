"""The expected time of `fit` and `sample` on many cores, by a replay through the real scheduler.

A command runs once in this process, which notes each point's value and how long each animal takes.
It then runs again with the real search, packing, checkpoints, scheduler and TLS, on stand-in
workers that only wait and answer. The replay's wall time is the projection. It spans the first
evaluation to the last, and so leaves out the queue, start-up, the network and the report.
"""

import shutil
import statistics
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

from rovedist import api
from rovedist.cluster.compute import Compute
from rovedist.cluster.connect import connect
from rovedist.cluster.pool import Pool
from rovedist.fitting.evaluator import evaluator_for
from rovedist.fitting.search import fit_model
from rovedist.inference.reduced import FULL
from rovedist.progress import Progress
from rovedist.store.holding import claim, hold
from rovedist.study.load import load_study
from rovedist.study.models import spaces_of
from rovedist.study.study import Study
from scripts.benchmarks.measures import row
from scripts.benchmarks.options import _study, _write_files
from scripts.benchmarks.recording import Recorder, Recording, Timed
from scripts.benchmarks.speed import judged
from scripts.benchmarks.stand_in import StandIns
from scripts.benchmarks.subject import Subject

COPIES = 10
"""Of each animal, in the large study."""
CORES = (16, 64, 512)
Command = Callable[[Path, Pool], object]


class Replayed(NamedTuple):
    """`used` are the workers that the driver starts when it may have `cores`."""

    cores: int
    used: int
    seconds: float
    speed_up: float


def _search(folder: Path, pool: Pool) -> None:
    """The swarm, refinement and intervals of a fit."""
    with hold(folder) as run, evaluator_for(run, "fit", pool, Progress()) as evaluator:
        evaluator.solve(
            fit_model(evaluator, FULL, spaces_of(run.study)[FULL], run.seed, Progress())
        )


def _sample(folder: Path, pool: Pool) -> None:
    api.sample(folder, seed=1, compute=pool)


def _worker_delay(folder: Path) -> float:
    """Seconds from sending an empty task to a real worker until its result is back.

    That includes the driver's own share, which the replay then spends a second time.
    """
    with connect(Compute(workers=1), folder, Progress().say) as pool:
        seconds = []
        for _ in range(100):
            time.sleep(0.01)
            start = time.perf_counter()
            list(pool.map("delay", abs, [0]))
            seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


def _timed(command: Command, run: Path, pool: Pool) -> Timed:
    """On a copy of the run."""
    copy, timed = shutil.copytree(run, run.with_name("copy")), Timed(pool)
    command(copy, timed)
    shutil.rmtree(copy)
    return timed


def _replay(command: Command, run: Path, recording: Recording, delay: float, cores: int) -> Timed:
    pool: Any
    with (
        patch("rovedist.cluster.connect.LocalProcesses", partial(StandIns, recording, delay)),
        connect(Compute(workers=cores), run.parent, Progress().say) as pool,
    ):
        pool.ask_for(cores)
        while pool.status.cores < cores:
            pool.stop_signal.check()
            time.sleep(0.2)
        return _timed(command, run, pool)


def _project(
    name: str, command: Command, run: Path, distinct: int, delay: float, sizes: tuple[int, ...]
) -> dict[int, Replayed]:
    """Where the driver would start no more workers than before, there is no new replay."""
    recorder = Recorder(distinct)
    between, recording = _timed(command, run, recorder).between, recorder.recording
    alone = recording.busy + between
    row(f"{name}, on one core", f"{alone:.1f} s in {recording.batches} batches")
    row("  of which the driver's, between batches", f"{between:.1f} s")
    seconds, found = dict[int, float](), {}
    for cores in sizes:
        used = min(cores, recording.cores)
        if used not in seconds:
            seconds[used] = _replay(command, run, recording, delay, used).seconds
        found[cores] = Replayed(cores, used, seconds[used], alone / seconds[used])
        figure = f"{seconds[used]:.1f} s, {alone / seconds[used]:.1f} times as fast"
        row(f"  given {cores} cores, of which it takes {used}", figure)
    return found


def _new_run(folder: Path, study: Study) -> Path:
    with claim(folder, study, None):
        return folder


def projection(subject: Subject, folder: Path) -> None:
    folder /= "projection"
    delay, study = _worker_delay(folder), load_study(subject.study)
    row("A real worker's delay", f"{1000 * delay:.1f} ms a task")
    animals, run = len(study.tracks), _new_run(folder / "run", study)
    fit = _project(f"fit of {animals} animals", _search, run, animals, delay, CORES)
    api.fit(study, run, compute=Compute(workers=2))
    sample = _project(f"sample of {animals} animals", _sample, run, animals, delay, CORES[1:])

    _write_files(subject, folder)
    dated = load_study(_study(subject, folder, ["dated"]))
    copies = (replace(it, animal=f"{it.animal}-{n}") for n in range(COPIES) for it in dated.tracks)
    run = _new_run(folder / "large", replace(dated, tracks=tuple(copies)))
    name = f"fit of {COPIES * animals} animals with dated maps"
    large = _project(name, _search, run, animals, delay, CORES[1:])

    for cores, least in ((64, 0.8), (512, 0.6)):
        _, used, _, speed_up = large[cores]
        figure = f"{speed_up / cores:.0%}; {speed_up / used:.0%} of those it takes"
        what = f"Efficiency of the large fit on {cores} cores"
        judged(subject, what, figure, f"at least {least:.0%}", speed_up / cores >= least)
    speed_up = sample[64].speed_up
    judged(
        subject,
        "sample on 64 cores",
        f"{speed_up:.1f} times as fast",
        "at least 30",
        speed_up >= 30,
    )
    ratio = max(
        sizes[512].seconds / min(it.seconds for it in sizes.values() if it.cores < 512)
        for sizes in (fit, sample, large)
    )
    judged(
        subject,
        "Time on 512 cores over that on fewer, at worst",
        f"{ratio:.2f}",
        "at most 1",
        ratio <= 1,
    )
