"""How far a run has come. It only reads, so it is safe on a live run.

It needs no array, and no attribute that differs between the formats of the store.
"""

from pathlib import Path
from typing import Any

from rovedist.cluster.run_status import saved_snapshot
from rovedist.inference.reduced import FULL, RANDOM_EFFECTS
from rovedist.store.damage import is_metadata
from rovedist.store.lock import live_driver
from rovedist.store.metadata import POPULATION, Metadata, model_path, swarm_path

_LIVE = ("workers", "waiting_jobs", "seconds_idle", "progress", "messages", "dashboard")


def status(folder: Path | str) -> dict[str, Any]:
    """`state` is running, stopped or finished; `generation` is the swarm's last saved one.

    `cluster` is what a live driver knows of its workers and its progress, while it has them.
    """
    run = Metadata(folder, checked=is_metadata)
    driver, snapshot = live_driver(run.folder), saved_snapshot(run.folder)
    settings = run.attributes("study")["settings"]
    fit = pooled = run.attributes(model_path(FULL)).get("fit")
    if settings.get("random"):
        population = run.attributes(POPULATION)
        fit = population["fit"] if run.belongs_to_fit(population) else None
    searched = RANDOM_EFFECTS if pooled else FULL
    stage, best = ("done", fit["loglik"]) if fit else _search(run, searched, snapshot)
    notes = [run.attributes(path) for path in run.model_paths()]
    finished = fit is not None and (run.folder / "result.json").exists()
    live = driver and snapshot.get("dashboard") and snapshot["pid"] == driver["pid"]
    return {
        "state": "running" if driver else "finished" if finished else "stopped",
        "stage": stage,
        "generation": run.attributes(swarm_path(FULL)).get("generation", 0),
        "generations": settings["generations"],
        "loglik": best,
        "converged": fit["converged"] if fit else None,
        "models": sorted(str(note["model"]) for note in notes if "fit" in note),
        "driver": {"host": driver["host"], "pid": driver["pid"]} if driver else None,
        "cluster": {key: snapshot[key] for key in _LIVE} if live else None,
    }


def _search(run: Metadata, searched: str, snapshot: dict[str, Any]) -> tuple[str, float | None]:
    """The stage and best value of an unfinished fit. The store's note of them can lag."""
    for model in snapshot.get("models", []):
        if model["name"] == searched and model["best"]:
            return model["stage"], model["best"][-1][1]
    noted, swarm = run.attributes("progress"), run.attributes(swarm_path(FULL))
    if noted.get("stage", "swarm") == "swarm" and swarm.get("generation"):
        return "swarm", swarm.get("best", noted.get("best"))
    return noted.get("stage", "starting"), noted.get("best")
