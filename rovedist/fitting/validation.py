"""Each animal fitted alone, and its steps predicted by the fit that has not seen it."""

from dataclasses import replace

import numpy as np

from rovedist.fitting.calibration import calibrate
from rovedist.fitting.refits import fit_of, informing_animals
from rovedist.fitting.work import Attributes, Work
from rovedist.inference.estimate import estimate
from rovedist.inference.jackknife import Informs
from rovedist.inference.outcome import Fit
from rovedist.inference.reduced import FULL
from rovedist.inference.search import Search, together
from rovedist.inference.space import Space
from rovedist.model.parameters import Parameters
from rovedist.results.validation import AnimalCheck, Refits, Validation, refits_of
from rovedist.store.run import Run
from rovedist.study.models import compared_models, spaces_of

EVALUATIONS_PER_PARAMETER = 9
"""About what an animal's own fit takes, with its profiles. It only scales the progress bar."""


def _own_fit(space: Space, pooled: Fit, animal: int, informs: Informs) -> Search[Fit]:
    """One animal's fit, without the parameters of the levels that it is never at."""
    unseen = {
        name: pooled.estimates[name].estimate
        for name, informed in zip(space.names, informs[:, animal], strict=True)
        if not informed
    }
    axes = tuple(axis for axis in space.axes if axis.name not in unseen)
    alone = Space(axes, {**space.fixed, **unseen}, space.learning, (animal,))
    starts = [alone.point(pooled.at_maximum.values()), alone.typical()]
    fit = yield from estimate(alone, starts, True, lambda *_: None)
    return replace(fit, estimates={n: it for n, it in fit.estimates.items() if n not in unseen})


def _own_fits(work: Work, space: Space) -> list[Fit]:
    study, pooled = work.run.study, work.run.finished_fit()
    if len(study.tracks) == 1:
        return [pooled]
    informs, usual = informing_animals(study, space), EVALUATIONS_PER_PARAMETER * pooled.df
    searches = [_own_fit(space, pooled, animal, informs) for animal in range(len(study.tracks))]
    with work.evaluator.counter.showing("each animal alone", usual):
        return work.evaluator.solve(together(searches))


def _without_each_animal(run: Run, refits: Refits, model: str, space: Space) -> list[Parameters]:
    """For each animal, the model's parameters without its fold; a lone animal has its own."""
    if not refits.points:
        return [fit_of(run, model).at_maximum]
    by_fold = [space.parameters(np.array(x)) for x in refits.points[model]]
    found = {it: own for own, fold in zip(by_fold, refits.folds, strict=True) for it in fold}
    return [found[animal] for animal in range(len(found))]


def check_animals(work: Work) -> Attributes:
    """The stage that adds the calibration and each animal's own fit to the refits' results."""
    run, spaces, refits = work.run, spaces_of(work.run.study), refits_of(work.run)
    calibration = {}
    for name, model in compared_models(run.study).items():
        parameters = _without_each_animal(run, refits, model, spaces[model])
        calibration[name] = calibrate(work.evaluator, parameters, work.progress)
    pairs = zip(refits.animals, _own_fits(work, spaces[FULL]), strict=True)
    animals = [AnimalCheck(**vars(held_out), own=own) for held_out, own in pairs]
    return Validation(animals, refits.between_animals, calibration, len(refits.folds)).to_json()
