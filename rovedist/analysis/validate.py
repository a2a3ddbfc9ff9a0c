"""Do the animals differ, and does the model predict one that it has not seen?"""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rovedist.analysis.calibration import calibrate
from rovedist.analysis.compare import fit_reduced, improve_full
from rovedist.analysis.engine import Engine, engine_for
from rovedist.analysis.fit import publish
from rovedist.analysis.models import spaces_of
from rovedist.analysis.validation import PATH, AnimalCheck, Validation, validation_of
from rovedist.cluster.compute import Compute
from rovedist.cluster.pool import Pool
from rovedist.inference.climb import Summit, climb
from rovedist.inference.estimate import CONVERGED, FINE, estimate
from rovedist.inference.jackknife import between_animals
from rovedist.inference.outcome import Fit
from rovedist.inference.reduced import NO_MEMORY
from rovedist.inference.search import Search, together
from rovedist.inference.space import Space
from rovedist.model.tables import TOLERANCE
from rovedist.progress import Progress
from rovedist.report.validation_tables import write_validation
from rovedist.store.run import FULL, hold


class _HeldOut(NamedTuple):
    """The fit to the other animals, and the animal's log-likelihood under it."""

    summit: Summit
    loglik: float


def _held_out(space: Space, pooled: Fit, animal: int, count: int) -> Search[_HeldOut]:
    others = replace(space, animals=tuple(other for other in range(count) if other != animal))
    summit = yield from climb(others, space.point(pooled.values), FINE)
    alone = replace(space, animals=(animal,))
    (value,) = yield [alone.request(summit.x, TOLERANCE, False, "likelihood")]
    return _HeldOut(summit, value.loglik)


def _own_fits(engine: Engine, space: Space, pooled: Fit, progress: Progress) -> list[Fit]:
    count, done = len(engine.run.study.tracks), []
    if count == 1:
        return [pooled]

    def own(animal: int) -> Search[Fit]:
        starts = [space.point(pooled.values), space.typical()]
        fit = yield from estimate(replace(space, animals=(animal,)), starts, True, lambda *_: None)
        done.append(animal)
        progress.update("each animal alone", len(done), count)
        return fit

    progress.update("each animal alone", 0, count)
    return engine.solve(together([own(animal) for animal in range(count)]))


def _validation(engine: Engine, progress: Progress) -> Validation:
    run, tracks = engine.run, engine.run.study.tracks
    spaces, count = spaces_of(run.study), len(tracks)
    if NO_MEMORY in spaces:
        fit_reduced(engine, [NO_MEMORY], run.seed, progress)
    improve_full(engine, progress)
    full, models = run.finished_fit(), {"memory": FULL, "resource_only": NO_MEMORY}
    if not full.parameters.reference_learning:
        models = {"resource_only": FULL}
    fits = {name: fit for name, model in models.items() if (fit := run.fit(model))}

    held: dict[str, list[_HeldOut]] = {}
    calibration = {}
    for number, (name, fit) in enumerate(fits.items()):
        progress.update("leaving one animal out", number, len(fits))
        space, parameters = spaces[models[name]], [fit.parameters]
        if count > 1:
            searches = [_held_out(space, fit, animal, count) for animal in range(count)]
            held[name] = engine.solve(together(searches))
            parameters = [space.parameters(one.summit.x) for one in held[name]]
        calibration[name] = calibrate(engine, parameters)

    own = _own_fits(engine, spaces[FULL], full, progress)
    animals = [
        AnimalCheck(
            track.animal,
            int(track.scored.sum()),
            own[i],
            held["memory"][i].loglik if "memory" in held else None,
            held["resource_only"][i].loglik if "resource_only" in held else None,
            all(found[i].summit.promise <= CONVERGED for found in held.values()),
        )
        for i, track in enumerate(tracks)
    ]
    refits = [one.summit.x for one in held.get(next(iter(models)), [])]
    sound = all(animal.converged for animal in animals)
    between = between_animals(full, spaces[FULL], np.array(refits)) if sound else {}
    return Validation(animals, between, calibration)


def validate(
    run: Path | str, compute: Compute | Pool | None = None, progress: Progress | None = None
) -> Validation:
    """Fit each animal alone, and all but each animal; write the tables and the report."""
    progress = progress or Progress()
    with hold(run) as held:
        held.finished_fit()
        validation = validation_of(held)
        if validation is None:
            with engine_for(held, "validate", compute, progress) as engine:
                validation = _validation(engine, progress)
                held.note(PATH, loglik=held.finished_fit().loglik, **validation.to_json())
        write_validation(validation, held.folder)
        publish(held)
        return validation
