"""Where a forecast's animals get their parameters."""

from typing import NamedTuple

import numpy as np

from rovedist.errors import InputError
from rovedist.fitting.evaluator import Evaluator
from rovedist.inference.animal_draws import Draws
from rovedist.inference.draws import plausible_draws
from rovedist.inference.outcome import Fit
from rovedist.inference.population import Population
from rovedist.model.parameters import MEMORIES
from rovedist.results.hindcast import chosen_population
from rovedist.results.posterior import Posterior, posterior_of
from rovedist.store.populations import population_of
from rovedist.store.run import Run


class Drawn(NamedTuple):
    """`source` is "posterior" or "intervals"."""

    draws: Draws
    source: str


def own_population(run: Run) -> Population | None:
    """That of a study with `random` parameters, which must be fit to draw from."""
    population = population_of(run)
    if run.study.model.random and not (population and population.fit.converged):
        raise InputError(
            f"The random effects in {run.folder} have not converged, so there is no population to "
            "draw from. Run `rovedist fit` on it again if it was stopped, or else fit with fewer "
            "`random` parameters."
        )
    return population


def _from_posterior(posterior: Posterior, population: Population, count: int, seed: int) -> Draws:
    space, order = (
        population.fit.space,
        np.random.default_rng(seed).permutation(len(posterior.values)),
    )
    rows = posterior.values[np.resize(order, count)]
    means = [space.point(dict(zip(posterior.names, row, strict=True))) for row in rows]
    return Draws(space, np.array(means), rows[:, len(space.axes) :], population)


def forecast_draws(evaluator: Evaluator, fit: Fit, count: int, seed: int, tracked: bool) -> Drawn:
    """`fit` is the pooled one. Released animals vary if the study or its hindcast says so."""
    run = evaluator.run
    population, posterior = own_population(run), posterior_of(run)
    if population and posterior:
        return Drawn(_from_posterior(posterior, population, count, seed), "posterior")
    population = population or (None if tracked else chosen_population(run))
    # A tracked animal's stored maps were built with these, so they are not drawn anew for it.
    stored = tracked and population is None
    held = [name for name in fit.values if stored and name.startswith(("baseline", *MEMORIES))]
    draws = Draws.of(fit.space, evaluator.solve(plausible_draws(fit, seed, count, held)))
    return Drawn(draws.around(population, fit, seed) if population else draws, "intervals")
