"""Damage in a run of format 1, which has no checksums, is found by reading what it should hold."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from rovedist.model.grid import MISSING
from rovedist.store import optimum, simulations
from rovedist.store.arrays import read
from rovedist.store.checksums import LIST
from rovedist.store.damage import refusal
from rovedist.store.run import UNREADABLE, Run
from rovedist.store.swarms import SwarmLog


def _optimum(run: Run) -> bool:
    if not optimum.is_current(run):
        return True
    fit, animals = run.finished_fit(), range(len(run.study.tracks))
    totals = [np.nansum(read(run.root, f"optimum/{it}_loglik")) for it in ("step", "animal")]
    remembers = fit.parameters.reference_learning > 0
    maps = (optimum.read_memory(run, animal).values() for animal in animals)
    return np.allclose(totals, fit.loglik, atol=1) and all(
        any(block[0].any() for block in blocks) == remembers for blocks in maps
    )


def _simulations(run: Run) -> bool:
    notes = simulations.current(run)
    return notes is None or all(
        (cells != MISSING).all()
        for model in notes["edge_share"]
        for cells in simulations.Tracks(run, notes["set"], model).read(notes["start"])
    )


def _swarm(path: str, run: Run) -> bool:
    generations = SwarmLog(run, run.notes(path).get("model", Path(path).name)).generations()
    return not any(np.isnan(it.positions).any() or np.isnan(it.logliks).all() for it in generations)


def unreadable_parts(run: Run) -> dict[str, str]:
    if (run.store / LIST).exists():
        return {}
    checks: dict[str, Callable[[Run], bool]] = {"optimum": _optimum, "simulations": _simulations}
    checks |= {f"{path}/swarm": partial(_swarm, path) for path in run.model_paths()}
    faults = {}
    for path, check in checks.items():
        try:
            whole = check(run)
        except UNREADABLE:
            whole = False
        if not whole:
            faults[path] = "is not as it was stored"
    return faults


def checked_run(folder: Path | str) -> Run:
    """A run of any format, to read all of."""
    run = Run(folder)
    if faults := unreadable_parts(run):
        raise refusal(run.store, faults)
    return run
