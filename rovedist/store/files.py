"""Writing result files: whole or not at all, private, and with users' text kept as text."""

import csv
import hashlib
import os
import re
import shutil
import socket
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

from rovedist.errors import InputError

_DEVICES = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)


CHECKPOINTS = ".rovedist-checkpoints"
"""Has a folder for each unfinished command, with its journal and its unfinished results."""
PROGRESS = "progress.json"
"""In such a folder: how far the search of the full model has come."""
PARTIAL = ".partial-"
_HOST = hashlib.sha256(socket.gethostname().encode()).hexdigest()[:8]
ABANDONED = 600
"""Seconds after which another machine's partial file is taken to be a killed command's."""


def _prefix() -> str:
    return f"{PARTIAL}{_HOST}-{os.getpid()}-"


def sweep(folder: Path, held: bool = False) -> None:
    """Remove the partial files of killed commands: this machine's, or all in a `held` folder."""
    for path in folder.glob(f"{PARTIAL}*"):
        with suppress(OSError):
            owner = re.match(rf"{re.escape(PARTIAL)}(\w{{8}})-(\d+)-", path.name)
            if owner and owner[1] == _HOST:
                dead = not psutil.pid_exists(int(owner[2]))
            else:
                dead = held and (not owner or time.time() - path.stat().st_mtime > ABANDONED)
            if dead:
                shutil.rmtree(path) if path.is_dir() else path.unlink()


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Make an error in writing name the file that the user knows of."""
    try:
        yield
    except OSError as error:
        if error.errno and (error.filename is None or PARTIAL in str(error.filename)):
            error.filename = str(path)
        raise


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a file that only its owner can read, which takes `path`'s place on success."""
    if not path.parent.is_dir():
        raise FileNotFoundError(2, "No such folder; create it first", str(path.parent))
    with naming(path):
        handle, name = tempfile.mkstemp(path.suffix, _prefix(), path.parent)
        os.close(handle)
        try:
            yield Path(name)
            Path(name).replace(path)
        finally:
            Path(name).unlink(missing_ok=True)


def move_into(source: Path, folder: Path) -> None:
    """Move the contents of `source` into `folder`, beside what that and its subfolders hold."""
    for path in sorted(source.iterdir()):
        if path.is_dir() and (folder / path.name).is_dir():
            move_into(path, folder / path.name)
        else:
            path.replace(folder / path.name)


@contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """Yields a private folder. Only once all is written there do its files move into `folder`."""
    sweep(folder)
    with naming(folder), tempfile.TemporaryDirectory(prefix=_prefix(), dir=folder) as new:
        yield Path(new)
        move_into(Path(new), folder)


def check_output(path: Path, inputs: Iterable[Path]) -> None:
    """Refuse to write over an input, or over a file that belongs to one, such as its .prj."""
    sweep(path.parent)
    for each in filter(Path.exists, inputs) if path.exists() else ():
        if (
            path.samefile(each)
            or (each.is_dir() and each.resolve() in path.resolve().parents)
            or _is_sidecar(path, each)
        ):
            raise InputError(f"{path} is an input, and would be lost. Choose another name.")


def _is_sidecar(path: Path, of: Path) -> bool:
    alike = path.resolve().parent == of.resolve().parent and path.name.startswith(f"{of.stem}.")
    return alike and path.suffix.lower() != ".csv"


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def as_text(value: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    risky = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if risky else value


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Iterable[Any]]) -> None:
    """None becomes an empty field."""
    with replacing(path) as partial, partial.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(map(as_text, header))
        writer.writerows(map(as_text, row) for row in rows)


def file_name(text: str) -> str:
    """`text` if it is a harmless file name anywhere, or else a likeness with a digest."""
    plain = re.sub(r"[^\w .-]", "_", text)[:50].strip(" .-")
    if plain == text and plain and not _DEVICES.fullmatch(plain):
        return plain
    return f"{plain.replace('.', '_')}_{hashlib.sha256(text.encode()).hexdigest()[:8]}"
