"""Points, lines and polygons with their fields, from any vector file that GDAL reads."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
import pyproj
import shapely
from numpy.typing import NDArray

from rovedist.errors import InputError
from rovedist.study.archives import is_archive, unpacked
from rovedist.study.paths import check_exists

SIDE_FILES = {
    ".shp": (".shx", ".dbf", ".prj", ".cpg"),
    ".tab": (".dat", ".map", ".id"),
    ".mif": (".mid",),
    ".gml": (".xsd", ".gfs"),
    ".csv": (".csvt", ".prj"),
    ".gpkg": (".gpkg-wal",),
}
"""The other files of the formats that have several. pyogrio does not pass on GDAL's list."""


class Features(NamedTuple):
    """`fields` has a value for each shape, by the field's name."""

    shapes: NDArray[Any]
    crs: str | None
    fields: dict[str, NDArray[Any]]


class GisLayer(NamedTuple):
    """One layer of a vector file. `kind` is its type of shapes, such as "Point" or "Unknown"."""

    file: Path
    name: str
    kind: str
    driver: str
    fields: list[str]

    def read(self, fields: Sequence[str] = (), encoding: str | None = None) -> Features:
        """The shapes and these fields. A damaged shape is refused; an absent one is None."""
        import pyogrio

        with warnings.catch_warnings(record=True, action="always") as complaints:
            meta, _, stored, values = pyogrio.raw.read(
                self.file,
                self.name,
                encoding=encoding,
                columns=list(fields),
                force_2d=True,
                datetime_as_string=True,
            )
            said = [str(it.message) for it in complaints if it.category is RuntimeWarning]
            shapes = shapely.from_wkb(stored, on_invalid="fix")
        points, owners = shapely.get_coordinates(shapes, return_index=True)
        damaged = shapely.is_missing(shapes) & bool(said)
        damaged[owners[~np.isfinite(points).all(axis=1)]] = True
        if (damaged := damaged & (shapely.get_dimensions(shapes) != 0)).any():
            raise InputError(
                f"{self.file.name}: the shape of feature {damaged.argmax() + 1} is damaged "
                f"({(*said, 'a coordinate is no number')[0]}). Mend or delete it in your GIS."
            )
        system = pyproj.CRS(meta["crs"]) if meta["crs"] else None
        named = system is not None and (system.is_projected or system.is_geographic)
        return Features(
            shapes,
            meta["crs"] if named else None,
            dict(zip(meta["fields"], values, strict=True)),
        )


class NotVectorError(InputError):
    """GDAL cannot read the file as shapes."""


@contextmanager
def open_layers(
    path: Path, where: str, encoding: str | None = None, advice: str = "Save it as a GeoPackage."
) -> Iterator[dict[str, GisLayer]]:
    """The layers that have shapes, by name, in a file, a geodatabase or a zip archive.

    `where` starts the messages, and `advice` ends that on text in another encoding.
    """
    import pyogrio.errors  # slow to import, and seldom needed

    check_exists(path, where)
    failures = pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError
    with ExitStack() as stack, warnings.catch_warnings(action="ignore"):
        try:
            if is_archive(path):
                found = _archived_layers(stack.enter_context(unpacked(path, where)), encoding)
            else:
                found = _layers_in(path.resolve(), encoding)
            names = [it.name for it in found]
            yield {
                it.name
                if names.count(it.name) == 1
                else f"{it.file.parent.name}/{it.file.name}": it
                for it in found
            }
        except failures as error:
            raise NotVectorError(f"{where} cannot be read as a vector file ({error})") from None
        except UnicodeError as error:
            name = getattr(error, "encoding", "the encoding that it names")
            raise InputError(f"{where} has text that is not in {name}. {advice}") from None


def _layers_in(file: Path, encoding: str | None) -> list[GisLayer]:
    """The layers with shapes. That leaves out empty ones, of which a GPX file always has some."""
    import pyogrio

    found = []
    for name, kind in pyogrio.list_layers(file):
        if kind:
            about = pyogrio.read_info(file, name, encoding=encoding, force_feature_count=True)
            if about["features"]:
                found.append(GisLayer(file, name, kind, about["driver"], list(about["fields"])))
    return found


def _archived_layers(members: Sequence[Path], encoding: str | None) -> list[GisLayer]:
    """The layers of an archive's members. Those that GDAL cannot open count only if all are so."""
    import pyogrio.errors

    parts = {part for member in members for part in vector_files(member) if part != member}
    found, failures = [], []
    for member in members:
        if member not in parts and (member.is_file() or member.suffix.lower() == ".gdb"):
            try:
                found += _layers_in(member, encoding)
            except pyogrio.errors.DataSourceError as error:
                failures.append(error)
    if failures and not found:
        raise failures[0]
    return found


def vector_files(path: Path) -> list[Path]:
    """A vector file with its side files or a VRT's sources, or the files of a geodatabase."""
    if path.is_dir():
        inside = (it for it in path.iterdir() if it.is_file() and it.suffix != ".lock")
        return sorted(inside) if path.suffix.lower() == ".gdb" else []
    if path.suffix.lower() == ".vrt":
        with suppress(OSError, ElementTree.ParseError):
            sources = ElementTree.parse(path).iter("SrcDataSource")
            files = (path.parent / (it.text or "") for it in sources)
            return [path, *(part for it in files if it != path for part in vector_files(it))]
    suffixes = SIDE_FILES.get(path.suffix.lower(), ())
    beside = (path.with_suffix(it) for suffix in suffixes for it in (suffix, suffix.upper()))
    return [path, *filter(Path.is_file, beside)]
