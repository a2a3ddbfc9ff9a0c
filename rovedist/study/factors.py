"""The factors that sort the steps, and the conditions of each step."""

import difflib
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from rovedist.errors import InputError
from rovedist.model.conditions import Conditions
from rovedist.model.grid import Floats, Ints, Track
from rovedist.model.parameters import (
    BY_STATE,
    HABITAT,
    MEMORIES,
    STATE,
    levels_of,
    row_of,
    with_levels,
)
from rovedist.model.spec import Factor, ModelSpec
from rovedist.study import limits
from rovedist.study.calendar import BY_SUN, DAILY_WAVES, TRUTH_LEVELS, time_covariates, time_levels
from rovedist.study.layers.source import Source
from rovedist.study.study import Band, Study
from rovedist.study.study_file import StudyFile
from rovedist.study.tables.names import natural_order
from rovedist.study.tracks.fixes import Fixes
from rovedist.study.tracks.groups import level_name, read_groups
from rovedist.study.wanted_terms import DAILY, NIGHT, Entry, whole_term

Groups = Mapping[str, Sequence[str]]
"""For each column of the table of animals, each track's level."""
LEAST_VARIANCE = 0.02
"""That of any combination of the daily waves over the steps. Fixes at all hours give 0.5."""


def check_names(spec: StudyFile, wanted: Sequence[Entry], fixes: Fixes, crs: str | None) -> None:
    """Refuse a name with two meanings, and what the tracks lack the times or places for."""
    used = {it.crossed for it in wanted} | {*spec.model.by}
    columns = [name for name in spec.model.by if _is_group(spec, name)]
    names = [*spec.layers, *spec.periods, *spec.tracks.covariates, NIGHT, *columns]
    if twice := [name for name, count in Counter(names).items() if count > 1 and name in used]:
        raise InputError(
            f"{twice[0]} is two of: a layer, a period, a covariate, a group, night. Rename one."
        )
    if STATE in (*spec.model.by, *spec.periods):
        raise InputError(
            f"The name {STATE} is kept for the hidden states, which differ in "
            f"{', '.join(BY_STATE)} "
            "once model.states = 2. Rename that column or period."
        )
    timed = [it.crossed for it in wanted if it.kind in ("time", DAILY)]
    timed += [name for name in spec.model.by if name not in columns]
    if timed and fixes.time is None:
        raise InputError(f"{timed[0]} needs the times of the fixes, and {fixes.files[0]} has none.")
    if crs is None and (by_sun := [name for name in timed if name not in spec.periods]):
        raise InputError(
            f'{by_sun[0]} needs to know where the animals are. Set tracks.crs, as in "EPSG:32633".'
        )


def resolved_waves(wanted: Sequence[Entry], fixes: Fixes, ends: Ints, crs: str | None) -> list[str]:
    """The waves of `daily` that the times of day of these fixes can tell apart, if it is used."""
    if fixes.time is None or all(it.kind != DAILY for it in wanted):
        return []
    waves = time_covariates(DAILY_WAVES, fixes.time[ends], (fixes.x[ends], fixes.y[ends], crs))
    for count in (4, 2):
        covariance = np.cov([*waves.values()][:count], bias=True)
        if np.linalg.eigvalsh(covariance)[0] >= LEAST_VARIANCE:
            fixes.notes += [
                "The steps end at too few times of day for a rhythm of 12 hours, so daily has only "
                "that of 24 hours."
            ] * (count == 2)
            return [*waves][:count]
    raise InputError(
        "model.habitat: daily needs steps that end at three or more times spread over the day. "
        "Use a shorter interval, or night in its place."
    )


def _is_group(spec: StudyFile, name: str) -> bool:
    """Whether a key of model.by is a column of the table of animals."""
    return name not in (*BY_SUN, *spec.periods)


def groups_of(spec: StudyFile, folder: Path, tracks: Sequence[Track]) -> Groups:
    columns = [name for name in spec.model.by if _is_group(spec, name)]
    if columns and not spec.tracks.animals:
        raise InputError(
            f"model.by: {columns[0]} is not night, twilight or a period. If it is a group of "
            f"animals, give a table with the columns animal and {columns[0]}: "
            'animals = "animals.csv" under [tracks].'
        )
    path = folder / Path(spec.tracks.animals or "").expanduser()
    animals = [track.animal for track in tracks]
    return read_groups(path, columns, animals, spec.tracks.encoding) if columns else {}


def factors_of(
    spec: StudyFile, model: ModelSpec, bands: Sequence[Band], groups: Groups
) -> tuple[Factor, ...]:
    """The factors that the study file asks for, for a `model` that has none yet."""
    crossed = {term.when[0]: () for term in model.terms if term.when}
    by = {name: _parameters(spec, name, model, bands) for name in spec.model.by}
    factors = [
        Factor(
            level_name(name),
            tuple(sorted(set(groups[name]), key=natural_order)) if name in groups else TRUTH_LEVELS,
            parameters,
        )
        for name, parameters in sorted((crossed | by).items())
        if parameters or name in crossed
    ]
    factors += [Factor(STATE, ("1", "2"), BY_STATE)] * (spec.model.states == 2)
    strata = np.prod([float(len(it.levels)) for it in factors])
    extended = replace(model, factors=tuple(factors))
    if strata > limits.STRATA or len(extended.names) > limits.PARAMETERS:
        raise InputError(
            f"model.by gives too many levels: the limits are {limits.PARAMETERS} parameters and "
            f"{limits.STRATA:,} combinations of levels. Merge levels, or list fewer parameters."
        )
    return tuple(factors)


def named_parameters(
    key: str, names: Sequence[str], model: ModelSpec, bands: Sequence[Band]
) -> tuple[str, ...]:
    """The parameters that a key lists.

    A categorical layer's name stands for all its classes, and `s(slope)` or `road:daily` for all
    its terms.
    """
    absent = tuple(memory for memory in MEMORIES if memory not in model.memories)
    absent += ("baseline",) * (not model.memories)
    known = [it for it in model.bases if not (row_of(it).optional or it.startswith(absent))]
    found: list[str] = []
    for name in names:
        layer = name.strip().removeprefix(HABITAT)
        own = [it for it in known if it in (name.strip(), HABITAT + layer)] or [
            HABITAT + t.name
            for t in model.terms
            if bands[t.band].layer == layer != bands[t.band].name == t.name
            and not bands[t.band].knots
            or whole_term(t.name) == re.sub(r"\s*,[^)]*\)", ")", layer)
        ]
        if not own:
            close = difflib.get_close_matches(name, known, n=1, cutoff=0.8)
            advice = f"did you mean {close[0]}?" if close else f"choose from {', '.join(known)}"
            raise InputError(f"{key}: {name} is not a parameter that can differ here; {advice}")
        found += own
    rate = "reference_learning" if "reference" in model.memories else "lasting_learning"
    if model.learning == "linear" and {"baseline", rate} <= set(found):
        raise InputError(
            f"{key}: under linear learning baseline and {rate} cannot be "
            "told apart. List one of the two."
        )
    return tuple(dict.fromkeys(found))


def _parameters(
    spec: StudyFile, factor: str, model: ModelSpec, bands: Sequence[Band]
) -> tuple[str, ...]:
    found = named_parameters(f"model.by.{factor}", spec.model.by[factor], model, bands)
    for name in found:
        if name.startswith(MEMORIES) and not _is_group(spec, factor):
            raise InputError(
                f"model.by.{factor}: {name} can differ only between animals, since an animal has "
                "the same memory at all times. To let it count for more or less, list baseline."
            )
    return found


def step_ends(track: Track, interval: float) -> Floats:
    """Seconds since 1970 at the end of the step that starts at each scheduled time."""
    seconds = np.zeros(len(track.rows)) if track.times is None else track.times.astype(float)
    return np.append(seconds[1:], seconds[-1] + interval)


def scored_ends(study: Study) -> Floats:
    """As `step_ends`, for the scored steps of all the tracks."""
    return np.concatenate([step_ends(t, study.interval)[t.scored] for t in study.tracks])


def at_ends(values: Floats) -> Floats:
    """The value at the end of each step, from one for each scheduled time, interpolated in gaps."""
    known = np.flatnonzero(~np.isnan(values))
    return np.interp(np.arange(1, len(values) + 1), known, values[known])


def with_conditions(
    study: Study,
    groups: Groups,
    covariates: Mapping[str, Sequence[Floats]],
    dated: Sequence[Source],
    standardize: bool,
) -> Study:
    """The study with each step's levels, covariates and maps.

    `covariates` has each track's values at its fixes, and `dated` the source of each dated band.
    """
    ends = {name: [at_ends(values) for values in each] for name, each in covariates.items()}
    scalings = {}
    for name, each in ends.items():
        used = np.concatenate(
            [values[t.scored] for values, t in zip(each, study.tracks, strict=True)]
        )
        scaled = standardize and np.ptp(used) > 0 and not np.isin(used, (0, 1)).all()
        scalings[name] = (float(used.mean()), float(used.std())) if scaled else (0.0, 1.0)
    waves = [name for name in DAILY_WAVES if any(it.covariate == name for it in study.terms)]
    tracks, factors = [], study.model.observed_factors
    for animal, track in enumerate(study.tracks):
        seconds, places = step_ends(track, study.interval), study.positions(track)
        place = at_ends(places.real), at_ends(places.imag), study.grid.crs
        levels = time_levels(factors, study.periods, seconds, place)
        for factor, column in (
            (it, name) for it in factors for name in groups if level_name(name) == it.name
        ):
            levels[factor.name] = np.full(len(seconds), factor.levels.index(groups[column][animal]))
        measured = {
            name: (ends[name][animal] - center) / scale
            for name, (center, scale) in scalings.items()
        } | time_covariates(waves, seconds, place)
        maps = [
            own.maps_at(seconds).clip(it.first, it.first + len(it.maps) - 1)
            for own, it in zip(dated, study.series, strict=True)
        ]
        tracks.append(replace(track, conditions=Conditions(levels, measured, maps)))
    scalings |= dict.fromkeys(waves, (0.0, 1.0))
    return replace(study, tracks=tuple(tracks), covariates=scalings)


def check_levels(study: Study) -> None:
    """Refuse a level, or a parameter's combination of levels, that no scored step is at."""
    spec = study.model
    for factor in spec.observed_factors:
        if len(factor.levels) == 1:
            raise InputError(
                f"model.by.{factor.name}: every animal with steps has {factor.name} = "
                f"{factor.levels[0]}, so no other level has steps. Check tracks.animals, or remove "
                f"{factor.name} from [model.by]."
            )
    wanted = [{it.name: level} for it in spec.observed_factors for level in it.levels]
    for levels in wanted + [dict(levels_of(name)) for name in spec.names]:
        if not study.steps_at(levels).any():
            raise InputError(
                f"No step is at the level {with_levels('', levels)[1:-1]}, so nothing can be "
                f"estimated for it. Take {' or '.join(it for it in levels if it != STATE)} out of "
                "model.habitat and [model.by], "
                "or check its dates and the times of the fixes."
            )
