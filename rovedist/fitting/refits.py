"""The fits that each leave out one fold of animals, and what they predict for those.

One evaluation at the pooled optimum gives each animal's gradient and information, and so the first
Newton step of every refit. With the pooled fit's measured curvature that step lands so near the
refit's optimum that one more evaluation usually confirms it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh

from rovedist.fitting.work import Attributes, Work
from rovedist.inference.estimate import FINE
from rovedist.inference.jackknife import (
    Fold,
    Informs,
    between_animals,
    informing_folds,
    split_into_folds,
)
from rovedist.inference.maximise import maximise
from rovedist.inference.outcome import Fit
from rovedist.inference.reduced import FULL
from rovedist.inference.search import Search, Value, together
from rovedist.inference.space import Space
from rovedist.inference.trust_region import TrustRegion
from rovedist.model.grid import Floats
from rovedist.model.kernels.inputs import TOLERANCE
from rovedist.model.parameters import base_of, levels_of
from rovedist.results.validation import HeldOut, Refits
from rovedist.store.run import Run
from rovedist.study.models import compared_models, spaces_of
from rovedist.study.study import Study

NEAR_OPTIMUM = replace(FINE, enough=0.05)
"""From a predicted gain this small, a refit takes its last Newton step without evaluating it."""
LAST_STEP = 0.1
"""The longest such step, on the search's scales. Along a flat ridge a small gain can be far off."""
LEAST_INFORMATION = 0.01
"""Added in every direction, so that the pooled information has an inverse."""
MAX_RESCALING = 9.0
"""The largest factor between the measured curvature and the information that is believed."""


class Refit(NamedTuple):
    """The optimum `x` without a fold, and the log-likelihood there of each of its animals."""

    x: Floats
    converged: bool
    logliks: Floats


class _Rescaling(NamedTuple):
    """Turns the steps' information into curvature, as the pooled fit found the two to be related.

    They differ wherever the model is not true. The pooled information is the identity in the
    coordinates of `basis`, and the measured curvature is diagonal there, with these `factors`.
    """

    basis: Floats
    inverse: Floats
    factors: Floats

    @classmethod
    def of(cls, pooled: Fit, information: Floats) -> "_Rescaling":
        information = information + LEAST_INFORMATION * np.eye(len(information))
        variances, basis = eigh(information @ pooled.matrix @ information, information)
        measured = (variances > 1e-6) & pooled.converged  # nothing is measured across a bound
        factors = 1 / np.where(measured, variances, 1).clip(1 / MAX_RESCALING, MAX_RESCALING)
        return cls(basis, basis.T @ information, factors)

    def curvature(self, information: Floats) -> Floats:
        """A direction without information has no curvature either."""
        eigenvalues, eigenvectors = np.linalg.eigh(self.basis.T @ information @ self.basis)
        root = eigenvectors * np.sqrt(eigenvalues.clip(0)) @ eigenvectors.T @ self.inverse
        return root.T * self.factors @ root


@dataclass(frozen=True, eq=False)
class _WithoutFold(Space):
    """The likelihood of the animals outside a fold, whose value at `start` is known."""

    start: Floats = field(kw_only=True)
    at_start: Value = field(kw_only=True)
    rescaling: _Rescaling = field(kw_only=True)

    def derivatives(
        self, x: Floats, tolerance: float, label: str, by_animal: bool = False
    ) -> Search[Value]:
        value = self.at_start
        if not np.array_equal(x, self.start):
            value = yield from super().derivatives(x, tolerance, label)
        if not np.isfinite(value.informations).all():
            return value
        return value._replace(informations=self.rescaling.curvature(value.information)[None])


def informing_animals(study: Study, space: Space) -> Informs:
    """(parameter, animal): whether the animal has steps at the parameter's levels."""
    steps = [study.steps_at(levels_of(name)) for name in space.names]
    return np.reshape(steps, (len(steps), len(study.tracks))) > 0


def _from_other_levels(space: Space, x: Floats, uninformed: Informs) -> Floats:
    """x, with each `uninformed` parameter at the mean of its other levels."""
    bases, x = np.array([base_of(it) for it in space.names]), x.copy()
    for index in np.flatnonzero(uninformed):
        others = (bases == bases[index]) & ~uninformed
        x[index] = x[others].mean() if others.any() else space.typical()[index]
    return space.project(x) if uninformed.any() else x


def _refit(space: Space, others: _WithoutFold, fold: Fold, informs: Informs) -> Search[Refit]:
    optimum = yield from maximise(others, others.start, NEAR_OPTIMUM)
    x, converged = optimum.x, bool(NEAR_OPTIMUM.is_reached(optimum))
    if converged:
        region = TrustRegion(space, x)
        x = region.after(region.best_step(optimum.gradient, optimum.curvature, LAST_STEP)).x
    inside, in_all = informs[:, fold].sum(axis=1), informs.sum(axis=1)
    x = _from_other_levels(space, x, (inside > 0) & (inside == in_all))
    request = replace(space, animals=tuple(fold)).request(x, TOLERANCE, False, "likelihood")
    (value,) = yield [replace(request, by_animal=True)]
    return Refit(x, converged, value.logliks)


def refit_without_each(
    space: Space, pooled: Fit, folds: Sequence[Fold], informs: Informs
) -> Search[list[Refit]]:
    """A model's refit without each fold, from its `pooled` fit."""
    start = space.point(pooled.at_maximum.values())
    each = yield from space.derivatives(start, FINE.tolerance, FINE.label, by_animal=True)
    rescaling, searches = _Rescaling.of(pooled, each.information), []
    for fold in folds:
        kept = np.delete(np.arange(informs.shape[1]), fold)
        others = _WithoutFold(
            space.axes,
            space.fixed,
            space.learning,
            tuple(kept.tolist()),
            start=start,
            at_start=Value(*(rows[kept] for rows in each)).summed(),
            rescaling=rescaling,
        )
        searches.append(_refit(space, others, fold, informs))
    return (yield from together(searches))


def _held_out(
    study: Study, folds: Sequence[Fold], refits: Mapping[str, Sequence[Refit]]
) -> list[HeldOut]:
    """Each animal's scores, from each compared model's refits."""
    found = {}
    for number, fold in enumerate(folds):
        own = {name: each[number] for name, each in refits.items()}
        converged = all(it.converged for it in own.values())
        for place, animal in enumerate(fold):
            track = study.tracks[animal]
            logliks = {name: float(it.logliks[place]) for name, it in own.items()}
            found[animal] = HeldOut(
                track.animal,
                int(track.scored.sum()),
                logliks.get("memory"),
                logliks.get("resource_only"),
                converged,
                logliks.get("fixed_centre"),
            )
    return [found[animal] for animal in range(len(study.tracks))]


def fit_of(run: Run, model: str) -> Fit:
    """The fit of a model that the stage depends on."""
    fit = run.fit(model)
    assert fit is not None
    return fit


def cross_validate(work: Work) -> Attributes:
    """The stage that refits each compared model without each fold. A lone animal has no refits."""
    run, study, spaces = work.run, work.run.study, spaces_of(work.run.study)
    informs = informing_animals(study, spaces[FULL])
    folds = split_into_folds(informs, run.seed)
    models = compared_models(study) if len(folds) > 1 else {}
    searches = [
        refit_without_each(spaces[it], fit_of(run, it), folds, informing_animals(study, spaces[it]))
        for it in models.values()
    ]
    with work.evaluator.counter.showing("leaving animals out", len(models) * (len(folds) + 2)):
        refits = dict(zip(models, work.evaluator.solve(together(searches)), strict=True))
    animals = _held_out(study, folds, refits)
    points = {models[name]: [it.x.tolist() for it in each] for name, each in refits.items()}
    between = {}
    if points and all(it.converged for it in animals):
        own, counts, sizes = (
            np.array(points[FULL]),
            informing_folds(informs, folds),
            [*map(len, folds)],
        )
        between = between_animals(run.finished_fit(), spaces[FULL], own, counts, sizes)
    return Refits(animals, between, folds, points).to_json()
