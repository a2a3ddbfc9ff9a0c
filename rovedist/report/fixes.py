"""The regularised fixes as a file."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from rovedist.store.files import write_csv

if TYPE_CHECKING:
    import pandas as pd


def write_fixes(fixes: "pd.DataFrame", path: Path) -> None:
    """Write the fixes as CSV. Times are ISO 8601 in UTC, and empty if the tracks have none."""
    times = np.datetime_as_string(fixes.time.dt.tz_localize(None).to_numpy(), "s", "UTC")
    fixes = fixes.assign(time=np.where(fixes.time.isna(), "", times))
    write_csv(path, list(fixes), fixes.itertuples(index=False))
