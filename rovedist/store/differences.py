"""How a study differs from the one that a run has stored, in all that its fit uses."""

import textwrap
from collections.abc import Mapping
from dataclasses import fields, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rovedist.model.grid import BLOCK, Block, Track
from rovedist.study.layers.unchanged import within_reach
from rovedist.study.study import Study

SAME_PLACE = 0.01
"""Metres within which a fix has not moved."""
SAME_VALUE = 1e-5
"""The rounding by which scaled values may differ between releases of the libraries."""


def _schedule(study: Study, track: Track) -> list[NDArray[Any]]:
    """All but the places of a track's fixes. Maps count from the first that the tracks use."""
    conditions = track.conditions
    return [
        np.array([study.interval, track.burn_in, len(track.rows)]),
        *([] if track.times is None else [track.times.astype("datetime64[s]").astype(np.int64)]),
        *(conditions.levels[it.name] for it in study.model.observed_factors),
        *(conditions.covariates[name] for name in study.covariates),
        *(maps - it.first for maps, it in zip(conditions.maps, study.series, strict=True)),
    ]


def _is_near(one: NDArray[Any], other: NDArray[Any], within: float) -> bool:
    return one.shape == other.shape and np.allclose(one, other, 0, within, equal_nan=True)


def _changed_animals(stored: Study, study: Study) -> list[str]:
    """Those with another place in the order, another schedule, or a fix that has moved.

    A move within its cell counts too, since the test of memory uses the places.
    """
    before, now = ({track.animal: track for track in it.tracks} for it in (stored, study))
    orders = [it for it in before if it in now], [it for it in now if it in before]

    def is_same(animal: str) -> bool:
        old, new = before[animal], now[animal]
        if old.positions is None:  # format 1 kept only the cells
            new = replace(new, positions=None)
        then, given = _schedule(stored, old), _schedule(study, new)
        return (
            len(then) == len(given)
            and all(map(partial(_is_near, within=SAME_VALUE), then, given))
            and _is_near(stored.positions(old), study.positions(new), SAME_PLACE)
        )

    same = {one for one, other in zip(*orders, strict=True) if one == other and is_same(one)}
    return [animal for animal in before | now if animal not in same]


def _rescaled_layers(stored: Study, study: Study) -> list[str]:
    """Those whose bands have other names or another scaling."""
    before, now = ({band.name: band for band in it.bands} for it in (stored, study))

    def is_same(name: str) -> bool:
        if name not in before or name not in now:
            return False
        old, new = ([it[name].center, it[name].scale, it[name].spread] for it in (before, now))
        return np.allclose(old, new, SAME_VALUE, SAME_VALUE * before[name].scale)

    return sorted({band.layer for name, band in (before | now).items() if not is_same(name)})


def _window(
    blocks: Mapping[Block, NDArray[np.float32]], top: int, left: int, shape: tuple[int, ...]
) -> NDArray[np.float32]:
    """The values of a block's worth of cells from this row and column on; NaN outside `blocks`."""
    (i, row), (j, col) = divmod(top, BLOCK), divmod(left, BLOCK)
    absent = np.full(shape, np.nan, np.float32)
    down, across = range(i, i + 1 + bool(row)), range(j, j + 1 + bool(col))
    around = np.block([[blocks.get((a, b), absent) for b in across] for a in down])
    return around[..., row : row + BLOCK, col : col + BLOCK]


def _has_same_values(stored: Study, study: Study) -> bool:
    """Whether the layers differ only by rounding, or in cells that no step can reach.

    The grids' corners may be whole cells apart, as when a raster has been widened to the west.
    """
    old, new, blocks = stored.grid, study.grid, sorted(stored.blocks)
    offset = np.array([new.top - old.top, old.left - new.left]) / old.cell
    before, now = (
        [it.blocks, *(m for own in it.series for m in own.maps)] for it in (stored, study)
    )
    if (old.cell, len(before)) != (new.cell, len(now)) or np.abs(
        offset - offset.round()
    ).max() > 1e-6:
        return False
    (top, left), reached = offset.round().astype(int), within_reach(stored, blocks)
    for then, maps in zip(before, now, strict=True):
        for (i, j), cells in zip(blocks, reached, strict=True):
            a = then[i, j]
            b = _window(maps, top + i * BLOCK, left + j * BLOCK, a.shape)
            if not np.allclose(
                a[..., cells], b[..., cells], SAME_VALUE, SAME_VALUE, equal_nan=True
            ):
                return False
    return True


def _settings(study: Study) -> dict[str, Any]:
    terms = [replace(term, mean=0) for term in study.terms]
    return vars(study.optimiser) | {
        **{it.name: getattr(study.model, it.name) for it in fields(study.model)},
        "terms": terms,
    }


def differences(stored: Study, study: Study) -> list[str]:
    """The parts that differ, each with its animals, layers or settings as far as they are known."""
    stored, study = stored.as_given(), study.as_given()
    before, now = _settings(stored), _settings(study)
    details = {
        "tracks": _changed_animals(stored, study),
        "layers": _rescaled_layers(stored, study),
        "settings": [name for name in before if before[name] != now[name]],
    }
    found = [
        f"{part} ({textwrap.shorten(', '.join(it), 200)})" for part, it in details.items() if it
    ]
    return found or ([] if _has_same_values(stored, study) else ["layers"])
