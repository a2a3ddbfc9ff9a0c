"""A folder of results that may hold the user's own files too.

A record in the folder lists the files that were written there, with their digests. Only those,
unchanged, are ever replaced or removed.
"""

import hashlib
import json
import os
import shutil
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from rovedist.errors import InputError
from rovedist.store.files import CHECKPOINTS, file_name, staged, sweep, write_text
from rovedist.store.lock import exclusive

RECORD = ".rovedist-outputs.json"
SIDECARS = (".aux.xml", ".ovr")
"""A GIS keeps a raster's statistics and overviews in these, and would show them for a new one."""


def distinct_names(names: Sequence[str]) -> list[str]:
    """A file name for each name, distinct even where a file system ignores case and accents."""
    safe = [file_name(name) for name in names]
    folded = [unicodedata.normalize("NFKD", name).casefold() for name in safe]
    counts = Counter(folded)
    return [
        stem if counts[key] == 1 else f"{stem}_{hashlib.sha256(name.encode()).hexdigest()[:8]}"
        for name, stem, key in zip(names, safe, folded, strict=True)
    ]


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _earlier(folder: Path, names: Collection[str], inputs: Collection[Path]) -> list[Path]:
    """The files of an earlier result; an InputError if any file in the way is not one of them."""
    record = folder / RECORD
    try:
        digests = dict(json.loads(record.read_bytes())) if record.exists() else {}
    except (ValueError, TypeError):
        raise InputError(f"{record} is damaged. Choose another --out.") from None
    listed = [path for path in folder.iterdir() if path.name in digests]
    found = sorted({*listed, *(folder / name for name in names if os.path.lexists(folder / name))})
    for path in found:
        if path.exists() and any(each.exists() and path.samefile(each) for each in inputs):
            fault = "is an input of this command"
        elif path.name not in digests:
            fault = "was not written by this command"
        elif path.is_symlink() or not path.is_file() or _digest(path) != digests[path.name]:
            fault = "has been changed since it was written"
        else:
            continue
        raise InputError(f"{path} {fault}, and would be lost. Move it, or choose another --out.")
    return found


@contextmanager
def publishing(folder: Path, names: Collection[str], inputs: Collection[Path]) -> Iterator[Path]:
    """Yields a private folder to write `names` in. On success they replace the earlier result."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    _earlier(folder, names, inputs)
    sweep(folder, held=True)
    with staged(folder) as new:
        yield new
        write_text(new / RECORD, json.dumps({it: _digest(new / it) for it in names}, indent=1))
        for path in _earlier(folder, names, inputs):
            for suffix in ("", *SIDECARS):
                Path(f"{path}{suffix}").unlink(missing_ok=True)


@contextmanager
def work_folder(folder: Path) -> Iterator[Path]:
    """Hold a folder of results, and yield one inside it for logs, orders and checkpoints.

    It is kept after a failure: the workers' logs tell the cause, and the command goes on from it.
    """
    work, is_new = folder / ".rovedist-work", not folder.exists()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    work.mkdir(mode=0o700, exist_ok=True)
    with exclusive(work):
        try:
            yield work
        except InputError:
            if not ((work / CHECKPOINTS).exists() or (work / "cluster").exists()):
                shutil.rmtree(work, ignore_errors=True)
            if is_new and not any(folder.iterdir()):
                folder.rmdir()
            raise
    shutil.rmtree(work, ignore_errors=True)
