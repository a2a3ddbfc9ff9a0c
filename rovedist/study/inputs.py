"""What a study is made from, before any of it is read."""

import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rovedist.study.paths import check_exists, is_pattern, series_files, track_files
from rovedist.study.study_file import StudyFile, parse_study_file
from rovedist.study.wanted_terms import wanted_terms
from rovedist.tomlfile import read_toml

if TYPE_CHECKING:
    import pandas as pd

    from rovedist.study.left_out import LeftOut


@dataclass(frozen=True, eq=False)
class Inputs:
    """A study file's path and content. `frame` stands in for its track files.

    Those of a prepared study also have `left_out`, the places of the rows that were dropped.
    """

    path: Path
    table: Mapping[str, Any]
    frame: "pd.DataFrame | None" = None
    left_out: "LeftOut" = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path | str, frame: "pd.DataFrame | None" = None) -> "Inputs":
        return cls(Path(path), read_toml(Path(path)), frame)

    @cached_property
    def keys(self) -> StudyFile:
        return parse_study_file(self.table, str(self.path))

    def with_defaults(self, defaults: Mapping[str, Mapping[str, Any]]) -> "Inputs":
        """With these values for the keys that the file leaves out. Those of `layers` are for
        each layer."""
        tables = {name: {**keys, **self.table.get(name, {})} for name, keys in defaults.items()}
        if "layers" in defaults:
            tables["layers"] = {
                name: {**defaults["layers"], **({"file": it} if isinstance(it, str) else it)}
                for name, it in self.table.get("layers", {}).items()
            }
        return replace(self, table={**self.table, **tables})

    def file(self, name: str) -> Path:
        return (self.path.parent / Path(name).expanduser()).resolve()

    def tables(self) -> list[Path]:
        """The track files, the deployments and the table of animals."""
        tracks = self.keys.tracks
        files = track_files(tracks.files, self.path.parent) if self.frame is None else []
        return files + [self.file(it) for it in (tracks.deployments, tracks.animals) if it]

    def layers(self) -> dict[str, list[Path]]:
        return {
            name: [self.file(it.file)]
            if it.file
            else series_files(name, it.files, self.path.parent)
            for name, it in self.keys.layers.items()
        }

    def layer_patterns(self) -> dict[str, Any]:
        """For each layer: the `patterns` of its files in a `folder`, its `band` and its `dates`.

        That is all that it takes to find its files again. The values are plain JSON.
        """
        return {
            name: {
                "folder": str(self.path.parent.resolve()),
                "patterns": [str(pattern) for pattern in ([it.file] if it.file else it.files)],
                "band": it.band,
                "dates": [day.isoformat() for day in it.dates],
            }
            for name, it in self.keys.layers.items()
        }

    def files(self) -> list[Path]:
        return [self.path, *self.tables(), *chain.from_iterable(self.layers().values())]

    def check(self) -> None:
        """Refuse wrong keys and terms, and missing tracks or layers, without opening any."""
        wanted_terms(self.keys)
        self.tables()
        for name, (file, *_) in self.layers().items():
            if not is_pattern(file):  # which gets its own advice when the layer is opened
                check_exists(file, f"layers.{name}: {file}")

    def digest(self, added: Mapping[str, Mapping[str, Any]] | None = None) -> str | None:
        """Of the keys as the user gave them, but for paths, and of the tables' names and bytes.

        `added` has further keys, by table. Tracks that are a DataFrame have no digest.
        """
        if self.frame is not None:
            return None
        paths: Any = {
            "tracks": {"files", "deployments", "animals"},
            "layers": {"__all__": {"file", "files"}},
        }
        given = self.keys.model_dump(exclude_unset=True, exclude=paths)
        given |= {table: {**given.get(table, {}), **keys} for table, keys in (added or {}).items()}
        state = hashlib.sha256(
            json.dumps([given, [*self.layers()]], sort_keys=True, default=str).encode()
        )
        for path in filter(Path.is_file, self.tables()):
            with path.open("rb") as file:
                state.update(os.fsencode(path.name) + hashlib.file_digest(file, "sha256").digest())
        return state.hexdigest()
