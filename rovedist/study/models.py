"""A study in the terms of the model and of the search."""

from contextlib import suppress

import numpy as np

from rovedist.errors import InputError
from rovedist.inference.derived import Curve
from rovedist.inference.reduced import (
    CENTRE_PULL,
    FIXED_CENTRE,
    FULL,
    NO_LEARNING,
    NO_MEMORY,
    is_nested,
    reductions,
)
from rovedist.inference.search_space import search_space
from rovedist.inference.space import Space
from rovedist.model.block_cache import BlockCache
from rovedist.model.grid import BLOCK
from rovedist.model.likelihood import Likelihood
from rovedist.model.parameters import Scales
from rovedist.model.spec import Term
from rovedist.study.study import Study


def block_cache_of(study: Study) -> BlockCache:
    """The blocks near the tracks, which are all that the likelihood needs."""
    last = (study.grid.rows - 1) // BLOCK, (study.grid.cols - 1) // BLOCK
    is_open = study.model.edge == "open"
    return BlockCache(study.read_blocks, len(study.bands), (0, 0), last, len(study.blocks), is_open)


def likelihood_of(study: Study) -> Likelihood:
    return Likelihood(study.model, study.tracks, block_cache_of(study))


def _spread(study: Study, term: Term) -> float:
    """Roughly how much a term varies."""
    band = study.bands[term.band]
    if band.kind == "indicator":
        return 1.0
    size = max(band.spread, band.low, -band.high)
    return band.spread * size ** (term.power - 1) * term.power or 1.0


def _scales(study: Study) -> Scales:
    spec, tracks = study.model, study.as_given().tracks
    cells = [np.hypot(np.diff(t.rows), np.diff(t.cols))[t.scored[:-1]] for t in tracks]
    steps = np.concatenate(cells) * spec.cell
    spreads = [t.rows[t.observed].var() + t.cols[t.observed].var() for t in tracks]
    return Scales(
        spec.cell,
        spec.max_step,
        spec.max_learning_distance,
        float(steps.mean()),
        float(np.median(steps)),
        float(np.sqrt(np.mean(spreads))) * spec.cell,
        max(len(track.rows) for track in tracks),
        spec.learning,
        {term.name: _spread(study, term) for term in spec.terms},
    )


def spaces_of(study: Study) -> dict[str, Space]:
    """The full model, each reduced model that has fewer free parameters, and the rival.

    A reduced model that the study's own fixed values and bounds rule out is left out, but for
    the one without memory, which simulations are compared with.
    """
    spec, scales = study.model, _scales(study)
    layers: dict[str, list[str]] = {}
    for term in study.terms:
        layers.setdefault(study.bands[term.band].layer, []).append(term.name)
    full = search_space(spec, scales)
    spaces = {FULL: full}
    for name, fixed in reductions(spec.learning, layers).items():
        with suppress(InputError):
            if name == NO_MEMORY or is_nested(spec, fixed):
                spaces[name] = search_space(spec, scales, fixed)
    spaces = {n: it for n, it in spaces.items() if n == FULL or len(it.axes) < len(full.axes)}
    if NO_MEMORY in spaces:
        spaces[FIXED_CENTRE] = search_space(spec, scales, NO_LEARNING, CENTRE_PULL)
    return spaces


def compared_models(study: Study) -> dict[str, str]:
    """The models that are simulated and validated, the study's own first, by their keys."""
    spaces = spaces_of(study)
    if NO_MEMORY in spaces:
        return {"memory": FULL, "resource_only": NO_MEMORY, "fixed_centre": FIXED_CENTRE}
    return {"memory" if has_memory(spaces[FULL]) else "resource_only": FULL}


def has_memory(space: Space) -> bool:
    return space.parameters(space.typical()).reference_learning > 0


def curves_of(study: Study) -> list[Curve]:
    curves = []
    for index, band in enumerate(study.bands):
        names = {term.power: term.name for term in study.terms if term.band == index}
        if sorted(names) == [1, 2]:
            scaling = band.center, band.scale, band.low, band.high, band.unit
            curves.append(Curve(band.name, names[1], names[2], *scaling))
    return curves
