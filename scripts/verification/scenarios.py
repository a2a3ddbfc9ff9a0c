"""One simulated study, refitted as a user's would be. Each scenario returns plain values."""

import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from rovedist.cluster.pool import InProcess
from rovedist.commands.fit import complete_fit
from rovedist.fitting.evaluator import evaluator_for
from rovedist.fitting.reduced_models import fit_reduced, improve_full
from rovedist.inference.reduced import NO_MEMORY
from rovedist.model.parameters import Parameters
from rovedist.progress import Progress
from rovedist.results.comparison import comparison_of
from rovedist.results.estimates import result_of
from rovedist.simulation.synthetic import TRUTH, Design, write_synthetic
from rovedist.store.run import claim
from rovedist.study.load import load_study

RELEASE = Design(animals=6, fixes=700, blocks=2, max_step=1500.0, max_learning_distance=300.0)
FORGETFUL = replace(
    RELEASE,
    animals=4,
    fixes=400,
    truth=Parameters(step_rate=0.01, step_shape=1.1, habitat=TRUTH.habitat),
)
RESIDENT = replace(
    RELEASE, unseen=600, fixes=500, truth=replace(TRUTH, reference_decay=0.005, baseline=0.002)
)
BURN_IN = "60d"


def _refit(design: Design, seed: int, test_memory: bool = False) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as name:
        study = load_study(write_synthetic(Path(name), design, seed))
        with claim(Path(name) / "run", study, None) as run:
            complete_fit(run, "fit", InProcess(), Progress())
            found = {}
            if test_memory:
                with evaluator_for(run, "fit", InProcess(), Progress()) as evaluator:
                    fit_reduced(evaluator, [NO_MEMORY], run.seed, Progress())
                    improve_full(evaluator, Progress())
                found = comparison_of(run).to_json()
            result = result_of(run)
            assert result is not None
            return result.to_json() | found


SCENARIOS: dict[str, Callable[[int], dict[str, Any]]] = {
    "release": lambda seed: _refit(RELEASE, seed),
    "no-memory": lambda seed: _refit(FORGETFUL, seed, test_memory=True),
    "layer-withheld": lambda seed: _refit(
        replace(FORGETFUL, model={"habitat": ["slope", "slope^2"]}), seed, test_memory=True
    ),
    "resident": lambda seed: _refit(RESIDENT, seed),
    "resident-burn-in": lambda seed: _refit(replace(RESIDENT, model={"burn_in": BURN_IN}), seed),
}


def run_scenario(job: tuple[str, int]) -> dict[str, Any]:
    scenario, seed = job
    return {"scenario": scenario, "seed": seed} | SCENARIOS[scenario](seed)
