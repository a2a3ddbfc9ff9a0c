"""An animal's memory at any times of its track, learnt again from its fixes."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from rovedist.model.grid import Block, Floats
from rovedist.model.kernels.memory import LearningRules, learn
from rovedist.model.likelihood import Likelihood
from rovedist.model.memory_maps import MemoryMaps


class Checkpoint(NamedTuple):
    """(memory, BLOCK, BLOCK) values, with the fix at `time` learnt."""

    time: int
    maps: Mapping[Block, Any]


NAIVE = Checkpoint(-1, {})


def replay(
    likelihood: Likelihood,
    rules: LearningRules,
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
    memory = MemoryMaps(maps, rules)
    memory.cover(maps, blocks)
    for block, chunk in since.maps.items():
        memory.fill(maps, block, chunk, since.time)
    cells, start = np.array([track.rows, track.cols], np.int64), since.time + 1
    for time in times:
        learn(memory.arrays, rules, cells, start, start := time + 1)
        yield memory.chunks(time)
