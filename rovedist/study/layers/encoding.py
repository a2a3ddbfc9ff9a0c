"""What a raster's stored numbers mean: which are codes for no data, and how the rest are scaled."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from rovedist.model.grid import Floats
from rovedist.study.layers.raster_file import BandInfo
from rovedist.study.layers.source import Source
from rovedist.study.missing_codes import FILL_VALUES, HUGE, is_among

_TYPE_LIMITS = {"int16": (32767,), "uint16": (65535,)}
_NO_UNIT = ("", "1", "none", "unitless", "dimensionless", "unknown", "n/a", "na", "no_units")


@dataclass(frozen=True)
class Encoding:
    """How to read one band. A value is `stored * scale + offset`; the rest are stored numbers.

    `nodata` and `valid_range` are what the file or the layer declares. `fill_values` are no data
    too, though nothing says so. Any number within `trusted` is a value by the file's own word.
    """

    nodata: tuple[float, ...]
    valid_range: tuple[float, float]
    fill_values: tuple[float, ...]
    trusted: tuple[float, float]
    scale: float
    offset: float
    unit: str

    def mask(self, stored: Floats, keep_fill_values: bool = False) -> None:
        """Set the cells without data to NaN."""
        low, high = self.valid_range
        codes = self.nodata if keep_fill_values else self.nodata + self.fill_values
        stored[(stored < low) | (stored > high) | is_among(stored, codes)] = np.nan


def encoding_of(band: BandInfo, source: Source) -> Encoding:
    """A band's encoding. The layer's keys come first, then the file's metadata."""
    tags, scale, offset, whole = band.tags, band.scale, band.offset, "int" in band.dtype
    declared: list[float] = []
    fill: list[float] = []
    valid = -math.inf, math.inf
    if source.infer:
        tagged = (*_numbers(tags, "scale_factor"), 1.0)[0] or 1.0
        # A file that was converted to its real values often keeps the tags of the packed one.
        unpacked = not whole and scale == 1 and tagged != 1
        if whole and (scale, offset) == (1, 0):
            scale, offset = tagged, (*_numbers(tags, "add_offset"), 0.0)[0]
        if not unpacked:
            valid = _valid_range(tags, whole, scale, offset)
        if _is_divisor(scale, valid[1], tags):
            scale, offset = 1 / scale, -offset / scale
        declared = _numbers(tags, "_fillvalue", "missing_value", "fill_value", "fillvalue")
        declared += [] if band.nodata is None else [band.nodata]
        fill = [*FILL_VALUES, *(it for it in _TYPE_LIMITS.get(band.dtype, ()) if it != valid[1])]
    low, high = source.valid_range or valid
    vouched = source.valid_range or _vouches_for_values(band, valid, declared, offset)
    trusted = (low, high) if vouched else (math.inf, -math.inf)
    if source.version > 1:
        fill = [it for it in fill if not trusted[0] <= it <= trusted[1]]
    if source.infer:
        low, high = max(low, -HUGE), min(high, HUGE)
    unit = " ".join((band.unit or tags.get("units") or tags.get("unit", "")).split())
    return Encoding(
        (*source.nodata, *declared),
        (low, high),
        tuple(it for it in fill if it not in source.measured),
        trusted,
        scale if source.scale is None else source.scale,
        offset if source.offset is None else source.offset,
        unit if unit.lower() not in _NO_UNIT and unit.isprintable() and len(unit) <= 40 else "",
    )


def _vouches_for_values(
    band: BandInfo, valid: tuple[float, float], nodata: Sequence[float], offset: float
) -> bool:
    """Whether the file says that each number in its valid range is a measurement.

    Packing with an offset does: it spreads the values over all numbers but the no-data value. A
    range does not if the file lists flags as well, or if it is just that of the type.
    """
    width = HUGE
    if band.dtype.startswith(("int", "uint")):
        limits = np.iinfo(band.dtype)
        if offset and any(limits.min <= it <= limits.max for it in nodata):
            return True
        width = limits.max - limits.min - 2
    return valid[1] - valid[0] < width and not band.tags.keys() & {"flag_values", "key"}


def _numbers(tags: Mapping[str, str], *names: str) -> list[float]:
    """The finite numbers in these tags. GDAL writes lists as `0, 100` or `{0,100}`."""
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
    """Whether the scale is what the values were multiplied by, as in MODIS's vegetation indices
    and reflectances. GDAL passes it on as what to multiply them by."""
    if scale not in (10, 100, 1000, 10_000, 100_000):
        return False
    from_hdf4 = "calibrated_nt" in tags or "scale_factor_err" in tags
    return from_hdf4 or scale == 10_000 or (scale >= 100 and scale <= highest <= 2 * scale)
