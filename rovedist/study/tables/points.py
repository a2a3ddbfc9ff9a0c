"""Points with their fields, from a GIS file or from R, as a data frame."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
import shapely

from rovedist.errors import InputError
from rovedist.model.grid import Floats
from rovedist.study.gis_files import GisLayer, open_layers
from rovedist.study.projection import LONLAT, same_crs
from rovedist.study.tables.names import plain
from rovedist.study.tables.table import Declared, Wanted


def with_points(
    fields: pd.DataFrame, x: Floats, y: Floats, crs: str | None
) -> tuple[pd.DataFrame, Declared]:
    """The fields with two columns for the points, which replace any of the same names."""
    names = ("longitude", "latitude") if same_crs(crs, LONLAT) else ("x", "y")
    frame = fields.loc[:, [plain(str(it)) not in names for it in fields.columns]]
    frame = frame.assign(**{names[0]: x, names[1]: y})
    return frame, Declared({"x": names[0], "y": names[1]}, crs)


def read_points(
    path: Path, wanted: Wanted, name: str | None
) -> tuple[pd.DataFrame, Declared] | None:
    """The points of a file's layer of this `name`, or its only such layer; None without shapes."""
    with open_layers(path, str(path), wanted.encoding, wanted.encodings) as layers:
        if not layers:
            return None
        chosen = _point_layers(path, layers, name, wanted)
        parts = [it.read(it.fields, wanted.encoding) for it in chosen]
        frames = [pd.DataFrame(it.fields, range(len(it.shapes))) for it in parts]
        if len(chosen) > 1:
            frames = [it.assign(track_id=own.name) for it, own in zip(frames, chosen, strict=True)]
        elif chosen[0].driver == "GPX" and "track_fid" in frames[0] and "tracks" in layers:
            tracks = layers["tracks"].read(["name"]).fields["name"]
            frames[0]["track_id"] = tracks[frames[0].track_fid]
    fields = pd.concat(frames, ignore_index=True)
    # KML and GPX have columns such as name and time, whether or not they are used.
    fields = fields.loc[:, (fields.notna() & (fields != "")).any()]
    x, y = _coordinates(path, np.concatenate([it.shapes for it in parts]))
    return with_points(fields, x, y, parts[0].crs)


def _point_layers(
    path: Path, layers: Mapping[str, GisLayer], name: str | None, wanted: Wanted
) -> list[GisLayer]:
    """One layer, or all the folders of a KML file, each of which is then a track."""
    if name:
        if name not in layers:
            raise InputError(f"tracks.sheet: {path} has no layer {name!r}, only {[*layers]}")
        return [layers[name]]
    found = [it for it in layers.values() if "Point" in it.kind] or [
        it
        for it in layers.values()
        if "Unknown" in it.kind and (shapely.get_dimensions(it.read().shapes) == 0).any()
    ]
    if not found:
        raise InputError(f"{path} holds no points. Export the points, and not lines or polygons.")
    found = [it for it in found if (it.driver, it.name) == ("GPX", "track_points")] or found
    if len(found) > 1 and not all("KML" in it.driver for it in found):
        names = [key for key, it in layers.items() if it in found]
        raise InputError(f"{path} has points in the layers {names}; {wanted.sheets}")
    return found


def _coordinates(path: Path, shapes: np.ndarray) -> tuple[Floats, Floats]:
    """NaN for a feature that is no point, such as the line that a map draws through the fixes."""
    rows = np.flatnonzero(shapely.get_dimensions(shapes) == 0)
    points, owners = shapely.get_coordinates(shapes[rows], return_index=True)
    owners = rows[owners]
    if (several := owners[1:][np.diff(owners) == 0]).size:
        raise InputError(
            f"{path}, row {several[0] + 1} has several points. Export one feature for each, with "
            "its own fields."
        )
    found = np.full((len(shapes), 2), np.nan)
    found[owners] = np.where(np.abs(points) < 1e30, points, np.nan)
    return found[:, 0], found[:, 1]
