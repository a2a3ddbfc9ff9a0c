"""Let the fitted models move the study's animals, and compare what emerges with the data."""

from pathlib import Path

from rovedist.cluster.compute import Compute
from rovedist.cluster.pool import Pool
from rovedist.cluster.start import Workers
from rovedist.errors import InputError
from rovedist.progress import Progress
from rovedist.results.simulation import Simulation, simulation_of
from rovedist.stages.complete import Stages
from rovedist.stages.publish import publish
from rovedist.store.groups import SIMULATIONS
from rovedist.store.opening import open_for_writing
from rovedist.store.run import Run

MOST_FIXES = 300_000_000
"""Simulated fixes of one model: 30 replicates of the largest study."""
MOST_FIXES_OF_AN_ANIMAL = 30_000_000
"""An animal's replicates are in memory together."""


def _check(run: Run, runs: int) -> None:
    lengths = [len(track.rows) for track in run.study.tracks]
    most = min(MOST_FIXES // sum(lengths), MOST_FIXES_OF_AN_ANIMAL // max(lengths))
    if not 1 <= runs <= most:
        raise InputError(f"--runs must be between 1 and {most:,} for this study, not {runs:,}.")


def simulate(
    run: Path | str,
    runs: int = 30,
    seed: int | None = None,
    compute: Compute | Pool | None = None,
    progress: Progress | None = None,
) -> Simulation:
    """Simulate each animal `runs` times under the memory model and its two rivals.

    A replicate starts at the animal's first fix, or after its observed burn-in, and again after
    each long gap. The draws depend on `seed` (the fit's, unless given) but not on where they are
    made. Writes `patterns.json`, a CSV file of tracks per model, and the report.
    """
    progress = progress or Progress()
    with (
        open_for_writing(run, progress.say) as opened,
        Workers(compute, opened.folder, progress.say) as workers,
    ):
        opened.refuse_if_unfinished()
        _check(opened, runs)
        options = {"runs": runs, "seed": opened.seed if seed is None else seed}
        Stages(opened, workers, progress).complete("simulate", {SIMULATIONS: options})
        publish(opened, workers.at_hand())
        found = simulation_of(opened)
        assert found is not None
        return found
