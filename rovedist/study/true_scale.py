"""A reference system for the grid that measures true metres at every animal."""

import numpy as np
import pyproj

from rovedist.errors import InputError
from rovedist.model.grid import Floats, Ints
from rovedist.study.placement import Layers
from rovedist.study.projection import (
    LONLAT,
    MAX_DISTORTION,
    centred_systems,
    crs_name,
    distortion,
    same_crs,
    transform,
)
from rovedist.study.tracks.fixes import Fixes

OWN_DISTORTION = 0.01
"""The most that is put up with in a system which neither the user nor a layer asks for."""


def true_to_scale(
    fixes: Fixes, given: tuple[Floats, Floats, str], crs: str, declared: bool, layers: Layers
) -> str:
    """`crs` if it holds at every animal, or else one that does. `given` is the fixes' x and y as
    read, and their system."""
    x, y, own = given
    rows = _outermost(fixes, x, y)
    for layer in layers.values():  # the others will be off the map
        rows = rows[layer.holds(x[rows], y[rows], own)]
    lon, lat = transform(x[rows], y[rows], own, LONLAT)
    on_earth = np.abs(lat) <= 90
    rows, lon, lat = rows[on_earth], lon[on_earth], lat[on_earth]
    if not len(rows):
        return crs
    errors, known = distortion(crs, lon, lat), [it.crs for it in layers.values() if it.crs] + [own]
    asked = declared or any(same_crs(crs, each) for each in known)
    if errors.max() <= (MAX_DISTORTION if asked else OWN_DISTORTION):
        return crs
    worst = errors.argmax()
    wrong = f"{errors[worst]:.0%}" if errors[worst] < 1 else "more than 100%"
    fault = f"{crs_name(crs)}, distances are wrong by {wrong} at {fixes.where(rows[worst])}"
    if declared:
        raise InputError(f"grid.crs: in {fault}. Leave it out, or fit each region by itself.")
    choices = [crs, *known, *centred_systems(lon, lat)]
    largest = [distortion(each, lon, lat).max() for each in choices]
    best = int(np.argmin(largest))
    if largest[best] > MAX_DISTORTION:
        raise InputError(
            f"The animals are too far apart for one map that is true to scale: in {fault}. Fit "
            "each region by itself, with tracks.exclude. If those fixes are from before or after "
            "the collar was worn, set tracks.deployments."
        )
    if best:
        fixes.notes.append(
            f"The animals are far apart, so the grid is in {crs_name(choices[best])}, where no "
            f"distance is wrong by more than {max(largest[best], 0.001):.1%}."
        )
    return pyproj.CRS(choices[best]).to_wkt() if best else crs


def _outermost(fixes: Fixes, x: Floats, y: Floats) -> Ints:
    """Each animal's fixes near its four extremes. Lone ones, as from the factory, do not count."""
    found = [np.empty(0, dtype=np.int64)]
    for rows in fixes.by_animal(fixes.kept):
        if fixes.time is not None and len(rows) > 1:
            gaps = np.diff(fixes.time[rows])
            rows = rows[1:][gaps <= 3 * np.median(gaps)]
        if len(rows) > 1:
            margin = min(max(1, len(rows) // 50), len(rows) // 2)
            ranks = [margin, len(rows) - 1 - margin]
            found += [rows[np.argpartition(along[rows], ranks)[ranks]] for along in (x, y)]
    return np.unique(np.concatenate(found))
