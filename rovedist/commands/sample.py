"""Draws from the posterior."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from rovedist.cluster.compute import Compute
from rovedist.cluster.pool import Pool
from rovedist.cluster.start import Workers
from rovedist.commands.defaults import POSTERIOR_DRAWS
from rovedist.commands.fit import complete_fit
from rovedist.commands.publish import publish
from rovedist.errors import InputError
from rovedist.fitting.evaluator import evaluator_for
from rovedist.fitting.sampling import draw_posterior, target_of
from rovedist.inference.priors import priors_of
from rovedist.progress import Progress
from rovedist.report.posterior import write_posterior
from rovedist.results.posterior import Posterior, posterior_of
from rovedist.store.holding import hold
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
    with hold(run, progress.say) as held, Workers(compute, held.folder, progress.say) as workers:
        held.refuse_if_unfinished()
        complete_fit(held, workers, progress)
        target, found = target_of(held), posterior_of(held)
        priors_of(target.space.axes, given)  # a bad one is refused before any worker starts
        seed = held.seed if seed is None else seed
        wanted = draws, seed, {name: [*ends] for name, ends in given.items()}
        if found is None or (len(found.values), found.seed, found.given) != wanted:
            with evaluator_for(held, "sample", workers.pool(), progress) as evaluator:
                found = draw_posterior(evaluator, target, given, draws, seed, progress)
                found.save(held)
        publish(held, workers, also=partial(write_posterior, found, target.space.fixed))
        return found
