"""The search for a model's optimum: a swarm, and then refinement from its best points."""

from collections.abc import Sequence

import numpy as np

from rovedist.fitting import burn_in, lasting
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
from rovedist.inference.wide_starts import wide_optima
from rovedist.model.grid import Floats, Track
from rovedist.store.groups import BURN_IN, MEMORY_CHOICE, model_path
from rovedist.store.run import Run
from rovedist.store.swarms import read_swarm, write_swarm
from rovedist.study.models import has_memory, spaces_of
from rovedist.study.study import Study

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


def _explored(study: Study) -> Space:
    """The full model's space before any choice, over the steps that the search explores."""
    space = spaces_of(study)[FULL]
    return burn_in.later_steps(study, space) if burn_in.is_open(study) else space


def full_swarm(work: Work) -> Search[Attributes]:
    """The full model's swarm. It goes on from a stored one that has too few generations."""
    run, study = work.run, work.run.study.as_given()
    space, monitor = _explored(study), FitProgress(work, FULL, work.options["generations"])
    found = yield from run_swarm(work, monitor, space, study.tracks, run.seed, read_swarm(run))
    return write_swarm(work.group, found, space.names)


def _starts(run: Run) -> Search[list[Floats]]:
    """Where the last choice ended; or else the swarm's best points, and any better wide ones."""
    if chosen := run.attributes(MEMORY_CHOICE) or run.attributes(BURN_IN):
        return [np.array(chosen["start"])]
    leaders = read_swarm(run)[-1].leaders(LEADERS)
    space, _ = sampled(_explored(run.study), run.study.tracks)
    return [*leaders, *(yield from wide_optima(space, leaders[0]))]


def choose_burn_in(work: Work) -> Search[Attributes]:
    """Each animal's burn-in in `intervals`, and the `start` for the fit with it."""
    work.progress.update("choosing the burn-in", 0, 1)
    starts = yield from _starts(work.run)
    intervals, start = yield from burn_in.choose(work.run.study, starts)
    return {"intervals": intervals, "start": start.tolist()}


def choose_memories(work: Work) -> Search[Attributes]:
    """See `lasting.choose`."""
    return (yield from lasting.choose(work, (yield from _starts(work.run))))


def first_fit(work: Work) -> Search[Attributes]:
    """The full model, refined from where the swarm or the last choice ended."""
    starts, generations = (yield from _starts(work.run)), work.run.study.optimiser.generations
    return (yield from refine(work, FitProgress(work, FULL, generations), starts))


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
