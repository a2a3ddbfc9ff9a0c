import math

import pytest

from rovedist.inference.outcome import Estimate
from rovedist.report.numbers import rounded


@pytest.mark.parametrize(
    ("estimate", "expected"),
    [
        (Estimate(0.0169512, 0.01551, 0.01849), ("0.0170", "0.0155 to 0.0185")),
        (Estimate(406.31, 391.2, 422.4), ("406", "391 to 422")),
        (Estimate(0.015, 0.004, None), ("0.0150", "above 0.00400")),
        (Estimate(math.inf, 12.345, math.inf), ("infinite", "12.3 to infinite")),
        (Estimate(1e-7), ("1.00e-07", "none")),
        (Estimate(1.25, status="fixed"), ("1.25", "")),
    ],
)
def test_values_are_rounded_to_their_uncertainty(estimate, expected):
    assert rounded(estimate) == expected
