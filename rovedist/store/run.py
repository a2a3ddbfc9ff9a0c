"""A run: a folder with one study, and all that has been computed from it, in `run.zarr`."""

import platform
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import zarr

from rovedist.errors import InputError
from rovedist.inference.outcome import Fit
from rovedist.inference.reduced import FULL
from rovedist.store.files import file_name
from rovedist.store.fingerprint import VERSION as FINGERPRINT_VERSION
from rovedist.store.fingerprint import fingerprint
from rovedist.store.lock import exclusive
from rovedist.store.migrations import FORMAT_VERSION, migrated
from rovedist.store.studies import read_study, write_positions, write_study
from rovedist.study.study import Study

STORE = "run.zarr"
DEFAULT_SEED = 1
OUTPUTS = (
    *("params.toml", "estimates.csv", "result.json", "comparison.csv", "patterns.json"),
    *("simulated-memory.csv", "simulated-resource-only.csv", "simulated-fixed-centre.csv"),
    *("model-estimates.csv", "regularised-fixes.csv"),
    *("by-animal.csv", "between-animals.csv", "held-out.csv"),
    *("report.html", "figures", "maps", "outdated", "cluster"),
)
"""What commands write in a run's folder. A new run needs these names to be free."""
PACKAGES = ("rovedist", "numpy", "scipy", "numba", "zarr", "dask", "distributed", "rasterio")


class Run:
    """An existing run. Only the driver that holds it (see `claim`) and its workers may write."""

    def __init__(self, folder: Path | str, writable: bool = False):
        self.folder = Path(folder).resolve()
        if not (self.folder / STORE / "zarr.json").exists():
            raise InputError(
                f"{folder} is not a run: it has no {STORE}. Give the folder that was the --out "
                "of `rovedist fit`."
            )
        self.root = zarr.open_group(self.folder / STORE, mode="r+" if writable else "r")
        attributes: dict[str, Any] = dict(self.root.attrs)
        self.version: int = attributes.get("format_version", 0)
        if self.version not in range(1, FORMAT_VERSION + 1):
            raise InputError(
                f"{folder} has format version {self.version}, and this rovedist reads versions up "
                f"to {FORMAT_VERSION}. Upgrade rovedist."
            )
        self.first_version: int = attributes.get("migrated_from", self.version)
        self.seed: int = attributes["seed"]
        self.provenance: dict[str, Any] = attributes["provenance"]
        self.inputs: str | None = attributes.get("inputs")

    @cached_property
    def study(self) -> Study:
        return read_study(self.root.require_group("study"), self.notes("study"))

    @cached_property
    def fingerprint(self) -> dict[str, str]:
        attributes: dict[str, Any] = dict(self.root.attrs)
        current = attributes.get("fingerprint_version") == FINGERPRINT_VERSION
        return attributes["fingerprint"] if current else fingerprint(self.study)

    def model_paths(self) -> list[str]:
        folders = (self.folder / STORE).glob("models/*/zarr.json")
        return sorted(f"models/{file.parent.name}" for file in folders)

    def migrate(self) -> None:
        """Bring a run that this process holds to the present format."""
        if self.version == FORMAT_VERSION:
            return
        for path in ["study", *self.model_paths(), "validation"]:
            if notes := self.notes(path):
                self.note(path, **notes)
        for journal in (self.folder / STORE).glob("journal-*"):  # its values are computed again
            self.discard(journal.name)
        self.root.update_attributes(
            _versions(self.fingerprint) | {"migrated_from": self.first_version}
        )
        self.version = FORMAT_VERSION

    def group(self, path: str) -> zarr.Group | None:
        found = self.root.get(path)
        return found if isinstance(found, zarr.Group) else None

    def notes(self, path: str) -> dict[str, Any]:
        """A group's attributes; empty if there is no such group."""
        group = self.group(path)
        return (
            {}
            if group is None
            else migrated(self.version, path, dict(group.attrs), lambda: self.study)
        )

    def note(self, path: str, **attributes: Any) -> None:
        """Add to a group's attributes in one atomic write."""
        self.root.require_group(path).update_attributes(attributes)

    def discard(self, path: str) -> None:
        """Remove a group, its attributes first, so that half of it never passes for the whole."""
        folder = self.folder / STORE / path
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

    def save_burn_in(self, **chosen: Any) -> None:
        self.note("study", chosen_burn_in=chosen)
        vars(self).pop("study", None)

    def save_fit(self, model: str, fit: Fit) -> None:
        self.note(model_path(model), model=model, fit=fit.to_json())


def model_path(model: str) -> str:
    return f"models/{file_name(model)}"


def _versions(digests: dict[str, str]) -> dict[str, Any]:
    versions = {"format_version": FORMAT_VERSION, "fingerprint_version": FINGERPRINT_VERSION}
    return versions | {"fingerprint": digests}


def _create(folder: Path, study: Study, digests: dict[str, str], seed: int) -> None:
    """Build the store under another name, so that a killed driver leaves none or a whole one."""
    partial = folder / f".partial-{STORE}"
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(mode=0o700)
    provenance = {
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "python": platform.python_version(),
        "system": f"{platform.system()} {platform.machine()}",
        "versions": {package: version(package) for package in PACKAGES},
    }
    attributes = _versions(digests) | {
        "seed": seed,
        "inputs": study.inputs and study.inputs.digest(),
    }
    root = zarr.create_group(partial, attributes=attributes | {"provenance": provenance})
    write_study(root.create_group("study"), study)
    partial.rename(folder / STORE)


@contextmanager
def hold(folder: Path | str) -> Iterator[Run]:
    """An existing run, to write to."""
    with exclusive(Run(folder).folder):
        run = Run(folder, writable=True)
        run.migrate()
        yield run


@contextmanager
def claim(folder: Path | str, study: Study, seed: int | None) -> Iterator[Run]:
    """The run of this study, to write to: a new one, or the one that is there if it is the same."""
    folder, digests = Path(folder), fingerprint(study)
    if not (folder / STORE).exists() and (taken := [n for n in OUTPUTS if (folder / n).exists()]):
        raise InputError(
            f"{folder} is not a run, and its {taken[0]} would be overwritten. Choose another --out."
        )
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with exclusive(folder):
        if not (folder / STORE).exists():
            _create(folder, study, digests, DEFAULT_SEED if seed is None else seed)
        run = Run(folder, writable=True)
        changed = [part for part, digest in digests.items() if digest != run.fingerprint[part]]
        if seed not in (None, run.seed):
            changed.append(f"seed (it was {run.seed})")
        if changed:
            raise InputError(
                f"{folder} holds a run that differs from this one in its {' and '.join(changed)}. "
                "It is left as it is: choose another --out, or undo the change to go on with it."
            )
        run.migrate()
        if run.notes("study")["sources"] != study.sources:  # the layers' files have moved
            run.note("study", sources=dict(study.sources))
        if not run.notes("study").get("has_positions"):
            write_positions(run.root.require_group("study"), study)
        yield Run(folder, writable=True)
