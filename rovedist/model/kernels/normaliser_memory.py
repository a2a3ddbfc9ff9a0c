"""The part of the likelihood that follows one animal: its steps, and what it remembers.

A step from x to y has the weight `k(y - x) Q(y) (baseline + M(y))` with `M = reference - working`.
Its normaliser is the baseline times the habitat's sum, plus the remembered mass: the sum of
`k(u - x) Q(u) M(u)` over all u. Memory is always learnt in double precision. The mass is summed in
single, and again in double for the steps that this leaves NaN.
"""

import math
from typing import NamedTuple

import numpy as np

from rovedist.model.grid import MISSING, Floats, Ints
from rovedist.model.kernels.direct_sum import HabitatSums
from rovedist.model.kernels.habitat import HabitatBlocks, score_at, term_at
from rovedist.model.kernels.inputs import (
    BASELINE,
    HABITAT_SHARE,
    REFERENCE,
    SKIPPING_SHARE,
    SUMS_SHARE,
    TERMS,
    WORKING,
    KernelInputs,
)
from rovedist.model.kernels.jit import kernel, part
from rovedist.model.kernels.learning import learn
from rovedist.model.kernels.memory import (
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
from rovedist.model.kernels.tile_search import list_tiles
from rovedist.model.kernels.tile_sums import (
    Scratch,
    add_derivatives,
    own_tile,
    peak_weight,
    sum_tiles,
)
from rovedist.model.kernels.vector import blank, folded, load_flat, peek, store, total

FAINTEST = math.exp(-100)
"""The least scaled weight of the animal's own tile at which underflow elsewhere is harmless."""
SINGLE_RANGE = 30.0
"""Single precision serves while no score so far is further than this above the first fix's, or
above the log of that weight."""
ROUNDING = 3e-7
"""Of a mass in single precision, relative to the masses of the two memories."""
FAINT = 2e-6
"""Derivatives leave out the tiles in which no lane has this share of the step's weight."""


class Animal(NamedTuple):
    """Its memory maps, the `inputs` that they are made with, and its rows and columns."""

    inputs: KernelInputs
    tile_habitat: TileHabitat
    memories: tuple[Memory, Memory]
    track: Ints


class StepValues(NamedTuple):
    """Steps' log-likelihoods, and their (parameter, step) derivatives if those are wanted."""

    logs: Floats
    scores: Floats


class Scoring(NamedTuple):
    """`rows` has each time's place in `habitat` and in `out`, or -1."""

    rows: Ints
    habitat: HabitatSums
    scratch: Scratch
    out: StepValues


@part
def weigh_chosen(
    maps: HabitatBlocks, animal: Animal, time: int, scores: Floats, index: int
) -> tuple[float, float]:
    """The log of k Q in the cell that the step ends in, and the baseline plus its memory.

    The derivatives of the whole log weight go into a column of `scores`.
    """
    inputs, tile_habitat, memories, track = animal
    row, col, rules = track[0, time + 1], track[1, time + 1], (inputs.reference, inputs.working)
    tile, cell = tile_at(maps, tile_habitat, row, col), cell_of(row, col)
    known = recall(tile_habitat, memories[0], rules[0], tile, row, col, time)
    known -= recall(tile_habitat, memories[1], rules[1], tile, row, col, time)
    pull, movement = inputs.baseline + max(known, 0.0), inputs.movement
    down, across = abs(row - track[0, time]), movement.middle + col - track[1, time]
    if tile >= 0 and tile_habitat.ready[tile]:
        score = peek(tile_habitat.scores, (tile, cell))
    else:
        score = score_at(maps, inputs.habitat, row, col)
    if len(scores):
        for column in range(2):
            scores[column, index] = peek(movement.gradient, (column, down, across))
        scores[BASELINE, index] = inputs.baseline / pull
        for term in range(len(inputs.habitat.bands)):
            scores[TERMS + term, index] = term_at(maps, None, inputs.habitat, term, row, col)
        for which in range(2 * (tile >= 0)):
            memory, first = memories[which], (REFERENCE, WORKING)[which]
            if peek(memory.stamps, (tile,)) != UNKNOWN:
                left, left_derivative = fade(memory, rules[which], tile, time)
                scale = (1 - 2 * which) / (pull * peek(tile_habitat.quality, (tile, cell)))
                for trait in range(3):
                    change = left * peek(memory.planes, (tile, 1 + trait, cell))
                    if trait == 1:
                        change += left_derivative * peek(memory.values, (tile, cell))
                    scores[first + trait, index] = scale * change
    return peek(movement.logs, (down, across)) + score, pull


@part
def _remembered(
    maps: HabitatBlocks, animal: Animal, time: int, scratch: Scratch, double: bool | None
) -> tuple[float, float, float]:
    """The log of a unit, and the masses of the two memories in it; NaN if the range falls short."""
    (inputs, tile_habitat, memories, track), listed = animal, scratch.listed
    row, col = track[0, time], track[1, time]
    own = tile_at(maps, tile_habitat, row, col), -(row % TILE), -(col % TILE)
    plain, known = own_tile(inputs, tile_habitat, memories, own)
    whole = inputs.baseline * plain + max(known, 0.0)
    level, spread = tile_habitat.level[0], tile_habitat.level[1] - tile_habitat.level[0]
    if double is None:
        if not (spread < SINGLE_RANGE and plain > math.exp(spread - SINGLE_RANGE)):
            return level, np.nan, np.nan
    elif plain < FAINTEST or spread > HIGHEST:
        whole = -1.0  # the scaled inputs would lose digits, so it goes by its own largest weight
    allowed, now = SKIPPING_SHARE * inputs.tolerance * whole, (row, col, time)
    count = list_tiles(
        maps, inputs.movement, tile_habitat, memories[0], inputs.reference, now, allowed, listed
    )
    peak = None
    if double is not None:
        peak = np.nan
        if whole < 0:
            level = peak = peak_weight(inputs, tile_habitat, listed, count)
    drawn, repelled = sum_tiles(inputs, tile_habitat, memories, time, count, peak, scratch)
    if len(scratch.sums):
        least = FAINT * (max(whole, drawn - repelled) if whole > 0 else whole)
        add_derivatives(inputs, tile_habitat, memories, time, count, least, peak, scratch)
    return level, drawn, repelled


@part
def _score(
    maps: HabitatBlocks, animal: Animal, time: int, scoring: Scoring, double: bool | None
) -> None:
    (rows, habitat, scratch, (logs, scores)), inputs = scoring, animal.inputs
    index, sums, zero = rows[time], scratch.sums, folded(blank(scratch.weights))
    log_chosen, pull = weigh_chosen(maps, animal, time, scores, index)
    for row in range(len(sums)):
        store(sums, (row, 0), zero)
    level, drawn, repelled = habitat.logs[index], 0.0, 0.0
    if inputs.reference.learning > 0:
        level, drawn, repelled = _remembered(maps, animal, time, scratch, double)
    ratio = math.exp(-abs(level - habitat.logs[index]))
    plain, unit = inputs.baseline * ratio, 1.0
    if level < habitat.logs[index]:
        level, plain, unit = habitat.logs[index], inputs.baseline, ratio
    # Memory only adds weight. Saying so keeps rounding from ever giving a NaN.
    whole = max(plain + unit * max(0.0, drawn - repelled), 1e-280)
    logs[index] = log_chosen - level + math.log(pull / whole)
    if double is None:
        allowed = inputs.tolerance * (SUMS_SHARE * whole - HABITAT_SHARE * plain)
        if not ROUNDING * unit * (drawn + repelled) <= allowed < np.inf:
            logs[index] = np.nan
    if len(sums):
        # By the mass of their own tiles: a gap to the whole would push the search along a ridge.
        mass = total(load_flat(sums, (len(sums) - 1, 0), zero))
        whole = max(plain + unit * max(0.0, mass), 1e-280)
        plain, unit = plain / whole, unit / whole
        for i in range(len(scores)):
            change = unit * total(load_flat(sums, (i, 0), zero))
            if i < BASELINE or i >= TERMS:
                change += plain * habitat.gradient[index, i if i < TERMS else i - TERMS + 2]
            scores[i, index] -= plain if i == BASELINE else change


@part
def _follow(
    maps: HabitatBlocks,
    animal: Animal,
    span: tuple[int, int],
    scoring: Scoring,
    double: bool | None,
) -> None:
    """`double` is None and not False, so that numba leaves out what single precision never does."""
    inputs, tile_habitat, memories, track = animal
    for time in range(span[0], span[1]):
        row, col = track[0, time], track[1, time]
        for which in range(2 * (row != MISSING)):
            rule = (inputs.reference, inputs.working)[which]
            learn(maps, inputs.habitat, tile_habitat, memories[which], rule, row, col, time)
        if scoring.rows[time] >= 0:
            _score(maps, animal, time, scoring, double)


@kernel
def follow_single(
    maps: HabitatBlocks, animal: Animal, span: tuple[int, int], scoring: Scoring
) -> None:
    _follow(maps, animal, span, scoring, None)


@kernel
def follow_double(
    maps: HabitatBlocks, animal: Animal, span: tuple[int, int], scoring: Scoring
) -> None:
    _follow(maps, animal, span, scoring, True)
