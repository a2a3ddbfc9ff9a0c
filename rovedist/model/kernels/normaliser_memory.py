"""The part of the likelihood that follows one animal: its steps, and what it remembers.

A step's normaliser is the baseline times the habitat's sum, plus the remembered mass: the sum of
`k(u - x) Q(u) M(u)` over all u, with `M = reference - working`. The fixes are known beforehand, so
a segment of the track is taken tile by tile: each tile goes through all its times while it is in
the processor's cache. Memory is learnt in double precision. The mass is summed in single, and
again in double for the steps that this leaves NaN.
"""

import math
from typing import NamedTuple

import numpy as np

from rovedist.model.grid import MISSING, Ints
from rovedist.model.kernels.chosen import Animal, StepValues, recall_chosen, weigh_chosen
from rovedist.model.kernels.direct_sum import HabitatSums
from rovedist.model.kernels.habitat import HabitatBlocks
from rovedist.model.kernels.inputs import (
    BASELINE,
    MASS_ROUNDING_SHARE,
    MASS_SKIPPING_SHARE,
    ROUNDING_SHARE,
    SKIPPING_SHARE,
    TERMS,
)
from rovedist.model.kernels.jit import inline_kernel, kernel
from rovedist.model.kernels.learning import record_mass
from rovedist.model.kernels.memory import HIGHEST, SEGMENT, TILE
from rovedist.model.kernels.radial import index_of
from rovedist.model.kernels.segments import (
    CHOSEN,
    LANES,
    Place,
    Segment,
    Times,
    first_of,
    list_events,
    squared_gaps,
    within,
)
from rovedist.model.kernels.tile_history import begin_history, extend_history, up_to_first
from rovedist.model.kernels.tile_search import list_around, place_of
from rovedist.model.kernels.tile_sums import add_tile, faintest, take_sum
from rovedist.model.kernels.vector import (
    peek,
)

LEAST_LOG = -100.0
"""The least log of a step's weight, in the tiles' unit, at which underflow is harmless."""
SINGLE_RANGE = 30.0
"""Single precision serves while no score so far is further than this above the first fix's, or
above that log."""
ROUNDING = 3e-7
"""Of a mass in single precision, relative to the masses of the two memories."""
RUN = 128
"""Tiles after which the masses go on in double precision."""


class Scoring(NamedTuple):
    """`rows` has each time's place in `habitat` and in `out`, or -1. `out` starts at 0."""

    rows: Ints
    habitat: HabitatSums
    out: StepValues
    segment: Segment


@inline_kernel
def _begin(
    animal: Animal, start: int, stop: int, scoring: Scoring, double: bool | None
) -> tuple[Times, tuple[int, int, int, int]]:
    """The times whose masses are to be summed, and the box around their cells."""
    segment, (level, best) = scoring.segment, animal.tile_habitat.level
    times, top, bottom, left, right = np.uint64(0), -MISSING, MISSING, -MISSING, MISSING
    for at in range(stop - start):
        row, col = animal.track[0, start + at], animal.track[1, start + at]
        index = scoring.rows[start + at]
        if index < 0:
            continue
        log = scoring.habitat.logs[index] - level
        if double is None:
            fits = best - level < SINGLE_RANGE and best - level - SINGLE_RANGE < log < HIGHEST
        else:
            fits = best - level < HIGHEST and LEAST_LOG < log < HIGHEST
        segment.plain[at] = animal.inputs.baseline * (math.exp(log) if fits else 1.0)
        segment.levels[at] = np.nan if fits else scoring.habitat.logs[index]
        segment.totals[0, at] = segment.totals[1, at] = 0.0
        if fits or double is not None:
            times |= np.uint64(1) << np.uint64(at)
            segment.origins[at] = index_of(animal.inputs.movement.single, (-row, -col))
            top, bottom = min(top, row), max(bottom, row)
            left, right = min(left, col), max(right, col)
    return times, (top, bottom, left, right)


@inline_kernel
def _negligible(animal: Animal, segment: Segment, times: Times, visited: int) -> float:
    """Total the masses so far. Returns a weight that each tile may lose; negative for none."""
    least, inputs = np.inf, animal.inputs
    while times:
        at = first_of(times)
        for which in range(2):
            segment.totals[which, at] += take_sum(segment.masses, which, LANES * at)
        known = max(segment.totals[0, at] - segment.totals[1, at], 0.0)
        segment.faintest[at] = faintest(inputs, segment.plain[at], known)
        allowed = SKIPPING_SHARE * segment.plain[at] + MASS_SKIPPING_SHARE * known
        least = min(least, allowed if np.isnan(segment.levels[at]) else -1.0)
        times &= times - np.uint64(1)
    tiles = min(
        animal.memories[0].opened[0] + visited, (2 * (inputs.movement.reach // TILE) + 3) ** 2
    )
    return inputs.tolerance * least / max(tiles, 1)


@inline_kernel
def _follow_tile(animal: Animal, place: Place, start: int, scoring: Scoring) -> tuple[float, bool]:
    """Make its history, and recall the cells in it that steps end in.

    Returns a bound for its reference memory's mass, and whether it has working memory.
    """
    segment, memory, tile = scoring.segment, animal.memories[0], place[0]
    held, chosen = 0.0, peek(segment.events, (tile, CHOSEN))
    if begin_history(animal, segment, tile, 0, start):
        age = start - peek(memory.stamps, (tile,))
        held = peek(memory.masses, (tile,)) * peek(animal.inputs.reference.limits, (age,))
    repels = begin_history(animal, segment, tile, 1, start)
    pending = chosen | peek(segment.events, (tile, 0))
    while pending:
        due = pending & up_to_first(chosen)
        for which in range(len(segment.totals)):
            times = peek(segment.events, (tile, which)) & due
            if times:
                most = extend_history(animal, segment, place, which, start, times)
                held = held if which else max(held, most)
        if chosen:
            time = start + first_of(chosen)
            recall_chosen(animal, tile, time, scoring.out, scoring.rows[time])
        chosen, pending = chosen & ~due, pending & ~due
    return held, repels


@inline_kernel
def _score(
    maps: HabitatBlocks, animal: Animal, start: int, at: int, scoring: Scoring, double: bool | None
) -> None:
    (rows, habitat, (logs, scores), segment), inputs = scoring, animal.inputs
    index, sums, plain = rows[start + at], segment.sums, segment.plain[at]
    log_chosen, pull = weigh_chosen(maps, animal, start + at, scoring.out, index)
    drawn, repelled = segment.totals[0, at], segment.totals[1, at]
    whole = plain + max(0.0, drawn - repelled)  # memory only adds weight, whatever the rounding
    log_pull = math.log(pull / inputs.baseline * (plain / whole))
    logs[index] = log_chosen - habitat.logs[index] + log_pull
    if double is None and inputs.reference.learning > 0:
        allowed = inputs.tolerance * (
            ROUNDING_SHARE * plain + MASS_ROUNDING_SHARE * (whole - plain)
        )
        if not (ROUNDING * (drawn + repelled) <= allowed < np.inf and np.isnan(segment.levels[at])):
            logs[index] = np.nan
    if len(scores):
        # By the mass of their own tiles: a gap to the whole would push the search along a ridge.
        unit = 1 / (plain + max(0.0, take_sum(sums, at, LANES * len(scores))))
        for i in range(len(scores)):
            change = plain if i == BASELINE else take_sum(sums, at, LANES * i)
            if i < BASELINE or i >= TERMS:
                change += plain * habitat.gradient[index, i if i < TERMS else i - TERMS + 2]
            scores[i, index] -= unit * change


@inline_kernel
def _follow(
    maps: HabitatBlocks,
    animal: Animal,
    span: tuple[int, int],
    scoring: Scoring,
    double: bool | None,
) -> None:
    """`double` is None and not False, so that numba leaves out what single precision never does.

    The tiles that steps end in come first. Their masses then tell where the others can matter.
    """
    (inputs, tile_habitat, memories, _), segment = animal, scoring.segment
    events, listed = segment.events, segment.listed
    rules, movement, memory = (inputs.reference, inputs.working), inputs.movement, memories[0]
    for start in range(span[0], span[1], SEGMENT):
        stop = min(start + SEGMENT, span[1])
        visited = list_events(maps, animal, start, stop, scoring.rows, segment)
        times, box = _begin(animal, start, stop, scoring, double)
        for others in range(len(segment.totals)):  # twice; LLVM would copy the body for a 2
            count, run, least = visited, 0, _negligible(animal, segment, times, visited)
            if others and times:
                count = list_around(
                    maps, movement, tile_habitat, memory, rules[0], box, start, least, listed, count
                )
            for index in range(count):
                place = place_of(listed, index)
                chosen, learns = events[place[0], CHOSEN] != 0, events[place[0], 0] != 0
                if chosen == others or (learns and index >= visited):
                    continue
                held, repels = _follow_tile(animal, place, start, scoring)
                summed = times & within(movement, squared_gaps(segment, place), least / held)
                if held and summed:
                    add_tile(animal, segment, place, start, summed, repels, double)
                    run += 1
                if run == RUN:
                    run, least = 0, _negligible(animal, segment, times, visited)
        _negligible(animal, segment, times, visited)
        for index in range(visited):
            tile = listed[index, 0]
            for which in range(2):
                if events[tile, which]:
                    record_mass(memories[which], rules[which], tile, stop - 1)
            events[tile, 0] = events[tile, 1] = events[tile, CHOSEN] = 0
        for at in range(stop - start):
            if scoring.rows[start + at] >= 0:
                _score(maps, animal, start, at, scoring, double)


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
