"""Synthetic studies whose animals respond to habitat in ways that a straight line cannot follow."""

import numpy as np
import pandas as pd
import rasterio
import tomli_w

from rovedist.cluster.pool import InProcess
from rovedist.cluster.start import Workers
from rovedist.model.parameters import Parameters
from rovedist.model.simulator import Simulator
from rovedist.progress import Progress
from rovedist.results.diagnostics import diagnostics_of
from rovedist.results.estimates import result_of
from rovedist.simulation.pipeline import Start, replicate
from rovedist.simulation.synthetic import (
    START,
    TRUTH,
    Design,
    grid_of,
    write_layer,
    write_synthetic,
)
from rovedist.simulation.terrain import Terrain, extent_around
from rovedist.stages.complete import Stages
from rovedist.store.opening import create_or_open
from rovedist.study.inputs import Inputs
from rovedist.study.load import load_study, prepare
from rovedist.tomlfile import read_toml

MOVEMENT = {"step_rate": 0.008, "step_shape": 1.1}
MEMORY = {
    name: it for name, it in TRUTH.values().items() if name.startswith(("baseline", "reference"))
}


def two_peaks(slope):
    """The log selection of `slope`, which no spline with few knots gives exactly."""
    return 1.2 * np.exp(-((slope + 1) ** 2) / 0.8) + 0.9 * np.exp(-((slope - 1) ** 2) / 0.8)


def write_curved(folder, seed, truth, animals=6, fixes=300, hours=6, spread=0.0, **model):
    """A study file whose tracks were made with the `truth`, and whose [model] has these keys.

    The truth may use the layer `peaks`, which the study lacks. Each animal's habitat coefficients
    are multiplied by normal factors with this `spread`.
    """
    design = Design(animals, 20, blocks=2, max_step=900.0, max_learning_distance=150.0)
    path, rng = write_synthetic(folder, design, seed), np.random.default_rng([seed, 1])
    with rasterio.open(folder / "slope.tif") as file:
        write_layer(folder / "peaks.tif", grid_of(design), two_peaks(file.read(1)))
    table, first = read_toml(path), pd.read_csv(folder / "tracks.csv")
    table["tracks"] |= {"interval": f"{hours}h", "keep": ["stationary", "spike"]}
    table["model"] |= {"burn_in": "0d", "memories": ["reference"] * ("baseline" in truth)}
    table["optimiser"] = {"particles": 6, "generations": 2}
    rows = first.loc[(20 * np.arange(animals)[:, None] + np.arange(fixes) % 2).ravel()]
    rows["time"] = np.tile(START + np.timedelta64(hours, "h") * np.arange(fixes), animals)
    terms = [name.removeprefix("habitat.") for name in truth if name.startswith("habitat.")]
    true = {
        "layers": table["layers"] | {"peaks": "peaks.tif"},
        "model": table["model"] | {"habitat": [*dict.fromkeys(it.split(".")[0] for it in terms)]},
    }
    study = prepare(Inputs(path, table | true, rows))
    terrain = Terrain(study, study.grid, study.sources, extent_around(study, study.grid, 0, 0))
    places = []
    for track in study.tracks:
        own = {f"habitat.{it}": truth[f"habitat.{it}"] * rng.normal(1, spread) for it in terms}
        parameters = Parameters.from_values(MOVEMENT | truth | own, study.model.learning)
        simulator = Simulator(terrain.block_cache, study.model, parameters, fixes)
        cell = np.array([track.rows[:1], track.cols[:1]])
        start = Start(cell, fixes - 1, conditions=track.conditions)
        places.append(study.grid.centres(*replicate(simulator, start, rng)))
    rows["x"], rows["y"] = np.hstack(places)
    rows.to_csv(folder / "tracks.csv", index=False)
    path.write_text(tomli_w.dumps(table | {"model": table["model"] | model}))
    return path


def fitted(path, out, **model):
    """The result and the diagnostics of the study with these keys of [model], without any files."""
    table = read_toml(path)
    path = path.with_name(f"{out}.toml")
    path.write_text(tomli_w.dumps(table | {"model": table["model"] | model}))
    with (
        create_or_open(path.with_name(out), load_study(path), None, print) as run,
        Workers(InProcess(), run.folder, print) as workers,
    ):
        Stages(run, workers, Progress()).complete("fit")
        return result_of(run), diagnostics_of(run)
