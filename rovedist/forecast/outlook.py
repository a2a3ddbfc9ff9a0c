"""When a forecast's animals move, and who they are: the conditions of their steps."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from rovedist.errors import InputError
from rovedist.forecast.starts import Starts, day_of
from rovedist.model.conditions import Conditions
from rovedist.model.grid import DAY, Floats, Ints
from rovedist.model.spec import Factor
from rovedist.study.calendar import BY_SUN, DAILY_WAVES, time_covariates, time_levels
from rovedist.study.factors import scored_ends, step_ends
from rovedist.study.layers.landscape import Landscape
from rovedist.study.layers.map_dates import YEAR, nearest_in_season
from rovedist.study.layers.source import Source, nearest_maps
from rovedist.study.study import Study
from rovedist.study.tracks.fixes import name_key

SAME_SEASON = 30 * DAY
"""A covariate that is taken from further away in the year than this gets a warning."""


@dataclass(frozen=True)
class Outlook:
    """The conditions and groups of a forecast's animals.

    `conditions` has an entry for each start, which begins one interval before it. Replicates take
    the `groups` in turn. `notes` tell the user what was assumed.
    """

    conditions: list[Conditions]
    groups: list[dict[str, int]]
    notes: list[str]


def _changes_with_time(study: Study, factor: Factor) -> bool:
    return factor.name in BY_SUN or factor.name in study.periods


def _depends_on_time(study: Study) -> bool:
    """Whether the model's predictions depend on the date or the time of day."""
    timed = study.tracks[0].times is not None
    return timed and bool(
        study.series
        or study.covariates
        or any(_changes_with_time(study, it) for it in study.model.factors)
    )


def release_times(study: Study, dates: Sequence[date | str]) -> tuple[list[float], list[str]]:
    """The times of release in seconds since 1970, and notes on what was assumed.

    Each is at the time of day of the tracks' median start, which is also the default date. There
    are none if the model does not depend on time.
    """
    if not _depends_on_time(study):
        if dates:
            raise InputError(
                "Nothing in this model changes with the date, so --release-date would have no "
                "effect. Leave it out, or fit with a dated layer, a period, night or a covariate."
            )
        return [], []
    first_times = sorted(
        step_ends(track, study.interval)[0] - study.interval for track in study.tracks
    )
    median_start = first_times[(len(first_times) - 1) // 2]
    if not dates:
        return [median_start], [
            f"The release is on {day_of(median_start)}, the median start of the tracks. Set it "
            "with --release-date."
        ]
    return [day * DAY + median_start % DAY for day in dict.fromkeys(map(_parse_day, dates))], []


def _parse_day(given: date | str) -> int:
    """The day of a release date, counted from 1970."""
    try:
        day = date.fromisoformat(str(given).strip()[:10].replace("/", "-"))
    except ValueError:
        day = date.min
    if not 1800 <= day.year <= 2200:
        raise InputError(f"--release-date {given} is not a date; write it like 2025-04-01.")
    return (day - date(1970, 1, 1)).days


def outlook_of(
    study: Study,
    starts: Starts,
    sources: Mapping[str, Any],
    steps: int,
    group: Mapping[str, str],
    covariates: Mapping[str, float | str],
) -> Outlook:
    """The conditions of `steps` steps from each start.

    `group` has the levels that the user chose for released animals, and `covariates` the values to
    hold, in their own units.
    """
    factors, landscape = study.model.observed_factors, Landscape(starts.grid, study.bands, sources)
    group_factors = [factor for factor in factors if not _changes_with_time(study, factor)]
    own = [
        {it.name: int(t.conditions.levels[it.name][0]) for it in group_factors}
        for t in study.tracks
    ]
    chosen, given, notes = (
        _chosen_levels(group_factors, group),
        _given_covariates(study, covariates),
        list[str](),
    )
    if chosen and starts.tracked:
        raise InputError("--group is for released animals. A tracked animal has its own.")
    if mixed := [it.name for it in group_factors if it.name not in chosen and not starts.tracked]:
        notes.append(
            f"The released animals are mixed in {' and '.join(mixed)} as the tracked ones were. "
            f"Choose with --group {mixed[0]}=LEVEL."
        )
    shared, found = {}, []
    for at, first in enumerate(starts.times or [0.0] * len(starts.names)):
        ends = first + study.interval * np.arange(steps + 2.0)
        if first not in shared:
            maps = [
                _map_indices(landscape.dated(band).source, ends, notes)
                for band in study.model.dated
            ]
            shared[first] = dict(_covariate_values(study, ends, given, notes)), maps
        place = *starts.grid.centres(*np.array(starts.cells[at])[:, None]), starts.grid.crs
        levels = time_levels(factors, study.periods, ends, place)
        conditions = Conditions(
            {name: it.astype(np.int8) for name, it in levels.items()},
            shared[first][0] | time_covariates(study.covariates, ends, place),
            shared[first][1],
        )
        found.append(
            conditions.in_group(own[starts.tracked[at]], len(ends))
            if starts.tracked
            else conditions
        )
    # Shuffled, or else a few replicates would all be like the first animals.
    order = np.random.default_rng(0).permutation(len(own))
    groups = [{}] if starts.tracked else [own[animal] | chosen for animal in order]
    return Outlook(found, groups, list(dict.fromkeys(notes)))


def _chosen_levels(factors: Sequence[Factor], group: Mapping[str, str]) -> dict[str, int]:
    """The index of each level that --group names, by factor."""
    known = {
        (name_key(f.name), name_key(it)): (f.name, i)
        for f in factors
        for i, it in enumerate(f.levels)
    }
    for pair in group.items():
        if tuple(map(name_key, pair)) not in known:
            listed = ", ".join(f"{f.name}={it}" for f in factors for it in f.levels) or "no groups"
            raise InputError(f"--group {'='.join(pair)} is not in the fit, which has {listed}.")
    return dict(known[name_key(name), name_key(level)] for name, level in group.items())


def _given_covariates(study: Study, covariates: Mapping[str, float | str]) -> dict[str, float]:
    """The numbers that --covariate gives, by name."""
    found, measured = {}, [it for it in study.covariates if it not in DAILY_WAVES]
    for name, value in covariates.items():
        if name not in measured:
            raise InputError(
                f"--covariate {name} is not in the fit, which has {', '.join(measured) or 'none'}."
            )
        try:
            found[name] = float(value)
        except ValueError:
            found[name] = math.nan
        if not math.isfinite(found[name]):
            raise InputError(f"--covariate {name}={value} needs a number, such as 12.5.")
    return found


def _map_indices(source: Source, ends: Floats, notes: list[str]) -> Ints:
    """The index of the dated map for each step's end. Adds to `notes` if none is near in date."""
    tolerance = source.nearby
    found, off = nearest_in_season(source.periods, ends, tolerance)
    if (nearest_maps(source.periods, ends)[1] > tolerance).any():
        first, last = (source.maps[index]["date"][:10] for index in (0, -1))
        notes.append(
            f"Layer {source.layer} has maps from {first} to {last}. Where the forecast is near "
            "none of them, it repeats the same season of the nearest year that has one."
        )
    if (off > tolerance).any():
        notes.append(
            f"Layer {source.layer} has NO map of some of the forecast's seasons, so those of other "
            f"seasons stand in. Give a whole year's with --layer {source.layer}=FILES."
        )
    return found


def _covariate_values(
    study: Study, ends: Floats, given: Mapping[str, float], notes: list[str]
) -> Iterator[tuple[str, Floats]]:
    """Each covariate's standardized value at each step's end. Adds to `notes` how it was chosen.

    One that is not `given` comes from the tracked step nearest in season and time of day.
    """

    def cycles(seconds: Floats) -> Floats:
        """Points on the circles of the year and of the day, so that similar times are close."""
        angles = 2j * np.pi * np.column_stack([seconds / YEAR, seconds / DAY])
        return (np.exp(angles) * [YEAR / (2 * np.pi), SAME_SEASON / 3]).view(float)

    for name, (center, scale) in study.covariates.items():
        if name in DAILY_WAVES:
            continue
        seen = study.covariate(name)
        if name in given or study.tracks[0].times is None:
            value = given.get(name, center + scale * seen.mean())
            remark = ""
            if name not in given:
                remark = ", its mean in the tracks"
            elif not seen.min() <= (value - center) / scale <= seen.max():
                remark = ", BEYOND the values that the fit saw"
            notes.append(f"Covariate {name} is held at {value:.4g}{remark}.")
            yield name, np.full(len(ends), (value - center) / scale)
            continue
        distance, nearest = KDTree(cycles(scored_ends(study))).query(cycles(ends))
        remark = ""
        if distance.max() > SAME_SEASON:
            remark = ", though the tracks do NOT cover all the forecast's seasons"
        notes.append(
            f"Covariate {name} is taken from the tracked fixes nearest in season and time of day"
            f"{remark}. To hold it still, give --covariate {name}=VALUE."
        )
        yield name, seen[nearest]
