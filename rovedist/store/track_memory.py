"""An animal's memory maps along its track: written by its worker, and read at any fix.

The store has them at the snapshots and, on a long track, at checkpoints. The maps at any other time
are learnt again from the last of those before it.
"""

import shutil
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import zarr
from numpy.typing import NDArray

from rovedist.errors import RovedistError
from rovedist.model.grid import BLOCK, Block, Floats, Ints
from rovedist.model.kernels.memory import LearningRules
from rovedist.model.likelihood import Likelihood
from rovedist.model.parameters import MEMORIES, Parameters
from rovedist.model.replay import NAIVE, Checkpoint, replay
from rovedist.store.address import Address, open_at, open_likelihood
from rovedist.store.arrays import SHARD, by_shard, write_blocks
from rovedist.store.groups import OPTIMUM
from rovedist.store.manifest import checksums_under
from rovedist.store.metadata import Metadata
from rovedist.store.optimum import CHECKPOINT_GROUP, SNAPSHOTS, read_memory_blocks, snapshot_times
from rovedist.store.run import Run

if TYPE_CHECKING:
    import xarray

CHUNK_CELLS = 2**21
"""The cells of one memory in a chunk of the dataset, over all its fixes."""
Maps = NDArray[np.float32]


def _checkpoints(group: Path, animal: int) -> dict[int, int]:
    """The index of each of the animal's checkpoints, by its time."""
    if not (group / CHECKPOINT_GROUP).exists():
        return {}
    times = np.asarray(zarr.open_array(group / CHECKPOINT_GROUP / "time", mode="r")[animal])
    return {time: index for index, time in enumerate(times.tolist()) if time >= 0}


class MemoryWriter:
    """Writes animals' maps into the folder of a `group`, with one shard in RAM at a time."""

    def __init__(self, likelihood: Likelihood, group: Path):
        self._likelihood, self._group = likelihood, group
        self._open = cache(lambda path: zarr.open_array(path, mode="r+"))

    def write(self, inputs: LearningRules, animal: int) -> None:
        likelihood, track = self._likelihood, self._likelihood.tracks[animal]
        snapshots = snapshot_times(track)
        checkpoints = _checkpoints(self._group, animal)
        times, shape = sorted({*snapshots.tolist(), *checkpoints}), (len(MEMORIES), SNAPSHOTS)
        for blocks in by_shard(_learnt_blocks(likelihood, animal)):
            kept: dict[Block, Maps] = defaultdict(
                lambda: np.zeros((*shape, BLOCK, BLOCK), np.float32)
            )
            for time, maps in zip(
                times, replay(likelihood, inputs, animal, blocks, times), strict=True
            ):
                if time in checkpoints:
                    self._put(self._group / CHECKPOINT_GROUP, (animal, checkpoints[time]), maps)
                for block, each in maps.items():
                    kept[block][:, snapshots == time] = each[:, None]
            self._put(self._group, (animal,), kept)

    def _put(self, group: Path, index: tuple[int, ...], maps: dict[Block, Any]) -> None:
        for which, memory in enumerate(self._likelihood.spec.mapped_memories):
            blocks = {block: each[which] for block, each in maps.items() if each[which].any()}
            write_blocks(self._open(group / memory), index, blocks)


def _learnt_blocks(likelihood: Likelihood, animal: int) -> list[Block]:
    return likelihood.track_blocks(animal, likelihood.spec.learning_reach)


def _folders(group: Path, animal: int) -> list[Path]:
    return [
        it / memory / "c" / str(animal)
        for it in (group, group / CHECKPOINT_GROUP)
        for memory in MEMORIES
    ]


def animal_checksums(group: Path, animal: int) -> list[dict[str, str]]:
    """The checksums of the files of one animal's maps."""
    return [checksums_under(folder) for folder in _folders(group, animal)]


def remove_memory(group: Path, animal: int) -> None:
    """Delete one animal's maps from a group that is not in the store yet."""
    for folder in _folders(group, animal):
        shutil.rmtree(folder, ignore_errors=True)


def _stored_times(run: Run, animal: int) -> dict[int, tuple[str, int]]:
    """The subgroup and index of the animal's stored maps, by their time."""
    track = run.study.tracks[animal]
    found = {time: ("", index) for index, time in enumerate(snapshot_times(track).tolist())}
    checkpoints = _checkpoints(run.path(OPTIMUM), animal)
    return found | {time: (CHECKPOINT_GROUP, index) for time, index in checkpoints.items()}


@dataclass(frozen=True)
class _Reader:
    """Computes the chunks of `memory_dataset`. `digest` is that of the optimum it was opened at."""

    address: Address
    parameters: Parameters
    digest: str
    animal: int

    def memory(self, times: Ints, rows: Ints, cols: Ints) -> tuple[Maps, ...]:
        """Each memory at consecutive times, rows and columns, in a window of at most a shard."""
        run, likelihood = open_at(self.address), open_likelihood(self.address)
        now = Metadata(run.folder, checked=None).results.get(OPTIMUM)
        if now is None or now.digest != self.digest:
            raise RovedistError(f"The fit in {run.folder} has changed. Open the run again.")
        (top, left), shape = (rows.min(), cols.min()), (rows.size, cols.size)
        places = {
            (i, j): (_overlap(i * BLOCK - top, shape[0]), _overlap(j * BLOCK - left, shape[1]))
            for i, j in _learnt_blocks(likelihood, self.animal)
            if -BLOCK < i * BLOCK - top < shape[0] and -BLOCK < j * BLOCK - left < shape[1]
        }
        found = np.zeros((len(likelihood.spec.mapped_memories), times.size, *shape), np.float32)
        for at, maps in enumerate(self._maps([*places], times.ravel().tolist()) if places else ()):
            for block, each in maps.items():
                (down, own_rows), (across, own_cols) = places[block]
                found[:, at, down, across] = each[: len(found), own_rows, own_cols]
        return tuple(found)

    def _maps(self, blocks: list[Block], times: list[int]) -> Iterator[dict[Block, Floats]]:
        """The maps at each time, replayed from the last stored ones before it."""
        run, likelihood = open_at(self.address), open_likelihood(self.address)
        inputs = likelihood.at(self.parameters).inputs(self.animal)
        stored, memories = _stored_times(run, self.animal), likelihood.spec.mapped_memories
        for since, own in groupby(
            times, lambda t: max((it for it in stored if it <= t), default=-1)
        ):
            start = NAIVE
            if since in stored:
                subgroup, index = stored[since]
                folder = run.path(OPTIMUM) / subgroup
                arrays = (zarr.open_array(folder / memory, mode="r") for memory in memories)
                start = Checkpoint(since, read_memory_blocks(arrays, (self.animal, index), blocks))
            yield from replay(likelihood, inputs, self.animal, blocks, own, start)


def _overlap(offset: int, size: int) -> tuple[slice, slice]:
    """Where a window overlaps a block that starts `offset` into it, as a slice of each."""
    first, last = max(offset, 0), min(offset + BLOCK, size)
    return slice(first, last), slice(first - offset, last - offset)


def memory_dataset(run: Run, animal: int) -> "xarray.Dataset":
    """An animal's maps over `fix`, `y` and `x`, around its track; computed when they are read."""
    import xarray

    study, fit = run.study, run.finished_fit()
    track, reach, side = study.tracks[animal], study.model.learning_reach, SHARD * BLOCK
    rows, cols = (
        np.arange(cells[track.observed].min() - reach, cells[track.observed].max() + reach + 1)
        for cells in (track.rows, track.cols)
    )
    x, y = study.grid.centres(rows, cols)
    times, memories = np.arange(len(track.rows)), study.model.mapped_memories
    together = max(CHUNK_CELLS // (min(len(rows), side) * min(len(cols), side)), 1)
    axes = [
        xarray.DataArray(times, {"fix": times + 1}).chunk(together),
        xarray.DataArray(rows, {"y": ("y", y, {"units": "m"})}, "y").chunk(side),
        xarray.DataArray(cols, {"x": ("x", x, {"units": "m"})}, "x").chunk(side),
    ]
    maps = xarray.apply_ufunc(
        _Reader(Address.of(run), fit.parameters, run.results[OPTIMUM].digest, animal).memory,
        *axes,
        output_core_dims=[[]] * len(memories),
        output_dtypes=[np.float32] * len(memories),
        dask="parallelized",
        keep_attrs=True,
    )
    return xarray.Dataset(dict(zip(memories, maps, strict=True)))
