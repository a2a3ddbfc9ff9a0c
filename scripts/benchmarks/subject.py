"""What is measured: the paper's deer if the reference data are at hand, or a synthetic study."""

import os
import time
from dataclasses import dataclass, replace
from pathlib import Path

import rasterio

from rovedist.simulation.synthetic import CELL, TRUTH, Design, write_synthetic
from rovedist.study.params import format_params
from scripts.benchmarks.measures import python
from tests.reference import Twin

DEER_LIKE = Design(
    animals=17,
    fixes=1000,
    blocks=11,
    max_step=7000.0,
    max_learning_distance=1000.0,
    truth=replace(TRUTH, step_rate=0.0024, step_shape=1.02, baseline=7e-4, reference_learning=0.022,
                  working_learning=0.02, working_decay=0.9),
)  # fmt: skip


@dataclass(frozen=True)
class Subject:
    """`yardstick` is the seconds of one evaluation the plain way. Targets hold for the deer."""

    study: Path
    cases: list[Path]
    yardstick: float
    is_deer: bool


def _twin_seconds(folder: Path) -> float:
    """The slow twin on the window in reach, timed on a few steps and scaled to all of them."""
    reach, steps = int(DEER_LIKE.max_step / CELL), 40
    with rasterio.open(folder / "slope.tif") as file:
        score = file.read(1).astype(float)[-2 * reach - 1 :, -2 * reach - 1 :]
    twin = Twin(score, DEER_LIKE.truth, CELL, DEER_LIKE.max_step, DEER_LIKE.max_learning_distance)
    start = time.perf_counter()
    twin.logliks([(reach, reach)] * (steps + 1))
    return (time.perf_counter() - start) / steps * DEER_LIKE.animals * (DEER_LIKE.fixes - 1)


def subject(folder: Path) -> Subject:
    if reference := os.environ.get("ROVEDIST_REFERENCE_DATA"):
        deer = Path(reference).resolve() / "aspromonte"
        plain = python(deer.parent / "yardstick.py", deer / "cases/published.toml")
        cases = sorted((deer / "cases").glob("*.toml"))
        return Subject(deer / "study.toml", cases, plain.printed["seconds"], True)
    study = write_synthetic(folder / "synthetic", DEER_LIKE, seed=1)
    (folder / "synthetic.toml").write_text(format_params(DEER_LIKE.truth))
    return Subject(study, [folder / "synthetic.toml"], _twin_seconds(study.parent), False)
