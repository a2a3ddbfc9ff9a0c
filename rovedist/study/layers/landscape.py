"""The habitat bands of any block, read from the layers' files as the fit read them."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rovedist.errors import InputError
from rovedist.model.grid import BLOCK, Block, Floats, Grid
from rovedist.study.layers.layer_transform import LayerTransform
from rovedist.study.layers.map_dates import nearest_in_season, with_maps
from rovedist.study.layers.raster import footprint
from rovedist.study.layers.source import Source
from rovedist.study.layers.vector import features_of
from rovedist.study.paths import series_files
from rovedist.study.study import Band

BATCH = 256
"""Blocks read at a time, which bounds the memory for values that are not yet scaled."""


class Landscape:
    """Reads blocks anywhere on the lattice of `grid`, which need not be the fit's own.

    The fit has no coefficient for a class that did not occur near the tracks, so its cells count
    as having no data. `unseen` collects those class codes, by layer, for the caller to report.
    """

    def __init__(self, grid: Grid, bands: Sequence[Band], sources: Mapping[str, Any]) -> None:
        self.grid = grid
        self.bands = tuple(bands)
        self.transforms = layer_transforms(sources)
        self.unseen: dict[str, set[float]] = {}

    def read(self, blocks: Sequence[Block]) -> dict[Block, NDArray[np.float32]]:
        """(band, BLOCK, BLOCK) values on the model's scale, NaN in all bands off the data."""
        wanted = sorted({(int(i), int(j)) for i, j in blocks})
        found = {}
        for start in range(0, len(wanted), BATCH):
            batch = wanted[start : start + BATCH]
            layers = [layer_transform.read(self.grid, batch) for layer_transform in self.transforms]
            for block in batch:
                found[block] = self.scaled([layer.pop(block) for layer in layers])
        return found

    def dated(self, band: int) -> LayerTransform:
        """The dated layer that a band is made from."""
        return next(it for it in self.transforms if it.source.layer == self.bands[band].layer)

    def read_map(
        self, band: int, index: int, land: Mapping[Block, NDArray[np.bool_]]
    ) -> dict[Block, NDArray[np.float32]]:
        """(BLOCK, BLOCK) values of one map of a dated band, in the blocks of this `land`."""
        if not land:
            return {}
        found = self.dated(band).read_maps(
            self.grid, list(land), index, index, np.array([*land.values()])
        )
        return dict(zip(land, map(self.bands[band].scaled, found.values[0]), strict=True))

    def scaled(self, layers: Sequence[Floats]) -> NDArray[np.float32]:
        """One block's bands, from its layers in their own units."""
        maps: list[NDArray] = []
        missing = np.zeros((BLOCK, BLOCK), dtype=bool)
        for layer_transform, values in zip(self.transforms, layers, strict=True):
            missing |= np.isnan(values)
            if not layer_transform.levels:
                maps += [values for it in self.bands if it.layer == layer_transform.source.layer]
                continue
            levels = [np.isin(values, codes) for codes in layer_transform.levels]
            unseen = ~np.any(levels, axis=0) & ~np.isnan(values)
            if unseen.any():
                codes = np.unique(values[unseen]).tolist()
                self.unseen.setdefault(layer_transform.source.layer, set()).update(codes)
            missing |= unseen
            maps += levels[1:] or levels
        bands = np.zeros((len(self.bands), BLOCK, BLOCK), dtype=np.float32)
        for index, plane in enumerate(maps):
            bands[index] = self.bands[index].scaled(plane)
        bands[:, missing] = np.nan
        return bands


def unseen_notes(unseen: Mapping[str, Collection[float]], advice: str) -> list[str]:
    """A warning for each layer with classes that the fit never saw."""
    listed = {
        layer: ", ".join(f"{code:.10g}" for code in sorted(codes)[:20])
        for layer, codes in unseen.items()
    }
    return [
        f"Layer {layer} has classes near the animals that the fit has no coefficient for "
        f"({codes}). Their cells count as having no data. {advice}"
        for layer, codes in sorted(listed.items())
    ]


def sources_of(transforms: Sequence[LayerTransform]) -> dict[str, Any]:
    """The layers as the plain JSON values of `Study.sources`."""
    return {"layers": [asdict(layer_transform) for layer_transform in transforms]}


def layer_transforms(sources: Mapping[str, Any]) -> list[LayerTransform]:
    """The layers of `Study.sources`."""
    return [LayerTransform.from_json(layer) for layer in sources["layers"]]


def with_layers(sources: Mapping[str, Any], files: Mapping[str, str | Path]) -> dict[str, Any]:
    """`sources` with other files for some layers, in the same units and class codes.

    A new file is read in its own reference system, or the old file's if it names none. The old
    band number applies if the new file has several bands. A dated layer takes another series.
    """
    transforms = {
        layer_transform.source.layer: layer_transform
        for layer_transform in layer_transforms(sources)
    }
    for name, file in files.items():
        if name not in transforms:
            raise InputError(f"{name} is not a layer of this fit, which has {[*transforms]}")
        old = transforms[name].source
        new = replace(old, file=str(Path(file).resolve()), band=None, crs=None, maps=[])
        new, span = replace(new, assumed_crs=old.crs or old.assumed_crs), transforms[name].span
        new = _first_readable(new, old.band, file, bool(span))
        if span:
            fitted = old.dates[span[0] : span[1] + 1]
            seasons, _ = nearest_in_season(new.periods, fitted, new.nearby)
            span = [int(seasons.min()), int(seasons.max())]
        transforms[name] = replace(transforms[name], source=new, span=span)
    return sources_of(list(transforms.values()))


def _first_readable(source: Source, band: int | None, file: str | Path, dated: bool) -> Source:
    """A file that replaces another, with the old `band` and variable only as far as they suit."""
    for own in (None, band):
        with suppress(InputError):
            return _checked(replace(source, band=own), file, dated)
    with suppress(InputError):
        return _checked(replace(source, variable=None), file, dated)
    return _checked(replace(source, band=band), file, dated)


def _checked(source: Source, file: str | Path, dated: bool) -> Source:
    """The source, with its maps if it is dated, once its file has proved readable."""
    if dated:
        return with_maps(source, series_files(source.layer, [file], Path()))
    (features_of if source.vector else footprint)(source)
    return source
