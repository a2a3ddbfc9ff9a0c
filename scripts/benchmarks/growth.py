"""How time and memory grow with the study, on synthetic studies of the deer's size."""

import shutil
import time
import tomllib
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import psutil
import rasterio
import tomli_w

from rovedist.cluster.compute import Compute
from rovedist.inference.estimate import FINE
from rovedist.inference.outcome import Estimate, Fit
from rovedist.inference.search import Request
from rovedist.model.kernels.inputs import TOLERANCE
from rovedist.simulation.synthetic import CELL, LAYERS, write_synthetic
from rovedist.store.groups import OPTIMUM
from rovedist.store.opening import create_or_open
from rovedist.study.load import load_study
from scripts.benchmarks.measures import peak_bytes, row
from scripts.benchmarks.subject import DEER_LIKE, Subject
from tests.runs import replace_fit, stages_of

FAR = 200_000 / np.sqrt(2)
"""Metres east, and south, to a place 200 km away on the diagonal."""


class Cost(NamedTuple):
    """Seconds to read and store the study, and for one value and one gradient."""

    preparing: float
    seconds: float
    megabytes: float
    blocks: int


def _cost(path: Path) -> Cost:
    start, folder = time.perf_counter(), path.parent / "run"
    with create_or_open(folder, load_study(path), None):
        preparing, times = time.perf_counter() - start, []
    replace_fit(folder, _at_truth())
    with stages_of(folder, Compute(workers=1)) as (run, stages):
        evaluator = stages.evaluator()
        for _ in range(6):
            start = time.perf_counter()
            evaluator.evaluate([Request(DEER_LIKE.truth, TOLERANCE, False, "likelihood")])
            evaluator.evaluate([Request(DEER_LIKE.truth, FINE.tolerance, True, "refinement")])
            times.append(time.perf_counter() - start)
        stages.make({OPTIMUM: {}}, "fit")
        most = max(map(peak_bytes, psutil.Process().children(recursive=True)))
        return Cost(preparing, float(np.median(times[1:])), most / 1e6, len(run.study.blocks))


def _at_truth() -> Fit:
    estimates = {name: Estimate(value) for name, value in DEER_LIKE.truth.values().items()}
    return Fit(DEER_LIKE.truth.learning, 0.0, False, 0.0, estimates, (), [])


def _wider_map(usual: Path, folder: Path, side: float, coarser: int = 1) -> Path:
    """The usual study, its map mirrored to `side` times the width, in `coarser` cells."""
    shutil.copytree(usual.parent, folder, ignore=shutil.ignore_patterns("run"))
    for name in LAYERS:
        with rasterio.open(folder / f"{name}.tif") as file:
            values, profile = file.read(1)[::coarser, ::coarser], file.profile
        values = np.nan_to_num(values) if coarser > 1 else values
        values = np.pad(values, (0, int(len(values) * (side - 1))), "symmetric")
        transform = profile["transform"] @ rasterio.Affine.scale(coarser)
        profile.update(width=len(values), height=len(values), transform=transform)
        with rasterio.open(folder / f"{name}.tif", "w", **profile) as file:
            file.write(values, 1)
    study = tomllib.loads(usual.read_text()) | {"grid": {"cell": CELL}}
    (folder / usual.name).write_text(tomli_w.dumps(study))
    return folder / usual.name


def _moved(usual: Path, folder: Path, migrate: bool) -> Path:
    """One animal that drifts 200 km, or half of the animals 200 km from the others."""
    study = _wider_map(usual, folder, side=5.2, coarser=4)
    fixes = pd.read_csv(folder / "tracks.csv")
    share = (np.arange(len(fixes)) // DEER_LIKE.fixes % 2).astype(float)
    if migrate:
        fixes, share = fixes[: DEER_LIKE.fixes], np.linspace(0, 1, DEER_LIKE.fixes)
    fixes.assign(x=fixes.x + FAR * share, y=fixes.y - FAR * share).to_csv(
        folder / "tracks.csv", index=False
    )
    return study


def growth(subject: Subject, folder: Path) -> None:
    path = write_synthetic(folder / "usual", DEER_LIKE, seed=1)
    usual = _cost(path)
    figure = f"{usual.seconds:.2f} s, {usual.megabytes:.0f} MB, {usual.blocks} blocks"
    row("Usual size: a value and a gradient, one worker", figure)
    many = write_synthetic(folder / "many", replace(DEER_LIKE, animals=170), seed=1)
    long = write_synthetic(folder / "long", replace(DEER_LIKE, fixes=10_000), seed=1)
    for what, study, slower, larger in [
        ("170 animals", many, 11, 2),
        ("Tracks ten times as long", long, 12, 2),
        ("A map of ten times the area", _wider_map(path, folder / "wide", np.sqrt(10)), 1.2, 1.2),
    ]:
        cost = _cost(study)
        times = cost.seconds / usual.seconds, cost.megabytes / usual.megabytes
        figure = f"time x{times[0]:.2f}, memory x{times[1]:.2f}"
        row(what, figure, f"x{slower}, x{larger}", times[0] <= slower and times[1] <= larger)
        row("  reading and storing the study", f"time x{cost.preparing / usual.preparing:.2f}")
    for what, migrate in [("A migration of 200 km", True), ("Herds 200 km apart", False)]:
        cost = _cost(_moved(path, folder / f"moved-{migrate}", migrate))
        figure = f"{cost.seconds:.2f} s, {cost.megabytes:.0f} MB, {cost.blocks} blocks"
        row(what, figure, "under 2000 MB", cost.megabytes < 2000)
