"""How far a run has come. It only reads, so it is safe on a live run.

It needs no array, and no attribute that differs between the formats of the store.
"""

import json
from pathlib import Path
from typing import Any

from rovedist.cluster.run_status import saved_snapshot
from rovedist.inference.reduced import FULL, RANDOM_EFFECTS
from rovedist.store.damage import is_metadata
from rovedist.store.files import CHECKPOINTS, PROGRESS
from rovedist.store.groups import FIT, POPULATION, STUDY, SWARM
from rovedist.store.lock import live_driver
from rovedist.store.metadata import Metadata

_LIVE = ("workers", "waiting_jobs", "seconds_idle", "progress", "messages", "dashboard")


def status(folder: Path | str) -> dict[str, Any]:
    """`state` is running, stopped or finished; `generation` is the swarm's last saved one.

    `cluster` is what a live driver knows of its workers and its progress, while it has them.
    """
    run = Metadata(folder, checked=is_metadata)
    driver, snapshot = live_driver(run.folder), saved_snapshot(run.folder)
    settings, saved = run.stored_attributes(STUDY)["settings"], _saved_progress(run)
    fit = run.stored_attributes(POPULATION if settings.get("random") else FIT).get("fit")
    searched = RANDOM_EFFECTS if FIT in run.results else FULL
    stage, best = ("done", fit["loglik"]) if fit else _search(searched, snapshot, saved)
    models = [run.stored_attributes(name).get("model") for name in run.results if "/" in name]
    finished = fit is not None and (run.folder / "result.json").exists()
    live = driver and snapshot.get("dashboard") and snapshot["pid"] == driver["pid"]
    return {
        "state": "running" if driver else "finished" if finished else "stopped",
        "stage": stage,
        "generation": saved["generation"],
        "generations": settings["generations"],
        "loglik": best,
        "converged": fit["converged"] if fit else None,
        "models": sorted(filter(None, models)),
        "driver": {"host": driver["host"], "pid": driver["pid"]} if driver else None,
        "cluster": {key: snapshot[key] for key in _LIVE} if live else None,
    }


def _saved_progress(run: Metadata) -> dict[str, Any]:
    """The stage, generation and best value that the full model's search last saved."""
    try:
        return json.loads((run.folder / CHECKPOINTS / "fit" / PROGRESS).read_bytes())
    except (FileNotFoundError, PermissionError, ValueError):  # a crash can leave it empty
        swarm = run.stored_attributes(SWARM)
        stage = "swarm" if swarm else "starting"
        return {"stage": stage, "generation": swarm.get("generation", 0), "best": swarm.get("best")}


def _search(
    searched: str, snapshot: dict[str, Any], saved: dict[str, Any]
) -> tuple[str, float | None]:
    """The stage and best value of an unfinished fit. The dashboard's can be ahead of the saved."""
    for model in snapshot.get("models", []):
        if model["name"] == searched and model["best"]:
            return model["stage"], model["best"][-1][1]
    return saved["stage"], saved["best"]
