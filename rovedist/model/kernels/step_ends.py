"""The weights of the cells that steps start and end in."""

from rovedist.model.grid import Floats
from rovedist.model.kernels.batch import BY_PERSISTENCE, BY_RATE, BY_TERMS, Steps
from rovedist.model.kernels.habitat import Landscape, add_terms, place_of, score_values, term_values
from rovedist.model.kernels.jit import inline_kernel, kernel
from rovedist.model.kernels.movement import PERSISTENCE, Movements, turn_cosines
from rovedist.model.kernels.radial import radial_tile
from rovedist.model.kernels.vector import Vector, one_cell, total


@inline_kernel
def step_scores(
    land: Landscape, steps: Steps, time: int, row: int, col: int, template: Vector
) -> Vector:
    """The habitat score that the step at `time` gives a tile or a cell, in a block with data."""
    place = place_of(land, steps.dates[time], row, col)
    parts = steps.coefficients[steps.strata[time]]
    scores = score_values(land, parts[0], place, template)
    for part in range(1, len(parts)):
        scores += steps.covariates[time, part - 1] * add_terms(land, parts[part], place, template)
    return scores


@kernel
def weigh_ends(
    steps: Steps,
    land: Landscape,
    movements: Movements,
    span: tuple[int, int],
    levels: Floats,
    logs: Floats,
    gradients: Floats,
) -> None:
    """By step: the score where it starts, and log k Q where it ends, with its derivatives."""
    track, states, cell, score, scored_as = steps.track, steps.kernels.shape[1], one_cell(), 0.0, -1
    for time in range(span[0], span[1]):
        stratum = steps.strata[time]
        if stratum < 0:
            continue
        level = score
        for at in range(time + (scored_as == time), time + 2):
            level = score
            score = total(step_scores(land, steps, time, track[0, at], track[1, at], cell))
        # The next step starts here, and needs no score of its own if its habitat is the same.
        same = steps.strata[time + 1] == stratum and steps.dates[time + 1] == steps.dates[time]
        scored_as = time + 1 if same and not steps.covariates.shape[1] else -1
        down, across = track[0, time + 1] - track[0, time], track[1, time + 1] - track[1, time]
        heading = steps.headings[time, 0], steps.headings[time, 1]
        for state in range(states):
            step, table = time * states + state, steps.kernels[stratum, state]
            levels[step], cosine = level, 0.0
            logs[step] = score + total(radial_tile(movements.logs, table, down, across, cell))
            if heading[0] or heading[1]:
                cosine = total(turn_cosines(movements.inverses, heading, down, across, cell))
                logs[step] += movements.formulas[table, PERSISTENCE] * cosine
            if gradients.shape[1]:
                for column in range(2):
                    slope = radial_tile(movements.gradients, 2 * table + column, down, across, cell)
                    gradients[step, BY_RATE + column] = total(slope)
                gradients[step, BY_PERSISTENCE] = cosine
                place = place_of(land, steps.dates[time], track[0, time + 1], track[1, time + 1])
                for term in range(steps.coefficients.shape[2]):
                    gradients[step, BY_TERMS + term] = total(term_values(land, term, place, cell))
