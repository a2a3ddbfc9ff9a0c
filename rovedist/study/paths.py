"""The files that the names and patterns of a study file stand for."""

import glob
from collections.abc import Sequence
from pathlib import Path

from rovedist.errors import InputError
from rovedist.study.tables.names import natural_order


def track_files(names: Sequence[str], folder: Path) -> list[Path]:
    """Each file once. A name that is no file is tried as a pattern, such as `collars/*.csv`."""
    paths: dict[Path, Path] = {}
    for name in names:
        path = folder / Path(name).expanduser()
        matches = [path]
        if not path.exists():
            matches = [folder / each for each in sorted(glob.glob(name, root_dir=folder))]  # noqa: PTH207
        if not matches:
            raise InputError(f"tracks.files: {path} does not exist")
        paths |= {match.resolve(): match for match in matches}
    if not paths:
        raise InputError('tracks.files is missing; write it like files = ["tracks.csv"]')
    return list(paths.values())


def series_files(layer: str, patterns: Sequence[Path | str], folder: Path) -> list[Path]:
    """The files of a dated layer, with any others that match, such as side files.

    Each pattern is a file, a folder, or one such as `ndvi/*.tif`.
    """
    files = []
    for pattern in patterns:
        path = folder / Path(pattern).expanduser()
        if path.is_dir():
            found = list(path.glob("[!.]*"))
        else:
            matches = glob.glob(str(Path(pattern).expanduser()), root_dir=folder)  # noqa: PTH207
            found = [path] if path.is_file() else [folder / it for it in matches]
        found = [it for it in found if it.is_file()]
        if not found:
            raise InputError(f"layers.{layer}: no file matches {path}")
        files += [it.parent.resolve() / it.name for it in sorted(found, key=natural_order)]
    return list(dict.fromkeys(files))


def is_pattern(path: Path) -> bool:
    return not path.exists() and "*" in str(path)


def check_exists(path: Path, where: str) -> None:
    """Refuse a missing file. `where` names it, and the key or option that gave it."""
    if not path.exists():
        raise InputError(f"{where} does not exist")
