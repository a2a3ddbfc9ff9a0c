"""Opening a layer's raster file, whatever its format, and listing the files that it is made of."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import rasterio
from rasterio.errors import RasterioError

from rovedist.errors import InputError
from rovedist.study.archives import is_archive, starts_with, unpacked
from rovedist.study.layers.netcdf import open_netcdf
from rovedist.study.layers.raster_file import (
    GdalFile,
    RasterFile,
    SeveralMapsError,
    open_dataset,
    terra_times_file,
)
from rovedist.study.layers.source import Source
from rovedist.study.paths import check_exists

CACHE_BYTES = 128 * 2**20
"""GDAL would otherwise keep up to 5% of the machine's memory in every process."""

_HDF4 = b"\x0e\x03\x13\x01"


class NotRasterError(InputError):
    """GDAL cannot read the file as a raster that says where it lies."""


@contextmanager
def naming_failures(source: Source) -> Iterator[None]:
    """Failures to open or read become an InputError that names the layer and its file."""
    try:
        yield
    except (RasterioError, OSError) as error:
        if starts_with(Path(source.file), _HDF4):
            raise InputError(
                f"{source.where} is in the HDF4 format, which cannot be read here. Convert the map "
                "that you need to GeoTIFF: open it in QGIS and export it, or list its maps with "
                "gdalinfo and run gdal_translate on one. NASA's AppEEARS serves MODIS as GeoTIFF."
            ) from None
        raise NotRasterError(
            f"{source.where} cannot be read as a raster ({error.__cause__ or error})"
        ) from None


@contextmanager
def open_file(source: Source) -> Iterator[RasterFile]:
    path = Path(source.file)
    check_exists(path, source.where)
    with rasterio.Env(GDAL_CACHEMAX=CACHE_BYTES), ExitStack() as stack:
        with naming_failures(source):
            if is_archive(path):
                file = _open_member(source, stack)
            else:
                file = _open(path, source.variable, source.where, stack)
        yield file


def _open(path: Path, variable: str | None, where: str, stack: ExitStack) -> RasterFile:
    file = open_netcdf(path, variable, where, stack) or GdalFile(path, variable, where, stack)
    if file.affine.is_identity or file.affine.is_degenerate:
        raise NotRasterError(f"{where} does not say where it lies; export it as a GeoTIFF")
    return file


def _open_member(source: Source, stack: ExitStack) -> RasterFile:
    """The one raster in an archive. If there are several, `variable` names its file."""
    members = stack.enter_context(unpacked(Path(source.file), source.where))
    if named := [it for it in members if it.name == source.variable]:
        return _open(named[0], None, source.where, stack)
    found, parts = {}, set()
    for member in members:
        if member not in parts:
            with suppress(RasterioError, NotRasterError):
                found[member] = _open(member, source.variable, source.where, stack)
                parts |= set(raster_files(member)) - {member}
    rasters = [it for it in found if it not in parts]
    if not rasters:
        raise NotRasterError(f"{source.where} holds no raster that can be read")
    if len(rasters) > 1:
        raise SeveralMapsError(source.where, [it.name for it in rasters])
    return found[rasters[0]]


def raster_files(path: Path) -> list[Path]:
    """The files that GDAL lists for a raster, and those of the rasters that a VRT points to."""
    found, waiting = {path: None}, [path]
    while waiting:
        with suppress(RasterioError), open_dataset(waiting.pop()) as dataset:
            new = [it for it in map(Path, dataset.files) if it not in found]
            found |= dict.fromkeys(new)
            waiting += new if dataset.driver == "VRT" else []
    return [it for it in (*found, terra_times_file(path)) if it.is_file()]
