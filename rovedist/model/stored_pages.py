"""Pages of an animal's memory maps in a zarr array, exactly as the kernels left them."""

import shutil
import tempfile
import weakref
from pathlib import Path

import numpy as np
import zarr
from zarr.codecs import ZstdCodec

from rovedist.errors import RovedistError
from rovedist.model.grid import Floats

Place = tuple[int, int]
"""A block's row and column in the table of pages."""
SCRATCH = "pages-"
NAME = "pages"


class StoredPages:
    """A chunk for each page, which starts with a number."""

    def __init__(self, parent: Path | None, shape: tuple[int, ...]):
        """In a private folder that goes when they do; by default a temporary one."""
        folder = tempfile.mkdtemp(prefix=SCRATCH, dir=parent)
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        self.array = zarr.create_array(
            folder,
            name=NAME,
            shape=shape,
            chunks=(1, 1, shape[-1]),
            dtype=float,
            fill_value=np.nan,
            compressors=ZstdCodec(level=1, checksum=True),
            chunk_key_encoding={"name": "default", "separator": "."},
            dimension_names=["block_row", "block_col", "field"],
        )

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
