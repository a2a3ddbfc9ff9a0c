"""Synthetic studies with the options beyond the paper's model, written as users' files are."""

import json
from collections.abc import Collection, Iterator
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tomli_w
from scipy.ndimage import gaussian_filter

from rovedist.model.grid import Floats, Grid
from rovedist.model.parameters import HABITAT, MEMORIES, Parameters, base_of
from rovedist.model.simulator import Simulator
from rovedist.simulation.pipeline import Start, replicate
from rovedist.simulation.synthetic import (
    CRS,
    HEADING,
    START,
    Design,
    grid_of,
    write_layer,
    write_synthetic,
)
from rovedist.simulation.terrain import Terrain, extent_around
from rovedist.store.files import write_csv, write_text
from rovedist.study.inputs import Inputs
from rovedist.study.load import prepare
from rovedist.study.params import format_params
from rovedist.study.projection import LONLAT, transform
from rovedist.tomlfile import read_toml

OPTIONS: dict[str, tuple[dict[str, Any], dict[str, float]]] = {
    "dated": ({"layers": {"greenness": {"files": "greenness/*.tif"}}}, {"habitat.greenness": 0.5}),
    "road": (
        {"layers": {"road": {"file": "roads.geojson", "kind": "distance", "log": True}}},
        {"habitat.road": 0.5, "habitat.road:night": -0.4},
    ),
    "period": (
        {"periods": {"spring": {"from": "03-21", "to": "05-10"}}},
        {"habitat.forest:spring": -0.6},
    ),
    "covariate": ({"tracks": {"covariates": ["warmth"]}}, {"habitat.slope:warmth": 0.25}),
    "sex": (
        {"tracks": {"animals": "animals.csv"}, "model": {"by": {"sex": ["reference_decay"]}}},
        {"reference_decay[sex=f]": 0.012, "reference_decay[sex=m]": 0.04},
    ),
    "turning": ({"model": {"turning": True}}, {"persistence": 0.6}),
    "states": (
        {"model": {"states": 2}},
        {
            **{"step_rate[state=1]": 0.016, "step_rate[state=2]": 0.003},
            **{"step_shape[state=1]": 1.1, "step_shape[state=2]": 1.4},
            **{"baseline[state=1]": 0.006, "baseline[state=2]": 0.002},
            **{"stay[state=1]": 0.92, "stay[state=2]": 0.88},
        },
    ),
}
"""What each option adds to the study file, and to the true values."""
TUTORIAL = ("dated", "road", "sex")


def truth_of(design: Design, options: Collection[str]) -> dict[str, float]:
    """The true parameters of a design with these OPTIONS, by name."""
    assert isinstance(design.truth, Parameters)
    added = {name: value for option in options for name, value in OPTIONS[option][1].items()}
    remembers, bases = bool(design.truth.reference_learning), set(map(base_of, added))
    values = {name: it for name, it in design.truth.values().items() if name not in bases} | added
    return {
        n: it for n, it in values.items() if remembers or not n.startswith(("baseline", *MEMORIES))
    }


def green_up(
    grid: Grid, patch: float, phases: Floats, rng: np.random.Generator
) -> Iterator[Floats]:
    """A map for each phase, of patches that green up and fade in turn. `patch` is in cells."""
    one, other = (gaussian_filter(rng.normal(size=(grid.rows, grid.cols)), patch) for _ in range(2))
    return ((np.cos(phase) * one + np.sin(phase) * other) / one.std() for phase in phases)


def _write_greenness(folder: Path, grid: Grid, weeks: int, rng: np.random.Generator) -> None:
    (folder / "greenness").mkdir(exist_ok=True)
    for week, values in enumerate(green_up(grid, 6, np.arange(weeks) / 4, rng)):
        day = START.astype("datetime64[D]") + 7 * week
        write_layer(folder / f"greenness/greenness_{day}.tif", grid, values)


def _write_roads(path: Path, grid: Grid, rng: np.random.Generator) -> None:
    """Write winding lines across the map, about 500 m apart in each direction."""
    along, lines = np.linspace(0, grid.rows, 40), list[Any]()
    for offset in range(5, grid.rows, 10):
        across = offset + gaussian_filter(rng.normal(0, 12, len(along)), 2)
        x, y = grid.centres(*((along, across) if len(lines) % 2 else (across, along)))
        lines.append(np.column_stack(transform(x, y, CRS, LONLAT)).round(7).tolist())
    features = [
        {"type": "Feature", "properties": {}, "geometry": {"type": "LineString", "coordinates": it}}
        for it in lines
    ]
    write_text(path, json.dumps({"type": "FeatureCollection", "features": features}))


def write_seasonal(folder: Path, design: Design, options: Collection[str], seed: int) -> Path:
    """Write a synthetic study with these OPTIONS, and return its study file.

    A study without options is written first. Its animals are then simulated again with them, on the
    same schedule and from the same starts. They are female and male in turn.
    """
    path, rng = write_synthetic(folder, design, seed), np.random.default_rng([seed, 1])
    table, grid, truth = read_toml(path), grid_of(design), truth_of(design, options)
    for added in (OPTIONS[option][0] for option in options):
        table |= {name: table.get(name, {}) | keys for name, keys in added.items()}
    terms = (name.removeprefix(HABITAT) for name in truth if name.startswith(HABITAT))
    table["model"]["habitat"] = list(terms)
    fixes = pd.read_csv(folder / "tracks.csv")
    animals = list(dict.fromkeys(fixes.animal))
    if "dated" in options:
        _write_greenness(folder, grid, design.fixes // 28 + 2, rng)
    if "road" in options:
        _write_roads(folder / "roads.geojson", grid, rng)
    if "covariate" in options:
        fixes["warmth"] = rng.normal(size=len(fixes)).round(2)
    if "sex" in options:
        write_csv(folder / "animals.csv", ["animal", "sex"], zip(animals, cycle("fm")))
    keep_all_fixes = {"tracks": {"keep": ["stationary", "spike"]}}
    study = prepare(Inputs(path, table, fixes).with_defaults(keep_all_fixes))
    terrain = Terrain(study, study.grid, study.sources, extent_around(study, study.grid, 0, 0))
    parameters = Parameters.from_values(truth, study.model.learning)
    simulator, places = Simulator(terrain.block_cache, study.model, parameters, design.fixes), []
    for track in study.tracks:
        first = np.array([track.rows[:1], track.cols[:1]])
        start = Start(first, len(track.rows) - 1, conditions=track.conditions)
        x, y = study.grid.centres(*replicate(simulator, start, rng))
        places.append((x, y))
    fixes["x"], fixes["y"] = np.hstack(places)
    write_csv(folder / "tracks.csv", list(fixes), fixes.itertuples(index=False))
    write_text(folder / "truth.toml", HEADING + format_params(parameters))
    write_text(path, HEADING + tomli_w.dumps(table))
    return path
