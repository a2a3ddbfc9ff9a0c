"""How far a run has come. It only reads, so it is safe on a live run."""

import math
from pathlib import Path
from typing import Any

from rovedist.cluster.run_status import saved_snapshot
from rovedist.inference.reduced import FULL, RANDOM_EFFECTS
from rovedist.store.damage import is_metadata
from rovedist.store.lock import live_driver
from rovedist.store.populations import population_of
from rovedist.store.run import Run, model_path
from rovedist.store.swarms import SwarmLog

_LIVE = ("workers", "waiting_jobs", "seconds_idle", "progress", "messages", "dashboard")


def status(folder: Path | str) -> dict[str, Any]:
    """`state` is running, stopped or finished; `generation` is the swarm's last saved one.

    `cluster` is what a live driver knows of its workers and its progress, while it has them.
    """
    run = Run(folder, checked=is_metadata)
    driver, fit, snapshot = live_driver(run.folder), run.fit(), saved_snapshot(run.folder)
    if run.notes("study")["settings"].get("random"):
        population = population_of(run)
        fit = population.fit if population else None
    stage, best = ("done", fit.loglik) if fit else _search(run, snapshot)
    notes = [run.notes(path) for path in run.model_paths()]
    finished = fit is not None and (run.folder / "result.json").exists()
    live = driver and snapshot.get("dashboard") and snapshot["pid"] == driver["pid"]
    return {
        "state": "running" if driver else "finished" if finished else "stopped",
        "stage": stage,
        "generation": run.notes(f"{model_path(FULL)}/swarm").get("generation", 0),
        "generations": run.notes("study")["settings"]["generations"],
        "loglik": best,
        "converged": fit.converged if fit else None,
        "models": sorted(str(note["model"]) for note in notes if "fit" in note),
        "driver": {"host": driver["host"], "pid": driver["pid"]} if driver else None,
        "cluster": {key: snapshot[key] for key in _LIVE} if live else None,
    }


def _search(run: Run, snapshot: dict[str, Any]) -> tuple[str, float | None]:
    """The stage and best value of an unfinished fit. The store's note of them can lag."""
    for model in snapshot.get("models", []):
        if model["name"] == (RANDOM_EFFECTS if run.fit() else FULL) and model["best"]:
            return model["stage"], model["best"][-1][1]
    noted = run.notes("progress")
    if noted.get("stage", "swarm") == "swarm" and (saved := SwarmLog(run, FULL).generations()):
        best = float(saved[-1].best_logliks.max())
        return "swarm", best if math.isfinite(best) else None
    return noted.get("stage", "starting"), noted.get("best")
