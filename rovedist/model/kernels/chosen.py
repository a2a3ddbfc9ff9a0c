"""The weight of the cell that a step ends in: k Q (baseline + reference - working)."""

from typing import NamedTuple

from rovedist.model.grid import Floats, Ints
from rovedist.model.kernels.habitat import HabitatBlocks, score_at, term_at
from rovedist.model.kernels.inputs import BASELINE, REFERENCE, TERMS, WORKING, KernelInputs
from rovedist.model.kernels.jit import inline_kernel
from rovedist.model.kernels.memory import UNKNOWN, Memory, TileHabitat, cell_of, fade, tile_at
from rovedist.model.kernels.vector import peek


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


@inline_kernel
def recall_chosen(animal: Animal, tile: int, time: int, out: StepValues, index: int) -> None:
    """Add the memory of the step's last cell, which is in this tile, to the zeros in `out`."""
    (inputs, tile_habitat, memories, track), (logs, scores) = animal, out
    cell = cell_of(track[0, time + 1], track[1, time + 1])
    for which in range(2):
        memory, rule = memories[which], (inputs.reference, inputs.working)[which]
        if peek(memory.stamps, (tile,)) != UNKNOWN:
            left, left_derivative = fade(memory, rule, tile, time)
            scale = (1 - 2 * which) / peek(tile_habitat.quality, (tile, cell))
            logs[index] += left * scale * peek(memory.values, (tile, cell))
            for trait in range(3 if len(scores) else 0):
                change = left * peek(memory.planes, (tile, 1 + trait, cell))
                if trait == 1:
                    change += left_derivative * peek(memory.values, (tile, cell))
                scores[(REFERENCE, WORKING)[which] + trait, index] = scale * change


@inline_kernel
def weigh_chosen(
    maps: HabitatBlocks, animal: Animal, time: int, out: StepValues, index: int
) -> tuple[float, float]:
    """After `recall_chosen`: the log of k Q, and the baseline plus the memory.

    The scores become the derivatives of the whole log weight.
    """
    (inputs, tile_habitat, _, track), (logs, scores) = animal, out
    row, col, movement = track[0, time + 1], track[1, time + 1], inputs.movement
    tile, pull = tile_at(maps, tile_habitat, row, col), inputs.baseline + max(logs[index], 0.0)
    down, across = abs(row - track[0, time]), movement.middle + col - track[1, time]
    if tile >= 0 and tile_habitat.ready[tile]:
        score = peek(tile_habitat.scores, (tile, cell_of(row, col)))
    else:
        score = score_at(maps, inputs.habitat, row, col)
    if len(scores):
        scores[BASELINE, index] = inputs.baseline
        for i in range(BASELINE, TERMS):
            scores[i, index] /= pull
        for i in range(BASELINE):
            scores[i, index] = peek(movement.gradient, (i, down, across))
        for term in range(len(inputs.habitat.bands)):
            scores[TERMS + term, index] = term_at(maps, None, inputs.habitat, term, row, col)
    return peek(movement.logs, (down, across)) + score, pull
