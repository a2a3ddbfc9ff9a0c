"""The bound on the likelihood's error, and how its shortcuts share it."""

import math
from typing import NamedTuple

TOLERANCE = 1e-5
"""The bound on the error of a step's log-likelihood, for every value that is reported."""


class ErrorBudget(NamedTuple):
    """The relative error that each shortcut may cause; docs/likelihood.md adds them up.

    `learning` is for memory that is never stored, and `rounding` for scores in single precision.
    The sum of habitat may lose `interpolation` in its boxes, and leave out `habitat_omitted`. The
    sum of memory may leave out `memory_omitted` of itself, and a fifth as much of the sum of
    habitat. Its derivatives may leave out the share `gradient` of it.
    """

    learning: float
    interpolation: float
    rounding: float
    habitat_omitted: float
    memory_omitted: float
    gradient: float

    @classmethod
    def of(cls, tolerance: float, states: int = 1) -> "ErrorBudget":
        """What is left out errs the same way in every step, and would mislead a search. So it
        grows only with the square root of a loose tolerance, and is halved for two states, where
        it also carries into the chances of the states after the step."""
        omitted = min(math.sqrt(TOLERANCE * tolerance), tolerance) / states
        of_memory = min(0.5 * omitted, 0.02 * tolerance)  # so that the total is within 0.001 too
        shares = 0.2 * tolerance, 0.3 * tolerance, 0.25 * tolerance, 0.1 * omitted, of_memory
        return cls(*shares, min(max(tolerance / 10, 4e-4), 1e-3))
