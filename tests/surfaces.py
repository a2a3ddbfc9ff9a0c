"""Log-likelihoods with known optima and limits, for testing searches without the model."""

import numpy as np

from rovedist.inference import search
from rovedist.inference.search import Value
from rovedist.inference.space import Axis, Space


def plane(*bounds, arbitrary=False):
    """A space whose coordinates are its values."""
    axes = (
        Axis(f"habitat.{i}", i, "linear", low, high, 0.0, 1.0, 1.0, (arbitrary, arbitrary))
        for i, (low, high) in enumerate(bounds)
    )
    return Space(tuple(axes), {"step_rate": 1.0, "step_shape": 1.0, "baseline": 1.0}, "saturating")


def least_squares(residuals, misjudged=1.0):
    """The surface -|residuals(x)|^2 / 2, whose information is off by a factor, as real ones are."""

    def evaluate(request):
        x = np.array(list(request.parameters.habitat.values()))
        r = np.array(residuals(x))
        jacobian = np.array([np.imag(residuals(x + 1e-20j * e)) * 1e20 for e in np.eye(len(x))])
        return Value(
            *(
                np.array([one])
                for one in (-r @ r / 2, -jacobian @ r, misjudged * jacobian @ jacobian.T)
            )
        )

    return evaluate


def solve(steps, evaluate):
    return search.solve(steps, lambda requests: [evaluate(request) for request in requests])
