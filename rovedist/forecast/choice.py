"""The rule by which a hindcast chooses between two forecasts."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from rovedist.results.hindcast import MEASURES, Horizon

SOUND = 0.85
"""The share that 90% intervals must hold before their sharpness counts."""


def _fault(rows: Sequence[Horizon], cell: float) -> Callable[[str | None], tuple[float, float]]:
    """Without an animal: how far the coverage falls short, and the mean interval score."""
    animals = np.array([it.animal for it in rows])
    measures = [np.array([it.measure == measure for it in rows]) for measure in MEASURES]
    held, scores = np.array([it.held for it in rows]), np.array([it.score(cell) for it in rows])

    def fault(without: str | None) -> tuple[float, float]:
        kept = np.full(len(rows), True) if without is None else animals != without
        coverage = min(float(held[kept & measure].mean()) for measure in measures)
        return max(SOUND - coverage, 0.0), float(scores[kept].mean())

    return fault


def chosen(
    alike: Sequence[Horizon], varying: Sequence[Horizon], cell: float
) -> tuple[list[Horizon], bool]:
    """The record, and whether the forecast of animals that vary is the better one.

    That is the one whose intervals hold; if both do, the one with the lower interval score. Each
    animal's record is that of the forecast which the other animals choose.
    """
    of_varying, of_alike = _fault(varying, cell), _fault(alike, cell)

    @cache
    def varies(without: str | None) -> bool:
        return of_varying(without) < of_alike(without)

    pairs = zip(varying, alike, strict=True)
    return [one if varies(one.animal) else other for one, other in pairs], varies(None)
