"""An animal along its track, where each step is summed on its own, in one state or two."""

import math
from typing import NamedTuple

import numpy as np

from rovedist.model.grid import MISSING, Ints
from rovedist.model.kernels.habitat import term_at
from rovedist.model.kernels.inputs import TERMS, KernelInputs
from rovedist.model.kernels.jit import kernel, part
from rovedist.model.kernels.learning import learn
from rovedist.model.kernels.normaliser_memory import MemorySums, weigh_chosen
from rovedist.model.kernels.step_sums import Animal, Scratch, normaliser
from rovedist.model.kernels.step_weights import Field, Kernel, cosine_at, heading_at
from rovedist.model.kernels.tile_sums import Step


class State(NamedTuple):
    """What takes the place of the Field's and the Animal's own, in one of the two states."""

    inputs: KernelInputs
    kernel: Kernel
    persistence: float


class Scoring(NamedTuple):
    """`rows` is (state, time): the row of `out` for each step, or -1.

    A row's `log_chosen` becomes its log-likelihood, and its `chosen_gradient` that one's
    derivatives, with the one by persistence last if there is room.
    """

    states: tuple[State, State]
    rows: Ints
    scratch: Scratch
    out: MemorySums


@part
def _score(
    field: Field, animal: Animal, time: int, scoring: Scoring, index: int, single: bool
) -> None:
    (inputs, tile_habitat, memories, track), (_, _, scratch, out) = animal, scoring
    now, to = heading_at(track, time), (track[0, time + 1], track[1, time + 1])
    step, count = Step(now.row, now.col, time, np.nan), len(field.habitat.powers)
    weigh_chosen(field.maps, inputs, tile_habitat, memories, step, to, out, index)
    level, mass = normaliser(field, animal, now, scratch, single)
    cosine, gradient = cosine_at(now, to[0], to[1]), out.chosen_gradient
    out.log_chosen[index] += field.persistence * cosine - level - math.log(inputs.baseline * mass)
    for term in range(count):
        value = term_at(field.maps, field.dated, field.habitat, term, to[0], to[1])
        factor = field.habitat.coefficients[term] * field.multipliers[time, term]
        out.log_chosen[index] += factor * value
        if gradient.shape[1]:
            gradient[index, TERMS + term] = value
    if gradient.shape[1] > TERMS + count:
        gradient[index, TERMS + count] = cosine
    for column in range(gradient.shape[1]):
        gradient[index, column] -= scratch.sums[column] / mass
        if TERMS <= column < TERMS + count:
            gradient[index, column] *= field.multipliers[time, column - TERMS]


@part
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
