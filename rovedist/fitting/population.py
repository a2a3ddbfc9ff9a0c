"""The fit of a study's random effects."""

from rovedist.fitting.progress import FitProgress
from rovedist.fitting.work import Attributes, Work
from rovedist.inference.population import fit_population
from rovedist.inference.reduced import RANDOM_EFFECTS
from rovedist.inference.search import Search
from rovedist.results.population import write_population


def fit_random_effects(work: Work) -> Search[Attributes]:
    """Fit the study's random effects, from its pooled fit, and store the population."""
    study, pooled = work.run.study, work.run.finished_fit()
    work.progress.say("Fitting the random effects, from the pooled fit.")
    watch = FitProgress(work, RANDOM_EFFECTS, 0).round
    found = yield from fit_population(pooled, study.model.random, study.steps_by_animal, watch)
    return write_population(work.group, found)
