"""A map that may be too large for RAM: twenty years at an open edge cover 100 million cells."""

import weakref
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from tempfile import SpooledTemporaryFile

import numpy as np
from numpy.typing import NDArray

from rovedist.model.grid import BLOCK, Block
from rovedist.store.files import naming

IN_RAM = 32 * 2**20
"""Bytes, above which a map is moved to the disk."""
_BLOCK_BYTES = 4 * BLOCK**2


class SpooledBlocks(Mapping[Block, NDArray[np.float32]]):
    """A read-only mapping of blocks to float32 arrays, in a SpooledTemporaryFile.

    A large map moves to a private file without a name, in `folder`.
    """

    def __init__(self, blocks: Iterable[tuple[Block, NDArray[np.float32]]], folder: Path):
        self._file = SpooledTemporaryFile(IN_RAM, dir=str(folder))  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._offsets: dict[Block, int] = {}
        for block, values in blocks:
            self._offsets[block] = self._file.tell()
            with naming(folder):
                self._file.write(values.tobytes())

    def __getitem__(self, block: Block) -> NDArray[np.float32]:
        self._file.seek(self._offsets[block])
        return np.frombuffer(self._file.read(_BLOCK_BYTES), np.float32).reshape(BLOCK, BLOCK)

    def __iter__(self) -> Iterator[Block]:
        return iter(self._offsets)

    def __len__(self) -> int:
        return len(self._offsets)
