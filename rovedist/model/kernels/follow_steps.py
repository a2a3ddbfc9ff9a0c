"""An animal along its track, where each step is summed on its own, in one state or two."""

import math
from typing import NamedTuple

from rovedist.model.grid import MISSING, Ints
from rovedist.model.kernels.chosen import Animal, StepValues, recall_chosen, weigh_chosen
from rovedist.model.kernels.habitat import term_at
from rovedist.model.kernels.inputs import TERMS, KernelInputs
from rovedist.model.kernels.jit import inline_kernel, kernel
from rovedist.model.kernels.learning import learn
from rovedist.model.kernels.memory import tile_at
from rovedist.model.kernels.step_sums import Scratch, normaliser
from rovedist.model.kernels.step_weights import Field, Kernel, cosine_at, heading_at


class State(NamedTuple):
    """What takes the place of the Field's and the Animal's own, in one of the two states."""

    inputs: KernelInputs
    kernel: Kernel
    persistence: float


class Scoring(NamedTuple):
    """`rows` is (state, time): the place in `out` for each step, or -1.

    The derivative by persistence comes last, if there is room for it.
    """

    states: tuple[State, State]
    rows: Ints
    scratch: Scratch
    out: StepValues


@inline_kernel
def _score(
    field: Field, animal: Animal, time: int, scoring: Scoring, index: int, single: bool
) -> None:
    (logs, scores), scratch, track = scoring.out, scoring.scratch, animal.track
    now, to = heading_at(track, time), (track[0, time + 1], track[1, time + 1])
    tile = tile_at(field.maps, animal.tile_habitat, to[0], to[1])
    if tile >= 0:
        recall_chosen(animal, tile, time, scoring.out, index)
    log_chosen, pull = weigh_chosen(field.maps, animal, time, scoring.out, index)
    level, mass = normaliser(field, animal, now, scratch, single)
    cosine, count = cosine_at(now, to[0], to[1]), len(field.habitat.powers)
    logs[index] = log_chosen + field.persistence * cosine - level
    logs[index] += math.log(pull / (animal.inputs.baseline * mass))
    for term in range(count):
        value = term_at(field.maps, field.dated, field.habitat, term, to[0], to[1])
        logs[index] += field.habitat.coefficients[term] * field.multipliers[time, term] * value
        if len(scores):
            scores[TERMS + term, index] = value
    if len(scores) > TERMS + count:
        scores[TERMS + count, index] = cosine
    for row in range(len(scores)):
        scores[row, index] -= scratch.sums[row] / mass
        if TERMS <= row < TERMS + count:
            scores[row, index] *= field.multipliers[time, row - TERMS]


@inline_kernel
def _follow(
    field: Field, animal: Animal, span: tuple[int, int], scoring: Scoring, single: bool
) -> None:
    (inputs, tile_habitat, memories, track), rows = animal, scoring.rows
    maps, dated, scored, _, habitat, dated_terms, covariate_terms, factors, ceilings, sizes, _ = (
        field
    )
    for time in range(span[0], span[1]):
        row, col = track[0, time], track[1, time]
        for which in range(2 * (row != MISSING)):
            rule = (inputs.reference, inputs.working)[which]
            learn(maps, inputs.habitat, tile_habitat, memories[which], rule, row, col, time)
        for state in range(len(rows) * (rows[0, time] >= 0)):
            own, table, persistence = scoring.states[state]
            now = Field(
                maps, dated, scored, table, habitat, dated_terms, covariate_terms, factors,
                ceilings, sizes, persistence,
            )  # fmt: skip
            _score(
                now,
                Animal(own, tile_habitat, memories, track),
                time,
                scoring,
                rows[state, time],
                single,
            )


@kernel
def follow_single(field: Field, animal: Animal, span: tuple[int, int], scoring: Scoring) -> None:
    _follow(field, animal, span, scoring, True)


@kernel
def follow_double(field: Field, animal: Animal, span: tuple[int, int], scoring: Scoring) -> None:
    _follow(field, animal, span, scoring, False)
