"""Track files, as one table of fixes."""

from pathlib import Path

import numpy as np
import pandas as pd

from rovedist.study.fixes import Fixes
from rovedist.study.spec import TracksSpec


def read_fixes(spec: TracksSpec, folder: Path, frame: pd.DataFrame | None = None) -> Fixes:
    """Reads one table with the columns animal, x and y."""
    table = pd.read_csv(folder / spec.files[0]) if frame is None else frame
    animal, names = pd.factorize(table["animal"].astype(str))
    x, y = table["x"].to_numpy(float), table["y"].to_numpy(float)
    rows, columns = np.arange(len(x)) + 2, [{"animal": "animal", "x": "x", "y": "y"}]
    fixes = Fixes(["tracks"], list(names), rows * 0, rows, animal, None, x, y, False, columns, [])
    fixes.drop(np.isnan(x + y), "no_coordinates")
    return fixes
