"""Who a forecast is for: naive animals at release sites, or tracked ones at their last fix."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rovedist.errors import InputError
from rovedist.forecast.site_cells import place_sites, without_data
from rovedist.forecast.sites import MOST_SITES, Sites
from rovedist.model.grid import DAY, Grid
from rovedist.store.run import Run
from rovedist.study.layers.landscape import Landscape
from rovedist.study.projection import crs_name


@dataclass(frozen=True)
class Starts:
    """`about` is what the forecast's record says of them, and `tracked` their animals, if any.

    `times` are seconds since 1970, for a model in which they matter.
    """

    names: list[str]
    grid: Grid
    cells: list[tuple[int, int]]
    about: dict[str, Any]
    tracked: Sequence[int] = ()
    times: Sequence[float] = ()


def at_sites(
    run: Run,
    sites: Sites,
    sources: Mapping[str, Any],
    replaced: Collection[str],
    times: Sequence[float],
) -> Starts:
    """Each site at each of the `times`, if there are any."""
    if len(sites.names) * len(times) > MOST_SITES:
        raise InputError(f"One forecast takes up to {MOST_SITES} sites times release dates.")
    grid, crs, rows, cols = place_sites(sites, run.study, sources, replaced)
    cells = [(row, col) for row, col in zip(rows.tolist(), cols.tolist(), strict=True)]
    about, names = {"start": "release", "sites_crs": crs_name(crs)}, sites.names
    if len(times) > 1:
        names = [f"{name} {day_of(time)}" for name in names for time in times]
        cells = [cell for cell in cells for _ in times]
    return Starts(names, grid, cells, about, times=[*times] * len(sites.names))


def day_of(seconds: float) -> str:
    return str(np.datetime64(int(seconds // DAY), "D"))


def at_last_fixes(run: Run, animals: Sequence[str], sources: Mapping[str, Any]) -> Starts:
    study, names = run.study, list(dict.fromkeys(animals))
    known = {track.animal: index for index, track in enumerate(study.tracks)}
    if unknown := [name for name in names if name not in known]:
        raise InputError(f"The run has no animal {unknown[0]!r}. Choose from {', '.join(known)}.")
    if len(names) > MOST_SITES:
        raise InputError(f"One forecast takes up to {MOST_SITES} animals.")
    cells, times, seconds = [], {}, []
    for name in names:
        track = study.tracks[known[name]]
        last = np.flatnonzero(track.observed)[-1]
        cells.append((int(track.rows[last]), int(track.cols[last])))
        if track.times is not None:
            seconds.append(float(track.times[last].astype("datetime64[s]").astype(int)))
            times[name] = f"{track.times[last].astype('datetime64[s]')}Z"
    rows, cols = np.array(cells).T
    if faults := without_data(Landscape(study.grid, study.bands, sources), rows, cols):
        lines = [f"The last fix of {names[index]!r} {faults[index]}." for index in sorted(faults)]
        raise InputError("\n".join([*lines, "Give layers that cover it."]))
    about = {"start": "last_fix", "last_fix_times": times}
    return Starts(names, study.grid, cells, about, [known[name] for name in names], seconds)
