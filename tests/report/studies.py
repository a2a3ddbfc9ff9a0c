"""Tiny synthetic studies of the kinds that users bring."""

import tomllib

import numpy as np
import pandas as pd
import rasterio
import tomli_w

from rovedist.simulation.synthetic import Design, write_synthetic


def tiny_study(folder, names=("a",), fixes=150, plain=False, layers=None, **model):
    """A study file. Every seventh fix is missed. `plain` tracks have no times, CRS or layers."""
    design = Design(len(names), fixes, blocks=2, max_step=1200.0, max_learning_distance=200.0)
    path = write_synthetic(folder, design, seed=2)
    tracks, study = pd.read_csv(folder / "tracks.csv"), tomllib.loads(path.read_text())
    tracks["animal"] = np.repeat(names, fixes)
    tracks.loc[tracks.index % fixes % 7 == 5, ["x", "y"]] = np.nan
    with rasterio.open(folder / "slope.tif") as slope:
        profile, values = slope.profile, slope.read()
    with rasterio.open(folder / "cover.tif", "w", **profile) as cover:
        cover.write(np.where(np.isnan(values), np.nan, np.digitize(values, [-0.3, 0.6])))
    study["layers"] = layers or study["layers"]
    study["optimiser"] = {"particles": 6, "generations": 2}
    if plain:
        del tracks["time"], study["tracks"]["crs"], study["layers"], study["model"]["habitat"]
        study["grid"] = {"cell": 25}
    study["model"] |= model
    tracks.to_csv(folder / "tracks.csv", index=False)
    path.write_text(tomli_w.dumps(study))
    return path
