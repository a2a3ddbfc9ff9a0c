"""Used-habitat calibration (Fieberg et al. 2018), from steps that are drawn one step ahead."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from rovedist.model.grid import Floats
from rovedist.results.diagnostics import UsedHabitat
from rovedist.study.study import Study

MOST_STEPS = 30_000
FEWEST_STEPS = 30
POINTS, BANDWIDTHS = 25, 12
"""A density's points, and how many of its kernel's standard deviations they span."""
LEVEL = 0.05
"""At most this share of the studies that a model has made leave one of its envelopes."""


def _calibrated(band: int, ends: NDArray[np.float32], is_class: bool, layers: int) -> UsedHabitat:
    """From the (step, end) values of one band. The envelope holds for `layers` of them at once."""
    points: Floats = np.ones(1)
    weights: NDArray[np.floating] = ends[None]
    if not is_class:
        low, high = np.quantile(ends[:, :-1], [0.01, 0.99])
        points, width = np.linspace(low, high, POINTS), (high - low) / BANDWIDTHS or 1.0
        distances = (ends - points[:, None, None].astype(np.float32)) / np.float32(width)
        weights = np.exp(-(distances**2) / 2) / np.float32(width * np.sqrt(2 * np.pi))
    used = weights[..., :-1]
    # Under the model, any of a step's ends could have been the observed one.
    variances = used.var(axis=2, ddof=1).sum(axis=1, dtype=float) * (1 + 1 / (used.shape[2] - 1))
    tests = layers * (1 if is_class else BANDWIDTHS)
    margin: Floats = -ndtri(LEVEL / 2 / tests) * np.sqrt(variances) / len(ends)
    parts = used[..., :1], used[..., 1:], weights[..., -1:]
    observed, predicted, available = (np.nanmean(it, axis=(1, 2), dtype=float) for it in parts)
    return UsedHabitat(
        band, *(it.tolist() for it in (points, observed, predicted, available, margin))
    )


def used_habitat(study: Study, animals: Sequence[NDArray[np.float32]]) -> list[UsedHabitat]:
    """For each layer and class, also those in no term. `animals` has each `Predicted.habitat`."""
    ends = np.concatenate(animals, axis=1)
    ends = ends[:, ~np.isnan(ends[0, :, :-1]).any(axis=1)]
    bands = [index for index, it in enumerate(study.bands) if it.spread and not it.knots]
    if ends.shape[1] < FEWEST_STEPS:
        return []
    return [
        _calibrated(it, ends[it], study.bands[it].kind == "indicator", len(bands)) for it in bands
    ]
