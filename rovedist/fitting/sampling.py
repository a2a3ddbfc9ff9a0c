"""Sampling a run's posterior on its workers."""

import numpy as np

from rovedist.errors import InputError, RovedistError
from rovedist.fitting.work import Attributes, Work
from rovedist.inference.habitat_posterior import sample_in_two_parts
from rovedist.inference.posterior import MAX_PARETO_K, Sample, sample_posterior, wanted_size
from rovedist.inference.priors import priors_of
from rovedist.inference.targets import Target
from rovedist.results.population import population_of
from rovedist.results.posterior import Posterior
from rovedist.store.run import Run


def target_of(run: Run) -> Target:
    """What a posterior of the run is drawn from; an InputError if it can have none."""
    population = population_of(run)
    fit = population.fit
    if not fit.converged:
        raise InputError(
            f"The fit in {run.folder} did not converge, and sampling starts from it. Fit again "
            "with another --seed and --out, or with a simpler model."
        )
    if not fit.df:
        raise InputError("Every parameter of this study is fixed, so there is nothing to sample.")
    return Target(population)


def _refusal(found: Sample) -> RovedistError:
    return RovedistError(
        f"The sample is too poor to use, and is not written. After {found.proposed:,} points its "
        f"effective size is {found.ess:.0f}, where {wanted_size(len(found.points)):.0f} is needed, "
        f"and its Pareto k is {found.pareto_k:.2f}, where at most {MAX_PARETO_K} is. The data "
        "say too little about some parameters: narrow those with --priors, or fit a simpler model."
    )


def draw_posterior(work: Work) -> Attributes:
    """Sample the run's posterior and store it.

    The options are the number of `draws`, their `seed`, and the `priors` that the user chose.
    """
    target = target_of(work.run)
    draws, seed, given = (work.options[name] for name in ("draws", "seed", "priors"))

    def watch(ess: float, wanted: float) -> None:
        work.progress.update("effective sample", int(ess), int(wanted))

    priors = priors_of(
        target.space.axes, {name: (low, high) for name, (low, high) in given.items()}
    )
    watch(0, wanted_size(draws))
    population, pooled = target.population, work.run.finished_fit()
    found = work.evaluator.solve(
        sample_in_two_parts(population, pooled, priors, draws, seed, watch)
        if population.spreads and population.effects.only_habitat and pooled.converged
        else sample_posterior(target, priors, draws, seed, watch)
    )
    if not found.sound:
        raise _refusal(found)
    space, fit = target.space, target.fit
    correction = np.zeros(len(space.axes))
    correction[: fit.df] = fit.space.point(fit.values) - target.best[: fit.df]
    points = [space.project(point + correction) for point in found.points]
    posterior = Posterior(
        np.array(
            [[axis.value(at) for axis, at in zip(space.axes, x, strict=True)] for x in points]
        ),
        space.names,
        priors.limits(space.axes),
        {name: [*ends] for name, ends in given.items()},
        seed,
        found.ess,
        found.pareto_k,
        found.proposed,
        bool(population.spreads),
        bool(fit.uncorrected),
    )
    return posterior.write(work.group)
