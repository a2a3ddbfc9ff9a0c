"""Pages of an animal's memory maps in a zarr array, exactly as the kernels left them."""

import shutil
import tempfile
import weakref
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.codecs import ZstdCodec
from zarr.storage import StoreLike

from rovedist.errors import RovedistError
from rovedist.model.grid import Floats

Place = tuple[int, int]
"""A block's row and column in the table of pages."""
SCRATCH = "pages-"
NAME = "pages"


class StoredPages:
    """A chunk for each page, which starts with a number."""

    def __init__(self, array: zarr.Array):
        self.array = array

    @classmethod
    def create(cls, store: StoreLike, shape: tuple[int, ...], **attributes: Any) -> "StoredPages":
        array = zarr.create_array(
            store,
            name=NAME,
            shape=shape,
            chunks=(1, 1, shape[-1]),
            dtype=float,
            fill_value=np.nan,
            compressors=ZstdCodec(level=1, checksum=True),
            chunk_key_encoding={"name": "default", "separator": "."},
            dimension_names=["block_row", "block_col", "field"],
            attributes=attributes,
        )
        return cls(array)

    @classmethod
    def open(cls, store: StoreLike) -> "StoredPages":
        return cls(zarr.open_array(store, path=NAME, mode="r"))

    @classmethod
    def scratch(cls, parent: Path | None, shape: tuple[int, ...]) -> "StoredPages":
        """In a private folder that goes when they do; by default a temporary one."""
        folder = tempfile.mkdtemp(prefix=SCRATCH, dir=parent)
        pages = cls.create(folder, shape)
        weakref.finalize(pages, shutil.rmtree, folder, ignore_errors=True)
        return pages

    def write(self, place: Place, page: Floats) -> None:
        self.array[place] = page

    def read(self, place: Place) -> Floats:
        try:
            page = np.asarray(self.array[place])
        except RuntimeError:  # its checksum
            page = np.array([np.nan])
        if np.isnan(page[0]):
            raise RovedistError(
                f"Memory maps in {self.array.store} were changed or removed while in use. The "
                "same command goes on from what was saved."
            )
        return page
