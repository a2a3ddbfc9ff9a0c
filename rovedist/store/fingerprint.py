"""Digests of a prepared study, which show whether two runs have the same one."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import MISSING, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rovedist.model.grid import Block
from rovedist.store.studies import conditions_as_rows
from rovedist.study.study import Study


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
    study = study.as_given()
    conditions = conditions_as_rows(study)
    if study.series:
        conditions["map"] = conditions["map"] - [[series.first] for series in study.series]
    tracks, blocks, grid = study.tracks, sorted(study.blocks), study.grid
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
