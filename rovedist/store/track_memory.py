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
from rovedist.model.kernels.inputs import KernelInputs
from rovedist.model.likelihood import Likelihood
from rovedist.model.parameters import MEMORIES, Parameters
from rovedist.model.replay import NAIVE, Checkpoint, replay
from rovedist.store.address import Address, open_at, open_likelihood
from rovedist.store.arrays import SHARD, by_shard, read_blocks, write_blocks
from rovedist.store.groups import OPTIMUM
from rovedist.store.manifest import checksums_under
from rovedist.store.metadata import Metadata
from rovedist.store.optimum import CHECKPOINTS, SNAPSHOTS, snapshot_times
from rovedist.store.run import Run

if TYPE_CHECKING:
    import xarray

CHUNK_CELLS = 2**21
"""Of one memory, over all the fixes that are computed together."""
Maps = NDArray[np.float32]


def _checkpoints(group: Path, animal: int) -> dict[int, int]:
    """The index of each of the animal's checkpoints, by its time."""
    if not (group / CHECKPOINTS).exists():
        return {}
    times = np.asarray(zarr.open_array(group / CHECKPOINTS / "time", mode="r")[animal])
    return {time: index for index, time in enumerate(times.tolist()) if time >= 0}


class MemoryWriter:
    """Writes animals' maps into the folder of a `group`, with one shard in RAM at a time."""

    def __init__(self, likelihood: Likelihood, group: Path):
        self._likelihood, self._group = likelihood, group
        self._open = cache(lambda path: zarr.open_array(path, mode="r+"))

    def write(self, inputs: KernelInputs, animal: int) -> None:
        likelihood, track = self._likelihood, self._likelihood.tracks[animal]
        snapshots = snapshot_times(track)
        checkpoints = _checkpoints(self._group, animal)
        times, shape = sorted({*snapshots.tolist(), *checkpoints}), (len(MEMORIES), SNAPSHOTS)
        for blocks in by_shard(_learnt(likelihood, animal)):
            kept: dict[Block, Maps] = defaultdict(
                lambda: np.zeros((*shape, BLOCK, BLOCK), np.float32)
            )
            for time, maps in zip(
                times, replay(likelihood, inputs, animal, blocks, times), strict=True
            ):
                if time in checkpoints:
                    self._put(self._group / CHECKPOINTS, (animal, checkpoints[time]), maps)
                for block, both in maps.items():
                    kept[block][:, snapshots == time] = both[:, None]
            self._put(self._group, (animal,), kept)

    def _put(self, group: Path, index: tuple[int, ...], maps: dict[Block, Any]) -> None:
        for which, memory in enumerate(MEMORIES):
            blocks = {block: both[which] for block, both in maps.items() if both[which].any()}
            write_blocks(self._open(group / memory), index, blocks)


def _learnt(likelihood: Likelihood, animal: int) -> list[Block]:
    return likelihood.track_blocks(animal, likelihood.spec.learning_reach)


def _folders(group: Path, animal: int) -> list[Path]:
    return [
        it / memory / "c" / str(animal)
        for it in (group, group / CHECKPOINTS)
        for memory in MEMORIES
    ]


def animal_checksums(group: Path, animal: int) -> list[dict[str, str]]:
    """Of the files that the animal's worker has written."""
    return [checksums_under(folder) for folder in _folders(group, animal)]


def remove_memory(group: Path, animal: int) -> None:
    """From a group that is not in the store yet."""
    for folder in _folders(group, animal):
        shutil.rmtree(folder, ignore_errors=True)


def _stored(run: Run, animal: int) -> dict[int, tuple[str, int]]:
    """The subgroup and index of the animal's stored maps, by their time."""
    track = run.study.tracks[animal]
    found = {time: ("", index) for index, time in enumerate(snapshot_times(track).tolist())}
    checkpoints = _checkpoints(run.path(OPTIMUM), animal)
    return found | {time: (CHECKPOINTS, index) for time, index in checkpoints.items()}


def _read(run: Run, animal: int, group: str, index: int, blocks: list[Block]) -> dict[Block, Maps]:
    arrays = (zarr.open_array(run.path(OPTIMUM) / group / it, mode="r") for it in MEMORIES)
    maps = [read_blocks(it, (animal, index), blocks) for it in arrays]
    both = {block: np.stack([one[block] for one in maps]) for block in blocks}
    return {block: values for block, values in both.items() if values.any()}


@dataclass(frozen=True)
class _Reader:
    """Both memories over runs of times, rows and columns, in a window of at most a shard."""

    address: Address
    parameters: Parameters
    digest: str
    animal: int

    def memory(self, times: Ints, rows: Ints, cols: Ints) -> tuple[Maps, Maps]:
        run, likelihood = open_at(self.address), open_likelihood(self.address)
        now = Metadata(run.folder, checked=None).results.get(OPTIMUM)
        if now is None or now.digest != self.digest:
            raise RovedistError(f"The fit in {run.folder} has changed. Open the run again.")
        (top, left), shape = (rows.min(), cols.min()), (rows.size, cols.size)
        places = {
            (i, j): (_overlap(i * BLOCK - top, shape[0]), _overlap(j * BLOCK - left, shape[1]))
            for i, j in _learnt(likelihood, self.animal)
            if -BLOCK < i * BLOCK - top < shape[0] and -BLOCK < j * BLOCK - left < shape[1]
        }
        found = np.zeros((len(MEMORIES), times.size, *shape), np.float32)
        for at, maps in enumerate(self._maps([*places], times.ravel().tolist()) if places else ()):
            for block, both in maps.items():
                (down, own_rows), (across, own_cols) = places[block]
                found[:, at, down, across] = both[:, own_rows, own_cols]
        return found[0], found[1]

    def _maps(self, blocks: list[Block], times: list[int]) -> Iterator[dict[Block, Floats]]:
        run, likelihood = open_at(self.address), open_likelihood(self.address)
        inputs, stored = (
            likelihood.at(self.parameters).inputs(self.animal),
            _stored(run, self.animal),
        )
        for since, own in groupby(
            times, lambda t: max((it for it in stored if it <= t), default=-1)
        ):
            start = NAIVE
            if since in stored:
                start = Checkpoint(since, _read(run, self.animal, *stored[since], blocks))
            yield from replay(likelihood, inputs, self.animal, blocks, own, start)


def _overlap(offset: int, size: int) -> tuple[slice, slice]:
    """Of a window and a block that starts `offset` into it: within the one, and the other."""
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
    times = np.arange(len(track.rows))
    together = max(CHUNK_CELLS // (min(len(rows), side) * min(len(cols), side)), 1)
    axes = [
        xarray.DataArray(times, {"fix": times + 1}).chunk(together),
        xarray.DataArray(rows, {"y": ("y", y, {"units": "m"})}, "y").chunk(side),
        xarray.DataArray(cols, {"x": ("x", x, {"units": "m"})}, "x").chunk(side),
    ]
    maps = xarray.apply_ufunc(
        _Reader(Address.of(run), fit.parameters, run.results[OPTIMUM].digest, animal).memory,
        *axes,
        output_core_dims=[[], []],
        output_dtypes=[np.float32] * 2,
        dask="parallelized",
        keep_attrs=True,
    )
    return xarray.Dataset(dict(zip(MEMORIES, maps, strict=True)))
