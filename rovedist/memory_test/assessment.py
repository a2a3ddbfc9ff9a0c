"""The one-sided score tests of site fidelity and of recency. Memory must pass both."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import ndtr

from rovedist.memory_test.plane import Floats
from rovedist.memory_test.scores import Choices, efficient_scores
from rovedist.memory_test.strata import Strata

Hypothesis = Literal["site_fidelity", "recency"]

LEVEL = 0.01
"""The significance level: a hypothesis is supported if its p is below it."""
MIN_STEPS = 30
"""The fewest steps that allow a test."""
SYSTEMATIC_ERROR: dict[Hypothesis, float] = {"site_fidelity": 0.015, "recency": 0.005}
"""The allowance for the null model's misfit, in the standard deviations of `effect`.

Recency needs less, since it compares places with equally many visits.
"""
ROUTE_ALLOWANCE = 0.75
"""The share of the effect of routes that is taken off that of recency."""


@dataclass(frozen=True)
class ScoreTest:
    """The test of site fidelity, or that of recency.

    `p` is the upper tail of `z`, except that it is 1, with no `steps`, if nothing was tested.

    `effect` is how much more familiar, or more recently visited, the end of a step is than the null
    model expects, in standard deviations. `steps` and `animals` count those that were tested.
    """

    supported: bool
    p: float
    z: float
    steps: int
    animals: int = 0
    effect: float = 0.0


UNTESTED = ScoreTest(supported=False, p=1.0, z=0.0, steps=0)


@dataclass(frozen=True)
class MemoryTest:
    """Memory is `supported` if both site fidelity and recency are, so `p` is the larger of theirs.

    Site fidelity alone may be a return to fixed places. `recency` is None, and `p` is 1, in a run
    of an earlier version until a command has completed it.
    """

    supported: bool
    p: float
    site_fidelity: ScoreTest
    recency: ScoreTest | None

    @classmethod
    def of(cls, site_fidelity: ScoreTest, recency: ScoreTest | None) -> "MemoryTest":
        p = max(site_fidelity.p, (recency or UNTESTED).p)
        return cls(p < LEVEL, p, site_fidelity, recency)

    @property
    def failed(self) -> bool:
        """Whether a test that has been made does not support memory."""
        return any(it and not it.supported for it in (self.site_fidelity, self.recency))


def assess_memory(animals: Sequence[Strata]) -> MemoryTest:
    """Test whether the animals return to places, and whether recent visits count for more."""
    return MemoryTest.of(score_test(animals, "site_fidelity"), score_test(animals, "recency"))


def score_test(animals: Sequence[Strata], hypothesis: Hypothesis) -> ScoreTest:
    """Test one hypothesis on the strata of all animals.

    No memoryless model is exactly right, and with enough steps any misfit is significant. So the
    standard error of the effect includes SYSTEMATIC_ERROR, which more steps do not reduce.
    """
    steps = sum(len(one.allowed) for one in animals)
    if steps < MIN_STEPS:
        return UNTESTED
    effect = _site_fidelity(animals) if hypothesis == "site_fidelity" else _recency(animals)
    if np.isnan(effect):
        return UNTESTED
    z = effect / (1 / steps + SYSTEMATIC_ERROR[hypothesis] ** 2) ** 0.5
    p = float(ndtr(-z))
    return ScoreTest(p < LEVEL, p, z, steps, len(animals), effect)


def _site_fidelity(animals: Sequence[Strata]) -> float:
    """The effect of familiarity, given habitat and movement."""
    choices = [Choices(one.covariates, one.familiarity[..., None], one.allowed) for one in animals]
    return float(_effects(choices, animals[0].habitat_covariates)[0])


def _recency(animals: Sequence[Strata]) -> float:
    """The effect of recency, given also how often each place was visited.

    Where trails run close together, the recent visits are those on the animal's present trail, so
    they foretell its step. Visits of any age on a route through the start then foretell it better
    still, which they do not for an animal that remembers places. So a share of their effect is
    taken off.
    """
    choices = [
        Choices(
            np.dstack([one.covariates, one.frequency]),
            np.dstack([one.recency, one.route]),
            one.allowed,
        )
        for one in animals
    ]
    recency, route = _effects(choices, animals[0].habitat_covariates)
    return float(recency - ROUTE_ALLOWANCE * np.fmax(route, 0))


def _effects(animals: Sequence[Choices], habitat_covariates: int) -> Floats:
    """Each tested variable's mean score in standard deviations; NaN for one that hardly varies."""
    scores, variances = efficient_scores(animals, habitat_covariates)
    variance = np.maximum(variances.mean(axis=0), scores.var(axis=0))
    return scores.mean(axis=0) / np.sqrt(np.where(variance < 1e-8, np.nan, variance))
