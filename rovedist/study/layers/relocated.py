"""A prepared study whose layers' files have moved, or whose dated layers have other maps now."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np

from rovedist.errors import InputError
from rovedist.study.factors import step_ends
from rovedist.study.layers.dated import series_of
from rovedist.study.layers.landscape import layer_transforms, sources_of
from rovedist.study.layers.layer_transform import LayerTransform
from rovedist.study.layers.map_dates import with_maps
from rovedist.study.paths import series_files
from rovedist.study.study import Series, Study


def _found_again(study: Study, layer: LayerTransform, where: Mapping[str, Any]) -> LayerTransform:
    source, folder = layer.source, Path(where["folder"])
    if not layer.span:
        file = (folder / Path(where["patterns"][0]).expanduser()).resolve()
        return replace(layer, source=replace(source, file=str(file)))
    files = series_files(source.layer, where["patterns"], folder)
    dates = [date.fromisoformat(day) for day in where["dates"]]
    each = [
        step_ends(track, study.interval)[:-1][track.observed[:-1] & track.observed[1:]]
        for track in study.tracks
    ]
    ends = np.concatenate(each)
    unlisted = replace(source, band=where["band"], maps=[])
    now = with_maps(unlisted, files, dates, (ends.min(), ends.max()))
    used = now.maps_at(ends)
    span = [int(used.min()), int(used.max())]
    before, after = (
        {it["date"]: it["file"] for it in own.maps[first : last + 1]}
        for own, (first, last) in ((source, layer.span), (now, span))
    )
    if changed := before.keys() ^ after.keys():
        day = min(before.keys() - after.keys() or changed)
        fate = f"has lost {before[day]}" if day in before else f"has gained {after[day]}"
        raise InputError(
            f"Layer {source.layer} {fate} since the fit, which is a map of {day[:10]}, within the "
            "time of the tracks."
        )
    return replace(layer, source=now, span=span)


def _renumbered(series: Series, layer: LayerTransform) -> Series:
    means = np.array(series.means[series.first :][: len(series.maps)])
    return series_of(layer.span[0], series.maps, means, layer.source.dates)


def relocated(study: Study, patterns: Mapping[str, Any]) -> Study:
    """The study with the files that `Inputs.layer_patterns` stand for now, where they are given.

    Maps that no step uses may have come or gone. Raises an InputError if any other has. It does not
    compare the files' values with the study's.
    """
    layers = [
        _found_again(study, it, patterns[it.source.layer]) if it.source.layer in patterns else it
        for it in layer_transforms(study.sources)
    ]
    by_name = {layer.source.layer: layer for layer in layers}
    dated = [by_name[study.bands[band].layer] for band in study.model.dated]
    series = [_renumbered(*pair) for pair in zip(study.series, dated, strict=True)]
    return replace(study.with_series(series), sources=sources_of(layers))
