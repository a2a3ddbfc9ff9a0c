"""Runs of format 1, which has neither checksums nor a digest of its inputs.

Damage is found by reading what the run should hold, and a changed study by reading its files.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np

from rovedist.errors import InputError
from rovedist.model.grid import MISSING, Track
from rovedist.store import optimum
from rovedist.store.arrays import array, read
from rovedist.store.damage import refusal
from rovedist.store.differences import differences
from rovedist.store.fingerprint import fingerprint
from rovedist.store.groups import OPTIMUM, SIMULATIONS, STUDY, SWARM
from rovedist.store.run import Run
from rovedist.store.simulated_tracks import SimulatedTracks
from rovedist.store.swarms import read_swarm
from rovedist.study import placement
from rovedist.study.inputs import Inputs
from rovedist.study.layers.landscape import layer_transforms
from rovedist.study.layers.layer_transform import LayerTransform
from rovedist.study.layers.relocated import relocated
from rovedist.study.layers.sources import footprints
from rovedist.study.load import prepare
from rovedist.study.projection import transform
from rovedist.study.study_file import LayerTable
from rovedist.study.tracks.filters import filter_fixes
from rovedist.study.tracks.reader import read_fixes
from rovedist.study.wanted_terms import wanted_terms

UNREADABLE = (ValueError, KeyError, TypeError, IndexError, RuntimeError)
"""What zarr and its codecs raise for a damaged file."""
CHANGED = "is not as it was stored"
_MODEL_KEYS = (
    "max_step",
    "max_learning_distance",
    "learning",
    "fixed",
    "bounds",
    "edge",
    "bias_correction",
)
_LAYER_KEYS = (
    "file",
    "band",
    "variable",
    "crs",
    "kind",
    "classes",
    "groups",
    "reference",
    "window",
    "resampling",
)


def check_study(run: Run) -> None:
    """Refuse a run whose study no longer has the digests that it was stored with."""
    if run.version > 1:
        return
    try:
        now = fingerprint(run.first_study)
    except UNREADABLE:
        now = {}
    if any(now.get(part) != run.root["fingerprint"][part] for part in ("tracks", "layers")):
        raise refusal(run.store, run.records, {STUDY: CHANGED})


def _optimum_is_whole(run: Run) -> bool:
    fit, group, animals = run.finished_fit(), run.group(OPTIMUM), range(len(run.study.tracks))
    totals = [np.nansum(read(group, f"{it}_loglik")) for it in ("step", "animal")]
    remembers = fit.parameters.reference_learning > 0
    return np.allclose(totals, fit.loglik, atol=1) and all(
        any(block[0].any() for block in maps.values()) == remembers
        for maps in optimum.read_memories(run, animals)
    )


def _simulations_are_whole(run: Run) -> bool:
    attributes, group = run.attributes(SIMULATIONS), run.group(SIMULATIONS)
    each = (array(group, f"{attributes['set']}/{it}/cells") for it in attributes["edge_share"])
    return all(
        (cells != MISSING).all()
        for stored in map(partial(SimulatedTracks, run.study), each)
        for cells in stored.read(attributes["start"])
    )


def _swarm_is_whole(run: Run) -> bool:
    return not any(
        np.isnan(it.positions).any() or np.isnan(it.logliks).all() for it in read_swarm(run)
    )


_CHECKS: dict[str, Callable[[Run], bool]] = {
    OPTIMUM: _optimum_is_whole,
    SIMULATIONS: _simulations_are_whole,
    SWARM: _swarm_is_whole,
}


def unreadable_results(run: Run) -> dict[str, str]:
    """The faults of the results that cannot be read whole, each under its group's `zarr.json`."""
    faults = {}
    for name in (it for it in _CHECKS if run.version == 1 and it in run.results):
        try:
            is_whole = _CHECKS[name](run)
        except UNREADABLE:
            is_whole = False
        if not is_whole:
            faults[f"{name}/zarr.json"] = "describes arrays that are not as they were stored"
    return faults


def _has_stored_settings(run: Run, inputs: Inputs) -> bool:
    study, keys = run.first_study, inputs.keys
    terms = {(study.bands[term.band].layer, term.power) for term in study.terms}
    scaled = [(it.center, it.scale) != (0, 1) for it in study.bands if it.kind == "continuous"]
    pairs = [
        (keys.tracks.interval, study.interval),
        (keys.grid.cell, study.grid.cell),
        ({(it.layer, it.power) for it in wanted_terms(keys)}, terms),
        (keys.model.standardize if keys.layers and scaled else None, any(scaled)),
        (keys.optimiser.model_dump(), vars(study.optimiser)),
        *((getattr(keys.model, it), getattr(study.model, it)) for it in _MODEL_KEYS),
        (tuple(keys.model.memories or ()), study.model.memories),
    ]
    has_options = keys.model.turning or keys.model.states > 1 or keys.model.by or keys.model.random
    burn_in = math.ceil((keys.model.burn_in or 0) / study.interval)
    return (
        not has_options
        and burn_in == min(track.burn_in for track in study.tracks)
        and all(given in (None, stored) for given, stored in pairs)
    )


def _has_stored_layer_keys(run: Run, inputs: Inputs) -> bool:
    stored = {it.source.layer: it for it in layer_transforms(run.first_study.sources)}

    def is_same(keys: LayerTable, layer: LayerTransform) -> bool:
        levels = [[*map(float, codes)] for codes in (keys.groups or {}).values()]
        return (
            keys.model_fields_set <= {"infer", *_LAYER_KEYS}
            and (keys.band, keys.variable) == (layer.source.band, layer.source.variable)
            and (keys.window, keys.resampling) == (layer.window, layer.resampling)
            and (keys.classes and [*map(int, keys.classes)]) == layer.classes
            and (keys.kind == "slope", keys.kind == "categorical")
            == (layer.slope, bool(layer.levels))
            and (not levels or all(it in levels for it in layer.levels))
        )

    given = inputs.keys.layers
    return given.keys() == stored.keys() and all(is_same(given[it], stored[it]) for it in given)


def _has_stored_fixes(run: Run, inputs: Inputs) -> bool:
    """Whether the tracks have as many rows as they had, and each stored fix is among those that the
    study file does not leave out, with its animal, its time and its cell."""
    study, keys = relocated(run.first_study, inputs.layer_patterns()), inputs.keys.tracks
    fixes = read_fixes(keys, inputs.path.parent, inputs.frame)
    layers = footprints(it.source for it in layer_transforms(study.sources))
    crs = placement.tracks_crs(fixes, keys.crs, layers)
    fixes.x, fixes.y = transform(fixes.x, fixes.y, crs, study.grid.crs)
    filter_fixes(fixes, keys)
    chosen, dropped = (
        ("excluded", "outside_period", "too_fast", "filtered"),
        study.data_summary["dropped"],
    )
    left = np.isfinite(fixes.x + fixes.y) & ~fixes.dropped_as(*chosen)

    def is_among_rows(track: Track) -> bool:
        own = left & np.array([it == track.animal for it in fixes.animals] + [False])[fixes.animal]
        given = [*study.grid.cells(fixes.x[own], fixes.y[own])]
        stored = [track.rows[track.observed], track.cols[track.observed]]
        if fixes.time is None or track.times is None:  # then the order stands for the times
            rows = zip(*given, strict=True)
            return all(it in rows for it in zip(*stored, strict=True))
        given.append(fixes.time[own].round())
        stored.append(track.times[track.observed].astype(np.int64))
        return set(zip(*given, strict=True)).issuperset(zip(*stored, strict=True))

    return (
        len(left) == study.data_summary["rows"]
        and all(fixes.dropped_as(it).sum() * 2 >= dropped.get(it, 0) for it in chosen)
        and all(map(is_among_rows, study.tracks))
    )


def was_read_otherwise(run: Run, inputs: Inputs) -> bool:
    """Whether these are the run's own inputs, of which this release would make another study.

    Format 1 kept rows that collars mark as bad, and took any grid to be true to scale.
    """
    with suppress(InputError):
        if not differences(run.first_study, prepare(inputs)):
            return False
    checks = _has_stored_settings, _has_stored_layer_keys, _has_stored_fixes
    return all(check(run, inputs) for check in checks)
