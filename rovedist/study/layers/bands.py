"""From the layers of the study file to scaled bands on the blocks near the tracks."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rovedist.errors import InputError
from rovedist.model.grid import Block, Floats, Grid
from rovedist.study import limits
from rovedist.study.layers.dated import DatedMaps
from rovedist.study.layers.landscape import BATCH, Landscape, sources_of
from rovedist.study.layers.layer_transform import LayerTransform
from rovedist.study.layers.raster import open_map
from rovedist.study.layers.splines import SAMPLE, spline_bands
from rovedist.study.study import Band, Series
from rovedist.study.study_file import LayerTable, StudyFile

Masks = Mapping[Block, NDArray[np.bool_]]


@dataclass
class _RunningStatistics:
    """A layer's running mean, spread and range, or the cells in each of its classes."""

    classes: Counter[float] | None
    count: int = 0
    mean: float = 0.0
    squares: float = 0.0
    low: float = np.inf
    high: float = -np.inf
    binary: bool = True

    def add(self, values: Floats) -> None:
        if not len(values):
            return
        if self.classes is not None and len(self.classes) <= 10_000:
            codes, counts = np.unique(values, return_counts=True)
            self.classes.update(dict(zip(codes.tolist(), counts.tolist(), strict=True)))
        mean, count = float(values.mean()), self.count + len(values)
        self.squares += float(np.square(values - mean).sum())
        self.squares += (mean - self.mean) ** 2 * self.count * len(values) / count
        self.mean += (mean - self.mean) * len(values) / count
        self.count = count
        self.low, self.high = min(self.low, values.min()), max(self.high, values.max())
        self.binary = self.binary and bool(np.all((values == 0) | (values == 1)))

    def band(self, name: str, standardize: bool) -> Band:
        constant = self.high - self.low <= 1e-9 * max(abs(self.low), abs(self.high))
        spread = 0.0 if constant else (self.squares / self.count) ** 0.5
        scaled = standardize and not self.binary and not constant
        center, scale = (self.mean, spread) if scaled else (0.0, 1.0)
        low, high = (float(value - center) / scale for value in (self.low, self.high))
        kind = "indicator" if self.binary else "continuous"
        return Band(name, name, kind, center, scale, low, high, spread / scale)  # type: ignore[arg-type]


class BuiltBands(NamedTuple):
    """A study's bands and their values near the tracks.

    `references` has each categorical layer's reference class, and `notes` tell of filled gaps.
    """

    landscape: Landscape
    blocks: dict[Block, NDArray[np.float32]]
    references: dict[str, str]
    series: tuple[Series, ...]
    notes: list[str]


def build_bands(
    spec: StudyFile,
    transforms: Sequence[LayerTransform],
    grid: Grid,
    near: Masks,
    used: Mapping[str, Floats],
    smooth: Mapping[str, int],
    check_bands: Callable[[Mapping[str, int]], None],
) -> BuiltBands:
    """The bands of the blocks that are `near`.

    `used` holds each categorical layer's codes at the fixes, and `smooth` the degrees of freedom
    of those with a smooth term. `check_bands` may refuse the number of classes of each layer,
    before their bands are made.
    """
    tallies = [
        _RunningStatistics(Counter() if r.source.layer in used else None) for r in transforms
    ]
    dated = {n: DatedMaps(it, grid, list(near)) for n, it in enumerate(transforms) if it.span}
    held, cells = {}, sum(int(it.sum()) for it in near.values())
    samples: dict[str, list[Floats]] = {name: [] for name in smooth}
    for block, layers in read_layers(
        [dated.get(n, it) for n, it in enumerate(transforms)], grid, list(near)
    ):
        counted = near[block] & ~np.any(np.isnan(layers), axis=0)
        for number, (tally, values) in enumerate(zip(tallies, layers, strict=True)):
            own = dated[number].count(block, counted) if number in dated else values[counted]
            tally.add(own)
            if len(own) and (name := transforms[number].source.layer) in smooth:
                stride = cells * len(own) // (int(counted.sum()) * SAMPLE) | 1
                samples[name].append(own[::stride].copy())
        if len(near) <= BATCH:
            held[block] = layers
    bands: list[Band] = []
    references, final = {}, []
    for layer_transform, tally in zip(transforms, tallies, strict=True):
        name = layer_transform.source.layer
        if tally.classes is None:
            band = tally.band(name, spec.model.standardize)
            bands.append(replace(band, unit=_unit(layer_transform, spec.layers[name])))
            if name in smooth:
                bands += spline_bands(band, np.concatenate(samples[name]), smooth[name])
            final.append(layer_transform)
            continue
        if name in smooth:
            raise InputError(f"model.habitat: {name} has classes, so it can have no smooth term")
        levels = _levels(name, spec.layers[name], tally.classes, used[name])
        references[name], *others = levels
        for label in others or levels:
            share = sum(tally.classes[code] for code in levels[label]) / tally.count
            spread, low = (share * (1 - share)) ** 0.5, float(share == 1)
            bands.append(Band(f"{name}_{label}", name, "indicator", 0.0, 1.0, low, 1.0, spread))
        final.append(replace(layer_transform, levels=list(levels.values())))
    bands = bands or [Band("flat", "", "indicator", 0.0, 1.0, 0.0, 0.0, 0.0)]
    if twice := [name for name, n in Counter(band.name for band in bands).items() if n > 1]:
        raise InputError(f"layers: {twice[0]} names both a layer and a class; rename the layer")
    check_bands(Counter(band.layer for band in bands if not band.knots))
    landscape = Landscape(grid, bands, sources_of(final))
    blocks = {block: landscape.scaled(held.pop(block)) for block in list(held)}
    by_layer = {transforms[number].source.layer: it for number, it in dated.items()}
    series = tuple(by_layer[it.layer].scaled(it) for it in bands if it.layer in by_layer)
    notes = [note for it in dated.values() for note in it.notes()]
    return BuiltBands(landscape, blocks or landscape.read(list(near)), references, series, notes)


def _unit(layer_transform: LayerTransform, layer: LayerTable) -> str:
    unit = layer.unit or ("degrees" if layer_transform.slope and layer.unit is None else "")
    if not (unit or layer.unit is not None or layer.classes or layer_transform.source.vector):
        with open_map(layer_transform.source) as one:
            unit = one.encoding.unit
    return f"ln {unit}".strip() if layer.log else unit


def read_layers(
    transforms: Sequence[LayerTransform | DatedMaps], grid: Grid, blocks: Sequence[Block]
) -> Iterable[tuple[Block, list[Floats]]]:
    """Each block with the values of all the layers, in their own units."""
    for start in range(0, len(blocks), BATCH):
        batch = blocks[start : start + BATCH]
        layers = [layer_transform.read(grid, batch) for layer_transform in transforms]
        for block in batch:
            yield block, [layer.pop(block) for layer in layers]


def _levels(
    name: str, layer: LayerTable, cells: Mapping[float, int], used: Floats
) -> dict[str, list[float]]:
    """The codes of each class that occurs, the reference first: by default the most visited."""
    present = sorted(cells)
    if any(code != round(code) for code in present):
        raise InputError(f"layers.{name} is categorical, but its values are not whole numbers")
    if layer.groups:
        levels = {label: [float(c) for c in codes] for label, codes in layer.groups.items()}
        grouped = {code for codes in levels.values() for code in codes}
        levels.setdefault("other", []).extend(code for code in present if code not in grouped)
        levels = {label: codes for label, codes in levels.items() if cells.keys() & set(codes)}
    else:
        levels = {f"{code:.0f}": [code] for code in present}
    if len(levels) > limits.CLASSES:
        raise InputError(
            f"layers.{name} has {len(levels):,} classes; the limit is {limits.CLASSES}. Merge "
            'them with groups = { forest = [...], ... }, or set kind = "continuous".'
        )
    reference = layer.reference or max(levels, key=lambda each: np.isin(used, levels[each]).sum())
    if reference not in levels:
        raise InputError(
            f"layers.{name}.reference: {reference} does not occur near the tracks; choose from "
            f"{', '.join(levels)}"
        )
    return {reference: levels.pop(reference), **levels}
