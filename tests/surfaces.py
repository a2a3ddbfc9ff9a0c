"""Log-likelihoods with known optima and limits, for testing searches without the model."""

import numpy as np

from rovedist.inference.search import Value
from rovedist.inference.space import Axis, Space


def plane(*bounds, arbitrary=False):
    """A space whose coordinates are its values."""
    axes = (
        Axis(f"habitat.{i}", i, low, high, 1.0, 0.0, 1.0, (arbitrary, arbitrary))
        for i, (low, high) in enumerate(bounds)
    )
    return Space(tuple(axes), {"step_rate": 1.0, "step_shape": 1.0, "baseline": 1.0}, "saturating")


def least_squares(residuals, misjudged=1.0):
    """The surface -|residuals(x)|^2 / 2, whose information is off by a factor, as real ones are."""

    def evaluate(request):
        x = np.array(list(request.parameters.habitat.values()))
        r = np.array(residuals(x))
        slopes = np.array([np.imag(residuals(x + 1e-20j * e)) * 1e20 for e in np.eye(len(x))])
        return Value(float(-r @ r / 2), -slopes @ r, misjudged * slopes @ slopes.T)

    return evaluate


def solve(search, evaluate):
    try:
        requests = next(search)
        while True:
            requests = search.send([evaluate(request) for request in requests])
    except StopIteration as stop:
        return stop.value
