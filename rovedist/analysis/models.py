"""A study in the terms of the model and of the search."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial

import numpy as np

from rovedist.errors import InputError
from rovedist.inference.bounds import Scales, search_space
from rovedist.inference.derived import Curve, Derived, derive
from rovedist.inference.outcome import Fit
from rovedist.inference.reduced import NO_MEMORY, is_nested, reductions
from rovedist.inference.space import Space
from rovedist.model.atlas import Atlas
from rovedist.model.grid import BLOCK, Term
from rovedist.model.tables import Geometry
from rovedist.store.run import FULL
from rovedist.store.studies import held_blocks
from rovedist.study.study import Study


def geometry_of(study: Study) -> Geometry:
    settings, length = study.settings, max(len(track.rows) for track in study.tracks)
    step, learning = float(settings.max_step), float(settings.max_learning_distance)
    return Geometry(float(study.grid.cell), step, learning, study.terms, length)


def atlas_of(study: Study) -> Atlas:
    """The blocks near the tracks, which are all that the likelihood needs."""
    last = (study.grid.rows - 1) // BLOCK, (study.grid.cols - 1) // BLOCK
    return Atlas(partial(held_blocks, study), len(study.bands), (0, 0), last, len(study.blocks))


def count_steps(study: Study) -> int:
    return sum(int(track.scored.sum()) for track in study.tracks)


def _spread(study: Study, term: Term) -> float:
    """Roughly how much a term varies."""
    band = study.bands[term.band]
    if band.kind == "indicator":
        return 1.0
    size = max(band.spread, band.low, -band.high)
    return band.spread * size ** (term.power - 1) * term.power or 1.0


def _scales(study: Study) -> Scales:
    cells = [np.hypot(np.diff(t.rows), np.diff(t.cols))[t.scored[:-1]] for t in study.tracks]
    steps = np.concatenate(cells) * study.grid.cell
    terms = {term.name: _spread(study, term) for term in study.terms}
    typical = float(steps.mean()), float(np.median(steps))
    return Scales(study.grid.cell, *typical, geometry_of(study).length, terms)


def spaces_of(study: Study) -> dict[str, Space]:
    """The full model, then each reduced model that has fewer free parameters.

    A reduced model that the study's own fixed values and bounds rule out is left out, but for
    the one without memory, which simulations are compared with.
    """
    settings, scales = study.settings, _scales(study)
    layers: dict[str, list[str]] = {}
    for term in study.terms:
        layers.setdefault(study.bands[term.band].layer, []).append(term.name)
    full = search_space(settings, scales)
    spaces = {FULL: full}
    for name, fixed in reductions(settings.learning, layers).items():
        with suppress(InputError):
            if name == NO_MEMORY or is_nested(settings, fixed):
                spaces[name] = search_space(settings, scales, fixed)
    return {
        n: space for n, space in spaces.items() if n == FULL or len(space.axes) < len(full.axes)
    }


def curves_of(study: Study) -> list[Curve]:
    curves = []
    for index, band in enumerate(study.bands):
        names = {term.power: term.name for term in study.terms if term.band == index}
        if sorted(names) == [1, 2]:
            scaling = band.center, band.scale, band.low, band.high
            curves.append(Curve(band.name, names[1], names[2], *scaling))
    return curves


def derived_of(study: Study, fit: Fit, model: str = FULL) -> Mapping[str, Derived]:
    space = spaces_of(study)[model]
    return derive(fit, space, study.interval, study.grid.cell, curves_of(study))
