"""From a layer's keys in the study file to its Source: a raster, dated maps or shapes."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from rovedist.errors import InputError
from rovedist.study.layers.map_dates import has_dated_bands, with_maps
from rovedist.study.layers.raster import footprint
from rovedist.study.layers.source import Footprint, Source
from rovedist.study.layers.vector import SUFFIXES, are_areas, features_of, labels_of
from rovedist.study.paths import is_pattern, series_files
from rovedist.study.study_file import LayerTable
from rovedist.study.tracks.fixes import name_key

OUTSIDE = "outside"
"""The class of the land that no polygon covers."""


def source_of(name: str, layer: LayerTable, folder: Path) -> tuple[Source, LayerTable]:
    """Also the layer's keys, with codes for a vector layer's classes."""
    keys = {
        "band",
        "variable",
        "crs",
        "infer",
        "nodata",
        "valid_range",
        "scale",
        "offset",
        "tolerance",
    }
    file = (folder / Path(layer.file or "").expanduser()).resolve()
    source = Source(name, str(file), **layer.model_dump(mode="json", include=keys))
    if layer.file and is_series(file):
        raise InputError(f"layers.{name}: for the dated maps in {file}, write {{ files = ... }}")
    if layer.file and is_vector(
        source, bool(layer.layer or layer.field or layer.kind == "distance")
    ):
        return _vector(replace(source, variable=layer.layer, column=layer.field), layer)
    if layer.kind == "distance" or layer.field or layer.layer:
        raise InputError(
            f'layers.{name}: field, layer and kind = "distance" are for one GeoPackage, shapefile '
            "or GeoJSON file, not for rasters"
        )
    if layer.files or layer.dates or (layer.band is None and has_dated_bands(source)):
        if layer.kind == "categorical":
            raise InputError(
                f"layers.{name}: a dated layer cannot be categorical. Make a 0/1 layer for each "
                "class that matters, with classes = [...]."
            )
        files = series_files(name, layer.files, folder) if layer.files else [file]
        return with_maps(source, files, layer.dates), layer
    return source, layer


def is_series(path: Path) -> bool:
    """A pattern, or a folder of rasters that is not itself one, as ArcInfo's grids are."""
    if path.is_dir():
        return not is_raster(Source("", str(path)))
    return is_pattern(path)


def is_raster(source: Source) -> bool:
    try:
        footprint(replace(source, band=1))
    except InputError as error:
        return "holds several maps" in str(error)
    return True


def is_vector(source: Source, asked: bool = False) -> bool:
    """A GeoPackage may hold rasters too, and is one unless the layer's keys have `asked`."""
    suffix = Path(source.file).suffix.lower()
    return suffix in SUFFIXES and (asked or suffix != ".gpkg" or not is_raster(source))


def _vector(source: Source, layer: LayerTable) -> tuple[Source, LayerTable]:
    (shapes, _, values), where = features_of(source), f"layers.{source.layer}"
    found = (
        {
            name_key(it): it
            for it in sorted(
                filter(None, set(labels_of(values))), key=lambda it: (name_key(it), it)
            )
        }
        if values is not None
        else {}
    )
    if unused := layer.model_fields_set & {
        "band",
        "variable",
        "nodata",
        "valid_range",
        "dates",
        "tolerance",
        "resampling",
    }:
        raise InputError(
            f"{where}: {min(unused)} is for rasters, and {source.file} is a vector file"
        )
    given = [*(layer.classes or []), *(it for own in (layer.groups or {}).values() for it in own)]
    if unknown := [it for it in given if name_key(str(it)) not in {*found, OUTSIDE}]:
        advice = (
            f"There are {', '.join(found.values())[:500]}"
            if layer.field
            else "Set field to their column"
        )
        raise InputError(f"{where}: no feature has the class {unknown[0]!r}. {advice}.")
    if layer.kind == "distance":
        source = replace(source, vector="distance", labels=[*map(str, layer.classes or [])])
        return source, layer.model_copy(
            update={
                "kind": "continuous",
                "classes": None,
                "unit": layer.unit or "m" * (not layer.scale),
            }
        )
    if not are_areas(shapes).any() or layer.kind == "slope":
        raise InputError(
            f"{where}: {source.file} has no polygons. For metres to the nearest feature, set kind "
            '= "distance".'
        )
    if layer.kind == "continuous" and values is not None:
        if values.dtype.kind not in "iuf":
            raise InputError(f'{where}: field {layer.field} holds text; set kind = "categorical"')
        return replace(source, vector="values"), layer
    source = replace(source, vector="classes", labels=[*found.values()])
    codes = {key: i for i, key in enumerate(found, 1)}

    def coded(labels: Iterable[int | str]) -> list[int]:
        return [codes.get(name_key(str(label)), 0) for label in labels]

    if layer.classes or values is None:
        return source, layer.model_copy(
            update={"kind": None, "classes": coded(layer.classes or []) or [1]}
        )
    groups = {name: coded(own) for name, own in (layer.groups or {}).items()}
    reference = layer.reference
    for label in () if groups else found.values():
        name = re.sub(r"[^\w .-]", "_", label.replace("<", "under ").replace(">", "over "))
        name += f"_{len(groups) + 1}" * (name in groups)
        groups[name] = coded([label])
        reference = name if name_key(label) == name_key(layer.reference or "") else reference
    if not any(0 in own for own in groups.values()):
        groups.setdefault(OUTSIDE, []).append(0)
    return source, layer.model_copy(
        update={"kind": "categorical", "groups": groups, "reference": reference}
    )


def footprints(sources: Iterable[Source]) -> dict[str, Footprint]:
    """Of the rasters. A vector layer reaches everywhere."""
    return {source.layer: footprint(source) for source in sources if not source.vector}
