"""The part of the likelihood that follows one animal: its steps, and what it remembers.

For a step from x to y it gives the log weight of y, `k(y - x) Q(y) (baseline + M(y))` with
`M = reference - working`, and the remembered mass, the sum of `k(u - x) Q(u) M(u)` over all u.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rovedist.model.grid import MISSING, Floats, Ints
from rovedist.model.kernels.habitat import HabitatBlocks, score_at, term_at
from rovedist.model.kernels.inputs import (
    BASELINE,
    REFERENCE,
    SKIPPING_SHARE,
    TERMS,
    WORKING,
    KernelInputs,
)
from rovedist.model.kernels.jit import kernel, part
from rovedist.model.kernels.learning import learn
from rovedist.model.kernels.memory import (
    CELLS,
    HIGHEST,
    TILE,
    UNKNOWN,
    Memory,
    TileHabitat,
    cell_of,
    fade,
    recall,
    tile_at,
)
from rovedist.model.kernels.tile_search import empty_tile_list, list_tiles
from rovedist.model.kernels.tile_sums import Scratch, Step, own_tile, peak_weight, sum_tiles
from rovedist.model.kernels.vector import load, splat, store, total
from rovedist.model.memory_maps import MemoryMaps

FAINTEST = math.exp(-100)
"""The least scaled weight of the animal's own tile at which underflow elsewhere is harmless."""


class MemorySums(NamedTuple):
    """One row per scored step. The remembered mass is `share * exp(log_unit)`.

    `chosen_gradient` are the derivatives of `log_chosen`, and `share_gradient` those of the
    remembered mass over `exp(log_unit)`. Without derivatives they have no columns.
    """

    log_chosen: Floats
    log_unit: Floats
    share: Floats
    chosen_gradient: NDArray[np.float32]
    share_gradient: NDArray[np.float32]


class TrackEvaluator:
    """Takes memory maps along a track, and scores the steps."""

    def __init__(
        self,
        maps: HabitatBlocks,
        inputs: KernelInputs,
        memories: MemoryMaps,
        track: Ints,
        scored: Ints,
    ):
        """`track` has rows and columns. `scored` is each time's row of the result, or -1."""
        count = int(scored.max()) + 1
        gradient = TERMS + len(inputs.habitat.bands) if inputs.with_gradient else 0
        derivatives = (np.zeros((count, gradient), np.float32) for _ in range(2))
        self.result = MemorySums(
            np.empty(count), np.full(count, -np.inf), np.zeros(count), *derivatives
        )
        self._given, self._memory, self._steps = (maps, inputs), memories, (track, scored)
        self._sums = np.empty((gradient, TILE)), np.empty(CELLS)

    def follow(self, start: int, stop: int) -> None:
        """Go through the fixes of these times, whose pages are in RAM."""
        state = self._memory.tile_habitat, self._memory.memories
        scratch = Scratch(*self._sums, empty_tile_list(state[0]))
        _follow(*self._given, *state, *self._steps, start, stop, scratch, self.result)


@part
def _memory_sum(
    maps: HabitatBlocks,
    inputs: KernelInputs,
    tile_habitat: TileHabitat,
    memories: tuple[Memory, Memory],
    step: Step,
    scratch: Scratch,
    out: MemorySums,
    index: int,
) -> None:
    row, col, time, _ = step
    rules, listed = (inputs.reference, inputs.working), scratch.listed
    plain, known = own_tile(
        inputs, tile_habitat, memories, step, tile_at(maps, tile_habitat, row, col)
    )
    floor, level = inputs.baseline * plain, tile_habitat.level[0]
    allowed = SKIPPING_SHARE * inputs.tolerance * (floor + max(known, 0.0))
    # Where the scaled inputs would lose digits, the step is scaled by its own largest weight.
    afresh = plain < FAINTEST or tile_habitat.level[1] > level + HIGHEST
    if afresh:
        floor, allowed = inputs.baseline, -1.0
    for column in range(len(scratch.sums)):
        store(scratch.sums, (column, 0), splat(0.0))
    mass = 0.0
    for which in range(2 if inputs.working.learning > 0 else 1):
        memory, rule, first = memories[which], rules[which], (REFERENCE, WORKING)[which]
        now = row, col, time
        count = list_tiles(maps, inputs.movement, tile_habitat, memory, rule, now, allowed, listed)
        if afresh and which == 0:  # working memory lies within reference memory
            level = peak_weight(inputs, tile_habitat, listed, count)
            step = Step(row, col, time, level)
        mass += sum_tiles(inputs, tile_habitat, memory, rule, first, step, count, scratch)
    unit = floor + abs(mass)
    out.log_unit[index], out.share[index] = level + math.log(unit), mass / unit
    for column in range(len(scratch.sums)):
        out.share_gradient[index, column] = total(load(scratch.sums, (column, 0))) / unit


@part
def weigh_chosen(
    maps: HabitatBlocks,
    inputs: KernelInputs,
    tile_habitat: TileHabitat,
    memories: tuple[Memory, Memory],
    step: Step,
    to: tuple[int, int],
    out: MemorySums,
    index: int,
) -> None:
    (row, col), rules = to, (inputs.reference, inputs.working)
    tile = tile_at(maps, tile_habitat, row, col)
    known = recall(tile_habitat, memories[0], rules[0], tile, row, col, step.time)
    known -= recall(tile_habitat, memories[1], rules[1], tile, row, col, step.time)
    pull = inputs.baseline + max(known, 0.0)
    down, across = abs(row - step.row), inputs.movement.middle + col - step.col
    score = score_at(maps, inputs.habitat, row, col)
    out.log_chosen[index] = inputs.movement.logs[down, across] + score + math.log(pull)

    gradient = out.chosen_gradient
    if not gradient.shape[1]:
        return
    gradient[index, 0] = inputs.movement.gradient[0, down, across]
    gradient[index, 1] = inputs.movement.gradient[1, down, across]
    gradient[index, BASELINE] = inputs.baseline / pull
    for term in range(len(inputs.habitat.bands)):
        gradient[index, TERMS + term] = term_at(maps, None, inputs.habitat, term, row, col)
    for which in range(2):
        memory, first, sign = memories[which], (REFERENCE, WORKING)[which], 1 - 2 * which
        if tile >= 0 and memory.stamps[tile] != UNKNOWN:
            left, left_derivative = fade(memory, rules[which], tile, step.time)
            for trait in range(3):
                column = left * memory.values[tile, 1 + trait, cell_of(row, col)]
                if trait == 1:
                    column += left_derivative * memory.values[tile, 0, cell_of(row, col)]
                gradient[index, first + trait] = (
                    sign * column / (pull * tile_habitat.quality[tile, cell_of(row, col)])
                )


@kernel
def _follow(
    maps: HabitatBlocks,
    inputs: KernelInputs,
    tile_habitat: TileHabitat,
    memories: tuple[Memory, Memory],
    track: Ints,
    scored: Ints,
    start: int,
    stop: int,
    scratch: Scratch,
    out: MemorySums,
) -> None:
    rules = inputs.reference, inputs.working
    for time in range(start, stop):
        row, col, index = track[0, time], track[1, time], scored[time]
        if row == MISSING:
            continue
        for which in range(2):
            learn(maps, inputs.habitat, tile_habitat, memories[which], rules[which], row, col, time)
        if index >= 0:
            step, to = Step(row, col, time, np.nan), (track[0, time + 1], track[1, time + 1])
            weigh_chosen(maps, inputs, tile_habitat, memories, step, to, out, index)
            if inputs.reference.learning > 0:
                _memory_sum(maps, inputs, tile_habitat, memories, step, scratch, out, index)
