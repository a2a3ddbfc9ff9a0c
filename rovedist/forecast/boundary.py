"""A boundary, such as a park's, from a GIS file."""

from pathlib import Path

import shapely

from rovedist.errors import InputError
from rovedist.study.layers.features import placed, read_features


def read_boundary(path: Path, target: str | None) -> shapely.Geometry:
    """All the polygons of a file as one area, in the system `target`."""
    where = f"--boundary {path}"

    def choose(kinds: dict[str, str]) -> str | None:
        layers = [
            name for name, kind in kinds.items() if "Point" not in kind and "Line" not in kind
        ]
        if len(layers) > 1:
            raise InputError(
                f"{where} has the layers {', '.join(layers)}. Export the boundary to a file of "
                "its own."
            )
        return next(iter(layers), None)

    shapes, crs, _ = read_features(path, where, choose)
    parts = shapely.get_parts(shapely.get_parts(shapes))
    polygons = parts[shapely.get_type_id(parts) == shapely.GeometryType.POLYGON]
    area = shapely.union_all(shapely.make_valid(polygons, method="structure", keep_collapsed=False))
    if area.is_empty:
        raise InputError(f"{where} holds no polygon. Convert lines to polygons first.")
    return placed(
        area, crs, target, where, "Assign its true system in your GIS and export it again."
    )
