"""A first look at raw files, to propose the keys of a study file."""

import math
import warnings
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyproj

from rovedist.model.grid import Floats
from rovedist.study import placement
from rovedist.study.layers.survey import class_codes
from rovedist.study.load import all_steps, locate, metres
from rovedist.study.projection import LONLAT, crs_name, transform
from rovedist.study.screening import Screen
from rovedist.study.study_file import parse_study_file
from rovedist.study.tracks.fixes import Fixes
from rovedist.study.tracks.reader import ASSUMED_UTC, read_fixes
from rovedist.study.tracks.schedule import TOLERANCE, schedule_fixes


@dataclass(frozen=True)
class Defaults:
    """What the files show. `interval` is None if they have no times and none was given.

    `columns` are those that all the files share. `rhythms` counts the animals by their usual
    seconds between fixes. `codes` has each layer's values, if they look like class codes.
    `assumed_crs` says that the coordinates' system was inferred from where they lie, and
    `assumed_utc` that nothing gave the zone of some times.
    """

    columns: dict[str, str]
    timed: bool
    crs: str | None
    assumed_crs: bool
    assumed_utc: bool
    interval: float | None
    rhythms: dict[float, int]
    cell: float
    usual_step: float
    longest_step: float
    codes: dict[str, list[float] | None]
    off_map: int


def infer_defaults(table: Mapping[str, Any], folder: Path) -> Defaults:
    """`table` is a study file's content so far; tracks.interval may be missing from it."""
    keys = {"interval": "1h", **table["tracks"]}
    spec = parse_study_file({**table, "tracks": keys}, "init")
    fixes = read_fixes(spec.tracks, folder)
    assumed = not (spec.tracks.crs or fixes.lonlat)
    if assumed and placement.looks_like_degrees(fixes):
        spec = parse_study_file({**table, "tracks": {**keys, "crs": LONLAT}}, "init")
        fixes = read_fixes(spec.tracks, folder)
    site = locate(spec, folder, fixes)
    rhythms = _rhythms(fixes)
    given = "interval" in table["tracks"]
    interval = common_interval(rhythms) if rhythms and not given else spec.tracks.interval
    schedules = schedule_fixes(fixes, interval, TOLERANCE * interval)
    lengths = metres(fixes, *all_steps(fixes, schedules, interval))
    cell = placement.suggest_cell(lengths, placement.shared_cell(site.layers, site.crs))
    screen = Screen(fixes, placement.lattice(site.layers, site.crs, cell), ["off_map"])
    scheduled = fixes.kept.sum()
    screen.off_map(site.layers, site.tracks_crs)
    rows, cols = screen.rows[fixes.kept], screen.cols[fixes.kept]
    return Defaults(
        columns={
            role: name
            for role, name in fixes.columns[0].items()
            if all(other.get(role) == name for other in fixes.columns)
        },
        timed=fixes.time is not None,
        crs=spec.tracks.crs or (site.tracks_crs and _shortest(site.tracks_crs, fixes, site.crs)),
        assumed_crs=assumed,
        assumed_utc=ASSUMED_UTC in fixes.notes,
        interval=interval if rhythms or given else None,
        rhythms=rhythms,
        cell=cell,
        usual_step=placement.usual_step(lengths),
        longest_step=float(lengths.max()),
        codes={each.layer: class_codes(each, screen.grid, rows, cols) for each in site.sources},
        off_map=int(scheduled - fixes.kept.sum()),
    )


def _shortest(crs: str, fixes: Fixes, grid_crs: str | None) -> str:
    """The shortest way to write the system that leaves the fixes where they are."""
    system = pyproj.CRS(crs)
    if "id" in system.to_json_dict():
        return crs_name(crs)
    with warnings.catch_warnings(action="ignore"):  # about what a PROJ string loses; tested below
        proj = system.to_proj4()
    x, y = transform(fixes.x[fixes.kept], fixes.y[fixes.kept], grid_crs, crs)
    unbound = system.source_crs if system.is_bound and system.source_crs else system
    codes = [f"EPSG:{match.code}" for match in unbound.list_authority("EPSG", min_confidence=25)]
    for text in filter(None, [*codes[:5], proj]):
        if np.allclose(transform(x, y, crs, text), (x, y), rtol=0, atol=0.01):
            return text
    return system.to_wkt()


def _rhythms(fixes: Fixes) -> dict[float, int]:
    if fixes.time is None:
        return {}
    gaps = [np.diff(fixes.time[rows]) for rows in fixes.by_animal(fixes.kept) if len(rows) > 1]
    telling = [each for each in gaps if len(each) >= 10] or gaps
    return dict(sorted(Counter(map(usual_gap, telling)).items()))


def usual_gap(gaps: Floats) -> float:
    """The round gap between fixes that fills the most time, among those that are common."""
    unit = np.select([gaps < 45, gaps < 1050, gaps < 6300, gaps < 72000], [1, 60, 300, 1800], 3600)
    values, counts = np.unique(np.maximum(np.round(gaps / unit), 1) * unit, return_counts=True)
    common = counts >= max(min(2, counts.max()), 0.25 * counts.max())
    return float(values[np.argmax(values * counts * common)])


def common_interval(rhythms: Mapping[float, int]) -> float:
    """The interval that the most animals can supply; a longer one must bring more of them."""
    longest = max(rhythms, key=lambda gap: (rhythms[gap], gap))
    pairs = {float(math.lcm(int(a), int(b))) for a in rhythms for b in rhythms}
    choices = sorted(gap for gap in pairs if gap <= max(4 * longest, 3600))
    return max(choices, key=lambda gap: sum(n for own, n in rhythms.items() if gap % own == 0))
