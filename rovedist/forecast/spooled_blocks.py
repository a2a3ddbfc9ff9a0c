"""A map that may be too large for RAM: twenty years at an open edge cover 100 million cells."""

import math
import os
import weakref
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from rovedist.store.files import naming

IN_RAM = 32 * 2**20
"""Bytes, above which a map is moved to the disk."""
Key = TypeVar("Key")


class SpooledBlocks(Mapping[Key, NDArray[np.float32]]):
    """A mapping to read-only float32 arrays of one shape, in a SpooledTemporaryFile.

    A large one moves to a private file without a name, in `folder`.
    """

    def __init__(self, blocks: Iterable[tuple[Key, NDArray[Any]]], folder: Path):
        self._file = SpooledTemporaryFile(IN_RAM, dir=str(folder))  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._offsets: dict[Key, int] = {}
        self._folder = folder
        for key, values in blocks:
            self.add(key, values)

    def add(self, key: Key, values: NDArray[Any]) -> None:
        with naming(self._folder):
            self._offsets[key], self._shape = self._file.seek(0, os.SEEK_END), values.shape
            self._file.write(values.astype(np.float32, copy=False).tobytes())

    def __getitem__(self, key: Key) -> NDArray[np.float32]:
        self._file.seek(self._offsets[key])
        content = self._file.read(4 * math.prod(self._shape))
        return np.frombuffer(content, np.float32).reshape(self._shape)

    def __iter__(self) -> Iterator[Key]:
        return iter(self._offsets)

    def __len__(self) -> int:
        return len(self._offsets)
