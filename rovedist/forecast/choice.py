"""The rule by which a hindcast chooses between two forecasts."""

from collections.abc import Sequence

import numpy as np

from rovedist.model.grid import Floats
from rovedist.results.hindcast import MEASURES, Horizon

ENOUGH_COVERAGE = 0.85
"""The share that 90% intervals must hold before their sharpness counts."""


def _losses(rows: Sequence[Horizon], cell: float) -> dict[str | None, tuple[float, float]]:
    """How far the coverage falls short, and the mean interval score: without each animal, and
    under None with all."""
    by_animal: dict[str | None, Floats] = {None: np.zeros((3, len(MEASURES)))}
    for row in rows:
        sums = by_animal.setdefault(row.animal, np.zeros_like(by_animal[None]))
        sums[:, MEASURES.index(row.measure)] += 1, row.held, row.score(cell)
    total, found = np.sum([*by_animal.values()], axis=0), {}
    for animal, sums in by_animal.items():
        counts, held, scores = total - sums
        shortfall = max(ENOUGH_COVERAGE - float((held / counts).min()), 0.0)
        found[animal] = shortfall, float(scores.sum() / counts.sum())
    return found


def chosen(
    alike: Sequence[Horizon], varying: Sequence[Horizon], cell: float
) -> tuple[list[Horizon], bool]:
    """The record, and whether the forecast of animals that vary is the better one.

    That is the one whose intervals hold; if both do, the one with the lower interval score. Each
    animal's record is that of the forecast which the other animals choose.
    """
    of_varying, of_alike = _losses(varying, cell), _losses(alike, cell)
    varies = {without: of_varying[without] < of_alike[without] for without in of_alike}
    pairs = zip(varying, alike, strict=True)
    return [one if varies[one.animal] else other for one, other in pairs], varies[None]
