"""What each part of the model contributes: refit without it, and compare."""

from collections.abc import Collection, Sequence
from pathlib import Path

from rovedist.cluster.compute import Compute
from rovedist.cluster.pool import Pool
from rovedist.cluster.start import Workers
from rovedist.commands.fit import prepared
from rovedist.errors import InputError
from rovedist.inference.reduced import FULL
from rovedist.progress import Progress
from rovedist.results.comparison import Comparison, comparison_of
from rovedist.stages.complete import Stages
from rovedist.stages.publish import publish
from rovedist.store.groups import FIT, MEMORY_CHOICE, model_path
from rovedist.store.metadata import STORE
from rovedist.store.opening import create_or_open
from rovedist.study.models import chooses_memories, possible_models, spaces_of
from rovedist.study.study import Study


def _check(models: Sequence[str], known: Collection[str]) -> None:
    if unknown := [model for model in models if model not in known]:
        raise InputError(f"This study has no model {unknown[0]}. Choose from {', '.join(known)}.")


def compare(
    study: Study | Path | str,
    out: Path | str,
    seed: int | None = None,
    models: Sequence[str] = (),
    compute: Compute | Pool | None = None,
    progress: Progress | None = None,
) -> Comparison:
    """Fit the reduced models (all, unless `models` names some) and write `comparison.csv`.

    The full model is fitted first if `out` does not hold its fit. Models that are there already
    are kept. `seed` is that of a new run, and of the reduced models' swarms that have yet to start.
    """
    progress = progress or Progress()
    study = prepared(study, out, progress)
    _check(models, possible_models(study))
    is_new = not (Path(out) / STORE).exists()
    with (
        create_or_open(out, study, seed if is_new else None, progress.say) as run,
        Workers(compute, run.folder, progress.say) as workers,
    ):
        stages = Stages(run, workers, progress)
        if chooses_memories(study) and FIT not in run.results:
            stages.make({MEMORY_CHOICE: {}}, "fit")
        _check(models, spaces := spaces_of(run.study))
        unfitted = [it for it in models or spaces if it != FULL and run.fit(it) is None]
        options = {} if seed is None else {"seed": seed}
        wanted = {model_path(model): options for model in unfitted}
        stages.complete("compare", wanted)
        publish(run, workers.at_hand())
        return comparison_of(run)
