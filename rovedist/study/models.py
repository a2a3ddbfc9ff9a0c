"""The models that are fitted to a study: their search spaces and their habitat responses."""

from contextlib import suppress

import numpy as np

from rovedist.errors import InputError
from rovedist.inference.between_animals import FEWEST
from rovedist.inference.derived import Curve
from rovedist.inference.reduced import (
    CENTRE_PULL,
    FIXED_CENTRE,
    FULL,
    NO_DATES,
    NO_LEARNING,
    NO_MEMORY,
    is_nested,
    options_left_out,
    reductions,
)
from rovedist.inference.search_space import search_space
from rovedist.inference.space import Space
from rovedist.model.parameters import HABITAT, MEMORIES, Scales, base_of, with_levels
from rovedist.model.spec import Term, combinations
from rovedist.study.calendar import DAILY_WAVES
from rovedist.study.study import Study
from rovedist.study.wanted_terms import DAILY


def _term_scale(study: Study, term: Term) -> float:
    """Roughly how much a term varies."""
    band, factor = study.bands[term.band], 1.0
    if term.covariate:
        values = np.concatenate([t.conditions.covariates[term.covariate] for t in study.tracks])
        factor = float(np.sqrt(np.mean(values**2))) or 1.0
    elif term.other is not None and (other := study.bands[term.other]).kind != "indicator":
        factor = max(other.spread, other.low, -other.high)
    if band.kind == "indicator":
        return factor
    size = max(band.spread, band.low, -band.high)
    return factor * band.spread * size ** (term.power - 1) * term.power or 1.0


def _scales(study: Study) -> Scales:
    """The typical sizes in the data, from which the search takes its bounds and starts."""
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
        {term.name: _term_scale(study, term) for term in spec.terms},
    )


def _check_random(study: Study, full: Space) -> None:
    """Refuse random effects with too few animals, or on a parameter that is fixed."""
    if study.model.random and len(study.tracks) < FEWEST:
        raise InputError(
            f"model.random needs at least {FEWEST} animals, and this study has "
            f"{len(study.tracks)}. Leave it out."
        )
    free, held = set(map(base_of, full.names)), set(map(base_of, full.fixed))
    for name in (it for it in study.model.random if it in held or it not in free):
        advice = "Take it out of model.random, or free it under [model.fixed] and [model.bounds]."
        if name == "baseline" and study.model.learning == "linear":
            advice = "It is 1 under linear learning: list reference_learning in its place."
        raise InputError(f"model.random: {name} is fixed, so it cannot vary. {advice}")


def spaces_of(study: Study) -> dict[str, Space]:
    """The search space of each model, by name: the full one, the reduced ones and the rivals.

    A reduced model must have fewer free parameters. One that the study's own fixed values and
    bounds rule out is left out, but for the one without memory, which simulations are compared
    with.
    """
    spec, scales = study.model, _scales(study)
    layers: dict[str, list[str]] = {}
    for term in study.terms:
        for band in term.bands:
            layers.setdefault(study.bands[band].layer, []).append(term.name)
    full = search_space(spec, scales)
    _check_random(study, full)
    spaces = {FULL: full}
    table = {name: (fixed, None) for name, fixed in reductions(spec.learning, layers).items()}
    options = options_left_out(spec, [band.layer for band in study.bands])
    for wave in (it for it in DAILY_WAVES if f"without-{it}" in options):
        options.setdefault(f"without-{DAILY}", ({}, None))[0].update(
            options.pop(f"without-{wave}")[0]
        )
    for term in (it for it in study.terms if study.bands[it.band].knots):
        name = f"linear-{study.bands[term.band].layer}"
        options.setdefault(name, ({}, None))[0][HABITAT + term.name] = 0.0
    for name, (fixed, without) in (table | options).items():
        with suppress(InputError):
            if name == NO_MEMORY or is_nested(spec, fixed):
                spaces[name] = search_space(spec, scales, fixed, without=without)
    spaces = {n: it for n, it in spaces.items() if n == FULL or len(it.axes) < len(full.axes)}
    if any(set(term.bands) & set(spec.dated) for term in spec.terms):
        spaces[NO_DATES] = search_space(spec, scales, {"mean_maps": 1.0}, ["mean_maps"])
    if NO_MEMORY in spaces:
        spaces[FIXED_CENTRE] = search_space(spec, scales, NO_LEARNING, CENTRE_PULL)
    return spaces


def chooses_memories(study: Study) -> bool:
    """Whether it is for the fit to choose if the model has lasting memory."""
    return study.model.lasting_is_chosen and has_memory(spaces_of(study)[FULL])


def possible_models(study: Study) -> list[str]:
    """The names of the models that a study may have, whichever memories its fit chooses."""
    return [*spaces_of(study.with_memories(MEMORIES) if chooses_memories(study) else study)]


def compared_models(study: Study) -> dict[str, str]:
    """The models that are simulated and validated, the study's own first.

    It maps their names in results, such as "resource_only", to their names in `spaces_of`.
    """
    spaces = spaces_of(study)
    if NO_MEMORY in spaces:
        return {"memory": FULL, "resource_only": NO_MEMORY, "fixed_centre": FIXED_CENTRE}
    return {"memory" if has_memory(spaces[FULL]) else "resource_only": FULL}


def has_memory(space: Space) -> bool:
    return space.parameters(space.typical()).has_memory


def responses_of(study: Study, band: int) -> dict[str, list[tuple[str, Term]]]:
    """A band's terms and their coefficients' names, at each combination of levels that matters.

    The keys are such as `[sex=f]`, or empty.
    """
    spec = study.model
    own = [term for term in spec.terms if band in map(study.own_band, term.bands)]
    factors = spec.factors_of(*(HABITAT + term.name for term in own))
    crossed = {term.when[0] for term in own if term.when}
    return {
        with_levels("", at): [
            (spec.name_at(HABITAT + t.name, at), t) for t in spec.terms_at(at) if t in own
        ]
        for at in combinations([it for it in spec.factors if it in factors or it.name in crossed])
        if study.steps_at(at).any()
    }


def curves_of(study: Study) -> list[Curve]:
    """The quadratic habitat responses, which can have a peak.

    A band that is crossed with a covariate or a layer is left out, since its peak moves, and so is
    one with a smooth term.
    """
    curves = []
    for index, band in enumerate(study.bands):
        for levels, terms in responses_of(study, index).items():
            plain = not any(term.covariate or term.bands != (index,) for _, term in terms)
            if plain and {term.power for _, term in terms} == {1, 2}:
                linear, square = (tuple(n for n, t in terms if t.power == it) for it in (1, 2))
                scaling = band.center, band.scale, band.low, band.high, band.unit
                curves.append(Curve(band.name + levels, linear, square, *scaling))
    return curves
