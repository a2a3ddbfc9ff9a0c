"""Writing a first study file for raw collar files and layers."""

import os
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rovedist.errors import InputError
from rovedist.store.files import write_text
from rovedist.study.defaults import infer_defaults
from rovedist.study.edge import edge_matters
from rovedist.study.inputs import Inputs
from rovedist.study.layers.shapes import are_areas
from rovedist.study.layers.source import Source
from rovedist.study.layers.sources import is_series, is_vector
from rovedist.study.layers.vector import features_of
from rovedist.study.load import prepare
from rovedist.study.template import study_text


def init(
    tracks: Sequence[str | Path],
    layers: Mapping[str, str | Path | Mapping[str, Any]],
    out: str | Path,
    **keys: Any,
) -> Path:
    """Look at the files and write a commented study file to `out`, which must not exist.

    A layer is a file, or a table of the study file such as `{"file": ..., "band": 2}`. `keys`
    are keys of [tracks], for what the files do not show: `interval`, `crs`, `columns`,
    `timezone`, `date_order`, `decimal`, `sheet`, `encoding`, `deployments`, `animals` or
    `covariates`. A folder or a pattern such as `ndvi/*.tif` is a dated layer.
    """
    out = Path(out)
    if os.path.lexists(out):
        raise InputError(f"{out} exists already; edit it, or choose another name")
    folder = out.parent.resolve()
    tables = {
        n: _table(n, dict(v) if isinstance(v, Mapping) else {"file": v}) for n, v in layers.items()
    }
    given = {key: value for key, value in keys.items() if value}

    def study(base: Path | None) -> dict[str, Any]:
        worn = {key: _path(given[key], base) for key in ("deployments", "animals") if key in given}
        return {
            "tracks": {"files": [_path(file, base) for file in tracks], **given, **worn},
            "layers": {
                n: v | {key: _path(v[key], base) for key in ("file", "files") if key in v}
                for n, v in tables.items()
            },
        }

    found = infer_defaults(study(None), Path())
    meets_edge = bool(layers) and _meets_edge(study_text(study(None), found))
    text = study_text(study(folder), found, meets_edge)
    folder.mkdir(parents=True, exist_ok=True)
    write_text(out, text)
    return out


def _table(name: str, keys: dict[str, Any]) -> dict[str, Any]:
    """A layer's keys, with `files` for a dated layer, and the distance to points and lines."""
    path = Path(keys.get("file", "")).expanduser()
    if "file" in keys and is_series(path):
        return {"files": keys.pop("file"), **keys}
    source = Source(name, str(path), variable=keys.get("layer"), encoding=keys.get("encoding"))
    if (
        "kind" not in keys
        and "file" in keys
        and is_vector(source, "layer" in keys)
        and not are_areas(features_of(source).shapes).any()
    ):
        return keys | {"kind": "distance"}
    return keys


def _meets_edge(draft: str) -> bool:
    """Whether a fit of this study file would ask about the edge, once it can be loaded at all."""
    drafted = Inputs(Path("study.toml"), tomllib.loads(draft))
    lenient = {"interval": "1h", "drop": ["off_map", "no_data"]}
    try:
        return edge_matters(prepare(drafted.with_defaults({"tracks": lenient})))
    except InputError:  # `check` will say why
        return False


def _path(file: str | Path, folder: Path | None) -> str:
    """The file's path, relative to `folder` if the two are close enough to be moved together."""
    path = Path(file).expanduser()
    if folder is None:
        return str(path)
    path = path.parent.resolve() / path.name
    close = path.is_relative_to(folder) or (
        path.is_relative_to(folder.parent) and folder.parent != Path(folder.anchor)
    )
    return Path(os.path.relpath(path, folder) if close else path).as_posix()
