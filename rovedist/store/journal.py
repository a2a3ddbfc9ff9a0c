"""What an unfinished command has computed so far.

Every command is deterministic, so after a kill it is simply run again, and finds its results here
until it reaches new ground. The journal is one file that only grows. Each record has its own
checksum, and the first that fails it ends the journal: what followed is computed again.
"""

import os
import shutil
import struct
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from rovedist.model.stored_pages import SCRATCH
from rovedist.store.code_version import code_version
from rovedist.store.encoding import DIGEST_SIZE, decode, digest_of, encode
from rovedist.store.files import CHECKPOINTS, naming, sweep

FLUSH_SECONDS = 1.0
_HEAD = struct.Struct(f"<{DIGEST_SIZE}sQI")
"""A record starts with its key's digest, its value's size, and the checksum of key and value."""


def _places(file: BinaryIO) -> dict[bytes, tuple[int, int]]:
    """Where each sound record's value starts, and its size. The file is cut after the last."""
    places, end, length = {}, file.seek(0), os.fstat(file.fileno()).st_size
    while end + _HEAD.size <= length:
        key, size, checksum = _HEAD.unpack(file.read(_HEAD.size))
        start = end + _HEAD.size
        if (
            not 0 < size <= length - start
            or zlib.crc32(file.read(size), zlib.crc32(key)) != checksum
        ):
            break
        places[key], end = (start, size), start + size
    file.truncate(end)
    return places


class Journal:
    """Results by key: `get` has those of earlier attempts. Without files it keeps nothing.

    A key must hold all that its result depends on, but for the version of rovedist. See `encoding`
    for what keys and results can be. Results are built in `folder` before they are stored.
    """

    def __init__(
        self,
        folder: Path | None = None,
        reader: BinaryIO | None = None,
        writer: BinaryIO | None = None,
    ):
        self.folder, self._reader, self._writer = folder, reader, writer
        self._places = _places(reader) if reader else {}

    @property
    def resumed(self) -> bool:
        return bool(self._places)

    @staticmethod
    def _digest(key: Any) -> bytes:
        return digest_of((code_version(), key))

    def get(self, key: Any) -> Any:
        """None if there is no such result."""
        place = self._places.get(self._digest(key)) if self.resumed else None
        if place is None or self._reader is None:
            return None
        self._reader.seek(place[0])
        return decode(self._reader.read(place[1]))

    def add(self, key: Any, result: Any) -> None:
        if self._writer and self.folder:
            digest, value = self._digest(key), encode(result)
            head = _HEAD.pack(digest, len(value), zlib.crc32(value, zlib.crc32(digest)))
            with naming(self.folder):
                self._writer.write(head + value)

    def flush(self) -> None:
        """Now, and not within FLUSH_SECONDS."""
        if self._writer and self.folder:
            with naming(self.folder):
                self._writer.flush()


@contextmanager
def _flushing(file: BinaryIO, folder: Path) -> Iterator[None]:
    """By the clock, since the next result may be long in coming. Closes the file at the end."""
    done = threading.Event()

    def flush() -> None:
        while not done.wait(FLUSH_SECONDS):
            with suppress(OSError):  # a later write, or closing, meets it again
                file.flush()

    thread = threading.Thread(target=flush, name="rovedist-journal", daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
        with naming(folder):
            file.close()


@contextmanager
def open_journal(parent: Path, command: str) -> Iterator[Journal]:
    """A command's journal, in a folder that this process holds.

    It is removed once the command has succeeded, or if the command has saved nothing.
    """
    folder = parent.resolve() / CHECKPOINTS / command
    for private in (folder.parent, folder):
        private.mkdir(mode=0o700, exist_ok=True)
    sweep(folder, held=True)
    for leftover in folder.glob(f"{SCRATCH}*"):
        shutil.rmtree(leftover, ignore_errors=True)
    path = folder / "journal"
    path.touch(mode=0o600)
    finished = False
    try:
        with path.open("r+b") as reader, _flushing(writer := path.open("ab", 2**20), folder):
            yield Journal(folder, reader, writer)
        finished = True
    finally:
        if finished or not path.stat().st_size:
            shutil.rmtree(folder, ignore_errors=True)
            with suppress(OSError):  # another command is unfinished
                folder.parent.rmdir()
