"""Whether the layers' files still hold what a study read from them."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rovedist.errors import InputError
from rovedist.model.grid import Block
from rovedist.study.layers.landscape import Landscape
from rovedist.study.study import Study

BATCH = 64


class ChangedLayer(InputError):
    """A layer's file is gone, or no longer holds what the fit read."""


def check_unchanged(study: Study, replaced: Collection[str], otherwise: str) -> None:
    """Refuse a layer whose file no longer holds what the fit read, in any of its blocks.

    `otherwise` is what the user can do instead of restoring it, with {name} for the layer.
    """
    layers = [it for it in study.sources["layers"] if it["source"]["layer"] not in replaced]
    whole, everywhere = len(layers) == len(study.sources["layers"]), sorted(study.blocks)
    for start in range(0, len(everywhere) * bool(layers), BATCH):
        blocks = everywhere[start : start + BATCH]
        stored = _stacked(study.read_blocks(blocks), blocks)
        # A stored cell lacks data if any layer did, so only all of them together can show a gain.
        gained = np.isnan(stored[0])
        for layer in layers:
            gained &= _check_layer(study, layer, blocks, stored, otherwise)
        if whole and gained.any():
            name = " or ".join(layer["source"]["layer"] for layer in layers)
            advice = otherwise.format(name=name if len(layers) == 1 else "NAME")
            raise ChangedLayer(
                f"Layer {name} has changed since the fit: it has data where it had none. Put it "
                f"back, or {advice}."
            )


def _check_layer(
    study: Study,
    layer: Mapping[str, Any],
    blocks: Sequence[Block],
    stored: NDArray[np.float32],
    otherwise: str,
) -> NDArray[np.bool_]:
    """Returns where the layer has data now."""
    name, file = layer["source"]["layer"], layer["source"]["file"]
    own = [index for index, band in enumerate(study.bands) if band.layer == name]
    alone = Landscape(study.grid, [study.bands[index] for index in own], {"layers": [layer]})
    advice = f"Put it back, or {otherwise.format(name=name)}."
    spreads = np.array([study.bands[index].spread for index in own]).reshape(-1, 1, 1, 1)
    try:
        if layer["span"]:
            pairs = _dated(study, own[0], alone, blocks)
        else:
            pairs = iter([(file, _stacked(alone.read(blocks), blocks), stored[own])])
    except InputError as error:
        raise ChangedLayer(f"{error}. {advice}") from None
    for file, now, then in pairs:
        if not np.all(
            np.isnan(then) | (np.abs(now - then) <= 1e-4 * spreads + 1e-6 * np.abs(then))
        ):
            raise ChangedLayer(f"Layer {name}: {file} has changed since the fit. {advice}")
    return ~np.isnan(now[0])


def _dated(
    study: Study, band: int, alone: Landscape, blocks: Sequence[Block]
) -> Iterator[tuple[str, NDArray[np.float32], NDArray[np.float32]]]:
    """Each map's file, with its values now and in the fit."""
    series, layer = study.series[study.model.dated.index(band)], alone.dated(0)
    maps = layer.read_maps(study.grid, blocks, layer.span[0], layer.span[1]).values
    return (
        (
            layer.source.maps[index]["file"],
            alone.bands[0].scaled(now[None]),
            np.array([[*map(series.read(index, blocks).get, blocks)]]),
        )
        for index, now in enumerate(maps, series.first)
    )


def _stacked(
    values: Mapping[Block, NDArray[np.float32]], blocks: Sequence[Block]
) -> NDArray[np.float32]:
    return np.stack([values[block] for block in blocks], axis=1)
