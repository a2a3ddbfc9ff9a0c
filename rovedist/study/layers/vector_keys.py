"""From a vector layer's keys and its field's values to its Source and its class codes."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from rovedist.errors import InputError
from rovedist.study.layers.probing import with_verdict
from rovedist.study.layers.shapes import are_areas
from rovedist.study.layers.source import Source
from rovedist.study.layers.vector import ENCODING_ADVICE, features_of, labels_of
from rovedist.study.missing_codes import is_among, judge
from rovedist.study.study_file import LayerTable
from rovedist.study.tables.table import is_garbled
from rovedist.study.tracks.fixes import name_key

OUTSIDE = "outside"
"""The class of the land that no polygon covers."""

_FOR_RASTERS = {"band", "variable", "dates", "date_order", "tolerance", "resampling"}
_FOR_NUMBERS = {"nodata", "valid_range"}


def vector_source(source: Source, layer: LayerTable, notes: list[str]) -> tuple[Source, LayerTable]:
    """The source, and the layer's keys with codes in place of its classes' labels."""
    (shapes, _, values), where = features_of(source), f"layers.{source.layer}"
    numeric = layer.kind == "continuous" and values is not None
    if unused := layer.model_fields_set & (
        _FOR_RASTERS if numeric else _FOR_RASTERS | _FOR_NUMBERS
    ):
        fields = ' and fields of kind = "continuous"' * (min(unused) in _FOR_NUMBERS)
        raise InputError(
            f"{where}: {min(unused)} is for rasters{fields}, and {source.file} is a vector file"
        )
    if layer.kind != "distance" and (not are_areas(shapes).any() or layer.kind == "slope"):
        raise InputError(
            f"{where}: {source.file} has no polygons. For metres to the nearest feature, set kind "
            '= "distance".'
        )
    if numeric and values is not None:
        if values.dtype.kind not in "iuf":
            raise InputError(f'{where}: field {layer.field} holds text; set kind = "categorical"')
        if layer.infer and not layer.valid_range:
            numbers = values.astype(float)
            verdict = judge([numbers[~is_among(numbers, layer.nodata)]])
            source = with_verdict(source, verdict, layer, notes)
        return replace(source, vector="values"), layer
    classed = values is not None and (layer.kind != "distance" or layer.classes)
    labels = _labels(source, labels_of(values), notes) if classed and values is not None else []
    if layer.kind == "distance":
        chosen = [it for it in _named(layer.classes or [], labels, layer, where) if it != OUTSIDE]
        unit = layer.unit or "m" * (not layer.scale)
        keys = {"kind": "continuous", "classes": None, "unit": unit}
        return replace(source, vector="distance", labels=chosen), layer.model_copy(update=keys)
    source = replace(source, vector="classes", labels=labels)
    return source, _with_codes(layer, labels, where)


def _labels(source: Source, texts: Sequence[str], notes: list[str]) -> list[str]:
    """The distinct classes, in order."""
    labels = sorted(filter(None, set(texts)), key=lambda it: (name_key(it), it))
    if garbled := next(filter(is_garbled, labels), None):
        raise InputError(
            f"{source.where} has the class {garbled!r}, which is text in another encoding. "
            f"{ENCODING_ADVICE}"
        )
    spellings = Counter(map(name_key, labels))
    if alike := [it for it in labels if spellings[name_key(it)] > 1]:
        notes.append(
            f"Layer {source.layer} has classes that differ only in case, and are kept apart: "
            f"{', '.join(alike)[:300]}. If they are one, list each spelling in groups or classes."
        )
    return labels


def _spellings(name: int | str, labels: Sequence[str]) -> list[str]:
    """The class that a key names; if none is spelt so, those that differ from it only in case."""
    text = unicodedata.normalize("NFC", str(name))
    return [text] if text in labels else [it for it in labels if name_key(it) == name_key(text)]


def _named(
    names: Iterable[int | str], labels: Sequence[str], layer: LayerTable, where: str
) -> list[str]:
    """The classes that these names in the layer's keys stand for."""
    found = []
    for name in names:
        if not (own := _spellings(name, labels) or _spellings(name, [OUTSIDE])):
            known = f"There are {', '.join(labels)[:500]}"
            advice = known if layer.field else "Set field to their column"
            raise InputError(f"{where}: no feature has the class {name!r}. {advice}.")
        found += own
    return list(dict.fromkeys(found))


def _with_codes(layer: LayerTable, labels: Sequence[str], where: str) -> LayerTable:
    """The keys of a raster of class codes. Without groups, each class is a group of its own."""
    codes = {label: code for code, label in enumerate(labels, 1)}

    def coded(names: Iterable[int | str]) -> list[int]:
        return [codes.get(it, 0) for it in _named(names, labels, layer, where)]

    if layer.classes or not layer.field:
        return layer.model_copy(update={"kind": None, "classes": coded(layer.classes or []) or [1]})
    groups = {name: coded(own) for name, own in (layer.groups or {}).items()}
    reference = layer.reference
    references = _spellings(reference, labels) if reference else []
    for label in () if groups else labels:
        name = re.sub(r"[^\w .-]", "_", label.replace("<", "under ").replace(">", "over "))
        name += f"_{len(groups) + 1}" * (name in groups)
        groups[name] = [codes[label]]
        reference = name if references == [label] else reference
    if not any(0 in own for own in groups.values()):
        groups.setdefault(OUTSIDE, []).append(0)
    return layer.model_copy(
        update={"kind": "categorical", "groups": groups, "reference": reference}
    )
