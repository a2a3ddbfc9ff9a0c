"""The bands of a smooth term: a basis of the natural cubic splines of a layer."""

import numpy as np

from rovedist.errors import InputError
from rovedist.model.grid import Floats
from rovedist.study.study import Band

OUTER = 0.01
"""The share of the values that lies beyond each outer knot."""
SAMPLE = 200_000
"""The knots and the basis come from about so many values."""


def _knots(layer: str, values: Floats, df: int) -> Floats:
    """Evenly spaced quantiles: of the values or, if one is too common, of the distinct values."""
    for sample in values, np.unique(values):
        knots = np.quantile(sample, np.linspace(OUTER, 1 - OUTER, df + 1), method="nearest")
        if np.diff(knots).min() > 1e-6 * np.ptp(knots):
            return knots
    raise InputError(
        f"model.habitat: {layer} has too few distinct values near the tracks for a smooth term "
        f"with {df} degrees of freedom. Give it fewer, as in s({layer}, 2), or list {layer} itself."
    )


def spline_bands(band: Band, values: Floats, df: int) -> list[Band]:
    """The bands that, with `band` itself, span a smooth term. `values` are a sample of its own.

    Each has one more bend than the one before. Over the values they have a mean of 0 and a
    standard deviation of 1, and are uncorrelated with each other and with the layer.
    """
    knots = _knots(band.layer, values, df)
    heights = np.polynomial.chebyshev.chebvander(np.linspace(-1, 1, df + 1), df)
    heights[:, 1] = (knots - knots[0]) / np.ptp(knots)

    def spline(number: int, own: Floats, low: float = 0.0, high: float = 0.0) -> Band:
        name, at = f"s({band.layer}).{number}", (knots.tolist(), own.tolist())
        return Band(name, band.layer, "continuous", 0.0, 1.0, low, high, 1.0, "", *at)

    first = np.column_stack([spline(0, it).transformed(values) for it in heights.T])
    factor = np.linalg.qr(first / len(values) ** 0.5, mode="r")
    heights = heights @ np.linalg.inv(factor) * np.sign(np.diag(factor))
    span = np.append(band.center + band.scale * np.linspace(band.low, band.high, 200), values)
    bands = []
    for number in range(2, df + 1):
        taken = spline(number, heights[:, number]).transformed(span)
        bands.append(spline(number, heights[:, number], float(taken.min()), float(taken.max())))
    return bands
