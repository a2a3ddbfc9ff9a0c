"""Whether the data call for lasting memory.

A score test at the optimum of the paper's model shows whether a fit with it is worth its time.
That fit's likelihood ratio then decides. Steps are not independent evidence about a population, so
the ratio is divided by its design effect between animals (Rao and Scott 1981).
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr

from rovedist.inference.between_animals import FEWEST
from rovedist.inference.estimate import FINE, ROUGH, Watch, best_of
from rovedist.inference.maximise import maximise
from rovedist.inference.search import Search, together
from rovedist.inference.space import VAGUE_SD, Space
from rovedist.model.grid import Floats

LEVEL = 0.025
"""Of the one-sided test by which lasting memory is included."""
LEAST_SCORE = 1.5
"""The score, in standard errors, below which lasting memory is not even fitted."""
TRACE = 0.01
"""The lasting learning rate at which the score is taken, as a share of the least baseline."""
WIDTHS = (0.3, 1.0, 3.0)
"""The lasting falloffs at which it is taken, as multiples of reference memory's."""


class Evidence(NamedTuple):
    """What lasting memory adds to the log-likelihood, the animals that gain, and the test's p."""

    gain: float
    gaining: int
    p: float

    @classmethod
    def of(cls, gains: Floats, steps: Floats) -> "Evidence":
        """From each animal's gain and number of steps.

        If the animals are alike and their steps independent, each gains in proportion to its steps,
        and their departures from that have a variance of twice the whole gain in all.
        """
        gain, shares = float(gains.sum()), steps / steps.sum()
        departures = (gains - gain * shares) ** 2 / (1 - shares).clip(1e-9)
        variance = max(float(departures.sum()), 2 * gain)
        t = 2 * gain / math.sqrt(variance) if gain > 0 else 0.0
        animals = max(1 / (shares @ shares), FEWEST)  # those with few steps count for less
        return cls(gain, int((gains > 0).sum()), float(stdtr(animals - 1, -t)))


class Choice(NamedTuple):
    """The optimum of the paper's model, and that with lasting memory if it is to be included.

    There is no `evidence` if the score test spared the fit.
    """

    paper: Floats
    lasting: Floats | None = None
    evidence: Evidence | None = None


def _start(paper: Space, lasting: Space, x: Floats) -> Search[Floats | None]:
    """A start for the fit with lasting memory, if its score at the paper's optimum x is high."""
    p, rate = paper.parameters(x), lasting.names.index("lasting_learning")
    falloff, values = min(p.each("reference_falloff")), p.values()
    values["lasting_learning"] = TRACE * min(p.each("baseline"))
    points = [lasting.point(values | {"lasting_falloff": it * falloff}) for it in WIDTHS]
    found = yield from together(
        [lasting.derivatives(it, ROUGH.tolerance, "refinement") for it in points]
    )
    identity = np.eye(len(lasting.axes))
    others = identity[:, [*map(lasting.names.index, paper.names)]] @ paper.free_directions(x)
    best, start = LEAST_SCORE, None
    for point, value in zip(points, found, strict=True):
        across = others.T @ (value.information + identity / VAGUE_SD**2)
        # More lasting memory, with the other parameters following to where they then fit best.
        direction = identity[rate] - others @ np.linalg.solve(across @ others, across[:, rate])
        information = direction @ value.information @ direction
        # The likelihood is nearer to quadratic in the rate itself than in its logarithm.
        score = direction @ value.gradient + information
        if information > 0 and score > best * math.sqrt(information):
            best = score / math.sqrt(information)
            start = point + identity[rate] * math.log(score / information)
    return start


def choose(
    paper: Space, lasting: Space, starts: Sequence[Floats], steps: Floats, watch: Watch
) -> Search[Choice]:
    """Fit the `paper`'s model from these starts, and test the one with `lasting` memory against it.

    `steps` has each animal's number of steps.
    """
    x = yield from best_of(paper, starts, watch)
    start = yield from _start(paper, lasting, x)
    if start is None:
        return Choice(x)
    without, fitted = yield from together(
        [maximise(paper, x, FINE), maximise(lasting, start, ROUGH, partial(watch, "refinement"))]
    )
    before, after = yield [
        replace(space.request(it.x, FINE.tolerance, False, "likelihood"), by_animal=True)
        for space, it in ((paper, without), (lasting, fitted))
    ]
    evidence = Evidence.of(after.logliks - before.logliks, steps)
    return Choice(without.x, fitted.x if evidence.p < LEVEL else None, evidence)
