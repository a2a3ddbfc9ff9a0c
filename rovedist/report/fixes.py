"""The regularised fixes as a file."""

from pathlib import Path

import numpy as np

from rovedist.store.files import write_csv
from rovedist.study.study import Study


def write_fixes(study: Study, path: Path) -> None:
    """Times are ISO 8601 in UTC, and empty if the tracks have none."""
    fixes = study.fixes
    times = np.datetime_as_string(fixes.time.dt.tz_localize(None).to_numpy(), "s", "UTC")
    fixes["time"] = np.where(fixes.time.isna(), "", times)
    write_csv(path, list(fixes), fixes.itertuples(index=False))
