"""A boundary, such as a park's, from a GIS file."""

from pathlib import Path

import numpy as np
import shapely

from rovedist.errors import InputError
from rovedist.study.gis_files import open_layers
from rovedist.study.layers.shapes import (
    Shapes,
    are_areas,
    check_crs,
    longest_edge,
    projected,
    single_parts,
)


def read_boundary(path: Path, target: str | None, option: str = "--boundary") -> shapely.Geometry:
    """All the polygons of a file as one area, in the system `target`."""
    where = f"{option} {path}"
    with open_layers(path, where) as layers:
        read = {
            name: it.read()
            for name, it in layers.items()
            if "Point" not in it.kind and "Line" not in it.kind
        }
    areas = {name: _one_area(it.shapes) for name, it in read.items()}
    names = [name for name, area in areas.items() if not area.is_empty]
    if len(names) > 1:
        raise InputError(
            f"{where} has the layers {', '.join(names)}. Export one to a file of its own."
        )
    if not names:
        raise InputError(f"{where} holds no polygon. Convert lines to polygons first.")
    shapes, crs = np.array([areas[names[0]]]), read[names[0]].crs
    check_crs(shapes, crs, target, where, "Assign its true system in your GIS and export it again.")
    return _one_area(projected(shapes, crs, target, longest_edge(shapes, crs), where))


def _one_area(shapes: Shapes) -> shapely.Geometry:
    """The valid union of the polygons among these shapes."""
    parts, _ = single_parts(shapes)
    valid = shapely.make_valid(parts[are_areas(parts)], method="structure", keep_collapsed=False)
    return shapely.union_all(valid)
