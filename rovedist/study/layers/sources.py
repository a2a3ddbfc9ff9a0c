"""From a layer's keys in the study file to its Source: a raster, dated maps or shapes."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from rovedist.errors import InputError
from rovedist.study.gis_files import NotVectorError, vector_files
from rovedist.study.layers.map_dates import has_dated_bands, with_maps
from rovedist.study.layers.opening import NotRasterError, open_file, raster_files
from rovedist.study.layers.raster import footprint
from rovedist.study.layers.raster_file import SeveralMapsError
from rovedist.study.layers.source import VERSION, Footprint, Source
from rovedist.study.layers.vector import features_of
from rovedist.study.layers.vector_keys import vector_source
from rovedist.study.paths import is_pattern, series_files
from rovedist.study.study_file import LayerTable

_PASSED_ON = {
    *("band", "variable", "crs", "infer", "nodata", "valid_range", "scale", "offset"),
    *("tolerance", "date_order", "encoding"),
}
"""The layer's keys that a Source has as they are."""


def source_of(
    name: str,
    layer: LayerTable,
    folder: Path,
    tracked: tuple[float, float] | None,
    notes: list[str],
) -> tuple[Source, LayerTable]:
    """The layer's source, and its keys with codes for a vector layer's classes.

    `tracked` has the first and the last time of the fixes, if they have times.
    """
    file = (folder / Path(layer.file or "").expanduser()).resolve()
    keys = layer.model_dump(mode="json", include=_PASSED_ON)
    source = Source(name, str(file), version=VERSION, **keys)
    asked = bool(layer.layer or layer.field or layer.kind == "distance")
    if layer.file and is_series(file):
        raise InputError(f"layers.{name}: for the dated maps in {file}, write {{ files = ... }}")
    shapes = replace(source, variable=layer.layer, column=layer.field)
    if layer.file and is_vector(shapes, asked):
        return vector_source(shapes, layer, notes)
    if asked:
        raise InputError(
            f'layers.{name}: field, layer and kind = "distance" are for one vector file, such as a '
            "GeoPackage or a shapefile, and not for rasters"
        )
    if layer.files or layer.dates or (layer.band is None and has_dated_bands(source)):
        if layer.kind == "categorical":
            raise InputError(
                f"layers.{name}: a dated layer cannot be categorical. Make a 0/1 layer for each "
                "class that matters, with classes = [...]."
            )
        files = series_files(name, layer.files, folder) if layer.files else [file]
        return with_maps(source, files, layer.dates, tracked), layer
    return source, layer


def is_series(path: Path) -> bool:
    """Whether this is a pattern, or a folder of rasters.

    An ArcInfo grid and a geodatabase are folders too, but each is one file to GDAL.
    """
    if not path.is_dir():
        return is_pattern(path)
    return path.suffix.lower() != ".gdb" and bool(_why_no_raster(Source("", str(path))))


def _why_no_raster(source: Source) -> str | None:
    try:
        with suppress(SeveralMapsError), open_file(source):
            pass
    except NotRasterError as error:
        return str(error)
    return None


def is_vector(source: Source, asked: bool = False) -> bool:
    """Whether GDAL reads the file as shapes. Raises an InputError if it reads it as nothing.

    A file that holds both is a raster, unless the layer's keys have `asked` for shapes.
    """
    not_raster = _why_no_raster(source)
    if not (not_raster or asked):
        return False
    try:
        features_of(source)
    except NotVectorError as error:
        if not not_raster:
            return False
        nor = str(error).removeprefix(f"{source.where} cannot be read")
        raise (error if asked else InputError(f"{not_raster}, or{nor}")) from None
    return True


def footprints(sources: Iterable[Source]) -> dict[str, Footprint]:
    """Where each raster layer lies, by name. A vector layer reaches everywhere."""
    return {source.layer: footprint(source) for source in sources if not source.vector}


def files_of(source: Source) -> list[Path]:
    """Every existing file that the layer's values depend on, each once, in a fixed order."""
    paths = map(Path, dict.fromkeys([it["file"] for it in source.maps] or [source.file]))
    parts = vector_files if source.vector else raster_files
    return list(dict.fromkeys(file for path in paths for file in parts(path) if file.is_file()))
