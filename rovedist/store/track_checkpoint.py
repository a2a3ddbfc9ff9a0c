"""How far a worker has come with one long simulated track, for whoever takes it over."""

import mmap
import time
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from zarr.storage import ZipStore

from rovedist.store.files import replacing

SECONDS = 20.0
"""Of work between two checkpoints."""
_RESIDUE = 0x2144DF1C
"""The CRC-32 of any bytes that end with their own."""


def _crc(path: Path) -> int:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return zlib.crc32(content)


class TrackCheckpoint:
    """A zarr store in one zip file, followed by its checksum.

    Each replaces the last in one move, so two workers that have the same task do no harm.
    """

    def __init__(self, path: Path):
        self.path, self._saved = path, time.monotonic()

    def is_due(self) -> bool:
        return time.monotonic() - self._saved >= SECONDS

    @contextmanager
    def writing(self) -> Iterator[ZipStore]:
        with replacing(self.path) as partial:
            with ZipStore(partial, mode="w") as store:
                yield store
            checksum = _crc(partial)
            with partial.open("ab") as file:
                file.write(checksum.to_bytes(4, "little"))
        self._saved = time.monotonic()

    @contextmanager
    def reading(self) -> Iterator[ZipStore | None]:
        """None if there is no sound checkpoint."""
        with ExitStack() as stack:
            store = None
            with suppress(FileNotFoundError, ValueError):  # an empty file cannot be mapped
                if _crc(self.path) == _RESIDUE:
                    store = stack.enter_context(ZipStore(self.path, mode="r"))
            yield store
