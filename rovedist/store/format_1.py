"""Runs of format 1, which has neither checksums nor a digest of its inputs.

Damage is found by reading what the run should hold, and a changed study by reading its files.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from rovedist.errors import InputError
from rovedist.model.grid import MISSING
from rovedist.store import optimum
from rovedist.store.arrays import array, read
from rovedist.store.damage import refusal
from rovedist.store.fingerprint import fingerprint
from rovedist.store.groups import OPTIMUM, SIMULATIONS, STUDY, SWARM
from rovedist.store.run import Run
from rovedist.store.simulated_tracks import SimulatedTracks
from rovedist.store.swarms import read_swarm
from rovedist.study import placement
from rovedist.study.inputs import Inputs
from rovedist.study.layers.landscape import layer_transforms
from rovedist.study.layers.relocated import relocated
from rovedist.study.layers.sources import footprints
from rovedist.study.load import prepare
from rovedist.study.projection import transform
from rovedist.study.tracks.reader import read_fixes
from rovedist.study.wanted_terms import wanted_terms

DEFAULTS: dict[str, dict[str, Any]] = {
    "tracks": {"keep": ["placeholder", "stationary", "spike"]},
    "layers": {"infer": False},
    "model": {"burn_in": "0d", "edge": "barrier", "bias_correction": False},
}
"""What its release took keys of the study file to be, where the default has changed."""
UNREADABLE = (ValueError, KeyError, TypeError, IndexError, RuntimeError)
"""What zarr and its codecs raise for a damaged file."""
CHANGED = "is not as it was stored"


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
    pairs = [
        (keys.tracks.interval, study.interval),
        (keys.grid.cell, study.grid.cell),
        ({(it.layer, it.power) for it in wanted_terms(keys)}, terms),
        (keys.optimiser.model_dump(), vars(study.optimiser)),
        *((getattr(keys.model, it), getattr(study.model, it)) for it in _SETTINGS),
        (tuple(keys.model.memories), study.model.memories),
    ]
    has_options = keys.model.turning or keys.model.states > 1 or keys.model.by or keys.model.random
    return not has_options and all(given in (None, stored) for given, stored in pairs)


_SETTINGS = ("max_step", "max_learning_distance", "learning", "fixed", "bounds")


def _has_stored_fixes(run: Run, inputs: Inputs) -> bool:
    """Whether the tracks have as many rows as they had, and one that is not left out by the study
    file in the cell of each stored fix."""
    study, keys = relocated(run.first_study, inputs.layer_patterns()), inputs.keys.tracks
    fixes = read_fixes(keys, inputs.path.parent, inputs.frame)
    layers = footprints(it.source for it in layer_transforms(study.sources))
    crs = placement.tracks_crs(fixes, keys.crs, layers)
    x, y = transform(fixes.x, fixes.y, crs, study.grid.crs)
    chosen = ("excluded", "outside_period")
    rows = np.isfinite(x + y) & ~fixes.dropped_as(*chosen)
    cells = set(zip(*study.grid.cells(x[rows], y[rows]), strict=True))
    dropped = study.data_summary["dropped"]
    return (
        len(x) == study.data_summary["rows"]
        and all(fixes.dropped_as(it).sum() * 2 >= dropped.get(it, 0) for it in chosen)
        and all(
            cells.issuperset(zip(t.rows[t.observed], t.cols[t.observed], strict=True))
            for t in study.tracks
        )
    )


def was_read_otherwise(run: Run, inputs: Inputs) -> bool:
    """Whether these are the run's own inputs, of which this release would make another study.

    Format 1 kept rows that collars mark as bad, and took any grid to be true to scale.
    """
    with suppress(InputError):
        if fingerprint(prepare(inputs)) == fingerprint(run.first_study):
            return False
    return _has_stored_settings(run, inputs) and _has_stored_fixes(run, inputs)
