"""Which results a run holds, and their attributes. These are read as JSON: zarr is slow to
import."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rovedist.errors import InputError
from rovedist.store.damage import refusal
from rovedist.store.earlier_formats import earlier_attributes, earlier_records
from rovedist.store.manifest import DamagedManifest, Records, current, faults_in, read_manifest

STORE = "run.zarr"
FORMAT_VERSION = 4
MANIFEST_SINCE = 4
"""The first format that has a manifest."""


def read_attributes(group: Path) -> dict[str, Any]:
    """A group's attributes as they were stored; empty if they are missing or damaged."""
    try:
        return dict(json.loads((group / "zarr.json").read_bytes())["attributes"])
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return {}


class Metadata:
    """An existing run as it was when it was opened. The `checked` files must be undamaged.

    `records` has all the results in the store, and `results` those that are current. A command
    that must leave the run as it is keeps results of its own in an `overlay`, which is a second
    store. Those take the place of the run's. `outdated` has the digests of results whose files
    outside the store are known to have changed.
    """

    def __init__(
        self,
        folder: Path | str,
        checked: Callable[[str], bool] | None,
        overlay: Path | None = None,
    ):
        self.folder, self.overlay = Path(folder).resolve(), overlay
        self.store = self.folder / STORE
        self.outdated: set[str] = set()
        if not self.store.is_dir():
            raise InputError(
                f"{folder} is not a run: it has no {STORE}. Give the folder that was the --out "
                "of `rovedist fit`."
            )
        self.reload()
        while checked and (faults := faults_in(self.store, self.records, checked)):
            before = self.records
            self.reload()  # a driver may have replaced the files meanwhile
            if self.records == before:
                raise refusal(self.store, self.records, faults)

    def reload(self) -> None:
        """Take up the store as it is now."""
        self.root = read_attributes(self.store)
        self.version: int = self.root.get("format_version", FORMAT_VERSION)
        if self.version > FORMAT_VERSION:
            raise InputError(
                f"{self.folder} has format version {self.version}, and this rovedist reads "
                f"versions up to {FORMAT_VERSION}. Upgrade rovedist."
            )
        try:
            if not self.root:
                raise DamagedManifest("zarr.json")
            if self.version in range(1, MANIFEST_SINCE):
                self.records = earlier_records(self.store, read_attributes)
            else:
                self.records = read_manifest(self.store)
        except DamagedManifest as damaged:
            (key,) = damaged.args
            fault = "is unreadable" if (self.store / key).exists() else "is missing"
            raise refusal(self.store, {}, {key: fault}) from None
        self.overlay_records: Records = read_manifest(self.overlay) if self.overlay else {}

    @property
    def results(self) -> Records:
        records = self.records | self.overlay_records
        return current({n: it for n, it in records.items() if it.digest not in self.outdated})

    def path(self, name: str) -> Path:
        """The folder of a result's group."""
        return (
            self.overlay if self.overlay and name in self.overlay_records else self.store
        ) / name

    def stored_attributes(self, name: str) -> dict[str, Any]:
        """A current result's, in the format that they were stored in; empty if there is none."""
        if name not in self.results:
            return {}
        if self.version < MANIFEST_SINCE and name not in self.overlay_records:
            return earlier_attributes(self.store, name, read_attributes)
        return read_attributes(self.path(name))

    def is_intact(self, *names: str) -> bool:
        """Whether these results, or else all, are still in the store as when it was opened."""
        now = Metadata(self.folder, checked=None).records
        return all(
            name in now and now[name].digest == self.records[name].digest
            for name in names or self.records
        )
