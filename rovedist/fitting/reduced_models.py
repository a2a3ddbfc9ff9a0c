"""Fitting the reduced models, and the full one again if one of them beats it."""

from rovedist.fitting.progress import FitProgress
from rovedist.fitting.search import refine, run_swarm
from rovedist.fitting.work import Attributes, Work
from rovedist.inference.estimate import ROUGH
from rovedist.inference.maximise import maximise
from rovedist.inference.outcome import Fit
from rovedist.inference.reduced import FIXED_CENTRE, FULL, NO_LEARNING, NO_MEMORY, RIVALS, is_nested
from rovedist.inference.search import Search
from rovedist.store.groups import FIRST_FIT, model_path
from rovedist.store.run import Run
from rovedist.store.swarms import write_swarm
from rovedist.study.models import spaces_of

BEATEN = 0.02
"""By this much a reduced model must exceed the full one to be more than the search's slack."""


def fit_reduced(model: str, work: Work) -> Search[Attributes]:
    """A reduced model's fit.

    It has a start from the full fit, so a swarm of half as many generations guards against that
    being a trap. Without memory the surface has no plateaus, and one start of its own will do.
    """
    study, spaces = work.run.study, spaces_of(work.run.study)
    space, generations = spaces[model], 0
    if model == NO_MEMORY:
        starts = [space.typical()]
    elif model == FIXED_CENTRE:  # its points are dear, and its optimum is near that of no pull
        plain = spaces[NO_MEMORY]
        found = yield from maximise(plain, plain.typical(), ROUGH)
        starts = [space.point(plain.parameters(found.x).values())]
    else:
        generations = -(-study.optimiser.generations // 2)
        monitor = FitProgress(work, model, generations, quiet=True)
        swarm = yield from run_swarm(work, monitor, space, study.tracks, work.options["seed"])
        group = work.group.create_group("swarm")
        group.update_attributes(write_swarm(group, swarm, space.names))
        full = Fit.from_json(work.run.attributes(FIRST_FIT)["fit"])
        starts = [space.point(full.at_maximum.values()), *swarm[-1].leaders(1)]
    result = yield from refine(work, FitProgress(work, model, generations, quiet=True), starts)
    work.progress.say(f"{model}: log-likelihood {result['fit']['loglik']:.2f}")
    return result


def better_models(run: Run) -> dict[str, float]:
    """The best of the fitted models that beat the first fit, which contains them, if there is one.

    Naming only that one keeps the fit, and all that rests on it, when lesser ones are added.
    """
    nested = [model for model in spaces_of(run.study) if model not in (FULL, *RIVALS)]
    if not is_nested(run.study.model, NO_LEARNING):
        nested = [model for model in nested if model != NO_MEMORY]
    first = run.attributes(FIRST_FIT).get("fit")
    fits = {model: run.attributes(model_path(model)).get("fit") for model in nested}
    better = {
        model: fit["loglik"]
        for model, fit in fits.items()
        if first and fit and fit["loglik"] > first["loglik"] + BEATEN
    }
    return dict(sorted(better.items(), key=lambda it: it[1])[-1:])


def best_fit(work: Work) -> Search[Attributes]:
    """The first fit, unless a reduced model shows that it was not at its optimum."""
    run, first = work.run, work.run.attributes(FIRST_FIT)
    if not (better := work.options["better"]):
        return first
    work.progress.say(f"{', '.join(better)} beat the full model, which is refitted from there.")
    space = spaces_of(run.study)[FULL]
    starts = [space.point(fit.values) for fit in map(run.fit, better) if fit]
    again = yield from refine(
        work, FitProgress(work, FULL, run.study.optimiser.generations), starts
    )
    return again if again["fit"]["loglik"] > first["fit"]["loglik"] else first
