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
from rovedist.store.files import file_name
from rovedist.store.lock import exclusive
from rovedist.store.studies import fingerprint, read_study, write_study
from rovedist.study.study import Study

FORMAT_VERSION = 1
STORE = "run.zarr"
FULL = "full"
DEFAULT_SEED = 1
OUTPUTS = (
    *("params.toml", "estimates.csv", "result.json", "comparison.csv", "patterns.json"),
    *("simulated-memory.csv", "simulated-resource-only.csv"),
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
        if attributes.get("format_version") != FORMAT_VERSION:
            raise InputError(
                f"{folder} has format version {attributes.get('format_version')}, and this "
                f"rovedist reads version {FORMAT_VERSION}. Upgrade rovedist."
            )
        self.seed: int = attributes["seed"]
        self.fingerprint: dict[str, str] = attributes["fingerprint"]
        self.provenance: dict[str, Any] = attributes["provenance"]

    @cached_property
    def study(self) -> Study:
        return read_study(self.root.require_group("study"))

    def group(self, path: str) -> zarr.Group | None:
        found = self.root.get(path)
        return found if isinstance(found, zarr.Group) else None

    def notes(self, path: str) -> dict[str, Any]:
        """A group's attributes; empty if there is no such group."""
        group = self.group(path)
        return {} if group is None else dict(group.attrs)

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

    def save_fit(self, model: str, fit: Fit) -> None:
        self.note(model_path(model), model=model, fit=fit.to_json())


def model_path(model: str) -> str:
    return f"models/{file_name(model)}"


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
    attributes = {"format_version": FORMAT_VERSION, "seed": seed, "fingerprint": digests}
    root = zarr.create_group(partial, attributes=attributes | {"provenance": provenance})
    write_study(root.create_group("study"), study)
    partial.rename(folder / STORE)


@contextmanager
def hold(folder: Path | str) -> Iterator[Run]:
    """An existing run, to write to."""
    with exclusive(Run(folder).folder):
        yield Run(folder, writable=True)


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
        if run.notes("study")["sources"] != study.sources:  # the layers' files have moved
            run.note("study", sources=dict(study.sources))
        yield run
