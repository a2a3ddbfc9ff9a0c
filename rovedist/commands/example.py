"""Synthetic files to try the options on."""

from pathlib import Path

from rovedist.errors import InputError
from rovedist.simulation.seasonal import TUTORIAL, write_seasonal
from rovedist.simulation.synthetic import Design


def example(out: Path | str) -> Path:
    """Write a synthetic study with a dated layer, roads and sexes to a new or empty folder.

    Returns its study file, beside which `truth.toml` has the values that it was made with.
    """
    out = Path(out)
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} exists and is not empty. Choose another folder.")
    design = Design(fixes=600, blocks=4, max_learning_distance=300.0, model={"burn_in": "0d"})
    return write_seasonal(out, design, TUTORIAL, seed=1)
