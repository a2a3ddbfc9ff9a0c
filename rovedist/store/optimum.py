"""Storing each step's log-likelihood and each animal's memory at the full model's optimum."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import Any

import numpy as np
import zarr
from numpy.typing import NDArray

from rovedist.model.grid import Block, Floats, Ints, Track, blocks_near
from rovedist.model.states import Decoded
from rovedist.store.arrays import array, create_map, put, put_coordinates, read, read_blocks
from rovedist.store.groups import OPTIMUM
from rovedist.store.run import Run
from rovedist.study.study import Study

CHECKPOINT_GROUP = "checkpoints"
"""The subgroup with further maps of long tracks."""
SNAPSHOTS = 5
CHECKPOINT_FIXES, MOST_CHECKPOINTS = 2000, 16


def snapshot_times(track: Track) -> Ints:
    """Scheduled times after 1/16, 1/8, 1/4, 1/2 and all of the way to the last fix."""
    first, last = np.flatnonzero(track.observed)[[0, -1]]
    return first + (last - first) // 2 ** np.arange(SNAPSHOTS)[::-1]


def checkpoint_times(track: Track) -> Ints:
    """Evenly spaced times for further maps of a long track, so that replaying to any is quick."""
    spacing = max(CHECKPOINT_FIXES, -(-len(track.rows) // MOST_CHECKPOINTS))
    return np.arange(spacing, len(track.rows), spacing)


def create_maps(group: zarr.Group, study: Study) -> None:
    """Create the empty arrays of memory maps, in which each animal has files of its own."""
    tracks, memories = study.tracks, study.model.mapped_memories
    put_coordinates(group, study.grid)
    put(group, "snapshot_time", [*map(snapshot_times, tracks)], ["animal", "snapshot"])
    for memory in memories:
        create_map(group, memory, {"animal": len(tracks), "snapshot": SNAPSHOTS}, 1, 0.0)
    times = [*zip_longest(*map(checkpoint_times, tracks), fillvalue=-1)]
    if times:
        checkpoints = group.create_group(CHECKPOINT_GROUP)
        put_coordinates(checkpoints, study.grid)
        put(checkpoints, "time", np.transpose(times), ["animal", "checkpoint"])
        for memory in memories:
            sizes = {"animal": len(tracks), "checkpoint": len(times)}
            create_map(checkpoints, memory, sizes, 2, 0.0)


def write_steps(
    group: zarr.Group, tracks: Sequence[Track], steps: Sequence[Floats], states: Sequence[Decoded]
) -> None:
    """Write the log-likelihoods and any states, given for each animal by scored step."""
    put(group, "step_loglik", by_fix(tracks, steps), ["fix"])
    put(group, "animal_loglik", [values.sum() for values in steps], ["animal"])
    if states:
        put(group, "state", by_fix(tracks, [it.states for it in states]), ["fix"])
        put(group, "state_2_chance", by_fix(tracks, [it.chances for it in states]), ["fix"])


def by_fix(tracks: Sequence[Track], steps: Sequence[NDArray[Any]]) -> Floats:
    """Spread the values of scored steps over all tracks' scheduled times, with NaN elsewhere."""
    scored = np.concatenate([track.scored for track in tracks])
    values = np.full(len(scored), np.nan)
    values[scored] = np.concatenate(steps)
    return values


def read_states(run: Run) -> list[Floats] | None:
    """Each animal's (state or chance of state 2, time) values, if the fit has two states."""
    if not (run.study.model.two_states and OPTIMUM in run.results):
        return None
    both = np.array([read(run.group(OPTIMUM), name) for name in ("state", "state_2_chance")])
    return np.split(both, np.cumsum([len(track.rows) for track in run.study.tracks])[:-1], axis=1)


def read_memories(run: Run, animals: Iterable[int]) -> Iterator[dict[Block, NDArray[Any]]]:
    """Each animal's maps as (memory, snapshot, BLOCK, BLOCK) arrays, for blocks that hold any."""
    study = run.study
    arrays = [array(run.group(OPTIMUM), name) for name in study.model.mapped_memories]
    for animal in animals:
        track, reach = study.tracks[animal], study.model.learning_reach
        near = [b for b in blocks_near(track.rows, track.cols, reach) if b in study.blocks]
        yield read_memory_blocks(arrays, (animal,), near)


def read_memory_blocks(
    arrays: Iterable[zarr.Array], index: tuple[int, ...], blocks: Sequence[Block]
) -> dict[Block, NDArray[np.float32]]:
    """These blocks under `index` in each memory's array, stacked, without those that are all 0."""
    maps = [read_blocks(it, index, blocks) for it in arrays]
    stacked = {block: np.stack([one[block] for one in maps]) for block in blocks}
    return {block: values for block, values in stacked.items() if values.any()}
