"""Whether the layers' files still hold what a study read from them."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rovedist.errors import InputError
from rovedist.model.grid import Block
from rovedist.study.layers.extent import cells_near
from rovedist.study.layers.landscape import Landscape
from rovedist.study.study import Study

BATCH = 64
Cells = NDArray[np.bool_]
"""Some cells of some blocks: (block, BLOCK, BLOCK)."""


class ChangedLayer(InputError):
    """A layer's file is gone, or no longer holds what the fit read."""


def within_reach(study: Study, blocks: Sequence[Block]) -> Cells:
    """The cells that a step from some fix can reach. The fit uses no others."""
    rows = np.concatenate([track.rows[track.observed] for track in study.tracks])
    cols = np.concatenate([track.cols[track.observed] for track in study.tracks])
    near = cells_near(rows, cols, study.model.step_reach, blocks)
    return np.array([near[block] for block in blocks])


def check_unchanged(study: Study, replaced: Collection[str], otherwise: str) -> list[Block]:
    """Refuse a layer that has changed within reach of the tracks, unless it is `replaced`.

    Returns the study's blocks that have changed only beyond that, as when a raster is widened.
    `otherwise` is what the user can do instead of restoring a layer, with {name} for it.
    """
    layers = [it for it in study.sources["layers"] if it["source"]["layer"] not in replaced]
    everywhere, changed = sorted(study.blocks) if layers else [], set[Block]()
    for start in range(0, len(everywhere), BATCH):
        blocks = everywhere[start : start + BATCH]
        for name, fault, cells in _changes(study, layers, blocks):
            if cells.any() and (cells & within_reach(study, blocks)).any():
                raise ChangedLayer(f"{fault}. Put it back, or {otherwise.format(name=name)}.")
            changed.update(block for block, own in zip(blocks, cells, strict=True) if own.any())
    return sorted(changed)


def _changes(
    study: Study, layers: Sequence[Mapping[str, Any]], blocks: Sequence[Block]
) -> Iterator[tuple[str, str, Cells]]:
    """For each way in which the blocks can differ: a layer, what to say of it, and the cells."""
    stored = _stacked(study.read_blocks(blocks), blocks)
    gained = np.isnan(stored[0])
    for layer in layers:
        name = layer["source"]["layer"]
        own = [index for index, band in enumerate(study.bands) if band.layer == name]
        spreads = np.array([study.bands[index].spread for index in own]).reshape(-1, 1, 1, 1)
        try:
            for file, now, then in _now_and_then(study, layer, own, blocks, stored):
                same = np.isnan(then) | (np.abs(now - then) <= 1e-4 * spreads + 1e-6 * np.abs(then))
                yield name, f"Layer {name}: {file} has changed since the fit", ~same.all(axis=0)
            gained &= ~np.isnan(now[0])
        except InputError as error:
            yield name, str(error).rstrip("."), np.ones_like(gained)
    # A stored cell lacks data if any layer did, so only all of them together can show a gain.
    if len(layers) == len(study.sources["layers"]):
        names = " or ".join(layer["source"]["layer"] for layer in layers)
        fault = f"Layer {names} has changed since the fit: it has data where it had none"
        yield names if len(layers) == 1 else "NAME", fault, gained


def _now_and_then(
    study: Study,
    layer: Mapping[str, Any],
    bands: Sequence[int],
    blocks: Sequence[Block],
    stored: NDArray[np.float32],
) -> Iterator[tuple[str, NDArray[np.float32], NDArray[np.float32]]]:
    """Each of a layer's files, with its (band, block, row, column) values now and in the fit."""
    alone = Landscape(study.grid, [study.bands[index] for index in bands], {"layers": [layer]})
    if not layer["span"]:
        yield layer["source"]["file"], _stacked(alone.read(blocks), blocks), stored[bands]
        return
    series, dated = study.series[study.model.dated.index(bands[0])], alone.dated(0)
    maps = dated.read_maps(study.grid, blocks, dated.span[0], dated.span[1]).values
    for index, now in enumerate(maps, series.first):
        then = np.array([[*map(series.read(index, blocks).get, blocks)]])
        yield dated.source.maps[index]["file"], alone.bands[0].scaled(now[None]), then


def _stacked(
    values: Mapping[Block, NDArray[np.float32]], blocks: Sequence[Block]
) -> NDArray[np.float32]:
    return np.stack([values[block] for block in blocks], axis=1)
