"""The files in a zip archive, such as a zipped shapefile or a KMZ."""

import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rovedist.errors import InputError
from rovedist.study import limits

MOST_NESTED = 4


def starts_with(path: Path, *signatures: bytes) -> bool:
    """Whether this is a file whose first bytes are those of one of these formats."""
    try:
        with path.open("rb") as file:
            return file.read(16).startswith(signatures)
    except OSError:
        return False


def is_archive(path: Path) -> bool:
    return starts_with(path, b"PK\x03\x04")


@contextmanager
def unpacked(path: Path, where: str) -> Iterator[list[Path]]:
    """The files and folders of an archive and of those within it, in a private temporary folder.

    GDAL can read inside an archive, but remembers its contents even after it has been replaced.
    """
    with tempfile.TemporaryDirectory(prefix="rovedist-") as name:
        folder, archives, size = Path(name), [path], 0
        for depth in range(MOST_NESTED):
            for number, archive in enumerate(archives):
                size += _extract(archive, folder / f"{depth}/{number}", size, where)
            archives = [it for it in _members(folder / f"{depth}") if is_archive(it)]
        yield [it for it in _members(folder) if not is_archive(it)]


def _members(folder: Path) -> list[Path]:
    """All that is in a folder, without the hidden files that a Mac adds."""
    return sorted(it for it in folder.glob("**/[!.]*") if "__MACOSX" not in it.parts)


def _extract(archive: Path, folder: Path, before: int, where: str) -> int:
    """Unpack an archive and return its bytes. `before` counts those of earlier archives."""
    try:
        with zipfile.ZipFile(archive) as opened:
            size = sum(member.file_size for member in opened.infolist())
            if before + size > limits.UNPACKED_BYTES:
                raise InputError(
                    f"{where} holds over {limits.UNPACKED_BYTES / 1e9:g} GB. Unzip it first."
                )
            opened.extractall(folder)
    except (zipfile.BadZipFile, zlib.error, OSError, EOFError, RuntimeError) as error:
        raise InputError(f"{where} cannot be unzipped ({error}). Unzip it first.") from None
    return size
