"""A first look at raw files, to propose the keys of a study file."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyproj

from rovedist.errors import InputError
from rovedist.model.grid import Ints, blocks_near, reach_of
from rovedist.study import limits, placement
from rovedist.study.data_summary import StretchSummary, stretches_without_steps
from rovedist.study.layers.bands import read_layers
from rovedist.study.layers.extent import cells_near, check_size
from rovedist.study.layers.layer_transform import LayerTransform
from rovedist.study.layers.probing import Surroundings, class_codes
from rovedist.study.layers.rare_classes import own_classes
from rovedist.study.layers.source import Source
from rovedist.study.load import all_steps, locate, step_lengths
from rovedist.study.model_spec import STEP_MARGIN
from rovedist.study.projection import LONLAT, crs_name, transform
from rovedist.study.screening import Screen
from rovedist.study.study_file import parse_study_file
from rovedist.study.tracks.coverage import common_interval, rhythms_of
from rovedist.study.tracks.fixes import Fixes
from rovedist.study.tracks.reader import ASSUMED_UTC, read_fixes
from rovedist.study.tracks.schedule import TOLERANCE, schedule_fixes

_TIMES = ("date", "time")
"""If one is joined from several columns, neither has a name to write."""


@dataclass(frozen=True)
class Defaults:
    """What the files show. `interval` is None if they have no times and none was given.

    `columns` are those that all the files share. `rhythms` counts the animals by their usual
    seconds between fixes. `codes` has each raster's values, if they look like class codes, and
    `own_classes` those that keep a term if the layer's other classes are to be merged.
    `assumed_crs` says that the coordinates' system was inferred from where they lie, `own_crs`
    that a track file names it, and `assumed_utc` that nothing gave the zone of some times.
    """

    columns: dict[str, str]
    timed: bool
    crs: str | None
    assumed_crs: bool
    own_crs: bool
    assumed_utc: bool
    interval: float | None
    rhythms: dict[float, float]
    cell: float
    usual_step: float
    longest_step: float
    codes: dict[str, list[float] | None]
    own_classes: dict[str, list[float] | None]
    without_steps: list[StretchSummary]
    off_map: int


def infer_defaults(table: Mapping[str, Any], folder: Path) -> Defaults:
    """Look at the files of `table`, a study file's content so far.

    tracks.interval may be missing from it.
    """
    keys = {"interval": "1h", **table["tracks"]}
    spec = parse_study_file({**table, "tracks": keys}, "init")
    fixes = read_fixes(spec.tracks, folder)
    assumed = not (spec.tracks.crs or fixes.crs)
    if assumed and placement.looks_like_degrees(fixes):
        spec = parse_study_file({**table, "tracks": {**keys, "crs": LONLAT}}, "init")
        fixes = read_fixes(spec.tracks, folder)
    site = locate(spec, folder, fixes)
    times = fixes.time
    rhythms = {} if times is None else rhythms_of([times[r] for r in fixes.by_animal(fixes.kept)])
    given = "interval" in table["tracks"]
    interval = common_interval(rhythms) if rhythms and not given else spec.tracks.interval
    schedules = schedule_fixes(fixes, interval, TOLERANCE * interval)
    lengths = step_lengths(fixes, *all_steps(fixes, schedules, interval))
    without_steps = stretches_without_steps(fixes, schedules, interval)
    cell = placement.suggest_cell(lengths, placement.shared_cell(site.layers, site.crs))
    screen = Screen(fixes, placement.lattice(site.layers, site.crs, cell), ["off_map"])
    scheduled = fixes.kept.sum()
    screen.off_map(site.layers, site.tracks_crs)
    around = Surroundings(screen.grid, screen.rows[fixes.kept], screen.cols[fixes.kept])
    rasters = [each for each in site.sources if not each.vector]
    codes = {each.layer: class_codes(each, around) for each in rasters}
    for each in (it for it in rasters if it.maps and codes[it.layer]):
        found = class_codes(each, around, range(len(each.maps)))
        codes[each.layer] = found if found and set(found) <= {0, 1} else None
    ends = np.concatenate([each.kept(fixes).steps()[1] for each in schedules])
    reach = min(max(reach_of(STEP_MARGIN * lengths.max(), cell), 10) + 1, limits.STEP_CELLS)
    classed = [each for each in rasters if len(codes[each.layer] or ()) > 2]
    return Defaults(
        columns={
            role: name
            for role, name in fixes.columns[0].items()
            if all(other.get(role) == name for other in fixes.columns)
            and not any(" + " in fixes.columns[0].get(it, "") for it in _TIMES if role in _TIMES)
        },
        timed=fixes.time is not None,
        crs=spec.tracks.crs or (site.tracks_crs and _shortest(site.tracks_crs, fixes, site.crs)),
        assumed_crs=assumed,
        own_crs=fixes.names_crs,
        assumed_utc=ASSUMED_UTC in fixes.notes,
        interval=interval if rhythms or given else None,
        rhythms=rhythms,
        cell=cell,
        usual_step=placement.usual_step(lengths),
        longest_step=float(lengths.max()),
        codes=codes,
        own_classes={each.layer: _own_classes(each, screen, ends, reach) for each in classed},
        without_steps=without_steps,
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


def _own_classes(source: Source, screen: Screen, ends: Ints, reach: int) -> list[float] | None:
    """The classes that keep a term, among those that a fit would find near the tracks."""
    rows, cols = screen.rows[screen.fixes.kept], screen.cols[screen.fixes.kept]
    try:
        check_size(rows, cols, reach, 1, screen.grid.cell)
    except InputError:  # `check` will say so
        return None
    layer, present = LayerTransform(source, codes=True), set()
    near = cells_near(rows, cols, reach, blocks_near(rows, cols, reach))
    for block, (values,) in read_layers([layer], screen.grid, list(near)):
        present.update(np.unique(values[near[block] & ~np.isnan(values)]).tolist())
    return own_classes(present, screen.values(layer, ends))
