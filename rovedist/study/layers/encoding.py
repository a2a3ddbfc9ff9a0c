"""What a raster's stored numbers mean: which are codes for no data, and how the rest are scaled."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import rasterio
from numpy.typing import NDArray

from rovedist.model.grid import Floats
from rovedist.study.layers.source import Source

FILLERS = (-9999, -99999, -32767, -32768)
"""What programs write for missing data. A file may have lost the note that says so."""

_CERTAIN = (*FILLERS, -999999, -(2**31), 1 - 2**31, 2**31 - 1, 2**32 - 1)
_HUGE = 0.99e20
_TYPE_LIMITS = {"int16": (32767,), "uint16": (65535,)}
DOUBTFUL = (
    *(-28672, -9998, -8888, -3000, -999.9, -999, -128, -99, 200, *range(248, 256), 999, 9999),
    *(*range(32761, 32768), *range(65529, 65536), 99999),
)
"""Codes of some products and measurements in others; `stray_codes` tells which."""

_NO_UNIT = ("", "1", "none", "unitless", "dimensionless", "unknown", "n/a", "na", "no_units")


@dataclass(frozen=True)
class Encoding:
    """`nodata` and `valid_range` are stored numbers. A value is `stored * scale + offset`."""

    nodata: tuple[float, ...]
    valid_range: tuple[float, float]
    scale: float
    offset: float
    unit: str

    @cached_property
    def _codes(self) -> Floats:
        """A float32 file holds a code such as -999.9 only to its own precision."""
        codes = np.array(self.nodata)
        with np.errstate(over="ignore"):
            return np.union1d(codes, codes.astype(np.float32))

    def invalid(self, stored: Floats) -> NDArray[np.bool_]:
        low, high = self.valid_range
        least, most = np.fmin.reduce(stored, axis=None), np.fmax.reduce(stored, axis=None)
        possible = self._codes[(self._codes >= least) & (self._codes <= most)]
        return ~((stored >= low) & (stored <= high)) | np.isin(stored, possible)


def encoding_of(dataset: rasterio.DatasetReader, band: int, source: Source) -> Encoding:
    """The layer's keys come first, then the file's metadata."""
    tags = {key.lower(): text for key, text in (dataset.tags() | dataset.tags(band)).items()}
    dtype = dataset.dtypes[band - 1]
    scale, offset = dataset.scales[band - 1], dataset.offsets[band - 1]
    nodata, valid = list(source.nodata), (-math.inf, math.inf)
    if source.infer:
        whole = "int" in dtype
        tagged = (*_numbers(tags, "scale_factor"), 1.0)[0] or 1.0
        # A file that was converted to its real values often keeps the tags of the packed one.
        unpacked = not whole and scale == 1 and tagged != 1
        if whole and (scale, offset) == (1, 0):
            scale, offset = tagged, (*_numbers(tags, "add_offset"), 0.0)[0]
        if not unpacked:
            valid = _valid_range(tags, whole, scale, offset)
        if _is_divisor(scale, valid[1], tags):
            scale, offset = 1 / scale, -offset / scale
        nodata += _numbers(tags, "_fillvalue", "missing_value", "fill_value", "fillvalue")
        declared = [code for code in _TYPE_LIMITS.get(dtype, ()) if code != valid[1]]
        nodata += [*_CERTAIN, *declared, *filter(lambda it: it is not None, [dataset.nodata])]
        valid = max(valid[0], -_HUGE), min(valid[1], _HUGE)
    unit = " ".join((dataset.units[band - 1] or tags.get("units") or tags.get("unit", "")).split())
    low, high = source.valid_range or valid
    return Encoding(
        tuple(nodata),
        (low, high),
        scale if source.scale is None else source.scale,
        offset if source.offset is None else source.offset,
        unit if unit.lower() not in _NO_UNIT and unit.isprintable() and len(unit) <= 40 else "",
    )


def stray_codes(stored: Floats) -> list[float]:
    """Those of a continuous layer's distinct, sorted values that are usual codes and lie far from
    all the others, like 255 in a cover of 0 to 100, or -999 in heights of -5 to 2,500."""
    usual = np.isin(stored.astype(np.float32), np.array(DOUBTFUL, dtype=np.float32))
    others = stored[~usual]
    if len(others) < 2:
        return []
    low, high = others.min(), others.max()
    far = min(high - low, 10 * np.diff(others).max())
    return [
        code
        for code in stored[usual].tolist()
        if max(low - code, code - high) >= max(far, abs(code) / 2)
        or (code < 0 <= low and high < abs(code) * 10 and -code >= 999)
    ]


def _numbers(tags: Mapping[str, str], *names: str) -> list[float]:
    """GDAL writes lists as `0, 100` or `{0,100}`."""
    number = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
    found = (re.findall(number, tags.get(name, ""), re.IGNORECASE) for name in names)
    return [value for texts in found for value in map(float, texts) if math.isfinite(value)]


def _valid_range(
    tags: Mapping[str, str], whole: bool, scale: float, offset: float
) -> tuple[float, float]:
    ends = _numbers(tags, "valid_range")
    if len(ends) != 2:
        ends = [(*_numbers(tags, "valid_min"), -math.inf)[0]]
        ends += [(*_numbers(tags, "valid_max"), math.inf)[0]]
    low, high = ends
    if not low < high:
        return -math.inf, math.inf
    # The conventions ask for stored numbers, but some products give -0.2 to 1 for packed values.
    fractional = any(math.isfinite(end) and not end.is_integer() for end in ends)
    if whole and 0 < scale < 1 and (fractional or high - low <= 2):
        return (low - offset) / scale - 0.5, (high - offset) / scale + 0.5
    if not whole:  # as rounded in the file
        return low - abs(low) * 1e-6, high + abs(high) * 1e-6
    return low, high


def _is_divisor(scale: float, highest: float, tags: Mapping[str, str]) -> bool:
    """MODIS's vegetation indices and reflectances give as their scale what the values were
    multiplied by, and GDAL passes it on as what to multiply them by."""
    if scale not in (10, 100, 1000, 10_000, 100_000):
        return False
    from_hdf4 = "calibrated_nt" in tags or "scale_factor_err" in tags
    return from_hdf4 or scale == 10_000 or (scale >= 100 and scale <= highest <= 2 * scale)
