"""Digests of a prepared study, by which a run refuses another study."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import MISSING, fields
from typing import Any

import numpy as np

from rovedist.store.studies import conditions_as_rows
from rovedist.study.study import Study

VERSION = 2
"""Of the way that the digests are made. A run with another version has them made anew."""


def _chosen(value: Any, *left_out: str) -> dict[str, Any]:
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
    state = hashlib.sha256(json.dumps(description, sort_keys=True, default=_chosen).encode())
    for values in arrays:
        state.update(np.ascontiguousarray(values).tobytes())
    return state.hexdigest()


def fingerprint(study: Study) -> dict[str, str]:
    """A digest of each part of a study, as prepared: files may be moved or saved anew."""
    tracks, blocks, grid = study.as_given().tracks, sorted(study.blocks), study.grid
    times = [t.times.astype("datetime64[s]") for t in tracks if t.times is not None]
    scaling = [(band.name, band.center, band.scale) for band in study.bands]
    maps = [study.blocks, *(it for series in study.series for it in series.maps)]
    terms = [_chosen(term, "mean") for term in study.terms]
    return {
        "tracks": _digest(
            [study.interval, [(t.animal, len(t.rows), t.burn_in) for t in tracks]],
            [
                *(np.array([t.rows, t.cols], np.int64) for t in tracks),
                *times,
                *conditions_as_rows(study).values(),
            ],
        ),
        "layers": _digest(
            [grid.left, grid.top, grid.cell, blocks, scaling],
            (it[b] for it in maps for b in blocks),
        ),
        "settings": _digest([_chosen(study.model, "terms", "cell"), terms, study.optimiser]),
    }
