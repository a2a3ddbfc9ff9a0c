"""The pooled part of the test: a one-sided score test of familiarity, given all else."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import ndtr

from rovedist.memory_test.plane import Floats, Indices, Points
from rovedist.memory_test.scores import efficient_scores
from rovedist.memory_test.strata import Strata, build_strata

LEVEL = 0.01
"""The significance level: memory is supported if p is below it."""
MIN_STEPS, MAX_STEPS = 30, 10_000
"""The fewest steps that allow a test, and the most that are sampled for it."""
SYSTEMATIC_ERROR = 0.015
"""The allowance for the null model's misfit, in the standard deviations of `effect`."""


@dataclass(frozen=True)
class MemoryTest:
    """The result of the test of memory.

    `p` is the upper tail of `z`, except that it is 1, with no `steps`, if nothing was tested.

    `effect` is how much more familiar the end of a step is than expected without memory, in
    standard deviations. `steps` and `animals` count those that were tested.
    """

    supported: bool
    p: float
    z: float
    steps: int
    animals: int = 0
    effect: float = 0.0


UNTESTED = MemoryTest(supported=False, p=1.0, z=0.0, steps=0)


def assess_memory(
    tracks: Sequence[Points],
    cell: float,
    interval: float,
    habitat: Callable[[int, Indices, Points], Floats] | None,
    seed: int,
) -> MemoryTest:
    """Test whether the animals return to places they have used more than memoryless ones would.

    A track has one x + iy in metres for each scheduled time, `interval` seconds apart, and NaN for
    a missed fix. `habitat` is a `covariates.Habitat` once it is given an animal's index.
    """
    share = sampling_share(tracks)
    return assess_strata(
        [
            build_strata(
                track, cell, interval, habitat and partial(habitat, animal), (seed, animal), share
            )
            for animal, track in enumerate(tracks)
        ]
    )


def sampling_share(tracks: Sequence[Points]) -> float:
    """The share of each animal's steps to test, so that about MAX_STEPS are tested at most."""
    moves = sum(int(np.count_nonzero(np.diff(track[np.isfinite(track)]))) for track in tracks)
    return MAX_STEPS / max(moves, MAX_STEPS)


def assess_strata(strata: Sequence[Strata | None]) -> MemoryTest:
    """Pool the animals' strata.

    No memoryless model is exactly right, and with enough steps any misfit is significant. So the
    standard error of the effect includes SYSTEMATIC_ERROR, which more steps do not reduce.
    """
    animals = [one for one in strata if one is not None]
    steps = sum(len(one.allowed) for one in animals)
    if steps < MIN_STEPS:
        return UNTESTED
    scores, variances = efficient_scores(animals)
    variance = max(variances.sum(), steps * scores.var())
    if variance < 1e-6 * steps:
        return UNTESTED
    effect = float(scores.sum() / np.sqrt(variance * steps))
    z = effect / (1 / steps + SYSTEMATIC_ERROR**2) ** 0.5
    p = float(ndtr(-z))
    return MemoryTest(p < LEVEL, p, z, steps, len(animals), effect)
