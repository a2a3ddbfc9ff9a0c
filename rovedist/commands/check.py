"""Showing what a study would fit, before any fitting."""

import io
import os
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path

import pandas as pd

from rovedist.cluster.local import default_workers
from rovedist.errors import InputError
from rovedist.fitting.costs import Resources, resources
from rovedist.report.figures.overview import overview
from rovedist.report.fixes import write_fixes
from rovedist.store.files import check_output, replacing
from rovedist.study.load import load_study
from rovedist.study.study import Study

_MAKER = "rovedist check"


@dataclass(frozen=True)
class Checked:
    """`study.data_summary` says what became of each row; `map` shows the tracks on the layers.

    `resources` has the cores that a fit can use, and the memory for each. On this machine it would
    use so many `workers`, and take roughly `seconds`.
    """

    study: Study
    map: Path
    resources: Resources
    workers: int
    seconds: float


def check(
    study: str | Path,
    tracks: pd.DataFrame | None = None,
    map_file: str | Path | None = None,
    fixes_file: str | Path | None = None,
) -> Checked:
    """Load a study and draw it, as a PNG file that only the user can read.

    The map goes beside the study file, or to the temporary folder if it cannot be written there.
    It replaces no file but an earlier map of this function's. `fixes_file` gets the
    regularised fixes as CSV.
    """
    if map_file is not None and not _replaceable(Path(map_file)):
        raise InputError(f"{map_file} exists and was not drawn by check; choose another name")
    loaded = load_study(study, tracks)
    if fixes_file is not None:
        check_output(Path(fixes_file), loaded.input_files)
    image = io.BytesIO()
    overview(loaded).savefig(image, format="png", dpi=130, metadata={"Software": _MAKER})
    path = _beside(Path(study)) if map_file is None else Path(map_file)
    with replacing(path) as partial:
        partial.write_bytes(image.getvalue())
        if fixes_file is not None:
            write_fixes(loaded.fixes, Path(fixes_file))
    needs = resources(loaded)
    workers = min(default_workers(), needs.cores)
    return Checked(loaded, path, needs, workers, needs.seconds(workers))


def _beside(study: Path) -> Path:
    suffixes = chain([""], (f"-{number}" for number in count(2)))
    names = (study.with_name(f"{study.stem}-map{suffix}.png") for suffix in suffixes)
    with suppress(OSError):
        if os.access(study.parent, os.W_OK):
            return next(filter(_replaceable, names))
    return Path(tempfile.mkdtemp(prefix="rovedist-")) / "map.png"


def _replaceable(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return not os.path.lexists(path)
    with path.open("rb") as file:
        return f"tEXtSoftware\0{_MAKER}".encode() in file.read(256)
