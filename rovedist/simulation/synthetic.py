"""Synthetic studies: a release on a random landscape, written as users' files are."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter

from rovedist.errors import InputError
from rovedist.model.block_cache import BlockCache
from rovedist.model.grid import BLOCK, Block, Grid
from rovedist.model.parameters import Parameters
from rovedist.model.simulator import Simulator
from rovedist.model.spec import ModelSpec, Term
from rovedist.simulation.pipeline import Start, replicate
from rovedist.store.files import write_csv, write_text
from rovedist.store.metadata import STORE
from rovedist.store.rasters import block_transform, new_geotiff

CELL, CRS = 25.0, "EPSG:3035"
START = np.datetime64("2024-03-01T00:00:00")
HEADING = "# Synthetic animals on a synthetic landscape.\n\n"
LAYERS = ("slope", "forest")
TERMS = (Term("slope", 0), Term("slope^2", 0, 2), Term("forest", 1))
TRUTH = Parameters(
    step_rate=0.004,
    step_shape=1.1,
    baseline=0.003,
    reference_learning=0.08,
    reference_decay=0.02,
    reference_falloff=0.04,
    working_learning=0.06,
    working_decay=0.5,
    working_falloff=0.06,
    habitat={"slope": 0.3, "slope^2": -0.25, "forest": 0.7},
)


@dataclass(frozen=True)
class Design:
    """The size, true parameters and settings of a synthetic study.

    Each animal has `fixes` fixes, after `unseen` intervals that passed before its collar went on.
    `truth` and `unseen` may be tuples, whose values the animals take in turn. The map has `blocks`
    by `blocks` blocks, and `landscape` is its seed, if not the animals'. `model` and `optimiser`
    add to those tables of the study file.
    """

    animals: int = 10
    fixes: int = 1000
    unseen: int | tuple[int, ...] = 0
    blocks: int = 5
    max_step: float = 2000.0
    max_learning_distance: float = 500.0
    truth: Parameters | tuple[Parameters, ...] = TRUTH
    landscape: int | None = None
    model: dict[str, Any] = field(default_factory=dict)
    optimiser: dict[str, int] = field(default_factory=dict)


def _of_animal(value: Any, animal: int) -> Any:
    return value[animal % len(value)] if isinstance(value, tuple) else value


def _layers(size: int, rng: np.random.Generator) -> NDArray[np.float32]:
    """A z-scored slope and a 0/1 forest, with a lake in one corner."""
    slope, cover = (gaussian_filter(rng.normal(size=(size, size)), width) for width in (5, 8))
    layers = np.stack([(slope - slope.mean()) / slope.std(), cover > 0]).astype(np.float32)
    layers[:, np.hypot(*np.indices((size, size))) < size / 6] = np.nan
    return layers


def _track_rows(
    design: Design, layers: NDArray[np.float32], grid: Grid, rng: np.random.Generator
) -> list[list[Any]]:
    """Simulate the animals, and return the rows of tracks.csv."""

    def read(blocks: Sequence[Block]) -> dict[Block, Any]:
        return {(i, j): layers[:, i * BLOCK :, j * BLOCK :][:, :BLOCK, :BLOCK] for i, j in blocks}

    spec = ModelSpec(CELL, design.max_step, design.max_learning_distance, TERMS)
    cache = BlockCache(read, len(LAYERS), (0, 0), (design.blocks - 1, design.blocks - 1), 1)
    times = START + np.timedelta64(6, "h") * np.arange(design.fixes)
    rows = []
    for animal in range(design.animals):
        unseen = _of_animal(design.unseen, animal)
        length = unseen + design.fixes
        simulator = Simulator(cache, spec, _of_animal(design.truth, animal), length)
        start = Start(rng.integers(grid.rows * 2 // 5, grid.rows * 3 // 5, size=(2, 1)), length - 1)
        x, y = grid.centres(*replicate(simulator, start, rng))
        kept = zip(times, x[unseen:], y[unseen:], strict=True)
        rows += [[f"synthetic-{animal + 1}", f"{time}Z", *place] for time, *place in kept]
    return rows


def grid_of(design: Design) -> Grid:
    size = design.blocks * BLOCK
    return Grid(4_300_000.0, 3_000_000.0, CELL, size, size, CRS)


def write_layer(path: Path, grid: Grid, values: NDArray[Any]) -> None:
    corner = block_transform(grid, 0, 0)
    with new_geotiff(
        path, width=grid.cols, height=grid.rows, nodata=np.nan, crs=grid.crs, transform=corner
    ) as file:
        file.write(values.astype(np.float32), 1)


def write_synthetic(folder: Path, design: Design, seed: int) -> Path:
    """Write layers, tracks and, last, the study file, whose path is returned."""
    folder.mkdir(parents=True, exist_ok=True)
    rng, grid = np.random.default_rng(seed), grid_of(design)
    layers = _layers(
        grid.rows, rng if design.landscape is None else np.random.default_rng(design.landscape)
    )
    for name, values in zip(LAYERS, layers, strict=True):
        write_layer(folder / f"{name}.tif", grid, values)
    write_csv(
        folder / "tracks.csv", ["animal", "time", "x", "y"], _track_rows(design, layers, grid, rng)
    )
    model = {
        "habitat": [term.name for term in TERMS],
        "standardize": False,
        "edge": "barrier",
        "learning": _of_animal(design.truth, 0).learning,
        "max_step": design.max_step,
        "max_learning_distance": design.max_learning_distance,
    }
    study = {
        "tracks": {"files": ["tracks.csv"], "crs": CRS, "interval": "6h"},
        "layers": {name: f"{name}.tif" for name in LAYERS},
        "model": model | design.model,
        "optimiser": design.optimiser,
    }
    write_text(folder / "study.toml", HEADING + tomli_w.dumps(study))
    return folder / "study.toml"


def example_study(out: Path) -> Path:
    """The study file of `fit --example`, which is kept in the run folder."""
    path = out / "example" / "study.toml"
    if path.exists():
        return path
    if (out / STORE).exists():
        raise InputError(f"{out} holds the run of another study. Choose another --out.")
    out.mkdir(mode=0o700, parents=True, exist_ok=True)
    return write_synthetic(path.parent, Design(), seed=2)
