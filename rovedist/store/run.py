"""A run: a folder with one study, and all that has been computed from it, in `run.zarr`."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import zarr
from zarr.storage import LocalStore

from rovedist.errors import InputError
from rovedist.inference.outcome import Fit
from rovedist.inference.reduced import FULL
from rovedist.store.checksums import LIST, forget
from rovedist.store.damage import refusal
from rovedist.store.fingerprint import VERSION as FINGERPRINT_VERSION
from rovedist.store.fingerprint import fingerprint
from rovedist.store.journal import Journal, open_journal
from rovedist.store.metadata import FORMAT_VERSION, Metadata, model_path
from rovedist.store.migrations import migrated
from rovedist.store.studies import read_study
from rovedist.store.writers import CheckedStore
from rovedist.study.study import Study

DEFAULT_SEED = 1
UNREADABLE = (ValueError, KeyError, TypeError, IndexError, RuntimeError)
"""What zarr and its codecs raise for a damaged file."""


class Run(Metadata):
    """An existing run. Only the driver that holds it (see `holding`) may write.

    The files of the store that are `checked` must match their checksums. `lost` has the damaged
    groups that were dropped when it was taken hold of. `journal` keeps nothing until a command
    is `resuming`.
    """

    def __init__(
        self,
        folder: Path | str,
        writable: bool = False,
        checked: Callable[[str], bool] | None = lambda key: True,
    ):
        super().__init__(folder, checked)
        self.lost, self.journal = set[str](), Journal()
        files = LocalStore(self.store, read_only=not writable)
        self.root = zarr.open_group(
            CheckedStore(files) if writable else files, mode="r+" if writable else "r"
        )
        attributes: dict[str, Any] = dict(self.root.attrs)
        self.first_version: int = attributes.get("migrated_from", self.version)
        self.seed: int = attributes["seed"]
        self.provenance: dict[str, Any] = attributes["provenance"]
        self.inputs: str | None = attributes.get("inputs")
        if checked and checked("study") and not (self.store / LIST).exists():
            self._check_study(attributes["fingerprint"])

    def _check_study(self, digests: dict[str, str]) -> None:
        """Without checksums, against the digests that it was stored with."""
        try:
            now = fingerprint(self.study)
        except UNREADABLE:
            now = {}
        if any(now.get(part) != digests[part] for part in ("tracks", "layers")):
            raise refusal(self.store, {"study": "is not as it was stored"})

    @cached_property
    def study(self) -> Study:
        return read_study(self.root.require_group("study"), self.notes("study"))

    @cached_property
    def fingerprint(self) -> dict[str, str]:
        attributes: dict[str, Any] = dict(self.root.attrs)
        current = attributes.get("fingerprint_version") == FINGERPRINT_VERSION
        return attributes["fingerprint"] if current else fingerprint(self.study)

    @contextmanager
    def resuming(self, command: str, folder: Path | None = None) -> Iterator[None]:
        """Keep the command's journal in a folder that this process holds: by default the run's."""
        before = self.journal
        try:
            with open_journal(folder or self.folder, command) as self.journal:
                yield
        finally:
            self.journal = before

    def migrate(self) -> None:
        """Bring a run that this process holds to the present format."""
        for journal in self.store.glob("journal-*"):  # its values are computed again
            self.discard(journal.name)
        if self.version == FORMAT_VERSION:
            return
        for path in ["study", *self.model_paths(), "validation"]:
            if notes := self.notes(path):
                self.note(path, **notes)
        self.root.update_attributes(
            versions(self.fingerprint) | {"migrated_from": self.first_version}
        )
        self.version = FORMAT_VERSION

    def group(self, path: str) -> zarr.Group | None:
        found = self.root.get(path)
        return found if isinstance(found, zarr.Group) else None

    def notes(self, path: str) -> dict[str, Any]:
        """A group's attributes, in the present format; empty if there is no such group."""
        stored = self.attributes(path)
        return stored and migrated(self.version, path, stored, lambda: self.study)

    def note(self, path: str, **attributes: Any) -> None:
        """Add to a group's attributes in one atomic write."""
        self.root.require_group(path).update_attributes(attributes)

    def discard(self, path: str) -> None:
        """Remove a group, its attributes first, so that half of it never passes for the whole."""
        folder = self.store / path
        forget(self.store, path)
        (folder / "zarr.json").unlink(missing_ok=True)
        if folder.exists():
            shutil.rmtree(folder)

    def fit(self, model: str = FULL) -> Fit | None:
        """A model's finished fit."""
        fields = self.notes(model_path(model)).get("fit")
        return Fit.from_json(fields) if fields else None

    def finished_fit(self) -> Fit:
        """The full model's fit, or an InputError if there is none yet."""
        fit = self.fit()
        if fit is None:
            raise InputError(
                f"The fit in {self.folder} has not finished. Run `rovedist fit STUDY --out "
                f"{self.folder}` again, which goes on where it stopped."
            )
        return fit

    def refuse_if_unfinished(self) -> None:
        """A fit that was lost to damage counts as finished, since it is computed again."""
        if model_path(FULL) not in self.lost:
            self.finished_fit()

    def save_burn_in(self, **chosen: Any) -> None:
        self.note("study", chosen_burn_in=chosen)
        self.forget_study()

    def forget_study(self) -> None:
        """Have it read again, after a change to its group."""
        vars(self).pop("study", None)

    def save_fit(self, model: str, fit: Fit) -> None:
        self.note(model_path(model), model=model, fit=fit.to_json())


def versions(digests: dict[str, str]) -> dict[str, Any]:
    versions = {"format_version": FORMAT_VERSION, "fingerprint_version": FINGERPRINT_VERSION}
    return versions | {"fingerprint": digests}
