"""An animal's walk through the blocks that are ready for it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rovedist.model.grid import BLOCK, MISSING, Floats, Ints
from rovedist.model.kernels.habitat import HabitatBlocks
from rovedist.model.kernels.inputs import KernelInputs
from rovedist.model.kernels.jit import inline_kernel, kernel
from rovedist.model.kernels.learning import learn
from rovedist.model.kernels.memory import Memory, TileHabitat
from rovedist.model.kernels.movement import Movement
from rovedist.model.kernels.sampler import Changing, Offsets, Situation, draw
from rovedist.model.kernels.step_weights import heading_at
from rovedist.model.kernels.tile_search import TileList
from rovedist.model.parameters import Parameters


class Itinerary(NamedTuple):
    """Cells before `known` are given and the rest are drawn; `track` has rows, then columns.

    `options[time]` takes further draws that the animal does not follow. Fixes before
    `learn_from` are in its memory already. `moves[time, draw]` is the row of `Moves` for each draw.
    """

    track: Ints
    known: int
    learn_from: int
    options: Ints
    moves: Ints


class Moves(NamedTuple):
    """How an animal moves in each stratum: the tables of its Movement and Offsets, stacked."""

    logs: Floats
    weights: Floats
    by_tile: Floats
    running: Floats
    falls: Floats
    beyond: Floats
    baselines: Floats
    persistences: Floats

    @classmethod
    def of(cls, strata: Sequence[tuple[Movement, Parameters]]) -> "Moves":
        rows = [
            (it.logs, it.weights, it.by_tile, *Offsets.of(it), p.baseline, p.persistence or 0)
            for it, p in strata
        ]
        return cls(*(np.array(column, float) for column in zip(*rows, strict=True)))


@inline_kernel
def _moving(inputs: KernelInputs, moves: Moves, i: int) -> tuple[KernelInputs, Offsets]:
    reach, middle, _, _, gradient, _, single, radii = inputs.movement
    table = Movement(
        reach, middle, moves.logs[i], moves.weights[i], gradient, moves.by_tile[i], single, radii
    )
    _, habitat, reference, working, _, tolerance = inputs
    return (
        KernelInputs(table, habitat, reference, working, moves.baselines[i], tolerance),
        Offsets(moves.running[i], moves.falls[i], moves.beyond[i]),
    )


@kernel
def walk(
    maps: HabitatBlocks,
    inputs: KernelInputs,
    tile_habitat: TileHabitat,
    memories: tuple[Memory, Memory],
    moves: Moves,
    changing: Changing,
    ceilings: Floats,
    scratch: tuple[TileList, Floats],
    plan: Itinerary,
    span: tuple[int, int],
    rng: np.random.Generator,
) -> int:
    """Return at the end of a span of times, or on entering a block that is not ready."""
    track, rules, length = plan.track, (inputs.reference, inputs.working), plan.track.shape[1]
    for time in range(span[0], span[1]):
        row, col = track[0, time], track[1, time]
        if row == MISSING:
            continue
        ceiling = ceilings[row // BLOCK - maps.top, col // BLOCK - maps.left]
        if np.isnan(ceiling):
            return time
        for which in range(2 if time >= plan.learn_from else 0):
            learn(maps, inputs.habitat, tile_habitat, memories[which], rules[which], row, col, time)
        follows, heading = plan.known <= time + 1 < length, heading_at(track, time)
        for option in range(1 if follows else plan.options.shape[1]):
            own, offsets = _moving(inputs, moves, plan.moves[time, option])
            persistence = moves.persistences[plan.moves[time, option]]
            now = Situation(
                maps, own, tile_habitat, memories, row, col, time, ceiling, changing, heading,
                persistence,
            )  # fmt: skip
            cell = draw(now, offsets, scratch[0], scratch[1], rng)
            if follows:
                track[0, time + 1], track[1, time + 1] = cell
            else:
                plan.options[time, option, 0], plan.options[time, option, 1] = cell
    return span[1]
