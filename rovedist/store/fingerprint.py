"""Digests of a prepared study, by which a run refuses another study."""

import hashlib
import json
import textwrap
from collections.abc import Iterable, Mapping
from dataclasses import MISSING, fields, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rovedist.model.grid import Block, Track
from rovedist.store.studies import conditions_as_rows
from rovedist.study.layers.unchanged import within_reach
from rovedist.study.study import Study

SAME_PLACE = 0.01
"""Metres within which a fix has not moved."""
SAME_VALUE = 1e-5
"""The rounding by which a layer's scaled values may differ between releases of the libraries."""


def chosen_fields(value: Any, *left_out: str) -> dict[str, Any]:
    """The fields that are not at their default, so that a new field changes no digest."""
    defaults = {
        it.name: it.default if it.default_factory is MISSING else it.default_factory()
        for it in fields(value)
        if it.name not in left_out
    }
    return {
        name: getattr(value, name) for name in defaults if getattr(value, name) != defaults[name]
    }


def _digest(description: Any, arrays: Iterable[Any] = ()) -> str:
    state = hashlib.sha256(json.dumps(description, sort_keys=True, default=chosen_fields).encode())
    for values in arrays:
        state.update(np.ascontiguousarray(values).tobytes())
    return state.hexdigest()


def _maps(study: Study) -> list[Mapping[Block, NDArray[np.float32]]]:
    return [study.blocks, *(it for series in study.series for it in series.maps)]


def fingerprint(study: Study) -> dict[str, str]:
    """A digest of each part of a study, as prepared: files may be moved or saved anew.

    Maps are counted from the first that the tracks use, so others may come and go.
    """
    conditions = conditions_as_rows(study)
    if study.series:
        conditions["map"] = conditions["map"] - [[series.first] for series in study.series]
    tracks, blocks, grid = study.as_given().tracks, sorted(study.blocks), study.grid
    times = [t.times.astype("datetime64[s]") for t in tracks if t.times is not None]
    scaling = [(band.name, band.center, band.scale) for band in study.bands]
    terms = [chosen_fields(term, "mean") for term in study.terms]
    return {
        "tracks": _digest(
            [study.interval, [(t.animal, len(t.rows), t.burn_in) for t in tracks]],
            [
                *(np.array([t.rows, t.cols], np.int64) for t in tracks),
                *times,
                *conditions.values(),
            ],
        ),
        "layers": _digest(
            [grid.left, grid.top, grid.cell, blocks, scaling],
            (it[b] for it in _maps(study) for b in blocks),
        ),
        "settings": _digest([chosen_fields(study.model, "terms", "cell"), terms, study.optimiser]),
    }


def _changed_animals(stored: Study, study: Study) -> list[str]:
    before, now = ({track.animal: track for track in it.tracks} for it in (stored, study))

    def places(one: Study, track: Track) -> NDArray[np.complex128]:
        located = before[track.animal].positions is not None  # format 1 kept only the cells
        return one.positions(track if located else replace(track, positions=None))

    def is_same(animal: str) -> bool:
        if animal not in before or animal not in now:
            return False
        old, new = places(stored, before[animal]), places(study, now[animal])
        return len(old) == len(new) and np.allclose(old, new, 0, SAME_PLACE, equal_nan=True)

    return [animal for animal in before | now if not is_same(animal)]


def _changed_layers(stored: Study, study: Study) -> list[str]:
    """Those whose bands have other names or another scaling."""
    before, now = ({band.name: band for band in it.bands} for it in (stored, study))

    def is_same(name: str) -> bool:
        if name not in before or name not in now:
            return False
        old, new = ([it[name].center, it[name].scale, it[name].spread] for it in (before, now))
        return np.allclose(old, new, SAME_VALUE, SAME_VALUE * before[name].scale)

    return sorted({band.layer for name, band in (before | now).items() if not is_same(name)})


def _same_within_reach(stored: Study, study: Study) -> bool:
    """Whether the layers differ only by rounding, or in cells that the fit does not use."""
    blocks, maps = sorted(stored.blocks), [_maps(it) for it in (stored, study)]
    if (stored.grid, blocks, len(maps[0])) != (study.grid, sorted(study.blocks), len(maps[1])):
        return False
    reached = dict(zip(blocks, within_reach(stored, blocks), strict=True))
    return all(
        np.allclose(
            old[block][..., cells], new[block][..., cells], SAME_VALUE, SAME_VALUE, equal_nan=True
        )
        for old, new in zip(*maps, strict=True)
        for block, cells in reached.items()
    )


def differences(stored: Study, digests: Mapping[str, str], study: Study) -> list[str]:
    """The parts in which a study differs from the `stored` one, which has these `digests`.

    Each is named with the animals, layers or settings that differ, as far as those are known.
    """
    settings = [vars(it.model) | vars(it.optimiser) for it in (stored, study)]
    details = {
        "tracks": _changed_animals(stored, study),
        "layers": _changed_layers(stored, study),
        "settings": [name for name, value in settings[0].items() if value != settings[1][name]],
    }
    changed = {part for part, digest in fingerprint(study).items() if digest != digests[part]}
    if "layers" in changed and not details["layers"] and _same_within_reach(stored, study):
        changed.remove("layers")
    if details["tracks"]:  # also within their cells, since the test of memory uses the places
        changed.add("tracks")
    return [
        f"{part} ({textwrap.shorten(', '.join(names), 200)})" if names else part
        for part, names in details.items()
        if part in changed
    ]
