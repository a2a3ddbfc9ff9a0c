"""An animal's memory at any times of its track, learnt again from its fixes."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from rovedist.model.convolved import learn_along
from rovedist.model.grid import Block, Floats
from rovedist.model.kernels.inputs import KernelInputs
from rovedist.model.likelihood import Likelihood
from rovedist.model.memory_maps import MemoryMaps


class Checkpoint(NamedTuple):
    """(memory, BLOCK, BLOCK) values, with the fix at `time` learnt."""

    time: int
    maps: Mapping[Block, Any]


NAIVE = Checkpoint(-1, {})


def replay(
    likelihood: Likelihood,
    inputs: KernelInputs,
    animal: int,
    blocks: Sequence[Block],
    times: Iterable[int],
    since: Checkpoint = NAIVE,
) -> Iterator[dict[Block, Floats]]:
    """The maps in these blocks at each of the rising `times`, as `MemoryMaps.chunks` gives them.

    A cell's memory depends neither on other cells nor on habitat, so a large map can be made part
    by part. The blocks must fit in RAM together.
    """
    track, maps = likelihood.tracks[animal], likelihood.block_cache.require(blocks)
    inputs = inputs._replace(habitat=inputs.habitat.only(np.zeros(len(inputs.habitat.bands), bool)))
    memory = MemoryMaps(maps, blocks)
    memory.cover(maps, blocks)
    memory.tile_habitat.level[0] = 0.0
    for block, both in since.maps.items():
        memory.fill(maps, inputs, block, both, since.time)
    cells, start = np.array([track.rows, track.cols], np.int64), since.time + 1
    for time in times:
        learn_along(maps, inputs, memory, cells, (start, start := time + 1))
        yield memory.chunks(inputs, time)
