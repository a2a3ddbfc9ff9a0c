"""How far a run has come. It only reads, so it is safe on a live run."""

from pathlib import Path
from typing import Any

from rovedist.inference.reduced import FULL
from rovedist.store.damage import is_metadata
from rovedist.store.lock import live_driver
from rovedist.store.run import Run, model_path


def status(folder: Path | str) -> dict[str, Any]:
    """`state` is running, stopped or finished; `generation` is the swarm's last saved one."""
    run = Run(folder, checked=is_metadata)
    driver, fit, progress = live_driver(run.folder), run.fit(), run.notes("progress")
    notes = [run.notes(path) for path in run.model_paths()]
    finished = fit is not None and (run.folder / "result.json").exists()
    return {
        "state": "running" if driver else "finished" if finished else "stopped",
        "stage": "done" if fit else progress.get("stage", "starting"),
        "generation": run.notes(f"{model_path(FULL)}/swarm").get("generation", 0),
        "generations": run.notes("study")["settings"]["generations"],
        "loglik": fit.loglik if fit else progress.get("best"),
        "converged": fit.converged if fit else None,
        "models": sorted(str(note["model"]) for note in notes if "fit" in note),
        "driver": {"host": driver["host"], "pid": driver["pid"]} if driver else None,
    }
