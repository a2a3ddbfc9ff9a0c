"""A study on another cell, or at twice its interval. It keeps its memories, also chosen ones."""

from dataclasses import replace
from typing import Any

import numpy as np

from rovedist.errors import InputError
from rovedist.model.grid import MISSING, Track
from rovedist.model.parameters import base_of
from rovedist.model.spec import ModelSpec
from rovedist.study.factors import check_levels
from rovedist.study.inputs import Inputs
from rovedist.study.load import prepare
from rovedist.study.study import Study


def on_cell(inputs: Inputs, study: Study, cell: float) -> Study:
    """The study read again on another cell, without the fixes that this grid cannot score."""
    changes: dict[str, dict[str, Any]] = {
        "grid": {"cell": cell},
        "tracks": {"drop": [*inputs.keys.tracks.drop, "off_map", "no_data", "beyond_max_step"]},
        "model": {
            name: getattr(study.model, name) for name in ("max_step", "max_learning_distance")
        },
    }
    changes["model"]["memories"] = list(study.model.memories)
    if not study.model.random:  # also for a run from before the default
        changes["model"]["random"] = []
    tables = {name: {**inputs.table.get(name, {}), **keys} for name, keys in changes.items()}
    return prepare(replace(inputs, table={**inputs.table, **tables}))


def _every_other(track: Track, spec: ModelSpec) -> Track:
    """Whichever half of the fixes has more steps. A step beyond `max_step` loses its end."""
    two_apart = track.observed[:-2] & track.observed[2:]
    first = int(two_apart[1::2].sum() > two_apart[::2].sum())
    times = np.arange(first, len(track.rows), 2)
    rows, cols, seen = track.rows[times], track.cols[times], track.observed[times]
    far = (
        seen[:-1] & seen[1:] & (np.hypot(np.diff(rows), np.diff(cols)) * spec.cell > spec.max_step)
    )
    seen &= ~np.append(False, far)
    return Track(
        track.animal,
        np.where(seen, rows, MISSING),
        np.where(seen, cols, MISSING),
        None if track.times is None else track.times[times],
        (track.burn_in + 1 - first) // 2,
        None if track.positions is None else np.where(seen, track.positions[times], np.nan),
        track.conditions[np.minimum(times + 1, len(track.rows) - 1)],
    )


def _over_two_intervals(name: str, value: float, spec: ModelSpec) -> float:
    base = base_of(name)
    if base.endswith("_learning") and spec.learning == "linear":
        return 2 * value
    if base.endswith(("_learning", "_decay")):
        return 1 - (1 - value) ** 2
    return value**2 if base == "stay" else value


def at_double_interval(study: Study) -> Study:
    """The study of every other fix. Fixed values and bounds per interval are converted."""
    spec, thinned = study.model, (_every_other(it, study.model) for it in study.as_given().tracks)
    tracks = tuple(track for track in thinned if track.scored.any())
    if not tracks:
        raise InputError("no animal has two fixes that far apart")
    fixed = {name: _over_two_intervals(name, value, spec) for name, value in spec.fixed.items()}
    bounds = {
        name: (_over_two_intervals(name, low, spec), _over_two_intervals(name, high, spec))
        for name, (low, high) in spec.bounds.items()
    }
    model = replace(spec, fixed=fixed, bounds=bounds, choose_memories=False)
    found = replace(study, interval=2 * study.interval, tracks=tracks, model=model)
    check_levels(found)
    return found
