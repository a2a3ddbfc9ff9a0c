"""The two kinds of zarr array in a run: small ones in one file, and sparse maps in shards."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from numpy.typing import NDArray
from zarr.abc.buffer import Buffer
from zarr.storage import LocalStore, WrapperStore

from rovedist.model.grid import BLOCK, Block, Grid

SHARD = 16
"""Blocks along the side of a shard, which is one file."""
WINDOW = 12
"""Blocks that lie within a rectangle of so many are read in one go."""


class OneWriterStore(WrapperStore[LocalStore]):
    """Makes no hard links, which exFAT and SMB lack. zarr uses them against a second writer."""

    async def set_if_not_exists(self, key: str, value: Buffer) -> None:
        if not await self.exists(key):
            await self.set(key, value)


def create_group(folder: Path) -> zarr.Group:
    """An empty group to write to, in place of whatever the folder held."""
    return zarr.create_group(OneWriterStore(LocalStore(folder)), overwrite=True)


def put(group: zarr.Group, name: str, data: Any, dims: Sequence[str], **attributes: Any) -> None:
    """Write a whole array as one chunk, replacing any before it."""
    data = np.asarray(data)
    group.create_array(
        name,
        data=data,
        chunks=tuple(max(size, 1) for size in data.shape),
        dimension_names=dims,
        attributes=attributes,
        overwrite=True,
    )


def array(group: zarr.Group, name: str) -> zarr.Array:
    found = group[name]
    assert isinstance(found, zarr.Array)
    return found


def read(group: zarr.Group, name: str) -> NDArray[Any]:
    return np.asarray(array(group, name)[...])


def put_coordinates(group: zarr.Group, grid: Grid) -> None:
    """The x and y of cell centres, for maps made by `create_map`."""
    rows, cols = (np.arange(-(-size // BLOCK) * BLOCK) for size in (grid.rows, grid.cols))
    x, y = grid.centres(rows, cols)
    put(group, "x", x, ["x"], units="m")
    put(group, "y", y, ["y"], units="m")


def create_map(
    group: zarr.Group, name: str, leading: Mapping[str, int], apart: int, fill: float
) -> zarr.Array:
    """An array (*leading, y, x) whose chunks are blocks; the group must have its coordinates.

    Each index of the first `apart` dimensions has files of its own, so it can have its own writer.
    """
    sizes = list(leading.values())
    together = (*[1] * apart, *sizes[apart:])
    return group.create_array(
        name,
        shape=(*sizes, array(group, "y").shape[0], array(group, "x").shape[0]),
        chunks=(*together, BLOCK, BLOCK),
        shards=(*together, SHARD * BLOCK, SHARD * BLOCK),
        dtype=np.float32,
        fill_value=fill,
        dimension_names=[*leading, "y", "x"],
        overwrite=True,
    )


def _cells(first: Block, last: Block, index: tuple[int, ...] = ()) -> Any:
    rows, cols = (slice(a * BLOCK, (b + 1) * BLOCK) for a, b in zip(first, last, strict=True))
    return *index, ..., rows, cols


def by_shard(blocks: Iterable[Block]) -> list[list[Block]]:
    shards = defaultdict(list)
    for block in blocks:
        shards[block[0] // SHARD, block[1] // SHARD].append(block)
    return list(shards.values())


def write_blocks(
    target: zarr.Array, index: tuple[int, ...], blocks: Mapping[Block, NDArray[Any]]
) -> None:
    """Write blocks under `target[index]`, each shard in one go."""
    for members in by_shard(blocks):
        (top, left), (bottom, right) = np.min(members, axis=0), np.max(members, axis=0)
        shape = (bottom - top + 1) * BLOCK, (right - left + 1) * BLOCK
        window = np.full((*target.shape[len(index) : -2], *shape), target.fill_value, np.float32)
        for i, j in members:
            window[_cells((i - top, j - left), (i - top, j - left))] = blocks[i, j]
        target[_cells((top, left), (bottom, right), index)] = window


def read_blocks(
    source: zarr.Array, index: tuple[int, ...], blocks: Iterable[Block]
) -> dict[Block, NDArray[np.float32]]:
    """Read these blocks under `source[index]`: a few together, or else each run along a row."""
    runs: list[list[Block]] = []
    for i, j in (wanted := sorted(blocks)):
        if not runs or runs[-1][-1] != (i, j - 1):
            runs.append([])
        runs[-1].append((i, j))
    if wanted and np.prod(np.ptp(wanted, axis=0) + 1) <= WINDOW:
        runs = [wanted]
    found: dict[Block, NDArray[np.float32]] = {}
    for run in runs:
        (top, left), last = np.min(run, axis=0).tolist(), np.max(run, axis=0).tolist()
        window = np.asarray(source[_cells((top, left), last, index)])
        for i, j in run:
            found[i, j] = window[_cells((i - top, j - left), (i - top, j - left))]
    return found
