"""What is needed of a raster file, and how GDAL gives it."""

import json
import math
import warnings
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from datetime import datetime, timedelta
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
import pyproj
import rasterio
from rasterio.enums import MaskFlags
from rasterio.errors import NodataShadowWarning, NotGeoreferencedWarning
from rasterio.transform import Affine
from rasterio.windows import Window

from rovedist.errors import InputError
from rovedist.model.grid import Floats


class BandInfo(NamedTuple):
    """What a file declares of one band. The keys of `tags` are in lower case."""

    dtype: str
    nodata: float | None
    scale: float
    offset: float
    unit: str
    tags: Mapping[str, str]


class TimeAxis(NamedTuple):
    """A time axis by the CF conventions. Both arrays count `units`, such as "days since 2000-1-1".

    `bounds` has the start and the end of each band's period, if the file gives them.
    """

    units: str
    calendar: str
    values: Floats
    bounds: Floats | None = None


class RasterFile(Protocol):
    """An open file of `count` bands, which are numbered from 1."""

    count: int
    rows: int
    cols: int
    affine: Affine
    crs: str | None

    def info(self, band: int) -> BandInfo: ...

    def read(self, bands: Sequence[int], window: Window) -> Floats:
        """(band, row, column) stored numbers, NaN where the file itself marks no data."""

    def time_axis(self) -> TimeAxis | None: ...

    def time_tags(self) -> list[str]:
        """Each band's date as the program that wrote it noted it; empty where there is none."""

    def band_names(self) -> list[str]: ...


class SeveralMapsError(InputError):
    """The file is a raster, but the layer does not say which of its maps to read."""

    def __init__(self, where: str, names: Sequence[str]) -> None:
        super().__init__(f"{where} holds several maps; set variable to one of {list(names)}")


def open_dataset(name: Path | str) -> rasterio.DatasetReader:
    with warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
        return rasterio.open(name)


def crs_of(dataset: rasterio.DatasetReader) -> str | None:
    return _map_crs(dataset.crs.to_wkt()) if dataset.crs else None


@cache
def _map_crs(wkt: str) -> str | None:
    """The system as pyproj writes it; None for a local one, which is nowhere on Earth."""
    crs = pyproj.CRS(wkt)
    return crs.to_wkt() if crs.is_projected or crs.is_geographic else None


def terra_times_file(path: Path) -> Path:
    """Where older versions of the R package terra keep a raster's times."""
    return path.with_name(path.name + ".aux.json")


class GdalFile:
    """A RasterFile that GDAL reads. It stays open until `stack` is closed."""

    def __init__(self, path: Path, variable: str | None, where: str, stack: ExitStack) -> None:
        dataset = stack.enter_context(open_dataset(path))
        if not dataset.count or (variable and dataset.subdatasets):
            maps = {name.rpartition(":")[2].strip("/"): name for name in dataset.subdatasets}
            if variable not in maps:
                raise SeveralMapsError(where, list(maps))
            dataset = stack.enter_context(open_dataset(maps[variable]))
        self._dataset, self._path = dataset, path
        self._alpha = _has_alpha(dataset)
        self.count = dataset.count - self._alpha
        self.rows, self.cols = dataset.height, dataset.width
        self.affine, self.crs = dataset.transform, crs_of(dataset)

    @cached_property
    def _tags(self) -> dict[str, str]:
        return self._dataset.tags()

    @cached_property
    def _flags(self) -> Sequence[Sequence[MaskFlags]]:
        return self._dataset.mask_flag_enums

    def _band_tags(self, band: int) -> dict[str, str]:
        return {key.lower(): text for key, text in self._dataset.tags(band).items()}

    def info(self, band: int) -> BandInfo:
        dataset, index = self._dataset, band - 1
        return BandInfo(
            dataset.dtypes[index],
            dataset.nodatavals[index],
            dataset.scales[index],
            dataset.offsets[index],
            dataset.units[index] or "",
            {key.lower(): text for key, text in self._tags.items()} | self._band_tags(band),
        )

    def read(self, bands: Sequence[int], window: Window) -> Floats:
        values = self._dataset.read(list(bands), window=window, out_dtype="float64")
        flags = {flag for band in bands for flag in self._flags[band - 1]}
        if flags != {MaskFlags.all_valid} and (self._alpha or MaskFlags.alpha not in flags):
            with warnings.catch_warnings(action="ignore", category=NodataShadowWarning):
                values[self._dataset.read_masks(list(bands), window=window) == 0] = np.nan
        return values

    def time_axis(self) -> TimeAxis | None:
        """The axis of the NetCDF file which this one was converted from."""
        for key, units in self._tags.items():
            axis = key.removesuffix("#units")
            tag = f"netcdf_dim_{axis.lower()}"
            if " since " in units and tag in self._band_tags(1):
                values = [self._band_tags(band).get(tag, "nan") for band in self._bands()]
                calendar = self._tags.get(f"{axis}#calendar", "standard")
                return TimeAxis(units, calendar, np.array(values, float))
        return None

    def time_tags(self) -> list[str]:
        with suppress(OSError, ValueError, LookupError, TypeError):
            times = json.loads(terra_times_file(self._path).read_bytes())["time"]
            if len(times) == self.count:
                return list(map(str, times))
        return [_time_tag(self._band_tags(band)) for band in self._bands()]

    def band_names(self) -> list[str]:
        return [name or "" for name in self._dataset.descriptions[: self.count]]

    def _bands(self) -> range:
        return range(1, self.count + 1)


def _has_alpha(dataset: rasterio.DatasetReader) -> bool:
    """Whether the last band is a mask. GDAL labels any fourth band of bytes so by default."""
    if dataset.count < 2 or dataset.colorinterp[-1].name != "alpha":
        return False
    sample = dataset.read(dataset.count, out_shape=(64, 64))
    unnamed = (dataset.descriptions[-1] or "alpha").lower() == "alpha"
    extremes = np.isin(sample, (0, 255, 65535))
    return bool(unnamed and extremes.mean() > 0.9 and sample.max() in (0, 255, 65535))


def _time_tag(tags: Mapping[str, str]) -> str:
    """A band's date. terra writes it as text, GRIB as seconds, and Earth Engine as milliseconds."""
    for key, unit in (("grib_valid_time", 1), ("system:time_start", 1e-3)):
        with suppress(LookupError, ValueError, OverflowError):
            seconds = math.floor(float(tags[key].split()[0]) * unit)
            return (datetime(1970, 1, 1) + timedelta(seconds=seconds)).isoformat()
    return tags.get("date_time") or tags.get("time") or tags.get("date") or ""
