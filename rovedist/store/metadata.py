"""The attributes of a run's groups, which are read as JSON: zarr is slow to import."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rovedist.errors import InputError
from rovedist.inference.reduced import FULL
from rovedist.store.damage import faults_of, refusal
from rovedist.store.files import file_name

STORE = "run.zarr"
FORMAT_VERSION = 3
POPULATION = "population"
"""The group of the population of a study with `random` parameters."""


class Metadata:
    """Those of an existing run. Its files that are `checked` must match their checksums."""

    def __init__(self, folder: Path | str, checked: Callable[[str], bool] | None):
        self.folder = Path(folder).resolve()
        self.store = self.folder / STORE
        if not self.store.is_dir():
            raise InputError(
                f"{folder} is not a run: it has no {STORE}. Give the folder that was the --out "
                "of `rovedist fit`."
            )
        if checked and (faults := faults_of(self.store, checked)):
            raise refusal(self.store, faults)
        self.version: int = self.attributes("").get("format_version", 0)
        if self.version not in range(1, FORMAT_VERSION + 1):
            raise InputError(
                f"{folder} has format version {self.version}, and this rovedist reads versions up "
                f"to {FORMAT_VERSION}. Upgrade rovedist."
            )

    def attributes(self, path: str) -> dict[str, Any]:
        """A group's, in the format that they were stored in; empty if there is no such group."""
        try:
            return json.loads((self.store / path / "zarr.json").read_bytes()).get("attributes", {})
        except FileNotFoundError:
            return {}

    def model_paths(self) -> list[str]:
        folders = self.store.glob("models/*/zarr.json")
        return sorted(f"models/{file.parent.name}" for file in folders)

    def belongs_to_fit(self, notes: dict[str, Any]) -> bool:
        """Whether these attributes are of a whole group, made from the present full fit."""
        fit = self.attributes(model_path(FULL)).get("fit")
        return bool(fit and notes.get("loglik") == fit["loglik"])


def model_path(model: str) -> str:
    return f"models/{file_name(model)}"


def swarm_path(model: str) -> str:
    return f"{model_path(model)}/swarm"
