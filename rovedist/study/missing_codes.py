"""Which numbers in a raster, a field or a covariate stand for missing data without saying so.

A known code is no data if it lies far from all the other values. A 0 that does may be either, so
the user is asked. What a file or the study file declares is settled before this rule is applied.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rovedist.model.grid import Floats

FILL_VALUES = (
    *(-9999, -99999, -999999, -32767, -32768),
    *(-(2**31), 1 - 2**31, 2**31 - 1, 2**32 - 1),
)
"""What programs write for missing data. These are no data unless they lie among the values."""

HUGE = 0.99e20
"""No measurement is larger."""

CODES = (
    *(-28672, -9999.9, -9998, -8888, -7999, -6999, -3000, -999.99, -999.9, -999, -888, -128),
    *(-99.99, -99.9, -99, 255, 999, 999.9, 6999, 9999, 9999.9, 99999, 999999),
    *(*range(32761, 32768), *range(65529, 65536)),
)
"""Codes in some data and measurements in others."""

BYTE_CODES = (200, 201, 205, 206, 210, 211, 215, 220, 225, 237, 239, *range(248, 256))
"""Those of cloud, night, water and so on in maps of snow, tree cover and leaf area."""

MOST_DISTINCT = 200_000


class Verdict(NamedTuple):
    """Of the numbers that occur, `codes` are no data, and `measured` are fill values that are
    measurements here. `related` are codes of the same kind that do not occur, but would be no
    data if they did."""

    codes: list[float]
    measured: list[float]
    related: list[float]
    doubtful_zero: bool


def judge(
    samples: Iterable[Floats], known: Sequence[float] = CODES, fill: Sequence[float] = FILL_VALUES
) -> Verdict:
    """Tell codes from measurements, in samples of one quantity. NaN is passed over."""
    values, counts = _frequencies(samples, (*known, *fill))
    is_fill, is_known = is_among(values, fill), is_among(values, known)
    huge = np.abs(values) > HUGE
    ordinary = ~(is_fill | is_known | huge)
    others, usual_count = values[ordinary], counts[ordinary]
    measured = [
        value
        for value, count in zip(values[is_fill].tolist(), counts[is_fill], strict=True)
        if _blends_in(value, count, others, usual_count)
    ]
    far = [code for code in values[is_known & ~is_fill].tolist() if _is_far(code, others)]
    codes = sorted({*far, *values[is_fill | huge].tolist()} - {*measured})
    family = BYTE_CODES if any(code in BYTE_CODES for code in far) else ()
    related = [float(it) for it in family if it in known and it not in far and _is_far(it, others)]
    return Verdict(codes, measured, related, _zero_is_far(values[~np.isin(values, codes)]))


def is_among(values: Floats, codes: Sequence[float]) -> NDArray[np.bool_]:
    """Whether each value is one of the codes. A float32 holds -999.9 only to its own precision."""
    exact = np.array(codes, float)
    with np.errstate(over="ignore"):
        return np.isin(values, np.union1d(exact, exact.astype(np.float32)))


def listed(codes: Sequence[float]) -> str:
    return ", ".join(f"{code:.7g}" for code in codes)


def _frequencies(samples: Iterable[Floats], codes: Sequence[float]) -> tuple[Floats, Floats]:
    """The distinct values and their counts. Of very many, the codes, the extremes and an even
    spread of the rest are kept."""
    values, counts = np.empty(0), np.empty(0)
    for sample in samples:
        new, times = np.unique(sample[~np.isnan(sample)], return_counts=True)
        values, places = np.unique(np.append(values, new), return_inverse=True)
        counts = np.bincount(places, np.append(counts, times)).astype(float)
        if len(values) > MOST_DISTINCT:
            kept = is_among(values, (0, *codes))
            kept[:1000] = kept[-1000:] = kept[:: 4 * len(values) // MOST_DISTINCT] = True
            values, counts = values[kept], counts[kept]
    return values, counts


def _is_far(code: float, others: Floats) -> bool:
    """Whether a code is as far from the other values as 255 from a cover of 0 to 100, or -999 from
    heights of -5 to 2,500. A number that is often measured must also stand out from their gaps."""
    if len(others) and code < 0 <= others[0]:
        return True
    if len(others) < 2:
        return False
    low, high = others[0], others[-1]
    wide = min(high - low, 10 * np.diff(others).max()) if -888 < code < 9999 else 0
    return bool(max(low - code, code - high) >= max(wide, abs(code) / 2))


def _blends_in(value: float, count: float, others: Floats, counts: Floats) -> bool:
    """Whether a value has close neighbours, and is not much commoner than they are."""
    if len(others) < 10:
        return False
    nearest = np.argsort(np.abs(others - value))[:10]
    close = abs(others[nearest[0]] - value) <= min(np.diff(others).max(), abs(value) / 10)
    return bool(close and count <= 5 * counts[nearest].max())


def _zero_is_far(values: Floats) -> bool:
    """Whether 0 stands apart, as in NDVI of 3,500 to 8,500 but not in tree cover of 10 to 100."""
    others = values[values != 0]
    if len(others) == len(values) or len(others) < 5 or others[0] < 0 < others[-1]:
        return False
    gap = np.abs(others).min()
    return bool(gap >= max(np.ptp(others) / 4, 3 * np.diff(others).max()))
