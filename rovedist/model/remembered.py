"""The part of the likelihood that follows one animal: its steps, and what it remembers.

For a step from x to y it gives the log weight of y, `k(y - x) Q(y) (baseline + M(y))` with
`M = reference - working`, and the remembered mass, the sum of `k(u - x) Q(u) M(u)` over all u.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rovedist.model.atlas import Maps, score_at, slot_of, term_at
from rovedist.model.grid import MISSING, Floats, Ints
from rovedist.model.jit import kernel, part
from rovedist.model.learning import learn
from rovedist.model.memory import (
    CELLS,
    HIGHEST,
    TILE,
    UNKNOWN,
    Ground,
    Memory,
    Mind,
    cell_of,
    fade,
    recall,
    tile_at,
)
from rovedist.model.nearby import list_nearby, room_for_nearby
from rovedist.model.tables import BASELINE, REFERENCE, SKIPPING_SHARE, TERMS, WORKING, Tables
from rovedist.model.vector import load, splat, store, total
from rovedist.model.weighing import Scratch, Step, own_tile, peak_weight, weigh

FAINTEST = math.exp(-100)
"""The least scaled weight of the animal's own tile at which underflow elsewhere is harmless."""


class Remembered(NamedTuple):
    """One row per scored step. The remembered mass is `share * exp(log_unit)`.

    `chosen_slopes` are the derivatives of `log_chosen`, and `share_slopes` those of the
    remembered mass over `exp(log_unit)`. Without derivatives they have no columns.
    """

    log_chosen: Floats
    log_unit: Floats
    share: Floats
    chosen_slopes: NDArray[np.float32]
    share_slopes: NDArray[np.float32]


class Follower:
    """Takes a mind along a track, and scores the steps."""

    def __init__(self, maps: Maps, tables: Tables, mind: Mind, track: Ints, scored: Ints):
        """`track` has rows and columns. `scored` is each time's row of the result, or -1."""
        count = int(scored.max()) + 1
        slopes = TERMS + len(tables.habitat.bands) if tables.with_slopes else 0
        derivatives = (np.zeros((count, slopes), np.float32) for _ in range(2))
        self.result = Remembered(
            np.empty(count), np.full(count, -np.inf), np.zeros(count), *derivatives
        )
        self._arguments = maps, tables, mind.ground, (mind.reference, mind.working), track, scored
        sums, weighted = np.empty((slopes, TILE)), np.empty(CELLS)
        self._scratch = Scratch(sums, weighted, room_for_nearby(mind))
        self._time = 0

    def advance(self, stop: int) -> Remembered:
        """Go on through the fix before `stop`."""
        _follow(*self._arguments, self._time, stop, self._scratch, self.result)
        self._time = stop
        return self.result


@part
def _remembered_mass(
    maps: Maps,
    tables: Tables,
    ground: Ground,
    memories: tuple[Memory, Memory],
    step: Step,
    scratch: Scratch,
    out: Remembered,
    index: int,
) -> None:
    row, col, time, _ = step
    rules, nearby = (tables.reference, tables.working), scratch.nearby
    plain, known = own_tile(tables, ground, memories, step, tile_at(maps, ground, row, col))
    floor, level = tables.baseline * plain, ground.level[0]
    allowed = SKIPPING_SHARE * tables.tolerance * (floor + max(known, 0.0))
    # Where the scaled tables would lose digits, the step is scaled by its own largest weight.
    afresh = plain < FAINTEST or ground.level[1] > level + HIGHEST
    if afresh:
        floor, allowed = tables.baseline, -1.0
    for slope in range(len(scratch.sums)):
        store(scratch.sums, (slope, 0), splat(0.0))
    mass = 0.0
    for which in range(2 if tables.working.learning > 0 else 1):
        memory, rule, first = memories[which], rules[which], (REFERENCE, WORKING)[which]
        now = row, col, time
        count = list_nearby(maps, tables.movement, ground, memory, rule, now, allowed, nearby)
        if afresh and which == 0:  # working memory lies within reference memory
            level = peak_weight(tables, ground, nearby, count)
            step = Step(row, col, time, level)
        mass += weigh(tables, ground, memory, rule, first, step, count, scratch)
    unit = floor + abs(mass)
    out.log_unit[index], out.share[index] = level + math.log(unit), mass / unit
    for slope in range(len(scratch.sums)):
        out.share_slopes[index, slope] = total(load(scratch.sums, (slope, 0))) / unit


@part
def _chosen(
    maps: Maps,
    tables: Tables,
    ground: Ground,
    memories: tuple[Memory, Memory],
    step: Step,
    to: tuple[int, int],
    out: Remembered,
    index: int,
) -> None:
    (row, col), rules = to, (tables.reference, tables.working)
    tile = tile_at(maps, ground, row, col)
    known = recall(ground, memories[0], rules[0], tile, row, col, step.time)
    known -= recall(ground, memories[1], rules[1], tile, row, col, step.time)
    pull = tables.baseline + max(known, 0.0)
    down, across = abs(row - step.row), tables.movement.middle + col - step.col
    score = score_at(maps, tables.habitat, row, col)
    out.log_chosen[index] = tables.movement.logs[down, across] + score + math.log(pull)

    slopes = out.chosen_slopes
    if not slopes.shape[1]:
        return
    slopes[index, 0] = tables.movement.slopes[0, down, across]
    slopes[index, 1] = tables.movement.slopes[1, down, across]
    slopes[index, BASELINE] = tables.baseline / pull
    for term in range(len(tables.habitat.bands)):
        value = term_at(maps, tables.habitat, term, slot_of(maps, row, col), row, col)
        slopes[index, TERMS + term] = value
    for which in range(2):
        memory, first, sign = memories[which], (REFERENCE, WORKING)[which], 1 - 2 * which
        if tile >= 0 and memory.stamps[tile] != UNKNOWN:
            left, left_slope = fade(memory, rules[which], tile, step.time)
            for trait in range(3):
                slope = left * memory.values[tile, 1 + trait, cell_of(row, col)]
                if trait == 1:
                    slope += left_slope * memory.values[tile, 0, cell_of(row, col)]
                slopes[index, first + trait] = (
                    sign * slope / (pull * ground.quality[tile, cell_of(row, col)])
                )


@kernel
def _follow(
    maps: Maps,
    tables: Tables,
    ground: Ground,
    memories: tuple[Memory, Memory],
    track: Ints,
    scored: Ints,
    start: int,
    stop: int,
    scratch: Scratch,
    out: Remembered,
) -> None:
    rules = tables.reference, tables.working
    for time in range(start, stop):
        row, col, index = track[0, time], track[1, time], scored[time]
        if row == MISSING:
            continue
        for which in range(2):
            learn(maps, tables.habitat, ground, memories[which], rules[which], row, col, time)
        if index >= 0:
            step, to = Step(row, col, time, np.nan), (track[0, time + 1], track[1, time + 1])
            _chosen(maps, tables, ground, memories, step, to, out, index)
            if tables.reference.learning > 0:
                _remembered_mass(maps, tables, ground, memories, step, scratch, out, index)
