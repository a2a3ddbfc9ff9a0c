"""Where a forecast's animals start: the grid that suits the sites, and each site's cell."""

from collections.abc import Collection, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
import pyproj

from rovedist.errors import InputError
from rovedist.forecast.sites import Sites
from rovedist.model.grid import BLOCK, Floats, Grid, Ints, blocks_of
from rovedist.study.layers.landscape import Landscape, layer_transforms
from rovedist.study.layers.sources import footprints
from rovedist.study.placement import Layers, lattice
from rovedist.study.projection import (
    LONLAT,
    crs_name,
    is_degrees,
    measures_metres,
    same_crs,
    transform,
    utm_zone,
)
from rovedist.study.screening import FARTHEST
from rovedist.study.study import Study

BATCH = 256
"""The blocks of a layer that are read at once."""


def place_sites(
    sites: Sites, study: Study, sources: Mapping[str, Any], replaced: Collection[str]
) -> tuple[Grid, str | None, Ints, Ints]:
    """The forecast's grid, the system that the sites were read in, and their rows and columns.

    The cells are always of the fit's size, because the parameters belong to it.
    """
    layers = footprints(it.source for it in layer_transforms(sources))
    replaced = [name for name in replaced if name in layers]
    crs = _sites_crs(sites, study.grid.crs, layers, replaced)
    reading = f"The coordinates were read as {crs_name(crs)}; if they are not, give --crs."
    faults: dict[int, str] = {}
    for name, layer in layers.items():
        for index in np.flatnonzero(~layer.holds(sites.x, sites.y, crs)).tolist():
            faults.setdefault(index, f"is off the map of layer {name}")
    lon, lat = transform(sites.x, sites.y, crs, LONLAT)
    on_earth = (np.abs(lon) <= 360) & (np.abs(lat) <= 90)
    near = np.maximum(np.abs(sites.x), np.abs(sites.y)) < FARTHEST * study.grid.cell / 2
    for index in np.flatnonzero(~(near & on_earth if crs else near)).tolist():
        faults.setdefault(index, "is on no map")
    good = [index for index in range(len(sites.names)) if index not in faults]
    if not good:
        raise _sites_error(sites.names, faults, f"Check that x and y are not swapped. {reading}")

    grid = grid_for(study.grid, layers, replaced, lon[good], lat[good])
    rows, cols = grid.cells(*transform(sites.x[good], sites.y[good], crs, grid.crs))
    landscape = Landscape(grid, study.bands, sources)
    faults |= {good[at]: fault for at, fault in without_data(landscape, rows, cols).items()}
    if faults:
        raise _sites_error(
            sites.names, faults, f"Mend or delete these in {sites.source}. {reading}"
        )
    return grid, crs, rows, cols


def without_data(landscape: Landscape, rows: Ints, cols: Ints) -> dict[int, str]:
    """For each of these cells that an animal cannot be in, by its index, the reason in words."""
    faults: dict[int, str] = {}
    members = blocks_of(rows, cols)
    batches = [[*members][first : first + BATCH] for first in range(0, len(members), BATCH)]
    for layer_transform, blocks in product(landscape.transforms, batches):
        read, name = layer_transform.read(landscape.grid, blocks), layer_transform.source.layer
        for block, index in ((it, index) for it in blocks for index in members[it].tolist()):
            value = read[block][rows[index] % BLOCK, cols[index] % BLOCK]
            if np.isnan(value):
                faults.setdefault(index, f"is where layer {name} has no data, as in the sea")
            elif layer_transform.levels and not any(
                value in codes for codes in layer_transform.levels
            ):
                faults.setdefault(index, f"is in class {value:g} of {name}, which the fit lacks")
    return faults


def _sites_error(names: Sequence[str], faults: Mapping[int, str], advice: str) -> InputError:
    lines = [f"Site {names[index]!r} {faults[index]}." for index in sorted(faults)]
    return InputError("\n".join([*lines, advice]))


def _sites_crs(
    sites: Sites, fitted: str | None, layers: Layers, replaced: Collection[str]
) -> str | None:
    """The reference system of the sites' coordinates.

    If the user gave none, it is the study's or a replaced layer's, whichever puts sites on the map.
    It is an InputError if several do, at different places.
    """
    if fitted is None and len(replaced) < max(len(layers), 1):
        if sites.crs:
            raise InputError(
                f"The study has no reference system, so {crs_name(sites.crs)} cannot be placed on "
                f"it. Give x and y in {sites.source} in the tracks' metres, without --crs."
            )
        return None
    if sites.crs:
        return sites.crs
    in_degrees = bool(np.all(np.abs(sites.x) <= 360) and np.all(np.abs(sites.y) <= 180))
    systems = [crs for crs in (fitted, *(layers[name].crs for name in replaced)) if crs]
    on_map = [
        crs
        for crs in systems
        if np.all([layer.holds(sites.x, sites.y, crs) for layer in layers.values()], axis=0).any()
    ]
    if systems and in_degrees and not (layers and on_map):
        raise InputError(
            f"{sites.source}: the coordinates of {', '.join(map(repr, sites.names[:10]))} are off "
            f"the map in {crs_name(systems[0])}, and look like degrees. For GPS positions give "
            f"--crs {LONLAT}, or name the columns longitude and latitude."
        )
    chosen = next(iter(on_map or systems), None)
    for other in on_map[1:]:
        x, y = transform(sites.x, sites.y, other, chosen)
        if not np.all(np.hypot(x - sites.x, y - sites.y) < (1e-5 if is_degrees(chosen) else 2)):
            raise InputError(
                f"{sites.source}: the coordinates may be in {crs_name(chosen)} or in "
                f"{crs_name(other)}. Say which with --crs."
            )
    return chosen


def grid_for(
    fitted: Grid, layers: Layers, replaced: Collection[str], lon: Floats, lat: Floats
) -> Grid:
    """The forecast's grid: the fit's own, unless the layers or the sites' region need another.

    Its reference system must be true to scale at the sites.
    """
    all_replaced = bool(layers) and layers.keys() <= set(replaced)
    known = [layer.crs for layer in layers.values() if layer.crs]
    if fitted.crs is None and not (all_replaced and known):
        return lattice(layers, None, fitted.cell) if all_replaced else fitted
    choices = [*known, fitted.crs] if all_replaced else [fitted.crs, *known]
    for crs in [*choices, utm_zone(float(np.median(lon)), float(np.median(lat)))]:
        if crs and all(measures_metres(crs, *place) for place in zip(lon, lat, strict=True)):
            if same_crs(crs, fitted.crs) and not all_replaced:
                return fitted
            return lattice(layers, pyproj.CRS(crs).to_wkt(), fitted.cell)
    raise InputError(
        "The sites are too far apart for one map that is true to scale. Check their coordinates, "
        "or forecast each region by itself."
    )
