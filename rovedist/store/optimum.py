"""At the full model's optimum: each step's log-likelihood, and each animal's memory maps."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import zarr
from numpy.typing import NDArray

from rovedist.model.grid import BLOCK, Block, Floats, Ints, Track, blocks_near
from rovedist.model.parameters import MEMORIES
from rovedist.model.states import Decoded
from rovedist.store.arrays import (
    array,
    create_map,
    put,
    put_coordinates,
    read,
    read_blocks,
    write_blocks,
)
from rovedist.store.checksums import adopt
from rovedist.store.run import Run

if TYPE_CHECKING:
    import xarray

PATH = "optimum"
SNAPSHOTS = 5


def snapshot_times(track: Track) -> Ints:
    """Scheduled times after 1/16, 1/8, 1/4, 1/2 and all of the way to the last fix."""
    first, last = np.flatnonzero(track.observed)[[0, -1]]
    return first + (last - first) // 2 ** np.arange(SNAPSHOTS)[::-1]


def is_current(run: Run) -> bool:
    """Whether the group is whole, and belongs to the run's present fit."""
    fit = run.fit()
    return fit is not None and run.notes(PATH).get("loglik") == fit.loglik


def prepare(run: Run) -> None:
    """Empty arrays, in which each animal has files of its own."""
    run.discard(PATH)
    group, tracks = run.root.create_group(PATH), run.study.tracks
    put_coordinates(group, run.study.grid)
    put(group, "snapshot_time", [*map(snapshot_times, tracks)], ["animal", "snapshot"])
    for memory in MEMORIES:
        create_map(group, memory, {"animal": len(tracks), "snapshot": SNAPSHOTS}, 1, 0.0)


def write_memory(run: Run, animal: int, maps: Mapping[Block, NDArray[np.float32]]) -> None:
    """Called by the animal's worker, with (memory, snapshot, BLOCK, BLOCK) arrays."""
    for index, memory in enumerate(MEMORIES):
        blocks = {block: both[index] for block, both in maps.items() if both[index].any()}
        write_blocks(zarr.open_array(run.store / PATH / memory, mode="r+"), (animal,), blocks)


def complete(run: Run, loglik: float, steps: Sequence[Floats], states: Sequence[Decoded]) -> None:
    """Write each animal's log-likelihoods and any states by scored step, and mark the group
    whole."""
    group = run.root.require_group(PATH)
    adopt(run.store, PATH)
    put(group, "step_loglik", by_fix(run.study.tracks, steps), ["fix"])
    put(group, "animal_loglik", [values.sum() for values in steps], ["animal"])
    if states:
        put(group, "state", by_fix(run.study.tracks, [it.states for it in states]), ["fix"])
        put(
            group,
            "state_2_chance",
            by_fix(run.study.tracks, [it.chances for it in states]),
            ["fix"],
        )
    group.update_attributes({"loglik": loglik})


def by_fix(tracks: Sequence[Track], steps: Sequence[NDArray[Any]]) -> Floats:
    """A value for each scheduled time of each track; NaN where no scored step starts."""
    scored = np.concatenate([track.scored for track in tracks])
    values = np.full(len(scored), np.nan)
    values[scored] = np.concatenate(steps)
    return values


def animal_logliks(run: Run) -> Floats:
    return read(run.root, f"{PATH}/animal_loglik")


def read_states(run: Run) -> list[Floats] | None:
    """Each animal's (state or chance of state 2, time) values, if the fit has two states."""
    if not (run.study.model.two_states and is_current(run)):
        return None
    both = np.array([read(run.root, f"{PATH}/{name}") for name in ("state", "state_2_chance")])
    return np.split(both, np.cumsum([len(track.rows) for track in run.study.tracks])[:-1], axis=1)


def read_memory(run: Run, animal: int) -> dict[Block, NDArray[Any]]:
    """An animal's maps as (memory, snapshot, BLOCK, BLOCK) arrays, for blocks that hold any."""
    study = run.study
    track, reach = study.tracks[animal], study.model.learning_reach
    near = [b for b in blocks_near(track.rows, track.cols, reach) if b in study.blocks]
    maps = [read_blocks(array(run.root, f"{PATH}/{name}"), (animal,), near) for name in MEMORIES]
    both = {block: np.stack([one[block] for one in maps]) for block in near}
    return {block: values for block, values in both.items() if values.any()}


def empty_maps() -> NDArray[np.float32]:
    return np.zeros((len(MEMORIES), SNAPSHOTS, BLOCK, BLOCK), np.float32)


def memory_dataset(run: Run, animal: int) -> "xarray.Dataset":
    """An animal's maps over `fix`, `y` and `x`, around its track."""
    import xarray

    track, reach = run.study.tracks[animal], run.study.model.learning_reach
    times, snapshots = np.unique(snapshot_times(track), return_index=True)
    y, x = (
        slice(cells[track.observed].min() - reach, cells[track.observed].max() + reach + 1)
        for cells in (track.rows, track.cols)
    )
    stored = xarray.open_zarr(run.root.store, group=PATH, consolidated=False, mask_and_scale=False)
    maps = stored[list(MEMORIES)].isel(animal=animal, snapshot=snapshots, y=y, x=x)
    return maps.rename(snapshot="fix").assign_coords(fix=times + 1).drop_attrs(deep=False)
