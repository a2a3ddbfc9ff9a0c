"""The search for a model's optimum: a swarm, and then refinement from its best points."""

from collections.abc import Sequence

import numpy as np

from rovedist.fitting import burn_in
from rovedist.fitting.missed_fixes import correct, needs_correction
from rovedist.fitting.progress import FitProgress
from rovedist.fitting.work import Attributes, Work
from rovedist.inference.between_animals import cluster_robust_intervals
from rovedist.inference.estimate import estimate
from rovedist.inference.reduced import FULL, NO_MEMORY
from rovedist.inference.sample_steps import sampled
from rovedist.inference.search import Search
from rovedist.inference.space import Space
from rovedist.inference.swarm import Generation, swarm
from rovedist.model.grid import Floats, Track
from rovedist.store.groups import BURN_IN, model_path
from rovedist.store.run import Run
from rovedist.store.swarms import read_swarm, write_swarm
from rovedist.study.models import has_memory, spaces_of

LEADERS = 3
"""The full model is refined from this many of the swarm's best points."""
WITH_INTERVALS = (FULL, NO_MEMORY)
"""The models that are reported on their own."""


def run_swarm(
    work: Work,
    monitor: FitProgress,
    space: Space,
    tracks: Sequence[Track],
    seed: int,
    done: Sequence[Generation] = (),
) -> Search[list[Generation]]:
    """All the generations of the `monitor`'s swarm, on a sample of the steps of these tracks."""
    generations, (searched, weight) = [*done], sampled(space, tracks)

    def keep(generation: Generation) -> None:
        generations.append(generation)
        monitor.generation(generation, space)

    particles, own_seed = work.run.study.optimiser.particles, [seed, *monitor.model.encode()]
    last = done[-1] if done else None
    yield from swarm(searched, particles, monitor.generations, own_seed, last, keep, weight)
    return generations


def refine(work: Work, monitor: FitProgress, starts: Sequence[Floats]) -> Search[Attributes]:
    """The fit of the `monitor`'s model from these starts, as the attributes of its result."""
    study, model = work.run.study, monitor.model
    space, intervals = spaces_of(study)[model], model in WITH_INTERVALS
    fit = yield from estimate(space, starts, intervals, monitor.round)
    if intervals:
        fit = yield from cluster_robust_intervals(space, fit, study.steps_by_animal)
    if model == FULL and fit.converged and has_memory(space) and needs_correction(study):
        fit = correct(work.evaluator, space, fit, work.progress)
    return {"model": model, "fit": fit.to_json(), "refinement": monitor.history}


def full_swarm(work: Work) -> Search[Attributes]:
    """The full model's swarm. It goes on from a stored one that has too few generations."""
    run, study = work.run, work.run.study.as_given()
    space = spaces_of(study)[FULL]
    searched = burn_in.later_steps(study, space) if burn_in.is_open(study) else space
    monitor = FitProgress(work, FULL, work.options["generations"])
    found = yield from run_swarm(work, monitor, searched, study.tracks, run.seed, read_swarm(run))
    return write_swarm(work.group, found, space.names)


def _leaders(run: Run) -> list[Floats]:
    return [*read_swarm(run)[-1].leaders(LEADERS)]


def choose_burn_in(work: Work) -> Search[Attributes]:
    """Each animal's burn-in in `intervals`, and the `start` for the fit with it."""
    work.progress.update("choosing the burn-in", 0, 1)
    intervals, start = yield from burn_in.choose(work.run.study, _leaders(work.run))
    return {"intervals": intervals, "start": start.tolist()}


def first_fit(work: Work) -> Search[Attributes]:
    """The full model, refined from where the swarm or the choice of a burn-in ended."""
    run, chosen = work.run, work.run.attributes(BURN_IN)
    starts = [np.array(chosen["start"])] if chosen else _leaders(run)
    return refine(work, FitProgress(work, FULL, run.study.optimiser.generations), starts)


def fits_by_steps_only(run: Run) -> list[str]:
    """The models whose stored fits lack intervals between animals, as in format 1."""
    stored = {model: run.attributes(model_path(model)).get("fit") for model in WITH_INTERVALS}
    return [
        model for model, it in stored.items() if it and it["converged"] and not it.get("between")
    ]


def add_intervals(work: Work) -> Search[Attributes]:
    """Those models' fits with intervals between animals, by model."""
    run, found = work.run, {}
    for model in work.options["models"]:
        fit = run.fit(model)
        assert fit is not None
        fit = yield from cluster_robust_intervals(fit.space, fit, run.study.steps_by_animal)
        found[model] = fit.to_json()
    return found
