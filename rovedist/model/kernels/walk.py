"""An animal's walk through the blocks that are ready for it."""

from typing import NamedTuple

import numpy as np

from rovedist.model.grid import BLOCK, MISSING, Floats, Ints
from rovedist.model.kernels.habitat import HabitatBlocks
from rovedist.model.kernels.inputs import KernelInputs
from rovedist.model.kernels.jit import kernel
from rovedist.model.kernels.learning import learn, open_tile, record_mass, score_tile
from rovedist.model.kernels.memory import TILE, Memory, TileHabitat, tile_at
from rovedist.model.kernels.sampler import Offsets, Situation, draw
from rovedist.model.kernels.tile_search import TileList


class Itinerary(NamedTuple):
    """Cells before `known` are given and the rest are drawn; `track` has rows, then columns.

    `options[time]` takes further draws that the animal does not follow. Fixes before
    `learn_from` are in its memory already.
    """

    track: Ints
    known: int
    learn_from: int
    options: Ints


@kernel
def restore(
    maps: HabitatBlocks,
    inputs: KernelInputs,
    tile_habitat: TileHabitat,
    memories: tuple[Memory, Memory],
    block_row: int,
    block_col: int,
    chunk: Floats,
) -> None:
    """Fill a page of both maps, as of time 0."""
    for top in range(0, BLOCK, TILE):
        for left in range(0, BLOCK, TILE):
            row, col = block_row * BLOCK + top, block_col * BLOCK + left
            tile = tile_at(maps, tile_habitat, row, col)
            score_tile(maps, inputs.habitat, tile_habitat, tile, row, col)
            for which in range(2):
                memory, mass, most = memories[which], 0.0, 0.0
                for cell in range(TILE * TILE):
                    most = max(most, chunk[which, top + cell // TILE, left + cell % TILE])
                if most > 0:
                    open_tile(memory, tile, 0)
                    for cell in range(TILE * TILE):
                        i, j = divmod(cell, TILE)
                        value = chunk[which, top + i, left + j] * tile_habitat.quality[tile, cell]
                        memory.values[tile, 0, cell] = value
                        mass += value
                    record_mass(memory, (inputs.reference, inputs.working)[which], tile, mass, 0)


@kernel
def walk(
    maps: HabitatBlocks,
    inputs: KernelInputs,
    tile_habitat: TileHabitat,
    memories: tuple[Memory, Memory],
    offsets: Offsets,
    ceilings: Floats,
    scratch: tuple[TileList, Floats],
    plan: Itinerary,
    start: int,
    rng: np.random.Generator,
) -> int:
    """Go on from `start`, and return at the end or on entering a block that is not ready."""
    track, rules, length = plan.track, (inputs.reference, inputs.working), plan.track.shape[1]
    for time in range(start, length):
        row, col = track[0, time], track[1, time]
        if row == MISSING:
            continue
        ceiling = ceilings[row // BLOCK - maps.top, col // BLOCK - maps.left]
        if np.isnan(ceiling):
            return time
        for which in range(2 if time >= plan.learn_from else 0):
            learn(maps, inputs.habitat, tile_habitat, memories[which], rules[which], row, col, time)
        now = Situation(maps, inputs, tile_habitat, memories, row, col, time, ceiling)
        moves = plan.known <= time + 1 < length
        for option in range(1 if moves else plan.options.shape[1]):
            cell = draw(now, offsets, scratch[0], scratch[1], rng)
            if moves:
                track[0, time + 1], track[1, time + 1] = cell
            else:
                plan.options[time, option, 0], plan.options[time, option, 1] = cell
    return length
