"""Where the study lies: the tracks' reference system, and the grid's system, cell and lattice."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyproj
import rasterio.transform
import shapely

from rovedist.errors import InputError
from rovedist.model.grid import Floats, Grid
from rovedist.study.layers.raster import footprint
from rovedist.study.layers.shapes import in_range_of_degrees
from rovedist.study.layers.source import Footprint, Source
from rovedist.study.layers.vector import CRS_ADVICE, check_not_degrees, features_of
from rovedist.study.projection import (
    LONLAT,
    crs_name,
    is_degrees,
    measures_metres,
    same_crs,
    transform,
    utm_zone,
)
from rovedist.study.tracks.fixes import Fixes

Layers = Mapping[str, Footprint]

MISPLACED = 100_000
"""Metres from the fixes beyond which shapes are not taken to be in the tracks' system."""


def looks_like_degrees(fixes: Fixes) -> bool:
    """Whether the coordinates are in the range of degrees and move by far less than a metre."""
    x, y = fixes.x[fixes.kept], fixes.y[fixes.kept]
    if np.mean((np.abs(x) <= 360) & (np.abs(y) <= 180)) < 0.5:
        return False
    moves = np.concatenate(
        [np.hypot(np.diff(fixes.x[r]), np.diff(fixes.y[r])) for r in fixes.by_animal(fixes.kept)]
    )
    return bool(moves.any() and np.median(moves[moves > 0]) < 0.5)


def tracks_crs(fixes: Fixes, declared: str | None, layers: Layers) -> str | None:
    """The system that the coordinates are in, if the study file or the data leave no doubt."""
    x, y = fixes.x[fixes.kept], fixes.y[fixes.kept]
    names = f"{fixes.columns[0]['x']} and {fixes.columns[0]['y']}"
    crs = declared or fixes.crs
    if is_degrees(crs):
        if np.mean((np.abs(x) <= 360) & (np.abs(y) <= 90)) < 0.5:
            raise InputError(
                f"{fixes.files[0]}: {names} cannot be degrees of longitude and latitude. Set "
                "tracks.crs to their projection, or swap x and y under [tracks.columns]."
            )
        return crs
    known = [layer for layer in layers.values() if layer.crs]
    if looks_like_degrees(fixes):
        if not crs and known and all(each.holds(x, y, LONLAT).any() for each in known):
            fixes.notes.append(f"tracks.crs is not set: {names} are read as degrees, {LONLAT}.")
            return LONLAT
        said = f"is {crs_name(crs)}, which is not in degrees" if crs else "is not set"
        raise InputError(
            f"{fixes.files[0]}: {names} look like degrees, but tracks.crs {said}. For GPS "
            f'longitude and latitude, set crs = "{LONLAT}" under [tracks].'
        )
    if crs or not known:
        return crs
    fitting = [each.crs for each in known if not is_degrees(each.crs)]
    fitting = [crs for crs in fitting if all(each.holds(x, y, crs).any() for each in known)]
    if not fitting or not all(same_crs(crs, fitting[0]) for crs in fitting):
        raise InputError(
            f"tracks.crs is not set, and the layers do not show which system {names} are in. "
            'Set it under [tracks], as in crs = "EPSG:32633".'
        )
    fixes.notes.append(
        f"tracks.crs is not set: {names} are read in the layers' system, {crs_name(fitting[0])}."
    )
    return fitting[0]


def locate_layers(
    sources: Sequence[Source], layers: Layers, crs: str | None, fixes: Fixes
) -> tuple[list[Source], Layers]:
    """Give the tracks' system `crs` to the layers that name none, if that suits their numbers."""
    located = []
    for source in sources:
        own = features_of(source).crs if source.vector else layers[source.layer].crs
        if not (own or source.crs):
            if is_degrees(crs):
                raise InputError(f"{source.where} names no reference system. {CRS_ADVICE}")
            _check_near(source, layers, fixes, crs)
            if crs:
                note = f"Layer {source.layer} names no reference system; the tracks' is used."
                fixes.notes.append(note)
        if source.vector:  # also for a file that later replaces it
            source = replace(source, assumed_crs=None if is_degrees(crs) else crs)
        elif crs and not own:
            source = replace(source, assumed_crs=crs)
            layers = {**layers, source.layer: footprint(source)}
        located.append(source)
    return located, layers


def _check_near(source: Source, layers: Layers, fixes: Fixes, crs: str | None) -> None:
    """Refuse a layer without a system whose numbers are far from those of all the fixes."""
    if source.vector:
        bounds = shapely.total_bounds(features_of(source).shapes)
    else:
        own = layers[source.layer]
        bounds = rasterio.transform.array_bounds(own.rows, own.cols, own.affine)
    extent = shapely.box(*bounds)
    apart = shapely.distance(extent, shapely.points(fixes.x[fixes.kept], fixes.y[fixes.kept])).min()
    check_not_degrees(source, apart > 1000 and in_range_of_degrees(np.array([extent])))
    if crs and source.vector and apart > MISPLACED:  # a raster's fixes are found to be off the map
        raise InputError(
            f"{source.where} names no reference system, and in the tracks' it lies "
            f"{apart / 1000:,.0f} km from the fixes. {CRS_ADVICE}"
        )


def grid_crs(fixes: Fixes, crs: str | None, declared: str | None, layers: Layers) -> str | None:
    """The first of the layers', the tracks' and the UTM system that is true to scale here."""
    if crs is None:
        if declared:
            raise InputError("grid.crs is set, so tracks.crs must say what the tracks are in")
        return None
    x, y = fixes.x[fixes.kept], fixes.y[fixes.kept]
    middle = np.argsort(np.hypot(x - np.median(x), y - np.median(y)))[:1]
    lon, lat = (float(each[0]) for each in transform(x[middle], y[middle], crs, LONLAT))
    if not abs(lat) <= 90:
        raise InputError(f"The fixes lie nowhere on Earth in {crs_name(crs)}; check tracks.crs")
    zone = utm_zone(lon, lat)
    if declared and not measures_metres(declared, lon, lat):
        raise InputError(
            f"grid.crs: {crs_name(declared)} does not measure true metres where the animals are. "
            f'Leave it out, or use "{zone}".'
        )
    finest_first = list(layers.values())
    if len({layer.crs for layer in finest_first}) > 1:
        east, north = transform(x[middle], y[middle], crs, zone)
        finest_first.sort(key=lambda layer: layer.resolution(east[0], north[0], zone))
    systems = [crs if same_crs(layer.crs, crs) else layer.crs for layer in finest_first]
    choices = (declared, *systems, crs)
    chosen = next((each for each in choices if each and measures_metres(each, lon, lat)), zone)
    return pyproj.CRS(chosen).to_wkt()


def shared_cell(layers: Layers, crs: str | None) -> float | None:
    """The layers' cell size, if they all lie on one square lattice in this system."""
    cell = next((layer.square_cell for layer in layers.values()), None)
    if cell is None:
        return None
    grid = lattice(layers, crs, cell)
    return cell if all(layer.offset(grid) for layer in layers.values()) else None


def lattice(layers: Layers, crs: str | None, cell: float) -> Grid:
    """An empty window whose cells line up with the layer that is closest to them in size."""
    square = [each for each in layers.values() if each.square_cell and same_crs(each.crs, crs)]
    if not square:
        return Grid(0.0, 0.0, cell, 0, 0, crs)
    corner = min(square, key=lambda layer: abs(math.log(layer.affine.a / cell))).affine
    return Grid(corner.c, corner.f, cell, 0, 0, crs)


def round_up(value: float) -> float:
    """The value, rounded up to two significant digits."""
    unit = 10.0 ** (math.floor(math.log10(value)) - 1)
    return float(f"{math.ceil(value / unit - 1e-9) * unit:.2g}")


def _without_strays(lengths: Floats) -> Floats:
    """The steps but those to a fix in another country, which must not set the study's scale."""
    short = np.quantile(lengths[lengths > 0], 0.25, method="lower") if lengths.any() else 0
    return lengths[lengths <= max(1000 * short, 50_000)]


def usual_step(lengths: Floats) -> float:
    """The mean step, with the longest few cut down."""
    lengths = _without_strays(lengths)
    return float(np.minimum(lengths, np.quantile(lengths, 0.95, method="lower")).mean())


def suggest_cell(lengths: Floats, native: float | None = None) -> float:
    """A cell of about a fifth of the usual step, as in the paper, but no finer than is affordable.

    Layers that share cells of `native` metres keep them if these are near that size; if not,
    the suggestion is a whole multiple or fraction of them.
    """
    long_step = float(np.quantile(_without_strays(lengths), 0.999, method="lower"))
    ideal = max(usual_step(lengths) / 5, long_step / 200, 1.0)
    if native is None:
        unit = 10.0 ** math.floor(math.log10(ideal))
        sizes = [unit * factor for factor in (1, 2, 3, 4, 5, 10)]
        return min(sizes, key=lambda size: abs(math.log(size / ideal)))
    if ideal / 3 <= native <= ideal * 3 and long_step <= 300 * native:
        return native
    return native * math.ceil(ideal / native) if native < ideal else native / round(native / ideal)
