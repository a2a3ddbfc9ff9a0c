"""The rule by which a hindcast chooses between two forecasts."""

from collections.abc import Sequence
from functools import cache
from statistics import fmean

from rovedist.results.hindcast import MEASURES, Horizon, coverage

SOUND = 0.85
"""The share that 90% intervals must hold before their sharpness counts."""


def chosen(
    alike: Sequence[Horizon], varying: Sequence[Horizon], cell: float
) -> tuple[list[Horizon], bool]:
    """The record, and whether the forecast of animals that vary is the better one.

    That is the one whose intervals hold; if both do, the one with the lower interval score. Each
    animal's record is that of the forecast which the other animals choose.
    """

    def fault(rows: Sequence[Horizon]) -> tuple[float, float]:
        held = min(coverage(rows, measure) for measure in MEASURES)
        return max(SOUND - held, 0.0), fmean(it.score(cell) for it in rows)

    @cache
    def varies(without: str | None) -> bool:
        one, other = ([it for it in rows if it.animal != without] for rows in (varying, alike))
        return fault(one) < fault(other)

    pairs = zip(varying, alike, strict=True)
    return [one if varies(one.animal) else other for one, other in pairs], varies(None)
