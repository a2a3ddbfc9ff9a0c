"""An animal's steps under two hidden states."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rovedist.model.grid import Floats, Ints
from rovedist.model.kernels.states import decode, forward, later
from rovedist.model.parameters import STATE, Parameters, value_at

Stay = tuple[float, float]


class Decoded(NamedTuple):
    """By scored step: Viterbi's likeliest state, from 1, and the chance of state 2 given all steps
    and given only those before it."""

    states: NDArray[np.int8]
    chances: Floats
    ahead: Floats


def stay_of(parameters: Parameters) -> Stay | None:
    """None if there is one state."""
    first, second = (value_at(parameters.values(), "stay", {STATE: state}) for state in "12")
    return None if first is None or second is None else (float(first), float(second))


def filtered(
    logs: Floats, scores: Floats, times: Ints, stay: Stay, columns: tuple[int, int]
) -> tuple[Floats, Floats, Floats]:
    """See `forward`."""
    out = np.empty(len(times)), np.empty(scores.shape[1:]), np.empty(len(times))
    forward(logs, scores, _gaps(times), stay, columns, (*out, np.zeros(scores.shape[2])))
    return out


def decoded(logs: Floats, times: Ints, stay: Stay) -> Decoded:
    ahead = filtered(logs, np.empty((2, len(times), 0)), times, stay, (0, 0))[2]
    chances, path = np.empty(len(times)), np.empty((len(times), 2), np.int8)
    decode(logs, _gaps(times), stay, ahead, chances, path)
    return Decoded(path[:, 0] + 1, chances, ahead)


def chance_later(stay: Stay, chance: float, intervals: int) -> float:
    """Of the second state; in the long run if `intervals` is 0."""
    return later.py_func(chance, intervals, stay)[0]  # type: ignore[attr-defined]


def draw_states(stay: Stay, length: int, rng: np.random.Generator, chance: float | None) -> Ints:
    """A chain of 0 and 1 that starts at 1 with this chance, or else with the stationary one."""
    states = [int(rng.random() < (chance_later(stay, 0.0, 0) if chance is None else chance))]
    for draw in rng.random(length - 1).tolist():
        states.append(states[-1] ^ (draw >= stay[states[-1]]))
    return np.array(states)


def _gaps(times: Ints) -> Ints:
    return np.diff(times, prepend=times[:1])
