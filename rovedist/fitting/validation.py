"""Each animal fitted alone, and predicted from the others."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rovedist.fitting.calibration import calibrate
from rovedist.fitting.evaluator import Evaluator
from rovedist.fitting.work import Attributes, Work
from rovedist.inference.estimate import CONVERGED, FINE, estimate
from rovedist.inference.jackknife import between_animals
from rovedist.inference.maximise import maximise
from rovedist.inference.outcome import Fit
from rovedist.inference.reduced import FULL
from rovedist.inference.search import Search, together
from rovedist.inference.space import Space
from rovedist.model.grid import Floats
from rovedist.model.kernels.inputs import TOLERANCE
from rovedist.model.parameters import base_of, levels_of
from rovedist.progress import Progress
from rovedist.results.validation import AnimalCheck, Validation
from rovedist.store.run import Run
from rovedist.study.models import compared_models, spaces_of
from rovedist.study.study import Study

REFITS = "refits"


class HeldOut(NamedTuple):
    """The optimum `x` of the other animals, and the animal's log-likelihood under it."""

    x: list[float]
    converged: bool
    loglik: float


def _from_other_levels(study: Study, space: Space, x: Floats, animal: int) -> Floats:
    """A parameter that only this animal has steps for gets the mean of its other levels."""
    own = [np.flatnonzero(study.steps_at(levels_of(it))).tolist() == [animal] for it in space.names]
    bases, x = np.array([base_of(it) for it in space.names]), x.copy()
    for index in np.flatnonzero(own):
        others = (bases == bases[index]) & ~np.array(own)
        x[index] = x[others].mean() if others.any() else space.typical()[index]
    return space.project(x) if any(own) else x


def held_out(study: Study, space: Space, pooled: Fit, animal: int) -> Search[HeldOut]:
    count = len(study.tracks)
    others = replace(space, animals=tuple(other for other in range(count) if other != animal))
    optimum = yield from maximise(others, space.point(pooled.at_maximum.values()), FINE)
    x = _from_other_levels(study, space, optimum.x, animal)
    alone = replace(space, animals=(animal,))
    (value,) = yield [alone.request(x, TOLERANCE, False, "likelihood")]
    return HeldOut(x.tolist(), bool(optimum.predicted_gain <= CONVERGED), value.loglik)


def _own_fits(evaluator: Evaluator, space: Space, pooled: Fit, progress: Progress) -> list[Fit]:
    study = evaluator.run.study
    count, done = len(study.tracks), []
    if count == 1:
        return [pooled]

    def own(animal: int) -> Search[Fit]:
        """Without the parameters of the levels that it is never at."""
        unseen = {
            it: pooled.values[it] for it in space.names if not study.steps_at(levels_of(it))[animal]
        }
        axes = tuple(axis for axis in space.axes if axis.name not in unseen)
        alone = Space(axes, {**space.fixed, **unseen}, space.learning, (animal,))
        starts = [alone.point(pooled.at_maximum.values()), alone.typical()]
        fit = yield from estimate(alone, starts, True, lambda *_: None)
        fit = replace(fit, estimates={n: it for n, it in fit.estimates.items() if n not in unseen})
        done.append(animal)
        progress.update("each animal alone", len(done), count)
        return fit

    progress.update("each animal alone", 0, count)
    return evaluator.solve(together([own(animal) for animal in range(count)]))


def refit_without_each(work: Work) -> Search[Attributes]:
    """By compared model: a `HeldOut` for each animal, or none for a lone animal."""
    run, count = work.run, len(work.run.study.tracks)
    spaces, models, found = spaces_of(run.study), compared_models(run.study), {}
    for number, (name, model) in enumerate(models.items() if count > 1 else ()):
        work.progress.update("leaving one animal out", number, len(models))
        fit = run.fit(model)
        assert fit is not None
        searches = [held_out(run.study, spaces[model], fit, animal) for animal in range(count)]
        found[name] = [one._asdict() for one in (yield from together(searches))]
    return {"held_out": found}


def refits_of(run: Run) -> dict[str, list[HeldOut]]:
    """What `refit_without_each` found, the study's own model first."""
    stored = run.attributes(REFITS)["held_out"]
    return {name: [HeldOut(**one) for one in each] for name, each in stored.items()}


def cross_validate(work: Work) -> Attributes:
    """The validation, from the refits and from each animal's own fit."""
    run, tracks, evaluator = work.run, work.run.study.tracks, work.evaluator
    spaces, held = spaces_of(run.study), refits_of(run)
    full, models = run.finished_fit(), compared_models(run.study)

    calibration = {}
    for name, model in models.items():
        fit = run.fit(model)
        assert fit is not None
        without = [spaces[model].parameters(np.array(one.x)) for one in held.get(name, [])]
        calibration[name] = calibrate(evaluator, without or [fit.at_maximum])

    own = _own_fits(evaluator, spaces[FULL], full, work.progress)
    animals = [
        AnimalCheck(
            track.animal,
            int(track.scored.sum()),
            own[i],
            held["memory"][i].loglik if "memory" in held else None,
            held["resource_only"][i].loglik if "resource_only" in held else None,
            all(found[i].converged for found in held.values()),
            held["fixed_centre"][i].loglik if "fixed_centre" in held else None,
        )
        for i, track in enumerate(tracks)
    ]
    refits = [one.x for one in held.get(next(iter(models)), [])]
    sound = all(animal.converged for animal in animals)
    counts = [np.count_nonzero(run.study.steps_at(levels_of(it))) for it in spaces[FULL].names]
    between = (
        between_animals(full, spaces[FULL], np.array(refits), np.array(counts)) if sound else {}
    )
    return Validation(animals, between, calibration).to_json()
