"""The expected time of `fit` and `sample` on many cores, by a replay through the real scheduler.

A command runs once in this process, which notes each point's value and how long each animal takes.
It then runs again with the real search, packing, checkpoints, scheduler and TLS, on stand-in
workers that only wait and answer. The replay's wall time is the projection. It spans the first
evaluation to the last, and so leaves out the queue, start-up, the network and the report.

The large study's animals are copies of the subject's. The driver treats each as an animal of its
own, but the recording computes only the originals.
"""

import multiprocessing
import shutil
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import psutil

from rovedist import api
from rovedist.cluster.compute import Compute
from rovedist.cluster.connect import connect
from rovedist.cluster.pool import Pool
from rovedist.cluster.start import Workers
from rovedist.progress import Progress
from rovedist.stages.complete import Stages
from rovedist.store.groups import FIRST_FIT
from rovedist.store.opening import create_or_open, open_for_writing
from rovedist.study.load import load_study
from rovedist.study.study import Study
from scripts.benchmarks.measures import peak_bytes, row
from scripts.benchmarks.options import _study, _write_files
from scripts.benchmarks.recording import Recorder, Recording, Timed
from scripts.benchmarks.speed import judged
from scripts.benchmarks.stand_in import StandIns
from scripts.benchmarks.subject import Subject

LARGE = 1000
"""The animals of the large study, which are copies of the subject's."""
CORES = (16, 64, 512)
Command = Callable[[Path, Pool], object]


class Replay(NamedTuple):
    """A replay's wall `seconds` and `tasks`, and the driver's CPU seconds and peak memory."""

    seconds: float
    tasks: int
    driver_seconds: float
    driver_gigabytes: float


class Projected(NamedTuple):
    """A command that may have so many `cores`, of which the driver starts those that are `used`."""

    cores: int
    used: int
    replay: Replay
    speed_up: float


def _search(folder: Path, pool: Pool) -> None:
    """The swarm, refinement and intervals of a fit."""
    with open_for_writing(folder) as run, Workers(pool, folder, print) as workers:
        Stages(run, workers, Progress()).make({FIRST_FIT: {}}, "fit")


def _sample(folder: Path, pool: Pool) -> None:
    api.sample(folder, seed=1, compute=pool)


def worker_delay(folder: Path) -> float:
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
    """Run a command on a copy of the run."""
    copy, timed = shutil.copytree(run, run.with_name("copy")), Timed(pool)
    command(copy, timed)
    shutil.rmtree(copy)
    return timed


def _replay(command: Command, run: Path, recording: Recording, delay: float, cores: int) -> Replay:
    pool: Any
    with (
        patch("rovedist.cluster.connect.LocalProcesses", partial(StandIns, recording, delay)),
        connect(Compute(workers=cores), run.parent, Progress().say) as pool,
    ):
        pool.ask_for(cores)
        while pool.status.cores < cores:
            pool.stop_signal.check()
            time.sleep(0.2)
        timed = _timed(command, run, pool)
    return Replay(timed.seconds, timed.tasks, timed.cpu_seconds, peak_bytes(psutil.Process()) / 1e9)


def in_new_process(function: Callable[..., Any], *arguments: object) -> Any:
    """The driver's peak memory must not count the maps that were read for the recording."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def _project(
    name: str, command: Command, run: Path, distinct: int, delay: float, sizes: tuple[int, ...]
) -> dict[int, Projected]:
    """Record a command, and replay it with each number of workers that the driver would start."""
    recorder = Recorder(distinct)
    between, recording = _timed(command, run, recorder).between, recorder.recording
    alone = recording.busy + between
    row(f"{name}, on one core", f"{alone:.1f} s in {recording.batches} batches")
    row("  of which the driver's, between batches", f"{between:.1f} s")
    replays, found = dict[int, Replay](), {}
    for cores in sizes:
        used = min(cores, recording.cores)
        if used not in replays:
            replays[used] = in_new_process(_replay, command, run, recording, delay, used)
        seconds, tasks, driver_seconds, _ = replay = replays[used]
        found[cores] = Projected(cores, used, replay, alone / seconds)
        figure = f"{seconds:.1f} s, {alone / seconds:.1f} times as fast"
        row(f"  given {cores} cores, of which it takes {used}", figure)
        row("    the driver's CPU", f"{driver_seconds:.1f} s for {tasks:,} tasks")
    return found


def _new_run(folder: Path, study: Study) -> Path:
    with create_or_open(folder, study, None):
        return folder


def with_copies(study: Study, animals: int) -> Study:
    """The study with so many animals, which are copies of its own, in turn."""
    numbered = enumerate(islice(cycle(study.tracks), animals))
    return replace(
        study, tracks=tuple(replace(it, animal=f"{it.animal}-{n}") for n, it in numbered)
    )


def projection(subject: Subject, folder: Path) -> None:
    folder /= "projection"
    delay, study = worker_delay(folder), load_study(subject.study)
    row("A real worker's delay", f"{1000 * delay:.1f} ms a task")
    animals, run = len(study.tracks), _new_run(folder / "run", study)
    fit = _project(f"fit of {animals} animals", _search, run, animals, delay, CORES)
    api.fit(study, run, compute=Compute(workers=2))
    sample = _project(f"sample of {animals} animals", _sample, run, animals, delay, CORES[1:])

    _write_files(subject, folder)
    dated = load_study(_study(subject, folder, ["dated"]))
    run = _new_run(folder / "large", with_copies(dated, LARGE))
    name = f"fit of {LARGE:,} animals with dated maps"
    large = _project(name, _search, run, animals, delay, CORES[1:])

    for cores, least in ((64, 0.8), (512, 0.7)):
        _, used, _, speed_up = large[cores]
        figure = f"{speed_up / cores:.0%}; {speed_up / used:.0%} of those it takes"
        what = f"Efficiency of the large fit on {cores} cores"
        judged(subject, what, figure, f"at least {least:.0%}", speed_up / cores >= least)
    most = large[512].replay.driver_gigabytes
    judged(subject, "  peak memory of its driver", f"{most:.2f} GB", "under 2", most < 2)
    speed_up = sample[64].speed_up
    figure = f"{speed_up:.1f} times as fast"
    judged(subject, "sample on 64 cores", figure, "at least 30", speed_up >= 30)
    ratio = max(
        max(it.speed_up for it in sizes.values() if it.cores < 512) / sizes[512].speed_up
        for sizes in (fit, sample, large)
    )
    what = "Time on 512 cores over that on fewer, at worst"
    judged(subject, what, f"{ratio:.2f}", "at most 1", ratio <= 1)
