"""What each part of the model contributes: refit without it, and compare."""

from collections.abc import Sequence
from pathlib import Path

from rovedist.cluster.compute import Compute
from rovedist.cluster.pool import Pool
from rovedist.cluster.start import Workers
from rovedist.commands.fit import complete_fit, prepared
from rovedist.commands.publish import publish
from rovedist.errors import InputError
from rovedist.progress import Progress
from rovedist.results.comparison import Comparison, comparison_of
from rovedist.store.holding import claim
from rovedist.store.metadata import STORE
from rovedist.study.models import spaces_of
from rovedist.study.study import Study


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
    spaces = spaces_of(study)
    if unknown := [model for model in models if model not in spaces]:
        raise InputError(f"This study has no model {unknown[0]}. Choose from {', '.join(spaces)}.")
    chosen = [model for model in spaces if model in (models or spaces)]
    is_new = not (Path(out) / STORE).exists()
    with (
        claim(out, study, seed if is_new else None, progress.say) as run,
        Workers(compute, run.folder, progress.say) as workers,
    ):
        complete_fit(run, workers, progress, chosen, seed)
        publish(run, workers, compared=True)
        return comparison_of(run)
