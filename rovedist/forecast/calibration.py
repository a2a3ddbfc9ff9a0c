"""Moving and stretching a release's limits by how far its hindcasts were off.

All is on the log scale. An error is an observed value less the replicates' mean, over their
standard deviation. Under a true model the errors have a mean of 0 and a variance of 1.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri, stdtrit

from rovedist.model.grid import Floats
from rovedist.results.hindcast import LEVEL, Calibration

PRIOR_ANIMALS = 3.0
"""The number of animals that the model's own limits count as."""
LARGEST_ERROR = 5.0
LEAST_SPREAD = 0.1


class Spread(NamedTuple):
    """The `mean` and standard deviation of the replicates' logarithms.

    Values below `least` count as that.
    """

    mean: float
    deviation: float
    least: float

    @classmethod
    def of(cls, values: ArrayLike, least: float) -> "Spread":
        logs = np.log(np.maximum(values, least))
        return cls(float(logs.mean()), max(float(logs.std()), LEAST_SPREAD), least)

    def error(self, observed: float) -> float:
        error = (math.log(max(observed, self.least)) - self.mean) / self.deviation
        return min(max(error, -LARGEST_ERROR), LARGEST_ERROR)

    def calibrated(self, quantiles: Sequence[float], by: Calibration) -> tuple[float, float]:
        """The limits that follow from the replicates' lower limit, median and upper limit.

        They always hold the median. A lower limit that is too small to measure stays.
        """
        lower, median, upper = quantiles
        centre = self.mean + by.shift * self.deviation
        low, high = (
            math.exp(centre + by.factor * (math.log(max(it, self.least)) - self.mean))
            for it in (lower, upper)
        )
        return min(low if lower > self.least else lower, median), max(high, median)


def moments(errors: Sequence[float]) -> Floats:
    """What one animal adds to a calibration: 1, and the mean of its errors and of their squares."""
    return np.array([1.0, np.mean(errors), np.mean(np.square(errors))])


def calibration_of(summed: Floats) -> Calibration:
    """From the sum of some animals' `moments`: Student's prediction interval for one more."""
    count, total, squares = (summed + [PRIOR_ANIMALS, 0, PRIOR_ANIMALS]).tolist()
    shift, level = total / count, (1 + LEVEL) / 2
    variance = (squares / count - shift**2) * (1 + 1 / count)
    return Calibration(shift, float(math.sqrt(variance) * stdtrit(count, level) / ndtri(level)))
