"""The tiles of memory within a step of the animal, and how much each can weigh at most."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rovedist.model.atlas import Maps, look_up
from rovedist.model.grid import BLOCK, Floats
from rovedist.model.jit import part
from rovedist.model.memory import ACROSS, FORGOTTEN, TILE, TILES, Ground, Memory, Mind, Rule, gap
from rovedist.model.movement import Movement

TIDY_EVERY = 4


class Nearby(NamedTuple):
    """A list of tiles, whose first cells lie `downs` and `rights` of the animal.

    `bounds` are upper bounds for their sums of k Q m. `order` is free for the caller's use.
    """

    tiles: NDArray[np.int32]
    downs: NDArray[np.int32]
    rights: NDArray[np.int32]
    bounds: Floats
    order: NDArray[np.int32]


def room_for_nearby(mind: Mind) -> Nearby:
    size = len(mind.ground.ready) + 1
    tiles, downs, rights, order = np.empty((4, size), np.int32)
    return Nearby(tiles, downs, rights, np.empty(size), order)


@part
def _forget_old(memory: Memory, rule: Rule, page: int, time: int) -> None:
    """Take the tiles that have faded away off a page's list."""
    kept = 0
    for position in range(memory.counts[page]):
        tile = memory.live[page, position]
        if time - memory.stamps[tile] < len(rule.fades):
            memory.live[page, kept] = tile
            kept += 1
        else:
            memory.stamps[tile] = FORGOTTEN
    memory.counts[page] = kept


@part
def list_nearby(
    maps: Maps,
    movement: Movement,
    ground: Ground,
    memory: Memory,
    rule: Rule,
    row: int,
    col: int,
    time: int,
    out: Nearby,
) -> int:
    """List the tiles in reach that hold memory, and return their number."""
    reach, count = movement.reach, 0
    # A tile that has just faded to nothing still has a derivative by decay.
    lag = 1 if memory.values.shape[1] > 1 and rule.decay > 0.5 else 0
    for i in range((row - reach) // BLOCK, (row + reach) // BLOCK + 1):
        for j in range((col - reach) // BLOCK, (col + reach) // BLOCK + 1):
            page = look_up(ground.pages, i - maps.top, j - maps.left)
            if page < 0:
                continue
            if time % TIDY_EVERY == 0:
                _forget_old(memory, rule, page, time)
            for position in range(memory.counts[page]):
                tile = memory.live[page, position]
                down = i * BLOCK + tile % TILES // ACROSS * TILE - row
                right = j * BLOCK + tile % ACROSS * TILE - col
                age = time - memory.stamps[tile]
                if gap(down) > reach or gap(right) > reach or age >= len(rule.fades):
                    continue
                nearest = movement.beyond[gap(down), gap(right)]
                out.tiles[count], out.downs[count], out.rights[count] = tile, down, right
                out.bounds[count] = nearest * memory.masses[tile] * rule.fades[max(age - lag, 0)]
                count += 1
    return count
