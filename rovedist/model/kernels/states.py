"""Two hidden states: the forward algorithm with its derivatives, and decoding.

`logs` is (state, step): each scored step's log-likelihood in each state. `gaps` counts the
intervals since the scored step before, and `stay` has the chances of keeping each state.
"""

import math

import numpy as np
from numpy.typing import NDArray

from rovedist.model.grid import Floats, Ints
from rovedist.model.kernels.jit import inline_kernel, kernel

TINY = 1e-300


@inline_kernel
def later(chance: float, gap: int, stay: tuple[float, float]) -> tuple[float, float, float, float]:
    """The chance of the second state after `gap` intervals, or in the long run if that is 0.

    Then its derivatives: by the chance before, and by the two chances of staying.
    """
    leaving = max(2 - stay[0] - stay[1], TINY)
    usual = (1 - stay[0]) / leaving if leaving > TINY else 0.5
    kept, slope = ((1 - leaving) ** gap, gap * (1 - leaving) ** (gap - 1)) if gap else (0.0, 0.0)
    through_kept, through_usual = (chance - usual) * slope, (1 - kept) / leaving
    return (
        min(max(usual + (chance - usual) * kept, 0.0), 1.0),
        kept,
        through_kept - (1 - usual) * through_usual,
        through_kept + usual * through_usual,
    )


@kernel
def forward(
    logs: Floats,
    scores: Floats,
    gaps: Ints,
    stay: tuple[float, float],
    columns: tuple[int, int],
    out: tuple[Floats, Floats, Floats, Floats],
) -> None:
    """Fill in each step's log-likelihood given those before it, its derivatives, and the chance of
    the second state before it is seen. `scores` is (state, step, parameter), among which `columns`
    are the two of `stay`. The last of `out` is zeros, one for each parameter."""
    (steps, gradients, ahead, change), chance = out, 0.0
    for step in range(len(steps)):
        chance, kept, by_first, by_second = later(chance, gaps[step], stay)
        ahead[step] = chance
        first = logs[0, step] + math.log(max(1 - chance, TINY))
        second = logs[1, step] + math.log(max(chance, TINY))
        steps[step] = max(first, second) + math.log1p(math.exp(-abs(first - second)))
        one, two = math.exp(logs[0, step] - steps[step]), math.exp(logs[1, step] - steps[step])
        chance = math.exp(second - steps[step])
        for i in range(len(change)):
            prior = kept * change[i] + by_first * (i == columns[0]) + by_second * (i == columns[1])
            own = (1 - chance) * scores[0, step, i] + chance * scores[1, step, i]
            gradients[step, i] = own + (two - one) * prior
            change[i] = chance * (scores[1, step, i] - gradients[step, i]) + two * prior


@kernel
def decode(
    logs: Floats,
    gaps: Ints,
    stay: tuple[float, float],
    ahead: Floats,
    chances: Floats,
    path: NDArray[np.int8],
) -> None:
    """Fill in the chance of the second state given all steps, and Viterbi's likeliest states.

    `path` is (step, 2). Its first column gets the states, from 0.
    """
    odds = 0.0  # log odds of the second state: of the later steps, then of the best path so far
    for step in range(len(gaps) - 1, -1, -1):
        odds += logs[1, step] - logs[0, step]
        prior = math.log(max(ahead[step], TINY)) - math.log(max(1 - ahead[step], TINY))
        chances[step], seen = 1 / (1 + math.exp(-prior - odds)), 1 / (1 + math.exp(-odds))
        enter, keep = later(0.0, gaps[step], stay)[0], later(1.0, gaps[step], stay)[0]
        odds = math.log(max(keep * seen + (1 - keep) * (1 - seen), TINY))
        odds -= math.log(max(enter * seen + (1 - enter) * (1 - seen), TINY))
    for step in range(len(gaps)):
        enter, keep = later(0.0, gaps[step], stay)[0], later(1.0, gaps[step], stay)[0]
        before, odds = odds, logs[1, step] - logs[0, step]
        for state in range(2):
            from_first = math.log(max(enter if state else 1 - enter, TINY))
            from_second = before + math.log(max(keep if state else 1 - keep, TINY))
            path[step, state] = from_second > from_first
            odds += (2 * state - 1) * max(from_first, from_second)
    state = int(odds > 0)
    for step in range(len(gaps) - 1, -1, -1):
        path[step, 0], state = state, path[step, state]
