"""Draws from the posterior."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from rovedist.cluster.compute import Compute
from rovedist.cluster.pool import Pool
from rovedist.cluster.start import Workers
from rovedist.commands.defaults import POSTERIOR_DRAWS
from rovedist.errors import InputError
from rovedist.progress import Progress
from rovedist.results.posterior import Posterior, posterior_of
from rovedist.stages.complete import Stages
from rovedist.stages.publish import publish
from rovedist.store.groups import POSTERIOR
from rovedist.store.opening import open_for_writing
from rovedist.study.priors_file import read_priors

FEWEST_DRAWS, MOST_DRAWS = 100, 100_000


def sample(
    run: Path | str,
    draws: int = POSTERIOR_DRAWS,
    seed: int | None = None,
    priors: Path | str | Mapping[str, Sequence[float]] | None = None,
    compute: Compute | Pool | None = None,
    progress: Progress | None = None,
) -> Posterior:
    """Write `posterior.csv`, `posterior.json` and `posterior.nc`, or refuse a poor sample.

    `priors` replaces the weak ones of the parameters that it names, each by the two limits that
    hold 95% of it. The draws depend on `seed` (the fit's, unless given) but not on where they are
    made, or on interruptions.
    """
    progress, given = progress or Progress(), read_priors({} if priors is None else priors)
    if not FEWEST_DRAWS <= draws <= MOST_DRAWS:
        raise InputError(f"--draws must be from {FEWEST_DRAWS} to {MOST_DRAWS:,}, not {draws:,}.")
    with (
        open_for_writing(run, progress.say) as opened,
        Workers(compute, opened.folder, progress.say) as workers,
    ):
        opened.refuse_if_unfinished()
        options = {"draws": draws, "seed": opened.seed if seed is None else seed, "priors": given}
        Stages(opened, workers, progress).complete("sample", {POSTERIOR: options})
        publish(opened, workers.at_hand())
        found = posterior_of(opened)
        assert found is not None
        return found
